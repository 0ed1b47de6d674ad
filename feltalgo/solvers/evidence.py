"""The evidence that a point is the optimum, or that there is none.

A small gain from Newton's step proves nothing. One row with a wild cell can hold all the curvature of its column,
which makes the step look finished while the other rows have not been fitted at all. The proof is by duality
(Boyd and Vandenberghe, "Convex Optimization", chapter 5):

1. Let Newton's step change a row's score by d, and move the row's mean m along its tangent, to m + curvature * d.
   Newton's equations say exactly that these means meet the conditions of the optimum.
2. If |d| < 1 for every active row, they are still possible means: positive, and for chances below 1. They are then
   a feasible point of the dual problem, so they bound the objective from below.
3. The gap to that bound is a sum of Kullback-Leibler divergences, each at most curvature * d**2, plus half of
   penalty * step**2. So the objective is within twice the step's gain of its least value.

No sum shows the largest |d|, but the root of the sum of all d**2 is at least as large. Call that the reach. As the
logarithm of a row's curvature changes by at most about |d|, the step then leaves about reach**2 * gain or less
(Bach, "Self-concordant analysis for logistic regression", 2010).
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.directions import Directions, unit_spectrum
from feltalgo.solvers.least_squares import rounding_noise
from feltalgo.solvers.newton import LEAST_CURVATURE, Expansion, Problem, Quadratic
from feltalgo.sums.moments import Moments

PROBE_SHARE = 1 / 32
"""A point's probe is the point times this."""
WIDEST_RANGE = 2e13
"""Beyond this many times its usual spread, a column's cell drowns the other rows' slope in rounding."""


class Verdict(Enum):
    UNFINISHED = auto()
    OPTIMUM = auto()
    NO_OPTIMUM = auto()
    STALLED = auto()
    """Further rounds would not help, and nothing is proved."""


@dataclass(frozen=True)
class Standard:
    """What the evidence is held to."""

    least_row_weight: float = 1.0
    tolerance: float = 1e-4
    """The job's `tol`: about how far the scores may be from those of the optimum."""
    most_reach: float = 0.9
    """Below 1, for the proof to hold."""


class Trial:
    """A point that the sites have evaluated, and Newton's step from it."""

    def __init__(self, problem: Problem, point: Floats, expansion: Expansion) -> None:
        self.problem, self.point, self.expansion = problem, point, expansion
        self.objective = problem.objective(expansion.loss, point)
        self.quadratic = Quadratic(problem, expansion, point)
        self.step, self.gain = self.quadratic.newton_step()
        features = expansion.features
        self.reach = max(length(features, self.step @ contrast) for contrast in problem.family.contrasts)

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


def judge(trial: Trial, probe: Expansion | None, standard: Standard) -> tuple[Verdict, Floats]:
    """What a trial proves, and the point to take if it proves anything."""
    problem = trial.problem
    loss_of_an_error = standard.least_row_weight * problem.family.least_loss_of_an_error
    if not problem.penalty.any() and 0 <= trial.expansion.loss < 0.99 * loss_of_an_error:
        # Every row is in its own class, so any multiple of the point fits better.
        return Verdict.NO_OPTIMUM, trial.point
    if _is_one_step_away(trial, standard):
        optimum: Floats = trial.point + trial.step
    elif probe and _is_settled(trial, probe, standard):
        optimum = trial.point
    else:
        return Verdict.UNFINISHED, trial.point
    if not trial.is_reliable():
        return Verdict.UNFINISHED, trial.point
    if trial.runs_away:
        return Verdict.NO_OPTIMUM, trial.point
    return Verdict.OPTIMUM, optimum


def _is_one_step_away(trial: Trial, standard: Standard) -> bool:
    if trial.reach > standard.most_reach:
        return False
    tolerance = standard.tolerance
    if trial.reach**2 <= tolerance:
        return True
    # What the step leaves must be small as a log-likelihood, and as a share of the objective.
    if trial.reach**2 * trial.gain > tolerance * min(50, trial.objective / 100):
        return False
    # A coefficient may rest on one row, which the objective hardly shows. So each direction must settle by itself.
    directions = trial.directions
    return bool(
        (directions.score_changes**2 <= 10 * tolerance * np.maximum(np.abs(directions.scores), 2)).all()
    )


def _is_settled(trial: Trial, probe: Expansion, standard: Standard) -> bool:
    """Whether the point itself is the optimum, where an inactive row with a wild cell makes the reach huge."""
    share = 10 * standard.tolerance
    if _active_reach(trial, probe, standard) > min(share, standard.most_reach):
        return False
    # The step must not be large for the inactive rows either, as a share of what their scores are made of.
    spread = np.sqrt(trial.expansion.features.squares)[:, None]
    changes, sizes = np.abs(trial.step[:-1]) * spread, np.abs(trial.point[:-1]) * spread
    return bool((changes <= share * np.maximum(sizes, 100)).all())


def _active_reach(trial: Trial, probe: Expansion, standard: Standard) -> float:
    """A bound on how far Newton's step moves the score of any active row.

    The logarithm of a row's curvature w is concave, so w(t * point) >= w(point)**t * w(0)**(1 - t). At the probe,
    then, every row that is active at the point has a known least weight, while a wild row still has none.
    """
    family = trial.problem.family
    at_zero, _ = next(family.curvatures(trial.problem.zeros()[:1]))
    least = LEAST_CURVATURE**PROBE_SHARE * (standard.least_row_weight * at_zero[0]) ** (1 - PROBE_SHARE)
    lengths = [
        length(growing + falling, trial.step @ contrast)
        for contrast, growing, falling in zip(
            family.contrasts, probe.curvature[::2], probe.curvature[1::2], strict=True
        )
    ]
    return max(lengths) / np.sqrt(least)


def length(moments: Moments, move: Floats) -> float:
    """The root of the weighted sum of (x @ move) ** 2, or more where rounding may have hidden some of it."""
    rounding = 1e-15 * (np.sqrt(moments.squares) @ np.abs(move[:-1])) ** 2
    about_mean = max(move[:-1] @ moments.scatter @ move[:-1], 0) + rounding
    return float(np.sqrt(about_mean + moments.count * (moments.mean @ move[:-1] + move[-1]) ** 2))
