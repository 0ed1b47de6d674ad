"""How a table's owner coarsens a column of numbers or dates before anything else sees it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from feltalgo.documents import NULL, NUMBER, POSITIVE, Document, Rule, list_of
from feltalgo.errors import PolicyError, quoted
from feltalgo.protocol.ring import Floats


def position(edge: float | str) -> float:
    """A number, or a date as days since 1970."""
    return (date.fromisoformat(edge) - date(1970, 1, 1)).days if isinstance(edge, str) else edge


def check_edges(name: str, kind: str, edges: Iterable[float | str | None]) -> None:
    """A year is a number, and beside days since 1970 it would quietly mean a day in 1975."""
    if kind != "empty" and any(
        isinstance(edge, str) != (kind == "date") for edge in edges if edge is not None
    ):
        wanted = "dates such as 2024-12-31" if kind == "date" else "numbers"
        raise PolicyError(f"Column {quoted(name)} is a {kind}, and its edges are not. Give them as {wanted}.")


def _is_date(value: Any) -> bool:
    try:
        return isinstance(value, str) and position(value) is not None
    except ValueError:
        return False


_EDGE = NUMBER | Rule("a date such as 2024-12-31", _is_date)


@dataclass(frozen=True)
class Filter:
    """Clip to [low, high], then round to a multiple of `round`, then move to the lower edge of a bin."""

    clip: tuple[float | str | None, ...] | None = None
    round: float | None = None
    bin: tuple[float | str, ...] | None = None

    @classmethod
    def read(cls, entry: Document) -> "Filter":
        entry.allow_only(["clip", "round", "bin"])
        clip = entry.get("clip", list_of(_EDGE | NULL, least=2, most=2), None)
        edges = entry.get("bin", list_of(_EDGE, least=2, most=1000), None)
        for values in (clip, edges):
            positions = [position(value) for value in values or () if value is not None]
            if positions != sorted(set(positions)):
                raise entry.fault("needs the edges of a filter to rise")
        return cls(clip and tuple(clip), entry.get("round", POSITIVE, None), edges and tuple(edges))

    def to_json(self) -> dict[str, Any]:
        steps = {"clip": self.clip, "round": self.round, "bin": self.bin}
        return {key: value for key, value in steps.items() if value is not None}

    def check(self, name: str, kind: str) -> None:
        check_edges(name, kind, (*(self.clip or ()), *(self.bin or ())))

    def apply(self, values: Floats) -> Floats:
        if self.clip:
            low, high = (None if edge is None else float(position(edge)) for edge in self.clip)
            values = np.clip(values, low, high)
        if self.round:
            values = np.rint(values / self.round) * self.round
        if self.bin:
            edges = np.array([position(edge) for edge in self.bin], float)
            lower = edges[np.maximum(np.searchsorted(edges, values, side="right") - 1, 0)]
            values = np.where(np.isnan(values), np.nan, lower)
        return values
