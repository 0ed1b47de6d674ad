"""Where some joint moments came from, and what the sites said of the rows behind them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from feltalgo.documents import BOOLEAN, OBJECT, TEXT, Document, list_of, whole
from feltalgo.errors import listed

_COUNT = whole(0, 10**12)
_FLAGS = ("gaps", "gaps_left_out", "no_value", "recoded", "sentinel")


@dataclass(frozen=True)
class ColumnNotes:
    """The columns of which each flag of `site.notes` holds. No count goes with them."""

    gaps: list[str] = field(default_factory=list)
    gaps_left_out: list[str] = field(default_factory=list)
    no_value: list[str] = field(default_factory=list)
    recoded: list[str] = field(default_factory=list)
    sentinel: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, entries: Iterable[Document]) -> "ColumnNotes":
        """The notes of several sites as one."""
        names: dict[str, list[str]] = {flag: [] for flag in _FLAGS}
        for entry in entries:
            for flag in _FLAGS:
                names[flag] += entry.get(flag, list_of(TEXT))
        return cls(**names)

    def to_json(self) -> dict[str, list[str]]:
        return {flag: getattr(self, flag) for flag in _FLAGS}


@dataclass(frozen=True, kw_only=True)
class Origin:
    n_sites: int
    n_recoded: int
    """At most so many cells were changed by the floors."""
    n_gaps_recoded: int
    has_withheld_rows: bool
    selection: dict[str, Any]
    """The "vertical" of the run's job."""
    excluded: list[str]
    notes: ColumnNotes | None
    """Sites of the first release send none."""
    lacks_rare_classes: bool = False
    """Whether the rows of a class under the pooled floor were left out."""

    @classmethod
    def read(cls, facts: Document) -> "Origin":
        notes = facts.get("notes", OBJECT, None)
        return cls(
            n_sites=facts.get("n_sites", _COUNT),
            n_recoded=facts.get("n_recoded", _COUNT),
            n_gaps_recoded=facts.get("n_gaps_recoded", _COUNT),
            has_withheld_rows=facts.get("withheld", BOOLEAN),
            selection=facts.get("vertical", OBJECT),
            excluded=facts.get("exclude", list_of(TEXT)),
            notes=None if notes is None else ColumnNotes.read([facts.inner(notes)]),
            lacks_rare_classes=facts.get("lacks_rare_classes", BOOLEAN, False),
        )

    def to_json(self) -> dict[str, Any]:
        version_1 = {
            "n_sites": self.n_sites,
            "n_recoded": self.n_recoded,
            "n_gaps_recoded": self.n_gaps_recoded,
            "withheld": self.has_withheld_rows,
            "vertical": self.selection,
            "exclude": self.excluded,
        }
        if self.notes is None:
            return version_1
        return version_1 | {"notes": self.notes.to_json(), "lacks_rare_classes": self.lacks_rare_classes}


def left_out_note(names: Iterable[str]) -> str:
    return f"Rows with a gap in {listed(names)} are left out."
