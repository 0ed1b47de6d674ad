"""Newton's step, corrected for how the curvature changes along it.

Newton's model holds each row's curvature w fixed. In truth it changes about exponentially: when the row's score
moves by d, the curvature becomes w * exp(r * d), where the rate r is 1 for Poisson and 1 - 2p for logistic
regression. Integrated twice, that makes the row's loss change by

    -residual * d + w / r**2 * (exp(r * d) - 1 - r * d).

Sites add up groups of rows whose rates have one sign. Give all rows of a group its mean rate, and take their
features to be normal with the group's total weight W, mean m and covariance C. For a move v, d = x @ v is then
normal too, and its moment generating function gives the group's sum of the second term:

    W / r**2 * (exp(e) - 1 - r * m @ v),    where e = r * m @ v + r**2 * v @ C @ v / 2.

Its gradient is W / r * (exp(e) * (m + r * C @ v) - m). Its Hessian is that of a group with the weight
W * exp(e), the mean m + r * C @ v and the same covariance. So the model is convex, agrees with Newton's to
second order, and is minimised without another round. It saves rounds where the classes are nearly separable.
"""

from dataclasses import replace

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.newton import Quadratic, descend
from feltalgo.sums.moments import Moments

_LEAST_RATE = 1e-3
_MOST_EXPONENT = 200


def corrected_newton_step(quadratic: Quadratic) -> Floats:
    """The move from the quadratic's point to the optimum of the model above."""
    model = _ExponentialModel(quadratic)
    return descend(quadratic.point, model.objective, model.newton_step, 1e-5) - quadratic.point


class _Group:
    """Rows whose curvature changes at one rate along one contrast."""

    def __init__(self, moments: Moments, contrast: Floats, growth: float, mean: Floats) -> None:
        self.moments, self.contrast, self._mean = moments, contrast, mean
        rate = growth / moments.count if moments.count else 1.0
        self._rate = np.copysign(max(abs(rate), _LEAST_RATE), rate)

    def extra_loss(self, move: Floats) -> float:
        """The change in loss, beyond what the slope accounts for."""
        linear = self._rate * self._mean @ move @ self.contrast
        return self.moments.count / self._rate**2 * (np.expm1(self._tilt(move)[0]) - linear)

    def extra_gradient(self, move: Floats) -> Floats:
        exponent, shift = self._tilt(move)
        pull = np.expm1(exponent) * self._mean + np.exp(exponent) * np.append(shift, 0)
        return np.outer(self.moments.count / self._rate * pull, self.contrast)

    def curvature(self, move: Floats) -> Moments:
        exponent, shift = self._tilt(move)
        factor, moments = np.exp(exponent), self.moments
        return Moments(
            factor * moments.count, moments.origin, moments.offset + shift, factor * moments.scatter
        )

    def _tilt(self, move: Floats) -> tuple[float, Floats]:
        """The exponent e, and the shift r * C @ v of the mean."""
        along = move @ self.contrast
        shift = self._rate * (self.moments.scatter @ along[:-1]) / (self.moments.count or 1)
        return min(self._rate * (self._mean @ along + shift @ along[:-1] / 2), _MOST_EXPONENT), shift


class _ExponentialModel:
    def __init__(self, start: Quadratic) -> None:
        self._start, self._problem, expansion = start, start.problem, start.expansion
        self._loss_slope = self._problem.slope(expansion, self._problem.zeros(), start.centre)
        contrasts = self._problem.group_contrasts(expansion)
        self._groups = [
            _Group(moments, contrast, growth, self._problem.mean_row(moments, start.centre))
            for moments, contrast, growth in zip(
                expansion.curvature, contrasts, expansion.growth, strict=True
            )
        ]

    def objective(self, point: Floats) -> float:
        move = self._move_to(point)
        loss = self._start.expansion.loss - float((self._loss_slope * move).sum())
        return self._problem.objective(loss + sum(group.extra_loss(move) for group in self._groups), point)

    def newton_step(self, point: Floats) -> tuple[Floats, float]:
        move, start = self._move_to(point), self._start
        expansion = replace(start.expansion, curvature=[group.curvature(move) for group in self._groups])
        quadratic = Quadratic(self._problem, expansion, point, start.centre)
        extra = np.sum([group.extra_gradient(move) for group in self._groups], axis=0)
        return quadratic.newton_step(quadratic.slope - quadratic.flatten(extra))

    def _move_to(self, point: Floats) -> Floats:
        """With the features measured from the centre."""
        move = point - self._start.point
        move[-1] += self._start.centre @ move[:-1]
        return move
