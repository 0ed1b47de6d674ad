"""What each reading option may hold."""

from collections.abc import Mapping
from typing import Any

from feltalgo.documents import TEXT, Rule, list_of, whole
from feltalgo.errors import TableError, quoted


def checked(name: str, value: Any) -> Any:
    """The option's value in the one form in which it is kept and compared."""
    rule = _RULES[name]
    if not rule.holds(value):
        raise TableError(f"The reading option {name} must be {rule.words}, not {quoted(value)}.")
    if isinstance(value, Mapping):
        return {column: [str(cell) for cell in cells] for column, cells in value.items()} or None
    if name == "gaps":
        return tuple(str(cell) for cell in value)
    return tuple(value) if isinstance(value, list) else value


def _is_encoding(value: Any) -> bool:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _is_separator(value: Any) -> bool:
    if not isinstance(value, str) or len(value) != 1:
        return False
    return value.isascii() and not value.isalnum() and value not in '"\r\n\0'


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _by_column(entry: Rule) -> Rule:
    def holds(value: Any) -> bool:
        return (
            isinstance(value, Mapping)
            and all(map(TEXT.holds, value))
            and all(map(entry.holds, value.values()))
        )

    return Rule(f"{entry.words} for each column name", holds)


_SWITCH = Rule("true or false", lambda value: type(value) is bool)
_COLUMNS = list_of(TEXT)._replace(words="a list of column names")
_WORDS = list_of(TEXT)._replace(words="a list of words")
_CELLS = list_of(Rule("a word or number", _is_cell))._replace(words="a list of words or numbers")
_RULES = {
    "header": _SWITCH,
    "skip_lines": whole(0, 10_000),
    "separator": Rule("one ASCII sign other than a quote", _is_separator),
    "encoding": Rule("the name of a text encoding, such as cp1252", _is_encoding),
    "decimal": Rule("'.' or ','", lambda value: value in (".", ",")),
    "day_first": _SWITCH,
    "sheet": TEXT._replace(words="a name"),
    "text": _COLUMNS,
    "numbers": _COLUMNS,
    "latest_year": whole(1100, 9999)._replace(words="a year from 1100 to 9999"),
    "gaps": _CELLS,
    "gaps_in": _by_column(_CELLS),
    "not_gaps": _WORDS,
    "not_gaps_in": _by_column(_WORDS),
    "skip_footer": whole(0, 10_000),
    "drop_lines": list_of(whole(1, 2**62))._replace(words="a list of line numbers, from 1"),
    "skip_repeated_headers": _SWITCH,
    "keep_rows": _SWITCH,
}
