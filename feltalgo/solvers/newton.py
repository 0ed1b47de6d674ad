"""Newton's method for generalised linear models, on derivatives that add up across sites.

Parameters are an array with a row for each feature, a last row for the intercept, and a column for
each output. The curvature is kept as weighted moments, so it survives columns of any offset or size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats
from feltalgo.rows.one_hot import select
from feltalgo.solvers.families import Family
from feltalgo.solvers.least_squares import solve
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments


@dataclass(frozen=True, eq=False)
class Expansion:
    """The loss on some rows near a point, without the penalty."""

    loss: float
    residuals: Moments
    """Of the features and the residuals, side by side."""
    curvature: list[Moments]
    """Of the features, weighted by curvature: for each contrast, one for each group of rows."""
    growth: Floats
    """For each of those, the weighted sum of how fast the curvature grows."""

    def __add__(self, other: "Expansion") -> "Expansion":
        curvature = [mine + theirs for mine, theirs in zip(self.curvature, other.curvature, strict=True)]
        return Expansion(
            self.loss + other.loss, self.residuals + other.residuals, curvature, self.growth + other.growth
        )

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
    """Minimise the sum of the rows' losses, plus half of penalty * parameter ** 2."""

    family: Family
    penalty: Floats
    """For each feature."""
    has_intercept: bool

    def zeros(self) -> Floats:
        return np.zeros((len(self.penalty) + 1, self.family.contrasts.shape[1]))

    def objective(self, loss: float, at: Floats) -> float:
        return loss + float(self.penalty @ (at[:-1] ** 2).sum(axis=1)) / 2

    def expand(
        self, X: Floats, y: NDArray[Any], weights: Floats, at: Floats, form: str = "plain"
    ) -> Expansion:
        """The expansion at `at`. Besides "plain" it has two forms.

        "sided" keeps apart the rows whose curvature grows along a contrast and those whose curvature falls.
        "about zero" restates it at 0, so that expansions at different points can be added.
        """
        outputs = X @ at[:-1] + at[-1]
        residuals = self.family.residuals(outputs, y)
        blocks, growth = [], []
        for contrast, (curvature, rate) in zip(
            self.family.contrasts, self.family.curvatures(outputs), strict=True
        ):
            if form == "about zero":
                residuals += np.outer(outputs @ contrast * curvature, contrast)
            curvature = curvature * weights
            counts = curvature > 1e-18
            for rows in (counts & (rate >= 0), counts & (rate < 0)) if form == "sided" else (counts,):
                blocks.append(Moments.of(X if rows.all() else select(X, rows), weights=curvature[rows]))
                growth.append(curvature[rows] @ rate[rows] if form == "sided" else 0.0)
        loss = float(weights @ self.family.loss(outputs, y)) if form == "sided" else 0.0
        return Expansion(loss, Moments.of(X, residuals * weights[:, None]), blocks, np.array(growth))

    def centre(self, expansion: Expansion) -> Floats:
        return expansion.residuals.mean[: len(self.penalty)] * self.has_intercept

    def hessian(self, expansion: Expansion) -> Floats:
        """By output and then by feature, with the features measured from `centre`."""
        centre, size, n_outputs = self.centre(expansion), *self.zeros().shape
        hessian = np.zeros((n_outputs, size, n_outputs, size))
        for contrast, moments in zip(self._contrasts(expansion), expansion.curvature, strict=True):
            mean = np.append(moments.mean_from(centre), self.has_intercept)
            block = np.outer(moments.count * mean, mean)
            block[:-1, :-1] += moments.scatter
            for k in np.flatnonzero(contrast) if moments.count else ():
                for m in np.flatnonzero(contrast):
                    hessian[k, :, m] += contrast[k] * contrast[m] * block
        matrix = hessian.reshape(n_outputs * size, -1)
        matrix[np.diag_indices(len(matrix))] += np.tile(np.append(self.penalty, 0), n_outputs)
        return matrix

    def step(self, expansion: Expansion, at: Floats, slope: Floats | None = None) -> tuple[Floats, float]:
        """Newton's step, and by how much it should lower the objective."""
        slope = (self._slope(expansion) if slope is None else slope) - np.append(self.penalty, 0)[
            :, None
        ] * at
        hessian, n_outputs = self.hessian(expansion), at.shape[1]
        if n_outputs > 1:
            # Adding one vector to every class changes nothing. Stiffening that direction keeps the step out of it.
            stiffness = hessian.diagonal().reshape(n_outputs, -1).min(axis=0)
            every = np.arange(len(at))
            hessian.reshape(n_outputs, len(at), n_outputs, -1)[:, every, :, every] += stiffness[:, None, None]
        step = solve(hessian, slope.T.ravel())[0].reshape(n_outputs, -1).T
        gain = float((step * slope).sum()) / 2
        step[-1] -= self.centre(expansion) @ step[:-1]
        return step, gain

    def minimise(self, X: Floats, y: NDArray[Any], weights: Floats, tolerance: float) -> Floats:
        """The optimum on rows that are all at hand."""
        return _descend(
            self.zeros(),
            lambda at: self.objective(float(weights @ self.family.loss(X @ at[:-1] + at[-1], y)), at),
            lambda at: self.step(self.expand(X, y, weights, at), at),
            tolerance,
        )

    def leap(self, expansion: Expansion, start: Floats) -> Floats:
        """The optimum of a closer model of the loss than Newton's, from a sided expansion at `start`.

        Newton holds the curvature fixed, but a row's curvature changes exponentially with its output. If
        each group of rows is normal, what that does to the loss has a closed form. It agrees with Newton's
        model to second order, and saves a round where the classes are nearly separable.
        """
        centre, first_slope = self.centre(expansion), self._slope(expansion)
        groups = zip(self._contrasts(expansion), expansion.curvature, expansion.growth, strict=True)
        rated = [(c, m, np.copysign(max(abs(g) / m.count, 1e-3), g) if m.count else 0) for c, m, g in groups]

        def model(at: Floats, *, curved: bool) -> tuple[float, Floats, list[Moments]]:
            move = at - start
            move[-1] += centre @ move[:-1]
            loss, slope, curvature = (
                expansion.loss - float((first_slope * move).sum()),
                first_slope.copy(),
                [],
            )
            for contrast, moments, rate in rated:
                if rate:
                    along, mean = move @ contrast, np.append(moments.mean_from(centre), self.has_intercept)
                    shift = rate * (moments.scatter @ along[:-1]) / moments.count
                    exponent = min(rate * (mean @ along + shift @ along[:-1] / 2), 200)
                    loss += moments.count / rate**2 * (np.expm1(exponent) - rate * mean @ along)
                if rate and curved:
                    factor, pull = np.exp(exponent), np.expm1(exponent) * mean
                    slope -= np.outer(moments.count / rate * (pull + factor * np.append(shift, 0)), contrast)
                    moments = Moments(
                        factor * moments.count,
                        moments.origin,
                        moments.offset + shift,
                        factor * moments.scatter,
                    )
                curvature.append(moments)
            return loss, slope, curvature

        def step(at: Floats) -> tuple[Floats, float]:
            _, slope, curvature = model(at, curved=True)
            return self.step(replace(expansion, curvature=curvature), at, slope)

        return _descend(start, lambda at: self.objective(model(at, curved=False)[0], at), step, 1e-5)

    def _contrasts(self, expansion: Expansion) -> Floats:
        return self.family.contrasts.repeat(len(expansion.curvature) // len(self.family.contrasts), axis=0)

    def _slope(self, expansion: Expansion) -> Floats:
        """Downhill for the loss, with the features measured from `centre`."""
        n, residuals = len(self.penalty), expansion.residuals
        mean = residuals.mean_from(np.pad(self.centre(expansion), (0, len(residuals.mean) - n)))
        slope = residuals.count * np.outer(np.append(mean[:n], self.has_intercept), mean[n:])
        slope[:n] += residuals.scatter[:n, n:]
        return slope


def _descend(
    at: Floats,
    objective: Callable[[Floats], float],
    newton: Callable[[Floats], tuple[Floats, float]],
    tolerance: float,
) -> Floats:
    """Newton's method with a line search, until the gain is a share `tolerance` of the objective."""
    value = start = objective(at)
    for _ in range(60):
        step, gain = newton(at)
        reached = objective(at + step)
        if gain <= tolerance * max(value, 1e-3 * start):
            return at + step if reached <= value + 1e-9 * abs(value) else at
        length = 1.0
        while length < 8 and (further := objective(at + 2 * length * step)) < reached:
            length, reached = 2 * length, further
        while not reached < value:
            if (length := length / 2) < 1e-12:
                return at
            reached = objective(at + length * step)
        at, value = at + length * step, reached
    return at
