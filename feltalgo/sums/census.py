"""What one pass shows of each column: its range, its gaps, how often each of a few values occurs, and a sample."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from feltalgo.protocol.ring import Floats

_SAMPLE_ROWS = 1024


class Census:
    """`most_values` says for each column up to how many distinct values are counted one by one."""

    def __init__(self, most_values: Sequence[int]) -> None:
        width = len(most_values)
        self._most_values = most_values
        self.n_rows = 0
        self.gaps = np.zeros(width, np.int64)
        self.sums = np.zeros(width)
        self.low, self.high = np.full(width, np.nan), np.full(width, np.nan)
        self.counts: dict[int, Counter[float]] = {i: Counter() for i in range(width) if most_values[i]}
        """Only for the columns that have few enough values."""
        self.sample = np.empty((0, width))
        """Rows at even steps through the table."""
        self._step = 1

    def add(self, block: Floats) -> None:
        self._add_to_sample(block)
        self.n_rows += len(block)
        self.low = np.fmin(self.low, np.fmin.reduce(block))
        self.high = np.fmax(self.high, np.fmax.reduce(block))
        sums = block.sum(axis=0)
        gappy = np.flatnonzero(np.isnan(sums))
        self.gaps[gappy] += np.isnan(block[:, gappy]).sum(axis=0)
        sums[gappy] = np.nansum(block[:, gappy], axis=0)
        self.sums += sums
        for i, counts in list(self.counts.items()):
            cells = block[:, i]
            values, sizes = np.unique(cells[~np.isnan(cells)] if self.gaps[i] else cells, return_counts=True)
            if len(values) <= self._most_values[i]:
                counts.update(dict(zip(values.tolist(), sizes.tolist(), strict=True)))
            if max(len(values), len(counts)) > self._most_values[i]:
                del self.counts[i]

    def sampled(self, column: int) -> Floats:
        """The sample's values of one column, sorted and without gaps."""
        cells = self.sample[:, column]
        return np.sort(cells[~np.isnan(cells)])

    def mean(self, column: int) -> float:
        return self.sums[column] / max(self.n_rows - self.gaps[column], 1)

    def _add_to_sample(self, block: Floats) -> None:
        while self.n_rows + len(block) > _SAMPLE_ROWS * self._step:
            self.sample, self._step = self.sample[::2], 2 * self._step
        self.sample = np.vstack([self.sample, block[-self.n_rows % self._step :: self._step]])
