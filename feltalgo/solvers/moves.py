"""The moves to try in the next round. A round costs far more than a point does, so several are tried at once.

These are guesses, and only the evidence decides when a run ends. Each list has the most promising move first,
since a wide model has room for few.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.least_squares import solve
from feltalgo.solvers.trial import Trial
from feltalgo.solvers.walls import within

_THIN = 0.1
_LEAST_CHANGE = 0.25


@dataclass
class _ThinMoves:
    """Newton's step with its thin directions damped or stretched. Each list has one move, or none."""

    damped: list[Floats] = field(default_factory=list)
    half_damped: list[Floats] = field(default_factory=list)
    short: list[Floats] = field(default_factory=list)
    medium: list[Floats] = field(default_factory=list)
    long: list[Floats] = field(default_factory=list)


def onward_moves(start: Trial, step: Floats, walls: list[Floats]) -> list[Floats]:
    """Moves from a new best point, whose corrected Newton step is `step`."""
    main, thin = within(walls, start, step), _thin_moves(start)
    is_near = start.gain <= 1e-4 * start.objective
    half = [] if is_near and start.reach <= 10 else [main / 2]
    longer = [] if is_near else [factor * step for factor in (1.4, 2, 4, 10)]
    if start.gain > 1e-2 * start.objective:
        others = [*half, *longer[:1], *thin.damped, *thin.short, *thin.long, *longer[1:]]
    else:
        others = [*thin.long, *thin.damped, *thin.medium, *half, *thin.short, *thin.half_damped, *longer]
    if start.has_unexplained_slope() or start.gain > 2 * start.objective:
        others = [_steadied(start, 0.1), _steadied(start, 1e-3), _steadied(start, 1e-6), *others]
    return [main, *(within(walls, start, move) for move in others)]


def cautious_moves(start: Trial, step: Floats, walls: list[Floats], n_failures: int) -> list[Floats]:
    """Shorter moves from the same point, after rounds in which no move did better."""
    main, share = within(walls, start, step), 30.0 ** (1 - n_failures)
    # By the bound on how fast curvature changes, this length cannot fail to lower the objective.
    sure = start.step * np.log1p(start.reach) / max(start.reach, 1e-300)
    steadied = _steadied(start, 0.1 / share)
    return [0.7 * share * main, steadied, sure, 0.3 * share * main, 0.1 * share * step, 0.02 * share * step]


def _steadied(start: Trial, share: float) -> Floats:
    """Newton's step if every row had a share of the mean curvature added to its own, as in Levenberg's method.

    Rows that lie far on their wrong side have a slope but no curvature, and this step still moves them.
    """
    problem, quadratic, features = start.problem, start.quadratic, start.expansion.features
    by_output = problem.family.centring[np.ix_(quadratic.outputs, quadratic.outputs)]
    products = np.kron(by_output, problem.products(features, quadratic.centre))
    added = share * max(start.expansion.total_curvature / features.count, 1e-6)
    return quadratic.to_move(solve(quadratic.hessian + added * products, quadratic.slope)[0])


def _thin_moves(start: Trial) -> _ThinMoves:
    """Along a thin direction the objective is about exp(-margin) + pull * margin, with the other rows' pull.

    If Newton's step adds d to the margin, the optimum lies -log(1 - d) further on. For d near 1 that can be any
    distance, and for d far below 0 it is much less than Newton's.
    """
    moves = _ThinMoves()
    if start.reach <= _LEAST_CHANGE:
        return moves
    directions = start.directions
    changes = directions.score_changes
    thin = directions.thinner_than(_THIN) & (np.abs(changes) > _LEAST_CHANGE)
    inward = thin & (changes * directions.scores < 0) & (np.abs(changes) > 1.5)
    # Where a direction moves many rows, its sign can mislead. So if none seems to point outward, all are stretched.
    outward = thin & ~inward if (thin & ~inward).any() else thin

    def scaled(chosen: NDArray[np.bool_], factors: Floats | float) -> list[Floats]:
        extra = np.zeros(len(changes))
        extra[chosen] = (factors - 1) * changes[chosen] / directions.scores_a_unit[chosen]
        return [start.step + directions.to_move(extra)]

    if inward.any():
        damping = np.log1p(np.abs(changes[inward])) / np.abs(changes[inward])
        moves.damped, moves.half_damped = scaled(inward, damping), scaled(inward, np.sqrt(damping))
    size = float(np.linalg.norm(changes[outward]))
    if size > 0.9:
        # A margin of 45 takes a row's curvature below the least that counts.
        moves.short, moves.medium, moves.long = scaled(outward, 3), scaled(outward, 10), scaled(outward, 45)
    elif changes[outward] @ directions.scores[outward] > 0:
        moves.medium = scaled(outward, -np.log1p(-size) / size)
    return moves
