"""Reading options as JSON, for a packed table or a run's identity."""

from typing import Any, TypeVar

from feltalgo.errors import TableError, quoted
from feltalgo.tables.options import STORED_KEYS, ReadOptions

Options = TypeVar("Options", bound=ReadOptions)


def to_json(options: ReadOptions) -> dict[str, Any]:
    """The options that differ from their defaults."""
    document = {}
    for key, name in STORED_KEYS.items():
        value = getattr(options, name)
        if value != getattr(ReadOptions, name):
            document[key] = list(value) if isinstance(value, tuple) else value
    return document


def from_json(document: object, kind: type[Options]) -> Options:
    if not isinstance(document, dict):
        raise TableError("The reading options must be a JSON object.")
    for key in document:
        if key not in STORED_KEYS:
            raise TableError(f"{quoted(key)} is not a reading option. They are: {', '.join(STORED_KEYS)}.")
    return kind(**{STORED_KEYS[key]: value for key, value in document.items()})
