"""Newton's method for generalised linear models, on derivatives that add up across sites.

Parameters are an array with a row for each feature, a last row for the intercept, and a column for
each output. The curvature is kept as weighted moments, so it survives columns of any offset or size.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.learners.moments import Moments
from feltalgo.learners.solving import solve
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats


class Family(ABC):
    contrasts: Floats = np.ones((1, 1))
    """A row's Hessian in its outputs is the sum of curvature[b] * outer(contrasts[b], contrasts[b])."""

    @abstractmethod
    def respond(self, outputs: Floats, y: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        """For each row: the loss, the residual of each output, and the curvature of each contrast."""


class Poisson(Family):
    def respond(self, outputs: Floats, y: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        # A wild step must come back as a large loss, not as an overflow.
        expected = np.exp(np.minimum(outputs, 35))
        deviance = expected[:, 0] - y + y * (np.log(np.maximum(y, 1e-300)) - np.minimum(outputs[:, 0], 35))
        return deviance, y[:, None] - expected, expected


class Binomial(Family):
    def respond(self, outputs: Floats, y: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        sign = 2.0 * y[:, None] - 1
        margin = sign * outputs
        small = np.exp(-np.abs(margin))
        missed = np.where(margin > 0, small, 1) / (1 + small)
        return (np.log1p(small) - np.minimum(margin, 0))[:, 0], sign * missed, small / (1 + small) ** 2


class Multinomial(Family):
    def __init__(self, n_classes: int) -> None:
        self._first, self._second = np.transpose(list(combinations(range(n_classes), 2)))
        self.contrasts = np.eye(n_classes)[self._first] - np.eye(n_classes)[self._second]

    def respond(self, outputs: Floats, y: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        shifted = outputs - outputs.max(axis=1, keepdims=True)
        chances = np.exp(shifted)
        total = chances.sum(axis=1)
        chances /= total[:, None]
        residuals = -chances
        residuals[np.arange(len(y)), y] += 1
        curvature = (chances.T[self._first] * chances.T[self._second]).T
        return np.log(total) - shifted[np.arange(len(y)), y], residuals, curvature


@dataclass(frozen=True, eq=False)
class Expansion:
    """The loss on some rows to second order, without the penalty."""

    loss: float
    residuals: Moments
    """Of the features and the residuals, side by side."""
    curvature: list[Moments]

    def __add__(self, other: "Expansion") -> "Expansion":
        curvature = [mine + theirs for mine, theirs in zip(self.curvature, other.curvature, strict=True)]
        return Expansion(self.loss + other.loss, self.residuals + other.residuals, curvature)

    def to_sums(self, name: str) -> Sums:
        curvature = {f"{name}/curvature/{b}": moments for b, moments in enumerate(self.curvature)}
        return {f"{name}/loss": self.loss, f"{name}/residuals": self.residuals, **curvature}

    @classmethod
    def from_sums(cls, sums: Sums, name: str, family: Family) -> "Expansion":
        curvature = [sums[f"{name}/curvature/{b}"] for b in range(len(family.contrasts))]
        return cls(sums[f"{name}/loss"], sums[f"{name}/residuals"], curvature)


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
        self, X: Floats, y: NDArray[Any], weights: Floats, at: Floats, *, about_zero: bool = False
    ) -> Expansion:
        """The expansion at `at`. Restated `about_zero`, expansions at different points can be added."""
        outputs = X @ at[:-1] + at[-1]
        loss, residuals, curvature = self.family.respond(outputs, y)
        if about_zero:
            residuals = residuals + (outputs @ self.family.contrasts.T * curvature) @ self.family.contrasts
        curvature = np.maximum(curvature * weights[:, None], 1e-20)
        blocks = [Moments.of(X, weights=np.ascontiguousarray(column)) for column in curvature.T]
        return Expansion(
            0.0 if about_zero else float(weights @ loss), Moments.of(X, residuals * weights[:, None]), blocks
        )

    def centre(self, expansion: Expansion) -> Floats:
        return expansion.residuals.mean[: len(self.penalty)] * self.has_intercept

    def hessian(self, expansion: Expansion) -> Floats:
        """By output and then by feature, with the features measured from `centre`."""
        centre, size, n_outputs = self.centre(expansion), *self.zeros().shape
        hessian = np.zeros((n_outputs, size, n_outputs, size))
        for contrast, moments in zip(self.family.contrasts, expansion.curvature, strict=True):
            mean = np.append(moments.mean_from(centre), self.has_intercept)
            block = np.outer(moments.count * mean, mean)
            block[:-1, :-1] += moments.scatter
            for k in np.flatnonzero(contrast):
                for m in np.flatnonzero(contrast):
                    hessian[k, :, m] += contrast[k] * contrast[m] * block
        matrix = hessian.reshape(n_outputs * size, -1)
        matrix[np.diag_indices(len(matrix))] += np.tile(np.append(self.penalty, 0), n_outputs)
        return matrix

    def step(self, expansion: Expansion, at: Floats) -> tuple[Floats, float]:
        """Newton's step, and by how much it should lower the objective."""
        n, centre, residuals = len(self.penalty), self.centre(expansion), expansion.residuals
        mean = residuals.mean_from(np.pad(centre, (0, at.shape[1])))
        slope = residuals.count * np.outer(np.append(mean[:n], self.has_intercept), mean[n:])
        slope[:n] += residuals.scatter[:n, n:] - self.penalty[:, None] * at[:n]
        hessian = self.hessian(expansion)
        if at.shape[1] > 1:
            # Adding one vector to every class changes nothing. Stiffening that direction keeps the step out of it.
            stiffness = hessian.diagonal().reshape(at.shape[1], -1).min(axis=0)
            hessian += np.kron(np.ones((at.shape[1],) * 2), np.diag(stiffness))
        step = solve(hessian, slope.T.ravel())[0].reshape(at.shape[1], -1).T
        gain = float((step * slope).sum()) / 2
        step[n] -= centre @ step[:n]
        return step, gain

    def minimise(self, X: Floats, y: NDArray[Any], weights: Floats, tolerance: float) -> Floats:
        """The optimum on rows that are all at hand."""

        def objective(at: Floats) -> float:
            return self.objective(float(weights @ self.family.respond(X @ at[:-1] + at[-1], y)[0]), at)

        at = self.zeros()
        value = start = objective(at)
        for _ in range(60):
            step, gain = self.step(self.expand(X, y, weights, at), at)
            if gain <= tolerance * max(value, 1e-3 * start):
                return at + step
            length, reached = 1.0, objective(at + step)
            while length < 8 and (further := objective(at + 2 * length * step)) < reached:
                length, reached = 2 * length, further
            while not reached < value:
                if (length := length / 2) < 1e-12:
                    return at
                reached = objective(at + length * step)
            at, value = at + length * step, reached
        return at
