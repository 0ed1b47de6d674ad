"""Rows that Newton's model cannot see, and that a step must not put on the wrong side.

A row with a wild cell that lies far on its right side has no slope and no curvature. A step can then throw it far
onto the wrong side, where its loss is huge. The slope at that point shows the row. From then on it is a linear
constraint, which puts it back where the model sees it.
"""

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.newton import Expansion
from feltalgo.solvers.trial import Trial

_THIN = 0.01
_WRONG_SIDE = 3
_MOST_MARGIN = 35


def find_wall(start: Trial, point: Floats, expansion: Expansion) -> Floats | None:
    """The row that a step from `start` to `point` has thrown onto its wrong side, if there is one.

    A wall has the shape of a point. The sum of wall * point is minus the row's margin.
    """
    problem, quadratic, directions = start.problem, start.quadratic, start.directions
    expected = quadratic.slope - quadratic.hessian @ quadratic.to_vector(point - start.point)
    surprise = expected - quadratic.flatten(problem.slope(expansion, point, quadratic.centre))
    # The other rows hardly move along the thin directions, so that part of the surprise is the wild row's alone.
    thin = directions.thinner_than(_THIN)
    shares = directions.of_slope(surprise)[thin] / directions.scores_a_unit[thin]
    if not shares.any():
        return None
    shares *= np.linalg.norm(problem.family.contrasts[0]) / np.linalg.norm(shares)
    wall = quadratic.to_gradient(shares @ directions.readers[thin])
    is_crossed = _depth(wall, start.point) < 0 and _depth(wall, point) > _WRONG_SIDE
    return wall if is_crossed else None


def within(walls: list[Floats], start: Trial, move: Floats) -> Floats:
    """The move nearest to `move`, in the norm of the Hessian, that stops short of every wall."""
    walls = [wall for wall in walls if _depth(wall, start.point) < 0]
    depths = np.array([_depth(wall, start.point + move) for wall in walls])
    if not (depths > 0).any():
        return move
    directions = start.directions
    normals = np.array([directions.of_slope(start.quadratic.from_gradient(wall)) for wall in walls])
    # A constraint's multiplier is the residual with which its row must push back, and that is exp(-margin).
    _, residuals = _least_retreat(normals, depths)
    margins = np.zeros(len(walls))
    margins[residuals > 0] = np.clip(-np.log(residuals[residuals > 0]), 0, _MOST_MARGIN)
    retreat, _ = _least_retreat(normals, depths + margins)
    return move + directions.to_move(retreat)


def _depth(wall: Floats, point: Floats) -> float:
    return float((wall * point).sum())


def _least_retreat(normals: Floats, depths: Floats) -> tuple[Floats, Floats]:
    """The shortest u with normals @ u <= -depths, and the multipliers. Both are 0 if there is none.

    This is least distance programming (Lawson and Hanson, "Solving Least Squares Problems", chapter 23).
    """
    from scipy.optimize import nnls

    sizes = np.maximum(np.linalg.norm(normals, axis=1), 1e-100)
    unit = (depths / sizes).max()
    matrix = np.vstack([-normals.T / sizes, depths / sizes / unit])
    target = np.append(np.zeros(normals.shape[1]), 1)
    weights, _ = nnls(matrix, target, maxiter=100 * len(depths))
    misfit = matrix @ weights - target
    if misfit[-1] > -1e-12:
        return np.zeros(normals.shape[1]), np.zeros(len(depths))
    return -unit * misfit[:-1] / misfit[-1], -unit * weights / sizes / misfit[-1]
