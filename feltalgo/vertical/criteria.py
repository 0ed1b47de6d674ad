"""Selection criteria. An owner cuts a column into groups, and a job can only take whole groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, NULL, NUMBER, OBJECT, TEXT, Document, list_of, object_of
from feltalgo.errors import quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.encoding import distinct_labels
from feltalgo.rows.labels import MAX_LEVELS, Label, Lookup
from feltalgo.site.filters import position
from feltalgo.tables.names import column_key

MAX_CRITERIA = 6
_VALUES = list_of(TEXT | NUMBER | BOOLEAN, least=1, most=MAX_LEVELS)
_EDGES = list_of(NUMBER | TEXT, least=1, most=MAX_LEVELS)


@dataclass(frozen=True)
class Criterion:
    """Some values, or else rising edges. A job's has two edges, of which either may be open (None)."""

    values: tuple[Label, ...] = ()
    edges: tuple[Any, ...] = ()

    @classmethod
    def of_job(cls, entry: Document) -> "Criterion":
        if "values" in entry.values:
            return cls._of_values(entry)
        entry.allow_only(["values", "from", "below"])
        return cls._of_edges(entry, [entry.get(key, NUMBER | TEXT | NULL) for key in ("from", "below")])

    @classmethod
    def of_offer(cls, entry: Document) -> "Criterion":
        if "values" in entry.values:
            return cls._of_values(entry)
        entry.allow_only(["values", "edges"])
        return cls._of_edges(entry, entry.get("edges", _EDGES))

    @classmethod
    def _of_values(cls, entry: Document) -> "Criterion":
        entry.allow_only(["values"])
        return cls(values=tuple(entry.get("values", _VALUES)))

    @classmethod
    def _of_edges(cls, entry: Document, edges: list[Any]) -> "Criterion":
        criterion = cls(edges=tuple(edges))
        fault = entry.fault("needs the edges of a range to be rising numbers, or dates such as 2024-12-31")
        try:
            places = criterion._places()
        except ValueError:
            raise fault from None
        if not places or places != sorted(set(places)):
            raise fault
        return criterion

    def as_offer(self) -> dict[str, Any]:
        """The coarsest groups that allow this criterion of a job."""
        if self.values:
            return {"values": self.values}
        return {"edges": [edge for edge in self.edges if edge is not None]}

    def explain(self) -> str:
        what = "any of the values" if self.values else "a range between any of the edges"
        return f"{what} {', '.join(map(quoted, self.values or self.edges))}"

    def allows(self, asked: "Criterion") -> bool:
        if asked.values:
            return min(map(Lookup(self.values).find, asked.values)) >= 0
        return set(asked._places()) <= set(self._places())

    def groups(self, cells: Floats, label: Callable[[float], Label]) -> NDArray[np.int64]:
        """The group of each cell. Gaps and values that are not listed are in group -1."""
        if not self.values:
            return np.where(np.isnan(cells), -1, np.searchsorted(self._places(), cells, side="right"))
        labels, held = distinct_labels(cells, label)
        return np.array(list(map(Lookup(self.values).find, labels)), np.int64)[held]

    def groups_in(self, asked: "Criterion") -> list[int]:
        """The groups that a job's criterion takes. Group k of a range lies below edge k."""
        if self.values:
            return list(map(Lookup(self.values).find, asked.values))
        places, (low, high) = self._places(), asked.edges
        first = 0 if low is None else places.index(position(low)) + 1
        last = len(places) if high is None else places.index(position(high))
        return list(range(first, last + 1))

    def _places(self) -> list[float]:
        return [position(edge) for edge in self.edges if edge is not None]


def read_criteria(entry: Document, read: Callable[[Document], Criterion]) -> dict[str, Criterion]:
    """The "where" of a job or an offer, by column key."""
    given = entry.get("where", object_of(OBJECT), {})
    criteria = {column_key(name): read(entry.inner(one)) for name, one in given.items()}
    if len(criteria) < len(given) or len(criteria) > MAX_CRITERIA:
        raise entry.fault(f'needs "where" to name each column once, and at most {MAX_CRITERIA} of them')
    return criteria
