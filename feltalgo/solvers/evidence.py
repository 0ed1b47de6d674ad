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

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.newton import LEAST_CURVATURE, Expansion
from feltalgo.solvers.trial import Trial, length

PROBE_SHARE = 1 / 32
"""A point's probe is the point times this."""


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
    # A coefficient may rest on one row, which the objective hardly shows. So each direction must settle by itself,
    # though to no more than six digits.
    sizes = np.maximum(np.abs(trial.directions.scores), 2)
    return bool((trial.directions.score_changes**2 <= max(10 * tolerance, 1e-6) * sizes).all())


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
