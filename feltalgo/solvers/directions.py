"""Newton's step, split into directions by how much curvature the rows that they move have.

The directions are the generalised eigenvectors of the Hessian H and the unweighted products S of all rows. Along
a thin direction, v @ H @ v is far below the usual share of v @ S @ v: it moves only rows that are fitted with near
certainty, such as a row with a wild cell or the rows of a level that decides the class. There the loss is close
to exp(-margin), and Newton's step adds 1 to the margin however far off the optimum is.
"""

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.least_squares import root, rounding_noise
from feltalgo.solvers.newton import Quadratic


class Directions:
    """Coordinates in which the Hessian is the identity, and S is diagonal."""

    def __init__(self, quadratic: Quadratic) -> None:
        self._quadratic = quadratic
        whitening, factor = _whitening(quadratic.hessian), _root_of_products(quadratic)
        # A singular value decomposition of the root resolves twice the digits that one of S would.
        left, scores_a_unit, right = np.linalg.svd(factor @ whitening, full_matrices=False)
        self._basis = whitening @ right.T
        self.scores_a_unit = scores_a_unit
        """How far a unit of each direction moves the rows' scores, as the root of their sum of squares."""
        self.score_changes = self.of_slope(quadratic.slope) * scores_a_unit
        """How far Newton's step moves the scores along each direction."""
        self.readers = left.T @ factor
        """A row for each direction, which gives the part of the scores that lies along it."""
        self.scores = self.readers @ quadratic.to_vector(quadratic.point)

    def thinner_than(self, share: float) -> NDArray[np.bool_]:
        """Which directions move rows that have under this share of the mean curvature."""
        expansion = self._quadratic.expansion
        return share * self.scores_a_unit**2 * expansion.total_curvature > expansion.residuals.count

    def of_slope(self, slope: Floats) -> Floats:
        return self._basis.T @ slope

    def to_move(self, coordinates: Floats) -> Floats:
        return self._quadratic.to_move(self._basis @ coordinates)


def unit_spectrum(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of a sum of squares at a unit diagonal, and its eigenvectors in the original units."""
    used = matrix.diagonal() > 0
    size = np.sqrt(matrix.diagonal()[used])
    values, unit_vectors = np.linalg.eigh(matrix[np.ix_(used, used)] / np.outer(size, size))
    vectors = np.zeros((len(matrix), len(values)))
    vectors[used] = unit_vectors / size[:, None]
    return values, vectors


def _whitening(hessian: Floats) -> Floats:
    values, vectors = unit_spectrum(hessian)
    kept = values > rounding_noise(values)
    return vectors[:, kept] / np.sqrt(values[kept])


def _root_of_products(quadratic: Quadratic) -> Floats:
    """A matrix R such that R @ v is as long as the vector of changes that the move v makes to all scores."""
    problem, features = quadratic.problem, quadratic.expansion.features
    means = np.sqrt(features.count) * problem.mean_row(features, quadratic.centre)
    factor = np.vstack([np.pad(root(features), ((0, 0), (0, 1))), means])
    return np.kron(problem.family.centring[:, quadratic.outputs], factor)
