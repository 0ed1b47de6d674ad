"""Rare values are recoded before a learner sees them, in one pass over the table.

A category, class, flag or gap that only a row or two hold would show those rows in a sum. A row waits
while it holds a value that is rare *so far*; what is still rare when the table ends is recoded. Each
column is judged alone and over all its rows, so every job gets the same table.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import TableError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.cells import free_text
from feltalgo.rows.labels import MAX_LEVELS, Label, ordered
from feltalgo.rows.one_hot import select

Numbered = tuple[Floats, NDArray[np.int64]]
"""Rows, and the position of each in its table."""

LARGEST, SMALLEST = 1e24, 1e-21


class Census:
    """How many rows hold each gap, each level of a category, and each value of what may be a flag."""

    def __init__(self, names: Sequence[str], categorical: Sequence[bool], min_count: int) -> None:
        self._names, self._categorical, self._min_count = names, categorical, min_count
        self.n_rows = 0
        self.gaps = np.zeros(len(names), np.int64)
        self.counts: dict[int, Counter[float]] = {column: Counter() for column in range(len(names))}
        self.sums = np.zeros(len(names))
        self._low, self._high = np.full(len(names), np.nan), np.full(len(names), np.nan)

    def count(self, block: Floats) -> None:
        self.n_rows += len(block)
        self._low = np.fmin(self._low, np.fmin.reduce(block))
        self._high = np.fmax(self._high, np.fmax.reduce(block))
        self._refuse(np.fmax(-self._low, self._high) > LARGEST, f"values above {LARGEST:g}")
        sums = block.sum(axis=0)
        if (gappy := np.flatnonzero(np.isnan(sums))).size:
            self.gaps[gappy] += np.isnan(block[:, gappy]).sum(axis=0)
            sums[gappy] = np.nansum(block[:, gappy], axis=0)
        self.sums += sums
        for column, counts in list(self.counts.items()):
            cells = block[:, column]
            values, numbers = np.unique(
                cells[~np.isnan(cells)] if self.gaps[column] else cells, return_counts=True
            )
            if len(values) <= (MAX_LEVELS if self._categorical[column] else self._min_count):
                counts.update(dict(zip(values.tolist(), numbers.tolist(), strict=True)))
                if self._categorical[column]:
                    if len(counts) <= MAX_LEVELS:
                        continue
                elif counts.total() - max(counts.values(), default=0) < self._min_count:
                    continue
            if self._categorical[column]:
                raise free_text(self._names[column])
            del self.counts[column]  # Too many rows differ from the commonest value for it to be a flag.

    def rare(self) -> dict[int, list[float]]:
        """The values that too few rows hold, by column. NaN is the gap."""
        found = {
            column: [v for v, n in counts.items() if n < self._min_count]
            for column, counts in self.counts.items()
        }
        for column in np.flatnonzero((self.gaps > 0) & (self.gaps < self._min_count)).tolist():
            found.setdefault(column, []).append(np.nan)
        return {column: values for column, values in found.items() if values}

    def check_whole(self) -> None:
        """Refuse what only the whole column shows: an id, or differences too small for the ring."""
        spread = np.where(self._high > self._low, self._high - self._low, np.abs(self._high))
        self._refuse((spread > 0) & (spread < SMALLEST), f"values that differ by less than {SMALLEST:g}")
        for column, counts in self.counts.items():
            lone, few = (sum(n for n in counts.values() if n <= most) for most in (1, 2))
            if (
                self._categorical[column]
                and max(lone * (lone >= 10), few * (few >= 40)) > 0.7 * counts.total()
            ):
                raise free_text(self._names[column])

    def check_fill(self, column: int, fill: float) -> None:
        """Beside a huge fill, rounding would decide which cells still count."""
        size = np.fmax(-self._low[column], self._high[column])
        # In wide steps, so that trying fills does not find the column's largest value.
        if self.gaps[column] and size > 0 and abs(fill) > 2.0 ** (24 + 8 * np.ceil(np.log2(size) / 8)):
            name = quoted(self._names[column])
            raise TableError(
                f"The fill for column {name} is far larger than its values. Give one near their mean."
            )

    def _refuse(self, columns: NDArray[np.bool_], cause: str) -> None:
        if columns.any():
            name = quoted(self._names[int(columns.argmax())])
            raise TableError(
                f"Column {name} has {cause}, which do not fit the ring. Rescale it or leave it out."
            )


class Recoder:
    """One pass over a table's blocks. The totals are final once it has ended."""

    def __init__(
        self,
        names: Sequence[str],
        categorical: Sequence[bool],
        min_count: int,
        label: Callable[[int, float], Label],
    ) -> None:
        self.census = Census(names, categorical, min_count)
        self._categorical, self._min_count, self._label = categorical, min_count, label
        self.n_recoded = 0
        self.n_gaps_filled = 0

    def __call__(self, blocks: Iterable[Floats]) -> Iterator[Numbered]:
        waiting: list[Numbered] = []
        for block in blocks:
            positions = np.arange(len(block)) + self.census.n_rows
            self.census.count(block)
            held = np.zeros(len(block), bool)
            for column, values in self.census.rare().items():
                held |= _among(block[:, column], values)
            if held.any():
                waiting.append((block[held], positions[held]))
                block, positions = select(block, ~held), positions[~held]
            if len(block):
                yield block, positions
        self.census.check_whole()
        if waiting:
            block, positions = (np.concatenate(pieces) for pieces in zip(*waiting, strict=True))
            for column, values in self.census.rare().items():
                cells, usual = block[:, column], self._usual(column)
                rare = _among(cells, values)
                self.n_recoded += int((rare & (cells != usual)).sum())
                self.n_gaps_filled += int(np.isnan(cells[rare]).sum())
                cells[rare] = usual
            yield block, positions

    def _usual(self, column: int) -> float:
        """The commonest value, or the mean; a gap where too few rows have a value to take either from."""
        census = self.census
        counts = census.counts.get(column, Counter())
        most = max(counts.values(), default=0)
        if most >= self._min_count:
            # A tie goes by the labels, so that the order of the rows does not matter.
            tied = {self._label(column, value): value for value, n in counts.items() if n == most}
            return tied[ordered(tied)[0]]
        present = census.n_rows - census.gaps[column]
        return (
            np.nan
            if self._categorical[column] or present < self._min_count
            else census.sums[column] / present
        )


def _among(cells: Floats, values: list[float]) -> NDArray[np.bool_]:
    return np.isin(cells, values) | (np.isnan(cells) if np.isnan(values[-1]) else False)
