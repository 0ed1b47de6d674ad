"""Least squares on columns of any size, collinear ones included."""

from contextlib import suppress

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.sums.moments import Moments


def rounding_noise(eigenvalues: Floats) -> float:
    """Below this, an eigenvalue of a matrix with a unit diagonal is rounding error."""
    return 1e-15 * max(len(eigenvalues), 30) ** 0.5 * 4 * float(eigenvalues.max(initial=0))


def root(moments: Moments) -> Floats:
    """A square table R with R'R equal to the scatter, column by column to full precision."""
    spread = np.sqrt(moments.squares)
    safe = np.where(spread > 0, spread, 1)
    values, vectors = np.linalg.eigh(moments.scatter / np.outer(safe, safe))
    values[values < rounding_noise(values)] = 0
    return np.sqrt(values)[:, None] * vectors.T * spread


def solve(matrix: Floats, right: Floats) -> tuple[Floats, int]:
    """The shortest x with matrix @ x = right, and the rank of the matrix, which is a sum of squares.

    The rank is judged at a unit diagonal. On the raw matrix a column of Unix times would hide the rest.
    """
    size = np.sqrt(np.maximum(matrix.diagonal(), 0))
    used = np.flatnonzero(size)
    size = size[used, None]
    unit = matrix[np.ix_(used, used)] / size / size.T
    scaled = (right if right.ndim == 2 else right[:, None])[used] / size
    solution = np.zeros((len(right), scaled.shape[1]))
    with suppress(np.linalg.LinAlgError):
        if np.linalg.cholesky(unit).diagonal().min(initial=1) > 1e-4:
            solution[used] = np.linalg.solve(unit, scaled) / size
            return solution.reshape(right.shape), len(used)
    values, vectors = np.linalg.eigh(unit)
    kept = values > rounding_noise(values)
    found = vectors[:, kept] @ (vectors[:, kept].T @ scaled / values[kept, None]) / size
    if not kept.all():
        # Any mix of the collinear directions fits as well; scikit-learn takes the shortest. Rounding
        # errors in them must go first, or a column of tiny numbers would blow them up.
        free = np.where(np.abs(vectors[:, ~kept]) > 1e-9, vectors[:, ~kept], 0) / size
        free /= np.linalg.norm(free, axis=0)
        shortest = found - free @ np.linalg.lstsq(free, found)[0]
        moved = (shortest - found) * size
        if np.abs(unit @ moved).max() <= 1e-10 * np.abs(scaled).max():
            found = shortest
    solution[used] = found
    return solution.reshape(right.shape), int(kept.sum())
