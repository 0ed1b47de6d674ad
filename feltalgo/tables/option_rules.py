"""What each reading option may hold."""

from collections.abc import Callable, Mapping
from typing import Any

from feltalgo.errors import TableError, quoted


def checked(name: str, value: Any) -> Any:
    """The option's value in the one form in which it is kept and compared."""
    is_valid, wanted = _RULES[name]
    if not is_valid(value):
        raise TableError(f"The reading option {name} must be {wanted}, not {quoted(value)}.")
    if isinstance(value, Mapping):
        return {column: [str(cell) for cell in cells] for column, cells in value.items()} or None
    if name == "gaps":
        return tuple(str(cell) for cell in value)
    return tuple(value) if isinstance(value, list) else value


Test = Callable[[Any], bool]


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


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _whole_number(least: int, most: int) -> Test:
    return lambda value: type(value) is int and least <= value <= most


def _list_of(is_item: Test) -> Test:
    return lambda value: isinstance(value, list | tuple) and all(map(is_item, value))


def _by_column(is_entry: Test) -> Test:
    def is_valid(value: Any) -> bool:
        return isinstance(value, Mapping) and all(map(_is_text, value)) and all(map(is_entry, value.values()))

    return is_valid


_SWITCH = (lambda value: type(value) is bool, "true or false")
_COLUMNS = (_list_of(_is_text), "a list of column names")
_RULES: dict[str, tuple[Test, str]] = {
    "header": _SWITCH,
    "skip_lines": (_whole_number(0, 10_000), "a whole number from 0 to 10,000"),
    "separator": (_is_separator, "one ASCII sign other than a quote"),
    "encoding": (_is_encoding, "the name of a text encoding, such as cp1252"),
    "decimal": (lambda value: value in (".", ","), "'.' or ','"),
    "day_first": _SWITCH,
    "sheet": (_is_text, "a name"),
    "text": _COLUMNS,
    "numbers": _COLUMNS,
    "latest_year": (_whole_number(1100, 9999), "a year from 1100 to 9999"),
    "gaps": (_list_of(_is_cell), "a list of words or numbers"),
    "gaps_in": (_by_column(_list_of(_is_cell)), "a list of words or numbers for each column name"),
    "not_gaps": (_list_of(_is_text), "a list of words"),
    "not_gaps_in": (_by_column(_list_of(_is_text)), "a list of words for each column name"),
    "skip_footer": (_whole_number(0, 10_000), "a whole number from 0 to 10,000"),
    "drop_lines": (_list_of(_whole_number(1, 2**62)), "a list of line numbers, from 1"),
    "skip_repeated_headers": _SWITCH,
    "keep_rows": _SWITCH,
}
