"""Regressors that are solved from the moments of [X y], and so equal the pooled fit after one round."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from feltalgo.documents import BOOLEAN, FRACTION, NOT_NEGATIVE, NULL, Rule, one_of
from feltalgo.errors import JobError
from feltalgo.learners.base import COUNT, N_JOBS, SEED, VERBOSE, Fit, Learner, Request, Rows, Step
from feltalgo.learners.inference import INTERCEPT, inference, unavailable, uncentring
from feltalgo.learners.job import Job
from feltalgo.learners.moments import Moments
from feltalgo.learners.solving import solve
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.folds import N_FOLDS
from feltalgo.rows.one_hot import select
from feltalgo.rows.schema import Schema

_LINEAR = {"fit_intercept": BOOLEAN, "copy_X": BOOLEAN, "positive": BOOLEAN}
# Every solver aims at the one solution, which we compute directly.
RIDGE = _LINEAR | {
    "alpha": NOT_NEGATIVE,
    "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "max_iter": COUNT | NULL,
    "tol": NOT_NEGATIVE,
    "random_state": SEED,
}
_SPARSE = _LINEAR | {"alpha": NOT_NEGATIVE, "max_iter": COUNT, "random_state": SEED}
_DESCENT = _SPARSE | {
    "tol": NOT_NEGATIVE,
    "selection": one_of("cyclic", "random"),
    "precompute": BOOLEAN,
    "warm_start": BOOLEAN,
}


class FromMoments(Learner):
    any_order = True
    takes_one_hot = True

    def sends_only_moments(self, request: Request | None) -> bool:
        return True


def gram(moments: Moments, params: Mapping[str, Any]) -> Floats:
    """The products that a fit works on: about the mean with an intercept, and about 0 without."""
    if params.get("fit_intercept", True):
        return moments.scatter
    return moments.scatter + moments.count * np.outer(moments.mean, moments.mean)


def surrogate(moments: Moments, params: Mapping[str, Any]) -> Floats:
    """A small table with the products of `gram`."""
    if params.get("fit_intercept", True):
        return moments.root()
    return np.vstack([moments.root(), np.sqrt(moments.count) * moments.mean])


def ridge(moments: Moments, n: int, alpha: float, params: Mapping[str, Any]) -> Floats:
    """Coefficients of the first `n` columns, in a column for each of the others."""
    if params.get("positive"):
        from scipy.optimize import nnls

        table = np.vstack([surrogate(moments, params), np.sqrt(alpha) * np.eye(n, len(moments.mean))])
        size = np.linalg.norm(table[:, :n], axis=0)
        size[size == 0] = 1
        return np.transpose([nnls(table[:, :n] / size, y, maxiter=100 * n)[0] / size for y in table[:, n:].T])
    products = gram(moments, params)
    return solve(products[:n, :n] + alpha * np.eye(n), products[:n, n:])[0]


def intercept(moments: Moments, coef: Floats, params: Mapping[str, Any]) -> Floats:
    return (moments.mean[len(coef) :] - moments.mean[: len(coef)] @ coef) * params.get("fit_intercept", True)


def squared_error(moments: Moments, coef: Floats, constant: float) -> float:
    """The sum of squared errors that a linear model has on the rows behind some moments."""
    weights = np.append(-coef, 1)
    return (
        max(weights @ moments.scatter @ weights, 0) + moments.count * (weights @ moments.mean - constant) ** 2
    )


def scores(error: float, moments: Moments) -> dict[str, float]:
    spread = moments.squares[-1]
    return {"r2": 1 - error / spread if spread else float(error == 0), "rmse": np.sqrt(error / moments.count)}


class Regressor(FromMoments):
    task = "regression"
    default_alpha = 1.0

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.alpha = self.params.get("alpha", self.default_alpha)
        searches = isinstance(job.cross_validate, list)
        if searches and "alpha" not in self.parameters:
            raise JobError(f'{self.name} has no alpha to choose. Write "cross_validate": true, or use Ridge.')
        unpenalised = self.alpha == 0 and not searches
        self.drop_first = unpenalised and self.params.get("fit_intercept", True)
        free = unpenalised and not self.params.get("positive")
        self.job_options = frozenset(["cross_validate", "inference"] if free else ["cross_validate"])

    @abstractmethod
    def slopes(self, moments: Moments, alpha: float, schema: Schema) -> Floats: ...

    def contribute(self, rows: Rows, step: Step) -> Sums:
        folds = [Moments.empty(step.schema.n_features + 1)] * (N_FOLDS if self.job.cross_validate else 1)
        for X, y, fold in rows:
            if fold is None or len(folds) == 1:
                folds[0] += Moments.of(X, y)
            else:
                folds = [
                    sofar + Moments.of(select(X, fold == k), y[fold == k]) for k, sofar in enumerate(folds)
                ]
        return {f"rows/{k}": moments for k, moments in enumerate(folds)}

    def finish(self, total: Sums, step: Step) -> Fit:
        folds = [moments for name, moments in total.items() if name.startswith("rows/") and moments.count]
        pooled = reduce(add, folds)
        report = (
            {"cross_validation": self._cross_validate(folds, step.schema)} if self.job.cross_validate else {}
        )
        alpha = report["cross_validation"]["alpha"] if report else self.alpha
        coef, constant = self._fit(pooled, alpha, step.schema)
        error = squared_error(pooled, coef, constant)
        report["training"] = scores(error, pooled)
        if self.job.inference:
            report |= self._infer(pooled, np.append(coef, constant), error, step.schema)
        chosen = {"alpha_": alpha} if isinstance(self.job.cross_validate, list) else {}
        return Fit({"coef_": coef, "intercept_": constant, **chosen}, report)

    def local_fit(self, rows: Rows, step: Step) -> dict[str, Any]:
        return self.finish(self.contribute(rows, step), step).attributes

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        estimator = super().build(attributes, schema)
        return (
            estimator.set_params(alpha=float(attributes["alpha_"])) if "alpha_" in attributes else estimator
        )

    def _fit(self, moments: Moments, alpha: float, schema: Schema) -> tuple[Floats, float]:
        coef = (
            self.slopes(moments, alpha, schema)
            if alpha
            else ridge(moments, schema.n_features, 0, self.params)[:, 0]
        )
        return coef, intercept(moments, coef, self.params)[0]

    def _cross_validate(self, folds: list[Moments], schema: Schema) -> dict[str, Any]:
        alphas = self.job.cross_validate if isinstance(self.job.cross_validate, list) else [self.alpha]
        found: list[list[dict[str, float]]] = [[] for _ in alphas]
        for held in folds:
            rest = reduce(add, (fold for fold in folds if fold is not held))
            for alpha, by_fold in zip(alphas, found, strict=True):
                by_fold.append(scores(squared_error(held, *self._fit(rest, alpha, schema)), held))
        search: list[dict[str, Any]] = [
            {"alpha": alpha} | {key: np.mean([fold[key] for fold in by_fold]) for key in ("r2", "rmse")}
            for alpha, by_fold in zip(alphas, found, strict=True)
        ]
        best = int(np.argmax([entry["r2"] for entry in search]))
        return {**search[best], "folds": found[best], "search": search}

    def _infer(self, moments: Moments, estimates: Floats, error: float, schema: Schema) -> dict[str, Any]:
        n = schema.n_features
        size = n + self.params.get("fit_intercept", True)
        if moments.count <= size or error <= 1e-14 * moments.squares[-1]:
            return unavailable("the fit leaves no error to estimate them from")
        information = np.pad(gram(moments, self.params)[:n, :n], (0, 1))
        information[n, n] = moments.count
        degrees = moments.count - size
        return inference(
            [*schema.feature_names, INTERCEPT][:size],
            estimates[:size],
            information[:size, :size] * degrees / error,
            uncentring(moments.mean[:n])[:size, :size],
            degrees,
        )


class Ridge(Regressor):
    estimator = "sklearn.linear_model.Ridge"
    parameters: Mapping[str, Rule] = RIDGE

    def slopes(self, moments: Moments, alpha: float, schema: Schema) -> Floats:
        return ridge(moments, schema.n_features, alpha, self.params)[:, 0]


class LinearRegression(Ridge):
    estimator = "sklearn.linear_model.LinearRegression"
    parameters = _LINEAR | {"n_jobs": N_JOBS, "tol": NOT_NEGATIVE}
    default_alpha = 0.0


class Lasso(Regressor):
    """scikit-learn solves these itself, on a small table that takes it down the same path as the pooled one."""

    estimator = "sklearn.linear_model.Lasso"
    parameters: Mapping[str, Rule] = _DESCENT

    def slopes(self, moments: Moments, alpha: float, schema: Schema) -> Floats:
        table = surrogate(moments, self.params)
        table *= np.sqrt(len(table) / moments.count)  # The loss is a mean over the rows.
        solver = self.solver(moments, schema).set_params(alpha=alpha, fit_intercept=False)
        return np.ravel(solver.fit(table[:, :-1], table[:, -1]).coef_)

    def solver(self, moments: Moments, schema: Schema) -> Any:
        return self.blank(schema)


class ElasticNet(Lasso):
    estimator = "sklearn.linear_model.ElasticNet"
    parameters = _DESCENT | {"l1_ratio": FRACTION}


class LassoLars(Lasso):
    estimator = "sklearn.linear_model.LassoLars"
    parameters = _SPARSE | {
        "eps": NOT_NEGATIVE,
        "fit_path": BOOLEAN,
        "jitter": NULL,
        "precompute": one_of("auto", True, False),
        "verbose": VERBOSE,
    }

    def solver(self, moments: Moments, schema: Schema) -> Any:
        products = gram(moments, self.params)[:-1, :-1]
        if solve(products, products[:, :1])[1] == np.count_nonzero(products.diagonal()):
            return self.blank(schema, verbose=False)
        # Least-angle regression is unstable on collinear columns. Coordinate descent has the same optimum.
        from sklearn.linear_model import Lasso as Descent

        return Descent(
            tol=1e-12, max_iter=100_000, precompute=True, positive=self.params.get("positive", False)
        )
