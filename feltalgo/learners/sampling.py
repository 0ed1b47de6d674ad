"""Rows to fit on where the table is too large for memory, or is not here at all."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from feltalgo.learners.base import Batch, Rows
from feltalgo.learners.moments import Moments
from feltalgo.protocol.ring import Floats
from feltalgo.rows.one_hot import OneHot, select


class Remembered:
    """Rows that are read only once if they fit in `max_cells`, and otherwise for each loop over them."""

    def __init__(self, rows: Rows, max_cells: int) -> None:
        self._rows, self._room = rows, max_cells

    def __iter__(self) -> Iterator[Batch]:
        kept: list[Batch] = []
        for batch in self._rows:
            X = batch.X
            self._room -= (X.numbers.size + X.ones.size if isinstance(X, OneHot) else X.size) + 2 * len(X)
            kept = [*kept, batch] if self._room > 0 else []
            yield batch
        if kept:
            self._rows, self._room = kept, 0


class Shares:
    """A table cut into as many even shares as it takes for one to fit in `max_cells`.

    Each is drawn from all over the table, so a table that is sorted by its target does no harm.
    """

    def __init__(self, rows: Rows, max_cells: int) -> None:
        self._rows = rows
        self.count, self.n_rows = 1, 0
        self.current = self._draw(0, max_cells)

    def in_turn(self) -> Iterator[Batch]:
        """The shares, over and over. Only one is in memory at a time."""
        for turn in itertools.count(1):
            yield self.current
            if self.count > 1:
                del self.current
                self.current = self._draw(turn % self.count, math.inf)

    def _draw(self, which: int, max_cells: float) -> Batch:
        random = np.random.default_rng(0)
        kept: list[tuple[np.ndarray, ...]] = []
        self.n_rows = 0
        for X, y, _ in self._rows:
            self.n_rows += len(y)
            lots = random.integers(0, 1 << 30, len(y), np.int32)
            width = X.width if isinstance(X, OneHot) else X.shape[1]
            while self.n_rows * (width + 4) / self.count > max_cells:
                self.count *= 2
                for i, piece in enumerate(kept):
                    kept[i] = tuple(array[piece[2] % self.count == 0] for array in piece)
            mine = lots % self.count == which
            kept.append((np.ascontiguousarray(select(X, mine)), y[mine], lots[mine]))
        return Batch(
            np.concatenate([piece[0] for piece in kept]), np.concatenate([piece[1] for piece in kept])
        )


def gaussian(moments: Moments, n_rows: int, random: np.random.Generator) -> Iterator[Floats]:
    """Endless tables of made-up rows from a normal distribution with these moments, each with the exact mean."""
    root = moments.root() / np.sqrt(moments.count)
    while True:
        spread = random.standard_normal(((n_rows + 1) // 2, len(root))) @ root
        yield moments.mean + np.vstack([spread, -spread])
