"""What only a table's owner may say about how it is read. A job never sets any of it."""

from dataclasses import dataclass, fields
from typing import Any

from feltalgo.errors import TableError, quoted


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None means: tell it from the table, and refuse the table if it is ambiguous."""

    header: bool | None = None
    skip_lines: int | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.text, list):
            object.__setattr__(self, "text", tuple(self.text))
        for field in fields(self):
            value, (is_valid, wanted) = getattr(self, field.name), _RULES[field.name]
            if value is not field.default and not is_valid(value):
                raise TableError(f"The reading option {field.name} must be {wanted}, not {quoted(value)}.")

    def to_json(self) -> dict[str, Any]:
        given = {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
        return given | ({"text": list(self.text)} if self.text else {})

    @classmethod
    def from_json(cls, document: object) -> "ReadOptions":
        if not isinstance(document, dict):
            raise TableError("The reading options must be a JSON object.")
        for name in document:
            if name not in _RULES:
                raise TableError(f"{quoted(name)} is not a reading option. They are: {', '.join(_RULES)}.")
        return cls(**document)


def owner(flags: str) -> str:
    """The end of a message that the table's owner can settle with `flags`."""
    return f"the table's owner gives {flags} to this command (on Ocean, to `feltalgo pack`)."


def _is_encoding(value: Any) -> bool:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        return False
    return True


_RULES = {
    "header": (lambda v: type(v) is bool, "true or false"),
    "skip_lines": (lambda v: type(v) is int and 0 <= v <= 10_000, "a whole number from 0 to 10,000"),
    "separator": (
        lambda v: type(v) is str and len(v) == 1 and v.isascii() and not v.isalnum() and v not in '"\r\n\0',
        "one ASCII sign other than a quote",
    ),
    "encoding": (_is_encoding, "the name of a text encoding, such as cp1252"),
    "decimal": (lambda v: v in (".", ","), "'.' or ','"),
    "day_first": (lambda v: type(v) is bool, "true or false"),
    "sheet": (lambda v: type(v) is str, "a name"),
    "text": (lambda v: type(v) is tuple and all(isinstance(n, str) for n in v), "a list of column names"),
}
