"""On seeded awkward tables, what the search says of an optimum is true. The rows are at hand, so no run is needed."""

import numpy as np
import pytest

from feltalgo.solvers.corrected_step import corrected_newton_step
from feltalgo.solvers.evidence import Standard, Verdict
from feltalgo.solvers.families import Binomial, Multinomial, Poisson
from feltalgo.solvers.newton import Problem
from feltalgo.solvers.search import Search
from feltalgo.solvers.trial import Trial
from tests import optimum

N_ROWS = 150
POISSON = 0
"""Stands for a number of classes."""


def made_up(n_classes, random):
    X = random.normal(size=(N_ROWS, 3))
    scores = X @ random.normal(scale=0.6, size=(3, max(n_classes, 1)))
    if n_classes == POISSON:
        return X, random.poisson(np.exp(scores[:, 0])).astype(float)
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def problem_for(X, n_classes, alpha, intercept=True):
    if n_classes == POISSON:
        return Problem(Poisson(), np.full(X.shape[1], alpha * len(X)), intercept)
    return Problem(
        Binomial() if n_classes == 2 else Multinomial(n_classes), np.full(X.shape[1], alpha), intercept
    )


def searched(problem, X, y, weights):
    search, points = Search(problem, Standard(weights.min()), 6), [problem.zeros()]
    for _ in range(30):
        result = search.advance(points, [problem.expand(X, y, weights, point) for point in points])
        points = result.next_points
        if not points:
            break
    return result


def wild_cell(X, random):
    X[random.integers(N_ROWS), 0] = random.choice([-1, 1]) * random.choice([9999, 1e6])
    return X


def wild_row(X, random):
    X[random.integers(N_ROWS)] = 9999
    return X


def heavy_tails(X, random):
    return X / np.abs(random.normal(size=X.shape))


def any_scales(X, random):
    return (X + np.array([1e6, 0, 0])) * 10.0 ** random.integers(-9, 10, 3)


def collinear(X, random):
    return np.column_stack([X, 3 * X[:, 0] - X[:, 1], np.full(N_ROWS, 7.1)])


@pytest.fixture(autouse=True)
def _as_in_a_run():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_classes", [POISSON, 2, 4])
@pytest.mark.parametrize("spoil", [wild_cell, wild_row, heavy_tails, any_scales, collinear])
def test_the_optimum_is_found(spoil, n_classes, seed):
    random = np.random.default_rng([seed, n_classes])
    X, y = made_up(n_classes, random)
    X, alpha, intercept = spoil(X, random), [0.0, 0.1][seed % 2], seed < 3
    if n_classes == POISSON:
        weights, expected = np.ones(N_ROWS), optimum.poisson(X, y, alpha, intercept=intercept)
    else:
        by_class = random.uniform(0.3, 3, n_classes)
        weights, expected = (
            by_class[y],
            optimum.logistic(X, y, alpha, intercept=intercept, class_weight=by_class),
        )
    result = searched(problem_for(X, n_classes, alpha, intercept), X, y, weights)
    assert result.verdict is Verdict.OPTIMUM
    assert optimum.scores(X, result.estimate) == pytest.approx(
        optimum.scores(X, expected), rel=2e-3, abs=2e-3
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("n_classes", [POISSON, 2, 4])
def test_a_row_that_is_wild_beyond_rounding_never_gives_a_false_verdict(n_classes, seed):
    random = np.random.default_rng([seed, n_classes])
    X, y = made_up(n_classes, random)
    X[0] = 1e9
    problem, weights = problem_for(X, n_classes, 0.0), np.ones(N_ROWS)
    result = searched(problem, X, y, weights)
    assert result.verdict is not Verdict.NO_OPTIMUM
    if result.verdict is Verdict.OPTIMUM:
        # With the wild cells in one column, and differences in the others, the same model is well conditioned.
        apart = np.column_stack([X[:, 0], X[:, 1:] - X[:, :1]])
        best = optimum.poisson(apart, y, 0) if n_classes == POISSON else optimum.logistic(apart, y, 0)
        least = problem.family.loss(optimum.scores(apart, best), y).sum()
        assert problem.family.loss(optimum.scores(X, result.estimate), y).sum() <= least + 1e-4


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_classes", [POISSON, 2, 4])
def test_one_row_is_the_difference_between_an_optimum_and_none(n_classes, seed):
    random = np.random.default_rng([seed, n_classes])
    X, y = made_up(n_classes, random)
    flag = (y == 0) & (random.random(N_ROWS) < 0.3)

    def verdict():
        table = np.column_stack([X, np.where(flag, 5, 1e3)])
        return searched(problem_for(table, n_classes, 0.0), table, y, np.ones(N_ROWS)).verdict

    assert verdict() is Verdict.NO_OPTIMUM
    flag[np.unique(y, return_index=True)[1]] = True
    assert verdict() is Verdict.OPTIMUM


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_classes", [POISSON, 2, 4])
def test_within_a_reach_of_one_the_gap_is_at_most_twice_the_gain(n_classes, seed):
    random = np.random.default_rng([seed, n_classes])
    X, y = made_up(n_classes, random)
    problem, weights = problem_for(X, n_classes, 0.1), np.ones(N_ROWS)
    best = optimum.poisson(X, y, 0.1) if n_classes == POISSON else optimum.logistic(X, y, 0.1)
    near = best + random.normal(scale=0.01, size=best.shape) @ problem.family.centring
    least, trial = (Trial(problem, point, problem.expand(X, y, weights, point)) for point in (best, near))
    assert trial.reach < 1 and 0 < trial.objective - least.objective <= 2 * trial.gain


def test_the_corrected_step_is_nearly_exact_for_normal_columns():
    random = np.random.default_rng(0)
    X = random.normal(size=(50_000, 2))
    y = random.poisson(np.exp(1 + X @ [0.5, -0.3])).astype(float)
    problem = problem_for(X, POISSON, 0.0)
    trial = Trial(problem, problem.zeros(), problem.expand(X, y, np.ones(len(y)), problem.zeros()))
    assert corrected_newton_step(trial.quadratic).ravel() == pytest.approx([0.5, -0.3, 1], abs=0.02)
    assert trial.step[-1, 0] > 2
