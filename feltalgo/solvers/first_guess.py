"""Generalised linear models from moments alone: the one-pass approximation, and the start of later rounds."""

from dataclasses import replace

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.classes import Classes
from feltalgo.solvers.least_squares import solve
from feltalgo.solvers.made_up import gaussian, matching
from feltalgo.solvers.newton import Problem
from feltalgo.sums.moments import Moments

_WIDE = 100
"""With more features than this, the chance correlations among made-up rows would cost a round."""


def logistic_without_features(problem: Problem, classes: Classes, class_weights: Floats) -> Floats:
    point = problem.zeros()
    if problem.has_intercept:
        log_sizes = np.log(class_weights * np.maximum(classes.counts, 0.5))
        point[-1] = np.diff(log_sizes) if len(log_sizes) == 2 else log_sizes - log_sizes.mean()
    return point


def logistic_from_moments(
    problem: Problem, classes: Classes, class_weights: Floats, *, own_spreads: bool = True
) -> Floats:
    """The fit to made-up normal rows with each class's means, and the correlations within the classes.

    With `own_spreads` each class also has its own variances. Without, this is close to Fisher's discriminant.
    """
    within = classes.within()
    zeros, n_classes = np.zeros(len(within)), len(classes.counts)
    n_rows = max(4000, 6 * len(within)) // n_classes + 20
    shape, random = Moments(1, zeros, zeros, within), np.random.default_rng(0)
    if own_spreads and len(within) > _WIDE:
        noise = matching(shape, max(n_rows, 3 * len(within)), random)
    else:
        noise = next(gaussian(shape, n_rows, random))
    stretches = np.ones_like(classes.squares)
    if own_spreads:
        variances = classes.squares / np.maximum(classes.counts, 1)[:, None]
        stretches = np.sqrt(variances / np.where(within.diagonal() > 0, within.diagonal(), 1))
    X = np.vstack([classes.centre + classes.means[k] + stretches[k] * noise for k in range(n_classes)])
    y = np.repeat(np.arange(n_classes), len(noise))
    row_weights = (class_weights * classes.counts / len(noise))[y]
    # A weak prior keeps the fit finite where the made-up rows are separable.
    steadied = replace(problem, penalty=problem.penalty + 0.01 * X.var(axis=0))
    return steadied.minimise(X, y, row_weights, 1e-3)


def poisson_without_features(problem: Problem, moments: Moments) -> Floats:
    """`moments` are those of the features, and then of the count."""
    point = problem.zeros()
    if problem.has_intercept:
        point[-1] = np.log(_mean_count(moments))
    return point


def poisson_from_moments(problem: Problem, moments: Moments) -> Floats:
    """The closed form for normal features, shrunk for features that are not.

    For normal x with mean m and covariance C, the mean of exp(x @ b) is exp(m @ b + b @ C @ b / 2). The optimum
    then has (mean(y) * C + alpha * I) @ b = cov(x, y), and the intercept that gives the mean of y.
    """
    n, mean_count = len(problem.penalty), _mean_count(moments)
    features, cross = moments.take(np.arange(n)), moments.scatter[:n, n]
    if not problem.has_intercept:
        # This is Newton's step from means that all equal the mean of y.
        hessian = mean_count * problem.products(features, np.zeros(n))[:n, :n] + np.diag(problem.penalty)
        slope = cross + moments.count * features.mean * mean_count * np.log(mean_count)
        return np.append(solve(hessian, slope)[0], 0)[:, None]
    covariance = features.scatter / features.count
    coef, _ = solve(mean_count * features.scatter + np.diag(problem.penalty), cross)
    # The formula takes a rate of 1 + t times the mean for a score of t, where log(1 + t) is right. Far out in a
    # skewed column that error is exponential. So shrink each such column, and then the whole score.
    coef *= _log_share(coef * _far_values(features))
    coef *= _log_share(2 * coef @ covariance @ coef)
    intercept = np.log(mean_count) - features.mean @ coef - coef @ covariance @ coef / 2
    return np.append(coef, intercept)[:, None]


def _mean_count(moments: Moments) -> float:
    return max(moments.mean[-1], 1e-12)


def _far_values(features: Moments) -> Floats:
    """How far out a column's large cells lie if the rest are near 0, as for a flag or one wild cell.

    That is variance / mean. It is 0 where the mean is too small for the cells to have one sign.
    """
    has_one_sign = np.abs(features.mean) * features.count > 0.99 * np.sqrt(features.squares)
    return np.where(has_one_sign, features.squares / features.count, 0) / np.where(
        has_one_sign, features.mean, 1
    )


def _log_share(excess: Floats) -> Floats:
    """log(1 + t) / t for t above 0, and otherwise 1."""
    positive = np.maximum(excess, 1e-300)
    return np.log1p(positive) / positive
