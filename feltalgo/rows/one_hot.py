"""Features whose categories are not written out, since a column with 1,000 levels is still one number a row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats


@dataclass(frozen=True, eq=False)
class OneHot:
    """Stands for a matrix with `width` columns. `np.asarray` writes it out."""

    width: int
    numbers: Floats
    places: NDArray[np.int64]
    """The column of the matrix that each of `numbers` is."""
    ones: NDArray[np.int64]
    """For each row and category, the column that is 1, or `width` if none is."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        if not self.ones.shape[1]:
            return self.numbers
        matrix = np.zeros((len(self), self.width + 1), order="F")
        matrix[:, self.places] = self.numbers
        matrix[np.arange(len(self))[:, None], self.ones] = 1
        return matrix[:, :-1]

    def __matmul__(self, right: Floats) -> Floats:
        padded = np.vstack([right, np.zeros_like(right[:1])])
        return self.numbers @ right[self.places] + sum(padded[ones] for ones in self.ones.T)


def select(block: Any, rows: NDArray[Any]) -> Any:
    """Some rows of a matrix or a OneHot, by a mask or their positions, still stored by column."""
    if isinstance(block, OneHot):
        return replace(block, numbers=select(block.numbers, rows), ones=select(block.ones, rows))
    return block.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T


def batches(n_rows: int, width: int) -> list[slice]:
    """How to cut a block before writing it out, since one column of text can become a thousand features."""
    size = max((1 << 20) // max(width, 1), 1024)
    return [slice(start, start + size) for start in range(0, n_rows, size)]
