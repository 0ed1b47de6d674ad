"""Linear regression from the moments of [X y], which are its sufficient statistics.

With S the scatter, ridge regression solves (S_xx + alpha I) b = S_xy, and the intercept is mean(y) - mean(x) b.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feltalgo.estimators.build import blank, estimator_class
from feltalgo.jobs.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema
from feltalgo.solvers.least_squares import root, solve
from feltalgo.sums.moments import Moments

Params = Mapping[str, Any]


def gram(moments: Moments, params: Params) -> Floats:
    """The products that a fit works on: about the mean with an intercept, and about 0 without."""
    if params.get("fit_intercept", True):
        return moments.scatter
    return moments.scatter + moments.count * np.outer(moments.mean, moments.mean)


def ridge(moments: Moments, n: int, alpha: float, params: Params) -> Floats:
    """Coefficients of the first `n` columns, in a column for each of the others."""
    if params.get("positive"):
        from scipy.optimize import nnls

        table = np.vstack([_surrogate(moments, params), np.sqrt(alpha) * np.eye(n, len(moments.mean))])
        size = np.linalg.norm(table[:, :n], axis=0)
        size[size == 0] = 1
        return np.transpose([nnls(table[:, :n] / size, y, maxiter=100 * n)[0] / size for y in table[:, n:].T])
    products = gram(moments, params)
    return solve(products[:n, :n] + alpha * np.eye(n), products[:n, n:])[0]


def intercept(moments: Moments, coef: Floats, params: Params) -> Floats:
    n = len(coef)
    if not params.get("fit_intercept", True):
        return np.zeros(len(moments.mean) - n)
    return moments.mean[n:] - moments.mean[:n] @ coef


def regression(job: Job, moments: Moments, alpha: float, schema: Schema) -> tuple[Floats, float]:
    """The coefficients and intercept of the job's regressor, with this `alpha`."""
    if alpha == 0 or job.name == "Ridge":
        coef = ridge(moments, schema.n_features, alpha, job.params)[:, 0]
    else:
        # scikit-learn solves the others, on a small table that takes it down the same path as the pooled one.
        table = _surrogate(moments, job.params)
        table *= np.sqrt(len(table) / moments.count)  # Their loss is a mean over the rows.
        solver = _sparse_solver(job, moments, schema).set_params(alpha=alpha, fit_intercept=False)
        coef = np.ravel(solver.fit(table[:, :-1], table[:, -1]).coef_)
    return coef, intercept(moments, coef, job.params)[0]


def squared_error(moments: Moments, coef: Floats, constant: float) -> float:
    """The sum of squared errors that a linear model has on the rows behind some moments."""
    weights = np.append(-coef, 1)
    return (
        max(weights @ moments.scatter @ weights, 0) + moments.count * (weights @ moments.mean - constant) ** 2
    )


def _surrogate(moments: Moments, params: Params) -> Floats:
    """A small table with the products of `gram`."""
    if params.get("fit_intercept", True):
        return root(moments)
    return np.vstack([root(moments), np.sqrt(moments.count) * moments.mean])


def _sparse_solver(job: Job, moments: Moments, schema: Schema) -> Any:
    if job.name != "LassoLars":
        return blank(job, schema)
    products = gram(moments, job.params)[:-1, :-1]
    if solve(products, products[:, :1])[1] == np.count_nonzero(products.diagonal()):
        return blank(job, schema).set_params(verbose=False)
    # Least-angle regression is unstable on collinear columns. Coordinate descent has the same optimum.
    descent = estimator_class("sklearn.linear_model.Lasso")
    return descent(tol=1e-12, max_iter=100_000, precompute=True, positive=job.params.get("positive", False))
