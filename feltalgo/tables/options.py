"""What only a table's owner may say about how it is read. A job never sets any of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

# The field for each key of a packed table or a run's identity. The keys and their order never change.
STORED_KEYS = {
    "header": "header",
    "skip_lines": "skip_lines",
    "separator": "separator",
    "encoding": "encoding",
    "decimal": "decimal",
    "day_first": "day_first",
    "sheet": "sheet",
    "text": "text",
    "numbers": "numbers",
    "latest_year": "latest_year",
    "gaps": "gaps",
    "gaps_in": "gaps_in",
    "not_gaps": "not_gaps",
    "not_gaps_in": "not_gaps_in",
    "skip_footer": "skip_footer",
    "drop_lines": "drop_lines",
    "skip_repeated_headers": "skip_repeated_headers",
    "keep_rows": "keep_rows",
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None means: tell it from the table, and refuse the table if it is ambiguous. See docs/tables.md."""

    header: bool | None = None
    skip_lines: int | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    latest_year: int | None = None
    gaps: Sequence[str | float] = ()
    gaps_in: Mapping[str, Sequence[str | float]] | None = field(default=None, hash=False)
    not_gaps: Sequence[str] = ()
    not_gaps_in: Mapping[str, Sequence[str]] | None = field(default=None, hash=False)
    skip_footer: int = 0
    drop_lines: Sequence[int] = ()
    skip_repeated_headers: bool = False
    keep_rows: bool = False

    # Whether errors go to someone who holds the table, and not to a job's log.
    is_local: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in STORED_KEYS.values():
            if getattr(self, name) is not getattr(ReadOptions, name):
                from feltalgo.tables.option_rules import checked

                object.__setattr__(self, name, checked(name, getattr(self, name)))

    def advice(self, *choices: str) -> str:
        """The end of a message that any one of `choices` settles. Each is flags, as typed in a shell."""
        flags = " or ".join(choices)
        return f"the table's owner gives {flags} to this command (on Ocean, to `feltalgo pack`)."
