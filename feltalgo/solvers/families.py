"""The losses of generalised linear models, row by row, with their first three derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats


class Family(ABC):
    """A row's Hessian in its outputs is the sum over contrasts of curvature * outer(contrast, contrast)."""

    contrasts: Floats = np.ones((1, 1))

    @abstractmethod
    def loss(self, outputs: Floats, y: NDArray[Any]) -> Floats: ...

    @abstractmethod
    def residuals(self, outputs: Floats, y: NDArray[Any]) -> Floats: ...

    @abstractmethod
    def curvatures(self, outputs: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each contrast: each row's curvature, and how fast its logarithm grows along the contrast."""


class Poisson(Family):
    # A wild step must come back as a large loss, not as an overflow.
    _CAP = 35

    def loss(self, outputs: Floats, y: NDArray[Any]) -> Floats:
        capped = np.minimum(outputs[:, 0], self._CAP)
        return np.exp(capped) - y + y * (np.log(np.maximum(y, 1e-300)) - capped)

    def residuals(self, outputs: Floats, y: NDArray[Any]) -> Floats:
        return y[:, None] - np.exp(np.minimum(outputs, self._CAP))

    def curvatures(self, outputs: Floats) -> Iterator[tuple[Floats, Floats]]:
        yield np.exp(np.minimum(outputs[:, 0], self._CAP)), np.ones(len(outputs))


class Binomial(Family):
    def loss(self, outputs: Floats, y: NDArray[Any]) -> Floats:
        margin = (2 * y - 1) * outputs[:, 0]
        return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)

    def residuals(self, outputs: Floats, y: NDArray[Any]) -> Floats:
        sign = 2 * y[:, None] - 1
        return sign / (1 + np.exp(np.minimum(sign * outputs, 700)))

    def curvatures(self, outputs: Floats) -> Iterator[tuple[Floats, Floats]]:
        small = np.exp(-np.abs(outputs[:, 0]))
        yield small / (1 + small) ** 2, np.tanh(-outputs[:, 0] / 2)


class Multinomial(Family):
    def __init__(self, n_classes: int) -> None:
        self._pairs = list(combinations(range(n_classes), 2))
        self.contrasts = np.array(
            [np.eye(1, n_classes, a)[0] - np.eye(1, n_classes, b)[0] for a, b in self._pairs]
        )

    def loss(self, outputs: Floats, y: NDArray[Any]) -> Floats:
        shifted = outputs - outputs.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y]

    def residuals(self, outputs: Floats, y: NDArray[Any]) -> Floats:
        return (y == np.arange(outputs.shape[1])[:, None]).T - _chances(outputs).T

    def curvatures(self, outputs: Floats) -> Iterator[tuple[Floats, Floats]]:
        chances = _chances(outputs)
        for a, b in self._pairs:
            yield chances[a] * chances[b], (chances[b] - chances[a]) / (chances[a] + chances[b] + 1e-300)


def _chances(outputs: Floats) -> Floats:
    """With a row for each class."""
    by_class = np.ascontiguousarray(outputs.T)
    odds = np.exp(by_class - by_class.max(axis=0))
    return odds / odds.sum(axis=0)
