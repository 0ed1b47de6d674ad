"""The analyst's search for the optimum of a generalised linear model, round by round."""

from dataclasses import dataclass, field

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.corrected_step import corrected_newton_step
from feltalgo.solvers.evidence import PROBE_SHARE, Standard, Verdict, judge
from feltalgo.solvers.least_squares import solve
from feltalgo.solvers.moves import cautious_moves, onward_moves
from feltalgo.solvers.newton import Expansion, Problem
from feltalgo.solvers.trial import Trial, length
from feltalgo.solvers.walls import find_wall, within

_ROUNDING = 2e-14
"""Objectives that differ by less than this share are equal."""
_IDLE_ROUNDS_TO_SETTLE = 2
_IDLE_ROUNDS_TO_STOP = 6


@dataclass(frozen=True, eq=False)
class Result:
    """Where the search stands after a round."""

    verdict: Verdict
    trial: Trial
    """The evaluated point that the verdict rests on."""
    estimate: Floats
    next_points: list[Floats] = field(default_factory=list)


class Search:
    """Takes any evaluated points, so a stored round needs no run and may hold other points than were asked for."""

    def __init__(self, problem: Problem, standard: Standard, most_points: int) -> None:
        self._problem, self._standard, self._most_points = problem, standard, most_points
        self._best: Trial | None = None
        self._walls: list[Floats] = []
        self._least_gain = np.inf
        self._n_failures = 0
        """Rounds on end in which no point beat the best."""
        self._n_idle = 0
        """Rounds on end that brought no progress above rounding."""

    def advance(self, points: list[Floats], expansions: list[Expansion]) -> Result:
        trial = self._best_of(points, expansions)
        found_a_wall = self._revise_walls(points[0], expansions[0], trial)
        best = self._keep_best(trial)
        result = self._judged(trial, None)
        if result.verdict is Verdict.UNFINISHED and _has_probe(points):
            result = self._judged(Trial(self._problem, points[0], expansions[0]), expansions[-1])
        if result.verdict is not Verdict.UNFINISHED:
            return result
        if self._n_idle >= _IDLE_ROUNDS_TO_SETTLE and best.is_reliable() and best.runs_away:
            return Result(Verdict.NO_OPTIMUM, best, best.point)
        if self._n_idle >= _IDLE_ROUNDS_TO_STOP:
            return Result(Verdict.STALLED, best, best.point)
        return self._go_on(best, found_a_wall)

    def _best_of(self, points: list[Floats], expansions: list[Expansion]) -> Trial:
        pairs = list(zip(points, expansions, strict=True))
        objectives = np.array([self._problem.objective(expansion.loss, point) for point, expansion in pairs])
        are_least = objectives <= objectives.min() + _ROUNDING * abs(objectives.min())
        tied = [Trial(self._problem, *pairs[i]) for i in np.flatnonzero(are_least)]
        # Among equals, a large gain shows that a wild row has let go of its column. Otherwise the point with the
        # least gain is the nearest to the optimum.
        boldest = max(tied, key=lambda trial: trial.gain)
        return boldest if boldest.gain > 1e-6 else min(tied, key=lambda trial: trial.gain)

    def _revise_walls(self, point: Floats, expansion: Expansion, trial: Trial) -> bool:
        """Learn from the main move, which ended at `point`. Returns whether it met a new wall."""
        if not self._best:
            return False
        progress = self._best.objective - self._problem.objective(expansion.loss, point)
        if progress < 0:
            wall = find_wall(self._best, point, expansion)
            if wall is not None:
                self._walls.append(wall)
                return True
        elif progress < 0.01 * self._best.gain and trial.gain > self._best.gain / 2:
            # A wall in the wrong place is holding the search back. True ones will be found again.
            self._walls = []
        return False

    def _keep_best(self, trial: Trial) -> Trial:
        earlier = self._best or trial
        progress = earlier.objective - trial.objective
        if progress >= -100 * _ROUNDING * abs(earlier.objective):
            best, self._n_failures = trial, 0
        else:
            best, self._n_failures = earlier, self._n_failures + 1
        # The gain still shows progress where the objective has no digits left for it.
        is_idle = progress <= 1e-11 * abs(earlier.objective) and best.gain >= self._least_gain / 4
        self._n_idle = self._n_idle + 1 if is_idle else 0
        self._least_gain = min(self._least_gain, best.gain) if is_idle else best.gain
        self._best = best
        return best

    def _judged(self, trial: Trial, probe: Expansion | None) -> Result:
        verdict, point = judge(trial, probe, self._standard)
        if verdict is Verdict.UNFINISHED and self._n_idle >= _IDLE_ROUNDS_TO_SETTLE:
            # Rounding keeps a stricter standard out of reach. The default one is a proof too.
            verdict, point = judge(trial, probe, Standard(self._standard.least_row_weight))
        return Result(verdict, trial, _shortest(trial, point) if verdict is Verdict.OPTIMUM else point)

    def _go_on(self, best: Trial, found_a_wall: bool) -> Result:
        step = corrected_newton_step(best.quadratic) if best.gain > 1e-9 * best.objective else best.step
        if self._n_failures:
            moves = cautious_moves(best, step, self._walls, self._n_failures)
            if found_a_wall:
                moves.insert(0, within(self._walls, best, step))
        else:
            moves = onward_moves(best, step, self._walls)
        points: list[Floats] = [best.point + move for move in moves[: self._most_points]]
        if not self._n_failures and _needs_probe(best):
            points = [*points[: max(self._most_points - 1, 2)], PROBE_SHARE * points[0]]
        is_safe = not self._n_failures and not _moves_wild_rows(best)
        return Result(Verdict.UNFINISHED, best, best.point + step if is_safe else best.point, points)


def _needs_probe(trial: Trial) -> bool:
    """Whether the optimum is near, but rows with next to no curvature keep the reach large."""
    usual_curvature = trial.expansion.total_curvature / trial.expansion.residuals.count
    is_near = trial.gain < 1e-4 * max(trial.objective, 1)
    return is_near and trial.reach**2 * usual_curvature > 1e4 * trial.gain


def _has_probe(points: list[Floats]) -> bool:
    return np.allclose(points[-1], PROBE_SHARE * points[0], rtol=1e-12, atol=0)


def _moves_wild_rows(trial: Trial) -> bool:
    """If so, the step may ruin the fit, and is no estimate until the sites have evaluated it."""
    if trial.reach < 30:
        return False
    return bool((np.abs(trial.directions.score_changes[trial.directions.thinner_than(1e-3)]) > 30).any())


def _shortest(trial: Trial, optimum: Floats) -> Floats:
    """Collinear columns without a penalty have many optima. Scikit-learn's has the shortest coefficients."""
    problem, features = trial.problem, trial.expansion.features
    if problem.penalty.any():
        return optimum
    centre = features.mean if problem.has_intercept else np.zeros_like(features.mean)
    products = problem.products(features, centre)[:-1, :-1]
    coefficients, rank = solve(products, products @ optimum[:-1])
    change = coefficients - optimum[:-1]
    move = np.vstack([change, -centre @ change])
    keeps_scores = all(length(features, column) < 1e-5 * np.sqrt(features.count) for column in move.T)
    return optimum + move if rank < len(products) and keeps_scores else optimum
