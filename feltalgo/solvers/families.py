"""The losses of generalised linear models, row by row, with their first three derivatives.

Each is minus a log-likelihood with the canonical link, so its gradient in a row's scores is mean - y
(McCullagh and Nelder, "Generalized Linear Models", 1989).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats


class Family(ABC):
    """A row's Hessian in its scores is the sum over contrasts of curvature * outer(contrast, contrast).

    The logarithm of each curvature is concave in the scores. The evidence of convergence relies on that.
    """

    contrasts: Floats = np.ones((1, 1))
    centring: Floats = np.ones((1, 1))
    """A point times this matrix gives the same predictions, at the least penalty."""
    least_loss_of_an_error = 0.0
    """A row that is put in the wrong class has at least this loss."""
    most_curvature = np.inf
    """A row with this much curvature has been capped, so its derivatives are not those of the true loss."""

    @abstractmethod
    def loss(self, scores: Floats, y: NDArray[Any]) -> Floats: ...

    @abstractmethod
    def residuals(self, scores: Floats, y: NDArray[Any]) -> Floats:
        """y - mean, with a column for each output."""

    @abstractmethod
    def curvatures(self, scores: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each contrast: each row's curvature, and how fast its logarithm grows along the contrast."""


class Poisson(Family):
    """The mean and the curvature are exp(score). The loss is half the deviance: mean - y + y * log(y / mean)."""

    # A wild step must come back as a large loss, not as an overflow.
    _CAP = 35
    most_curvature = float(np.exp(_CAP))

    def loss(self, scores: Floats, y: NDArray[Any]) -> Floats:
        capped = np.minimum(scores[:, 0], self._CAP)
        return np.exp(capped) - y + y * (np.log(np.maximum(y, 1e-300)) - capped)

    def residuals(self, scores: Floats, y: NDArray[Any]) -> Floats:
        return y[:, None] - np.exp(np.minimum(scores, self._CAP))

    def curvatures(self, scores: Floats) -> Iterator[tuple[Floats, Floats]]:
        yield np.exp(np.minimum(scores[:, 0], self._CAP)), np.ones(len(scores))


class Binomial(Family):
    """Class 1 has the chance p = 1 / (1 + exp(-score)). The curvature is p(1 - p), and grows at 1 - 2p."""

    least_loss_of_an_error = float(np.log(2))

    def loss(self, scores: Floats, y: NDArray[Any]) -> Floats:
        margin = (2 * y - 1) * scores[:, 0]
        return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)

    def residuals(self, scores: Floats, y: NDArray[Any]) -> Floats:
        sign = 2 * y[:, None] - 1
        return sign / (1 + np.exp(np.minimum(sign * scores, 700)))

    def curvatures(self, scores: Floats) -> Iterator[tuple[Floats, Floats]]:
        odds = np.exp(-np.abs(scores[:, 0]))
        yield odds / (1 + odds) ** 2, np.tanh(-scores[:, 0] / 2)


class Multinomial(Family):
    """The chances are softmax(scores). Each pair of classes is a contrast, with the curvature p[a] * p[b]."""

    least_loss_of_an_error = float(np.log(2))

    def __init__(self, n_classes: int) -> None:
        self._pairs = list(combinations(range(n_classes), 2))
        units = np.eye(n_classes)
        self.contrasts = np.array([units[a] - units[b] for a, b in self._pairs])
        self.centring = units - 1 / n_classes

    def loss(self, scores: Floats, y: NDArray[Any]) -> Floats:
        shifted = scores - scores.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y]

    def residuals(self, scores: Floats, y: NDArray[Any]) -> Floats:
        # For a row's own class, the sum of the other chances keeps the digits that 1 - p would lose.
        residuals, rows = -_chances(scores), np.arange(len(y))
        residuals[y, rows] = 0
        residuals[y, rows] = -residuals.sum(axis=0)
        return residuals.T

    def curvatures(self, scores: Floats) -> Iterator[tuple[Floats, Floats]]:
        chances = _chances(scores)
        for a, b in self._pairs:
            yield chances[a] * chances[b], (chances[b] - chances[a]) / (chances[a] + chances[b] + 1e-300)


def _chances(scores: Floats) -> Floats:
    """With a row for each class."""
    by_class = np.ascontiguousarray(scores.T)
    odds = np.exp(by_class - by_class.max(axis=0))
    return odds / odds.sum(axis=0)
