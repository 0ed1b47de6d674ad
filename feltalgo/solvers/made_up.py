"""Rows to fit on where the real ones are not here."""

from collections.abc import Iterator

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.least_squares import root
from feltalgo.sums.moments import Moments


def gaussian(moments: Moments, n_rows: int, random: "np.random.Generator") -> Iterator[Floats]:
    """Endless tables of made-up rows from a normal distribution with these moments, each with the exact mean."""
    factor = root(moments) / np.sqrt(moments.count)
    while True:
        spread = random.standard_normal(((n_rows + 1) // 2, len(factor))) @ factor
        yield moments.mean + np.vstack([spread, -spread])


def matching(moments: Moments, n_rows: int, random: "np.random.Generator") -> Floats:
    """One such table that has the exact covariance too. It needs over twice as many rows as columns."""
    factor = root(moments) / np.sqrt(moments.count)
    draws = random.standard_normal(((n_rows + 1) // 2, len(factor)))
    whitening = np.linalg.inv(np.linalg.cholesky(draws.T @ draws / len(draws))).T
    spread = draws @ (whitening @ factor)
    return moments.mean + np.vstack([spread, -spread])
