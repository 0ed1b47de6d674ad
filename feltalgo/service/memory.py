"""The memory of sums: whether one more, added to and subtracted from the others, would expose a site.

A sum is a row of ones over its tables, and whoever holds several can work out any linear combination of
them. We keep the rule that a combination which involves a table involves at least that table's
`min_sites` tables.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feltalgo.service import Refusal

MAX_CELLS = 1 << 24
# The refusal is always the same, so that it tells nothing of other clients' sums.
_EXPOSES = (
    "This sum, taken with those that the service has released, could expose a site. Sum the same tables as "
    "before, or tables that have not been summed."
)


def _random_prime() -> int:
    """A prime of 31 bits, so that a product fits in 64. It is secret, so that nobody can build sums to suit it."""
    while True:
        number = secrets.randbits(30) | 1 << 30
        if (number % np.arange(2, 1 << 16)).all():
            return number


_PRIME = _random_prime()


@dataclass(frozen=True, eq=False)
class _Span:
    """All combinations of some sums, in reduced row echelon form modulo the prime.

    Row i stands for the table `pivots[i]`, plus `rows[i, j]` times each table `free[j]`.
    """

    pivots: list[str]
    free: list[str]
    rows: NDArray[np.int64]
    groups: list[frozenset[str]]
    """Tables that have been in exactly the same sums. A combination involves all of a group, or none."""

    @classmethod
    def join(cls, spans: list["_Span"], unseen: frozenset[str]) -> "_Span":
        if len(spans) == 1 and not unseen:
            return spans[0]
        pivots = [table for span in spans for table in span.pivots]
        free = [*unseen, *(table for span in spans for table in span.free)]
        _check_size(len(pivots), len(free))
        rows, top, left = np.zeros((len(pivots), len(free)), np.int64), 0, len(unseen)
        for span in spans:
            rows[top : top + len(span.pivots), left : left + len(span.free)] = span.rows
            top, left = top + len(span.pivots), left + len(span.free)
        return cls(pivots, free, rows, [unseen, *(group for span in spans for group in span.groups)])

    def plus(self, tables: frozenset[str]) -> "_Span":
        known = self.rows[np.array([table in tables for table in self.pivots], bool)].sum(axis=0)
        row = (np.array([table in tables for table in self.free]) - known) % _PRIME
        if not row.any():
            return self
        _check_size(len(self.pivots) + 1, len(self.free) - 1)
        at, row = int(row.nonzero()[0][0]), _from_one(row)
        rows = np.vstack([(self.rows - np.outer(self.rows[:, at], row)) % _PRIME, row])
        return _Span(
            [*self.pivots, self.free[at]],
            self.free[:at] + self.free[at + 1 :],
            np.delete(rows, at, axis=1),
            [part for group in self.groups for part in (group & tables, group - tables) if part],
        )

    def exposed(self, min_sites: Mapping[str, int]) -> Iterator[tuple[str, frozenset[str]]]:
        """The tables that a combination leaves in too little company."""
        widths = np.count_nonzero(self.rows, axis=1)
        for i in np.flatnonzero(widths == 0):
            yield "alone", frozenset([self.pivots[i]])
        if any(min_sites[table] > 2 for table in self.pivots + self.free):
            # A combination of two tables is a row with one free table, or two rows whose free tables cancel.
            alike: dict[str | bytes, set[str]] = defaultdict(set, {table: {table} for table in self.free})
            for i in np.flatnonzero(widths):
                row = self.rows[i]
                free_part = self.free[row.argmax()] if widths[i] == 1 else _from_one(row).tobytes()
                alike[free_part].add(self.pivots[i])
            for tables in alike.values():
                if len(tables) > 1 and any(min_sites[table] > 2 for table in tables):
                    yield "pair", frozenset(tables)
        # To find the smallest combination is NP-hard. Beyond pairs, each group must be large enough by itself.
        for group in self.groups:
            if max(min_sites[table] for table in group) > max(len(group), 3):
                yield "few", group


def _from_one(row: NDArray[np.int64]) -> NDArray[np.int64]:
    """The multiple of `row` whose first entry that is not 0 is 1."""
    return row * pow(int(row[(row != 0).argmax()]), -1, _PRIME) % _PRIME


def _check_size(n_rows: int, n_free: int) -> None:
    if n_rows * n_free > MAX_CELLS:
        raise Refusal(
            409, "This sum overlaps with too many others to be checked. Sum the same tables as before."
        )


class Memory:
    """Sums that share no table, even by way of others, are kept and checked apart."""

    def __init__(self) -> None:
        self._spans: dict[str, _Span] = {}
        self._min_sites: dict[str, int] = {}

    def add(self, tables: Mapping[str, int], *, check: bool = True) -> None:
        """Remember the sum of `tables`, each with its `min_sites`, or refuse it and remember nothing."""
        spans = list({self._spans[table] for table in tables if table in self._spans})
        joined = _Span.join(spans, frozenset(table for table in tables if table not in self._spans))
        span = joined.plus(frozenset(tables))
        min_sites = {table: self._min_sites.get(table, 2) for table in span.pivots + span.free}
        min_sites |= {table: max(least, min_sites[table]) for table, least in tables.items()}
        exposed = set(span.exposed(min_sites)) if check and span is not joined else None
        # What was released before a table raised its min_sites is not held against this sum.
        if exposed and exposed.difference(*(earlier.exposed(min_sites) for earlier in spans)):
            raise Refusal(409, _EXPOSES)
        self._min_sites |= min_sites
        self._spans |= dict.fromkeys(min_sites, span)
