"""Which rows are held out. It depends on a row's position alone, so no job can choose them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

N_FOLDS = 5
HELD_OUT = 0


def fold_of(positions: ArrayLike) -> NDArray[np.int64]:
    """The fold of each row, counted from 0. Fold 0 is the hold-out.

    Each run of five rows gives one to every fold, in an order that turns irregularly, so that a table
    that repeats every five rows is still split fairly.
    """
    rows = np.asarray(positions, np.uint64)
    mixed = (rows // N_FOLDS) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return ((rows + (mixed >> 32)) % N_FOLDS).astype(np.int64)
