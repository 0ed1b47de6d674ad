"""A point that the sites have evaluated, and how far Newton's step from it can be trusted in floats."""

from functools import cached_property

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.directions import Directions, unit_spectrum
from feltalgo.solvers.least_squares import rounding_noise
from feltalgo.solvers.newton import Expansion, Problem, Quadratic
from feltalgo.sums.moments import Moments

WIDEST_RANGE = 2e13
"""Beyond this many times its usual spread, a column's cell drowns the other rows' slope in rounding."""


class Trial:
    def __init__(self, problem: Problem, point: Floats, expansion: Expansion) -> None:
        self.problem, self.point, self.expansion = problem, point, expansion
        self.objective = problem.objective(expansion.loss, point)
        self.quadratic = Quadratic(problem, expansion, point)
        self.step, self.gain = self.quadratic.newton_step()
        features = expansion.features
        self.reach = max(length(features, self.step @ contrast) for contrast in problem.family.contrasts)
        """No row's score moves further than this with the step."""

    @cached_property
    def directions(self) -> Directions:
        return Directions(self.quadratic)

    @cached_property
    def _column_sizes(self) -> tuple[Floats, Floats]:
        """Each column's root sum of squares, and what that would be without its wild cells."""
        expansion = self.expansion
        whole = np.sqrt(self.problem.products(expansion.features, self.quadratic.centre).diagonal())
        variances = np.full(len(whole), np.inf)
        for group in expansion.curvature:
            if group.count > 0.01 * expansion.total_curvature:
                # A wild row is in only some of the groups, so the least variance is the usual one.
                own = np.where(group.squares > 0, group.squares / group.count, np.inf)
                variances[:-1] = np.minimum(variances[:-1], own)
        return whole, np.minimum(whole, np.sqrt(variances * expansion.residuals.count))

    def too_wide_columns(self) -> list[int]:
        whole, usual = self._column_sizes
        return np.flatnonzero(whole * np.sqrt(self.expansion.residuals.count) > WIDEST_RANGE * usual).tolist()

    def has_unexplained_slope(self) -> bool:
        """Whether the objective falls in a direction without curvature, so that Newton's equations are unmet."""
        quadratic = self.quadratic
        unmet = quadratic.slope - quadratic.hessian @ quadratic.to_vector(self.step)
        return bool((np.abs(unmet).reshape(-1, len(self.point)) > self._harmless_slope()).any())

    def _harmless_slope(self) -> Floats:
        """For each column, the slope that rounding may leave in a direction whose curvature it hides."""
        residuals, features, n = self.expansion.residuals, self.expansion.features, len(self.point) - 1
        residual_size = np.sqrt(residuals.squares[n:] + residuals.count * residuals.mean[n:] ** 2).max()
        # A residual is a difference, so it has the rounding of the mean even where the fit is perfect.
        residual_size += self.expansion.total_curvature / np.sqrt(features.count)
        whole, usual = self._column_sizes
        offsets = np.sqrt(features.count) * np.abs(np.append(self.quadratic.centre, 0))
        harmless = 2e-15 * (whole + offsets)
        # Columns that agree to seven digits count as collinear, unless a few wild rows may be why they agree.
        most_squares = min(10, features.count / 5) * features.count * features.mean**2
        harmless += np.where(np.append(features.squares < most_squares, True), 1e-7 * usual, 0)
        if self.runs_away:
            # The curvature of separable rows is lost in rounding a little before their slope is.
            harmless += np.minimum(1e-10 * whole, 1e-4 * usual)
        return harmless * residual_size

    def is_reliable(self) -> bool:
        """Whether Newton's equations are met, for the true loss and above rounding."""
        is_capped = self.expansion.total_curvature >= self.problem.family.most_curvature
        return not (is_capped or self.too_wide_columns() or self.has_unexplained_slope())

    @cached_property
    def runs_away(self) -> bool:
        """Whether an unpenalised fit has a direction that moves rows, but no active one.

        The loss of those rows has fallen to nothing, and no other row holds the direction back.
        """
        problem, features = self.problem, self.expansion.features
        if problem.penalty.any():
            return False
        centre = features.mean if problem.has_intercept else np.zeros_like(features.mean)
        of_all_rows, _ = unit_spectrum(problem.products(features, centre))
        of_active_rows, _ = unit_spectrum(self.quadratic.hessian)
        # The two limits lie far apart, so that nearly collinear columns are not taken for separation.
        needed = np.count_nonzero(of_all_rows > 1e-9) * len(self.quadratic.outputs)
        return bool(np.count_nonzero(of_active_rows > rounding_noise(of_active_rows)) < needed)


def length(moments: Moments, move: Floats) -> float:
    """The root of the weighted sum of (x @ move) ** 2, or more where rounding may have hidden some of it."""
    rounding = 1e-15 * (np.sqrt(moments.squares) @ np.abs(move[:-1])) ** 2
    about_mean = max(move[:-1] @ moments.scatter @ move[:-1], 0) + rounding
    return float(np.sqrt(about_mean + moments.count * (moments.mean @ move[:-1] + move[-1]) ** 2))
