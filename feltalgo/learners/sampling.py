"""Rows to fit on where the table is too large for memory, or is not here at all."""

from collections.abc import Iterator

import numpy as np

from feltalgo.learners.base import Batch, Rows
from feltalgo.learners.moments import Moments
from feltalgo.protocol.ring import Floats


def share(rows: Rows, max_cells: int, *, shares: int = 1, which: int = 0) -> tuple[Batch, int]:
    """One of some even shares of the rows, drawn from all over the table, and how many shares there are.

    The table is cut into as many shares as it takes for one to fit in `max_cells`.
    """
    random = np.random.default_rng(0)
    kept: list[tuple[np.ndarray, ...]] = []
    cells = 0
    for X, y, _ in rows:
        lots = random.integers(0, 1 << 30, len(y))
        mine = lots % shares == which
        kept.append((np.ascontiguousarray(X[mine]), y[mine], lots[mine]))
        cells += kept[-1][0].size
        while cells > max_cells and not which:
            shares *= 2
            for i, piece in enumerate(kept):
                kept[i] = tuple(array[piece[2] % shares == 0] for array in piece)
            cells = sum(piece[0].size for piece in kept)
    return Batch(*(np.concatenate([piece[i] for piece in kept]) for i in (0, 1))), shares


def gaussian(moments: Moments, n_rows: int, random: np.random.Generator) -> Iterator[Floats]:
    """Endless tables of made-up rows from a normal distribution with these moments, each with the exact mean."""
    root = moments.root() / np.sqrt(moments.count)
    while True:
        spread = random.standard_normal(((n_rows + 1) // 2, len(root))) @ root
        yield moments.mean + np.vstack([spread, -spread])
