"""Newton's method for generalised linear models, on derivatives that add up across sites.

A point is an array with a row for each feature, a last row for the intercept, and a column for each output.
A row of the table has the scores x @ point. Its curvature is kept as weighted moments of the features, so
it survives columns of any offset or size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats
from feltalgo.rows.one_hot import select
from feltalgo.solvers.families import Family
from feltalgo.solvers.least_squares import solve
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments

LEAST_CURVATURE = 1e-18
"""A row with more curvature than this is active. The others are left out of the Hessian."""


@dataclass(frozen=True, eq=False)
class Expansion:
    """The loss on some rows near a point, without the penalty."""

    loss: float
    residuals: Moments
    """Of the features and the residuals, side by side."""
    curvature: list[Moments]
    """Of the features, weighted by curvature. Each contrast has two groups of active rows: those whose
    curvature grows along it, and those whose curvature falls."""
    growth: Floats
    """For each group, the weighted sum of how fast the logarithm of the curvature grows."""

    def __add__(self, other: "Expansion") -> "Expansion":
        curvature = [mine + theirs for mine, theirs in zip(self.curvature, other.curvature, strict=True)]
        return Expansion(
            self.loss + other.loss, self.residuals + other.residuals, curvature, self.growth + other.growth
        )

    @cached_property
    def features(self) -> Moments:
        """Of all rows, unweighted."""
        return self.residuals.take(np.arange(len(self.curvature[0].origin)))

    @property
    def total_curvature(self) -> float:
        return sum(group.count for group in self.curvature)

    def to_sums(self, name: str) -> Sums:
        parts = {f"curvature/{b}": moments for b, moments in enumerate(self.curvature)}
        others = {"loss": self.loss, "residuals": self.residuals, "growth": self.growth}
        return {f"{name}/{part}": value for part, value in (parts | others).items()}

    @classmethod
    def from_sums(cls, sums: Sums, name: str) -> "Expansion":
        curvature = [sums[f"{name}/curvature/{b}"] for b in range(len(sums[f"{name}/growth"]))]
        return cls(sums[f"{name}/loss"], sums[f"{name}/residuals"], curvature, sums[f"{name}/growth"])


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the sum of the rows' losses, plus half of penalty * coefficient ** 2.

    Slopes and Hessians measure the features from a centre, where the intercept is least tied to the others.
    """

    family: Family
    penalty: Floats
    """For each feature."""
    has_intercept: bool

    def zeros(self) -> Floats:
        return np.zeros((len(self.penalty) + 1, self.family.contrasts.shape[1]))

    def objective(self, loss: float, point: Floats) -> float:
        return loss + float(self.penalty @ (point[:-1] ** 2).sum(axis=1)) / 2

    def expand(self, X: Floats, y: NDArray[Any], weights: Floats, point: Floats) -> Expansion:
        scores = X @ point[:-1] + point[-1]
        groups, growth = [], []
        for unweighted, rate in self.family.curvatures(scores):
            curvature = unweighted * weights
            active = curvature > LEAST_CURVATURE
            for rows in (active & (rate >= 0), active & (rate < 0)):
                groups.append(Moments.of(X if rows.all() else select(X, rows), weights=curvature[rows]))
                growth.append(curvature[rows] @ rate[rows])
        residuals = Moments.of(X, self.family.residuals(scores, y) * weights[:, None])
        return Expansion(float(weights @ self.family.loss(scores, y)), residuals, groups, np.array(growth))

    def group_contrasts(self, expansion: Expansion) -> Floats:
        """The contrast of each group of rows. A version 1 first round has one group a contrast, not two."""
        return self.family.contrasts.repeat(len(expansion.curvature) // len(self.family.contrasts), axis=0)

    def centre(self, expansion: Expansion) -> Floats:
        """The mean of the group with most curvature. Unlike the mean of all rows, no wild cell moves it far."""
        if not self.has_intercept:
            return np.zeros(len(self.penalty))
        return max(expansion.curvature, key=lambda group: group.count).mean

    def mean_row(self, moments: Moments, centre: Floats) -> Floats:
        """The mean of the features, and then that of the intercept's column."""
        return np.append(moments.mean_from(centre), 1.0 if self.has_intercept else 0.0)

    def products(self, moments: Moments, centre: Floats) -> Floats:
        """The weighted sum of outer(x, x), with the intercept's column last."""
        mean = self.mean_row(moments, centre)
        products = np.outer(moments.count * mean, mean)
        products[:-1, :-1] += moments.scatter
        return products

    def slope(self, expansion: Expansion, point: Floats, centre: Floats) -> Floats:
        """Minus the gradient of the objective: the sum of outer(x, residual), less penalty * point."""
        n, residuals = len(self.penalty), expansion.residuals
        slope = residuals.count * np.outer(self.mean_row(expansion.features, centre), residuals.mean[n:])
        slope[:n] += residuals.scatter[:n, n:] - self.penalty[:, None] * point[:n]
        return slope

    def hessian(self, expansion: Expansion, centre: Floats) -> Floats:
        """Of the objective, with four axes: output, feature, output, feature."""
        size, n_outputs = self.zeros().shape
        hessian = np.zeros((n_outputs, size, n_outputs, size))
        for contrast, group in zip(self.group_contrasts(expansion), expansion.curvature, strict=True):
            products = self.products(group, centre)
            for k in np.flatnonzero(contrast):
                for m in np.flatnonzero(contrast):
                    hessian[k, :, m] += contrast[k] * contrast[m] * products
        features = np.arange(size - 1)
        hessian[:, features, :, features] += self.penalty[:, None, None] * self.family.centring
        return hessian

    def minimise(self, X: Floats, y: NDArray[Any], weights: Floats, tolerance: float) -> Floats:
        """The optimum on rows that are all at hand."""

        def objective(point: Floats) -> float:
            return self.objective(float(weights @ self.family.loss(X @ point[:-1] + point[-1], y)), point)

        def newton(point: Floats) -> tuple[Floats, float]:
            return Quadratic(self, self.expand(X, y, weights, point), point).newton_step()

        return descend(self.zeros(), objective, newton, tolerance)


class Quadratic:
    """Newton's model near a point: a move v lowers the objective by slope @ v - v @ hessian @ v / 2.

    Here a move is a vector, by output and then by feature. Adding one vector to every class changes no chance,
    so the class with most curvature is held still, and the classes are centred again afterwards.
    """

    def __init__(
        self, problem: Problem, expansion: Expansion, point: Floats, centre: Floats | None = None
    ) -> None:
        self.problem, self.expansion, self.point = problem, expansion, point
        self.centre = problem.centre(expansion) if centre is None else centre
        self.outputs = np.arange(point.shape[1])
        self._held: int | None = None
        if len(self.outputs) > 1:
            counts = [group.count for group in expansion.curvature]
            self._held = int(np.argmax(counts @ np.abs(problem.group_contrasts(expansion))))
            self.outputs = np.delete(self.outputs, self._held)
        hessian = problem.hessian(expansion, self.centre)[self.outputs][:, :, self.outputs]
        self.hessian = hessian.reshape(len(self.outputs) * len(point), -1)
        self.slope = self.flatten(problem.slope(expansion, point, self.centre))
        # Where a column is constant on the active rows, all that its curvature holds is rounding.
        squares = np.append(expansion.features.squares, 0)
        flat = self.hessian.diagonal() < 1e-36 * np.tile(squares, len(self.outputs))
        self.hessian[flat] = self.hessian[:, flat] = 0

    def flatten(self, slope: Floats) -> Floats:
        return slope.T[self.outputs].ravel()

    def to_gradient(self, vector: Floats) -> Floats:
        """A flat slope as an array that multiplies a point, with the features measured from 0."""
        gradient = self.problem.zeros()
        gradient[:, self.outputs] = vector.reshape(len(self.outputs), -1).T
        if self._held is not None:
            gradient[:, self._held] = -gradient.sum(axis=1)
        gradient[:-1] += np.outer(self.centre, gradient[-1])
        return gradient

    def from_gradient(self, gradient: Floats) -> Floats:
        centred = gradient.copy()
        centred[:-1] -= np.outer(self.centre, gradient[-1])
        return self.flatten(centred)

    def to_vector(self, move: Floats) -> Floats:
        move = move.copy() if self._held is None else move - move[:, [self._held]]
        move[-1] += self.centre @ move[:-1]
        return self.flatten(move)

    def to_move(self, vector: Floats) -> Floats:
        move = self.problem.zeros()
        move[:, self.outputs] = vector.reshape(len(self.outputs), -1).T
        move[-1] -= self.centre @ move[:-1]
        return move @ self.problem.family.centring

    def newton_step(self, slope: Floats | None = None) -> tuple[Floats, float]:
        """The move to the model's optimum, and the gain: by how much it should lower the objective."""
        slope = self.slope if slope is None else slope
        vector = solve(self.hessian, slope)[0]
        return self.to_move(vector), float(vector @ slope) / 2


def descend(
    point: Floats,
    objective: Callable[[Floats], float],
    newton: Callable[[Floats], tuple[Floats, float]],
    tolerance: float,
) -> Floats:
    """Newton's method with a line search, until the gain is a share `tolerance` of the objective."""
    value = start = objective(point)
    for _ in range(60):
        step, gain = newton(point)
        reached = objective(point + step)
        if gain <= tolerance * max(value, 1e-3 * start):
            return point + step if reached <= value + 1e-9 * abs(value) else point
        length = 1.0
        while length < 8 and (further := objective(point + 2 * length * step)) < reached:
            length, reached = 2 * length, further
        while not reached < value:
            length /= 2
            if length < 1e-12:
                return point
            reached = objective(point + length * step)
        point, value = point + length * step, reached
    return point
