"""Rows to fit on where the table is too large for memory, or is not here at all."""

from collections.abc import Callable, Iterator

import numpy as np

from feltalgo.learners.base import Batch, Rows
from feltalgo.learners.moments import Moments
from feltalgo.protocol.ring import Floats
from feltalgo.rows.one_hot import OneHot, select


class Watched:
    """Rows that also go to `watch` during the first loop over them, which saves reading them again."""

    def __init__(self, rows: Rows, watch: Callable[[Batch], None]) -> None:
        self._rows, self._watch, self._loops = rows, watch, 0

    def __iter__(self) -> Iterator[Batch]:
        self._loops += 1
        for batch in self._rows:
            if self._loops == 1:
                self._watch(batch)
            yield batch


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


def sample(rows: Rows, max_cells: int) -> tuple[Batch, int]:
    """Rows from all over a table, all of them if they fit in `max_cells`, and how many the table has."""
    random = np.random.default_rng(0)
    kept: list[tuple[np.ndarray, ...]] = []
    n_rows, one_in = 0, 1
    for X, y, _ in rows:
        n_rows += len(y)
        while n_rows * ((X.width if isinstance(X, OneHot) else X.shape[1]) + 4) > max_cells * one_in:
            one_in *= 2
            for i, piece in enumerate(kept):
                kept[i] = tuple(array[piece[2] % one_in == 0] for array in piece)
        lots = random.integers(0, 1 << 30, len(y), np.int32)
        mine = lots % one_in == 0
        kept.append((np.ascontiguousarray(select(X, mine)), y[mine], lots[mine]))
    return Batch(*(np.concatenate([piece[i] for piece in kept]) for i in (0, 1))), n_rows


def gaussian(moments: Moments, n_rows: int, random: "np.random.Generator") -> Iterator[Floats]:
    """Endless tables of made-up rows from a normal distribution with these moments, each with the exact mean."""
    root = moments.root() / np.sqrt(moments.count)
    while True:
        spread = random.standard_normal(((n_rows + 1) // 2, len(root))) @ root
        yield moments.mean + np.vstack([spread, -spread])
