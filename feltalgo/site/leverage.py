"""Which rows stand alone in a table's sums.

Row i has the leverage h = z_i' (Z'Z)^+ z_i, where Z is the design matrix and a constant (Hoaglin and Welsch, 1978).
It is 1 exactly when some combination of columns is nonzero in that row alone, and then Z'Z gives the whole row.
So one test covers lone outliers, twin flags, and gaps that differ by a row.

A combination that is nonzero in just rows i and j gives their sum or difference, which shows the levels of both, or
a row that was entered twice. It exists exactly when (1 - h_i)(1 - h_j) = H_ij^2, where H = Z (Z'Z)^+ Z'.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Block
from feltalgo.rows.one_hot import batches
from feltalgo.sums.census import Census
from feltalgo.sums.design import DesignSums

LIMIT = 0.9001
"""Just off a simple fraction, so that rounding never decides."""
_HEAVY, _SINGULAR = 0.49, 1e-6
"""One row of a pair has a leverage of at least a half, and the two sides of its equation differ only by rounding."""
_FAR = 0.4
_WEAK, _NOISE = 1e-9, 1e-26
"""Eigenvalues below the first are too small for Z'Z to show them well, and those below the second are rounding."""


@dataclass
class LoneRows:
    positions: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    isolating: set[int] = field(default_factory=set)
    """The table's columns that do most to set them apart."""
    outlying: set[int] = field(default_factory=set)
    """The numbers in which one of them holds a share of the sum of squares above `_FAR`."""


def lone_rows(sums: DesignSums, census: Census, rows: Callable[[], Iterator[Block]]) -> LoneRows:
    places, owners = _independent(sums)
    moments = sums.overall.take(places)
    spread = np.sqrt(moments.squares)

    def standardised() -> Iterator[tuple[NDArray[np.int64], Floats]]:
        for block in rows():
            for piece in batches(len(block.cells), sums.design.width):
                Z = np.vstack([np.asarray(matrix) for _, matrix in sums.design.matrices(block.cells[piece])])
                yield block.positions[piece], (Z[:, places] - moments.origin - moments.offset) / spread

    values, vectors = np.linalg.eigh(moments.scatter / np.outer(spread, spread))
    is_weak = values < _WEAK
    whitening = vectors[:, ~is_weak] / np.sqrt(values[~is_weak])
    hidden = _hidden_directions((Z for _, Z in standardised()), whitening, vectors[:, is_weak])
    # No row's leverage is above its squared length over the smallest eigenvalue, which spares long tables a pass.
    bound = 1 / census.n_rows + _longest_row(sums, census, places, owners) / values[~is_weak].min(
        initial=np.inf
    )
    if bound <= _HEAVY and not hidden.size:
        return LoneRows()
    whitening = np.hstack([whitening, hidden])

    def hat_rows() -> Iterator[tuple[NDArray[np.int64], Floats, Floats]]:
        """With each piece of Z, rows whose products with each other are the entries of H."""
        for positions, Z in standardised():
            yield positions, Z, np.column_stack([Z @ whitening, np.full(len(Z), census.n_rows**-0.5)])

    pieces = []
    for positions, Z, hat in hat_rows():
        is_heavy = _leverages(hat) > _HEAVY
        pieces.append((positions[is_heavy], Z[is_heavy], hat[is_heavy]))
    positions, Z, hat = map(np.concatenate, zip(*pieces, strict=True))
    is_lone = _leverages(hat) > LIMIT
    if len(positions) and not is_lone.any():
        # Once one row of a pair is left out, the other stands alone.
        for other_positions, _, others in hat_rows():
            determinants = np.outer(1 - _leverages(hat), 1 - _leverages(others)) - (hat @ others.T) ** 2
            is_lone |= ((determinants < _SINGULAR) & (positions[:, None] != other_positions)).any(axis=1)
    weights = np.abs(hat[is_lone, :-1] @ whitening.T)
    is_strong = (2 * weights >= weights.max(axis=1, initial=0, keepdims=True)).any(axis=0)
    is_far = (Z[is_lone] ** 2 > _FAR).any(axis=0) & (places < len(sums.design.numbers))
    return LoneRows(positions[is_lone], set(owners[is_strong].tolist()), set(owners[is_far].tolist()))


def _leverages(hat: Floats) -> Floats:
    return np.einsum("ij,ij->i", hat, hat)


def _independent(sums: DesignSums) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The design's columns, less constants and the levels that others imply; and the table's column of each."""
    design, mean = sums.design, sums.overall.mean
    owners = {place: column for column, place in (*design.numbers.items(), *design.flags.items())}
    for column, values in design.levels.items():
        levels = design.starts[column] + np.arange(len(values))
        # A constant implies the commonest level. A number implies one more, and its flag the gap.
        n_implied = 2 if column in design.numbers else 1
        levels = levels[:-1] if column in design.numbers else levels
        owners |= dict.fromkeys(levels[np.argsort(-mean[levels], kind="stable")[n_implied:]].tolist(), column)
    places = [place for place in owners if sums.overall.squares[place] > 0]
    return np.array(places, np.int64), np.array([owners[place] for place in places], np.int64)


def _longest_row(
    sums: DesignSums, census: Census, places: NDArray[np.int64], owners: NDArray[np.int64]
) -> float:
    """No standardised row has a larger squared length than this."""
    design, mean, squares = sums.design, sums.overall.mean[places], sums.overall.squares[places]
    is_number, is_level = places < len(design.numbers), places >= len(design.numbers) + len(design.flags)
    low, high = np.where(is_number, census.low[owners], 0), np.where(is_number, census.high[owners], 1)
    furthest = np.maximum(mean - low, high - mean) ** 2 / squares
    # A row has only one of a column's levels.
    own_level = np.zeros(len(census.gaps))
    np.maximum.at(own_level, owners[is_level], furthest[is_level])
    return furthest[~is_level].sum() + own_level.sum() + (mean**2 / squares)[is_level].sum()


def _hidden_directions(matrices: Iterator[Floats], whitening: Floats, weak: Floats) -> Floats:
    """Whitened directions among the `weak` ones in which rows differ after all, such as twins a cent apart."""
    if not weak.size:
        return weak
    products, cross = np.zeros((weak.shape[1], weak.shape[1])), np.zeros(weak.shape)
    for Z in matrices:
        projected = Z @ weak
        products += projected.T @ projected
        cross += Z.T @ projected
    overlap = whitening.T @ cross
    values, vectors = np.linalg.eigh(products - overlap.T @ overlap)
    is_real = values > _NOISE
    return (weak - whitening @ overlap) @ (vectors[:, is_real] / np.sqrt(values[is_real]))
