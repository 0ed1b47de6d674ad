"""Rows from all over a table that may be too large for memory."""

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats


class Sampler:
    """Keeps all rows while there are at most `max_rows`, and then about every second, fourth and so on."""

    def __init__(self, max_rows: float, width: int) -> None:
        self._max_rows, self._one_in = max_rows, 1
        self._random = np.random.default_rng(0)
        self._pieces: list[tuple[Floats, NDArray[np.int32]]] = [(np.empty((0, width)), np.empty(0, np.int32))]
        self.n_rows = 0

    def add(self, rows: Floats) -> None:
        self.n_rows += len(rows)
        while self.n_rows > self._max_rows * self._one_in:
            self._one_in *= 2
            for i, piece in enumerate(self._pieces):
                self._pieces[i] = self._drawn(*piece)
        self._pieces.append(self._drawn(rows, self._random.integers(0, 1 << 30, len(rows), np.int32)))

    def rows(self) -> Floats:
        return np.concatenate([rows for rows, _ in self._pieces])

    def _drawn(self, rows: Floats, lots: NDArray[np.int32]) -> tuple[Floats, NDArray[np.int32]]:
        is_drawn = lots % self._one_in == 0
        return rows[is_drawn], lots[is_drawn]
