"""Selection criteria. An owner cuts a column into groups, and a job can only take whole groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, NULL, NUMBER, TEXT, Document, list_of
from feltalgo.errors import quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import MAX_LEVELS, Label, Lookup
from feltalgo.rows.schema import positions_in
from feltalgo.site.filters import position

_VALUES = list_of(TEXT | NUMBER | BOOLEAN, least=1, most=MAX_LEVELS)


@dataclass(frozen=True)
class Criterion:
    """Some values, or else rising edges. A job's has two edges, of which either may be open (None)."""

    values: tuple[Label, ...]
    edges: tuple[Any, ...]

    @classmethod
    def read(cls, entry: Document, asked: bool) -> "Criterion":
        if "values" in entry.values:
            entry.allow_only(["values"])
            return cls(tuple(entry.get("values", _VALUES)), ())
        entry.allow_only(["values", "from", "below"] if asked else ["values", "edges"])
        criterion = cls(
            (),
            tuple(entry.get(key, NUMBER | TEXT | NULL) for key in ("from", "below"))
            if asked
            else tuple(entry.get("edges", list_of(NUMBER | TEXT, least=1, most=MAX_LEVELS))),
        )
        try:
            places = criterion._places()
        except ValueError:
            places = []
        if not places or places != sorted(set(places)):
            raise entry.fault("needs the edges of a range to be rising numbers, or dates such as 2024-12-31")
        return criterion

    def as_offer(self) -> dict[str, Any]:
        """The coarsest groups that allow this criterion of a job."""
        return {"values": self.values} if self.values else {"edges": [e for e in self.edges if e is not None]}

    def explain(self) -> str:
        what = "any of the values" if self.values else "a range between any of the edges"
        return f"{what} {', '.join(map(quoted, self.values or self.edges))}"

    def allows(self, asked: "Criterion") -> bool:
        if asked.values:
            return min(map(Lookup(self.values).find, asked.values)) >= 0
        return set(asked._places()) <= set(self._places())

    def groups(self, cells: Floats, label: Callable[[float], Label]) -> NDArray[np.int64]:
        """The group of each cell. Gaps and values that are not listed are in group -1."""
        if self.values:
            return positions_in(Lookup(self.values), cells, label)
        return np.where(np.isnan(cells), -1, np.searchsorted(self._places(), cells, side="right"))

    def groups_in(self, asked: "Criterion") -> list[int]:
        if self.values:
            return list(map(Lookup(self.values).find, asked.values))
        places, (low, high) = self._places(), asked.edges
        first = 0 if low is None else places.index(position(low)) + 1
        return list(range(first, (len(places) if high is None else places.index(position(high))) + 1))

    def _places(self) -> list[float]:
        return [position(edge) for edge in self.edges if edge is not None]
