"""Regressors that are solved from the moments of [X y], and so equal the pooled fit after one round."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from feltalgo.errors import JobError
from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, BuiltIn
from feltalgo.learners.inference import INTERCEPT, inference, unavailable, uncentring
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema
from feltalgo.solvers.linear import gram, regression, squared_error
from feltalgo.sums.moments import Moments


def scores(error: float, moments: Moments) -> dict[str, float]:
    """From a sum of squared errors, and moments that end with the target."""
    spread = moments.squares[-1]
    r2_of_constant = 1.0 if error == 0 else 0.0
    return {"r2": 1 - error / spread if spread else r2_of_constant, "rmse": np.sqrt(error / moments.count)}


class Regressor(BuiltIn):
    def estimate(self, answer: Answer) -> Fit:
        folds = [moments for moments in answer.sums.values() if moments.count]
        pooled, alpha = reduce(add, folds), self.job.alpha
        report, chosen = {}, {}
        if self.job.cross_validate:
            alphas = self.job.cross_validate if isinstance(self.job.cross_validate, list) else [alpha]
            report["cross_validation"] = self._cross_validate(folds, alphas, answer.schema)
            alpha = report["cross_validation"]["alpha"]
        if isinstance(self.job.cross_validate, list):
            chosen["alpha_"] = alpha
        coef, constant = regression(self.job, pooled, alpha, answer.schema)
        error = squared_error(pooled, coef, constant)
        report["training"] = scores(error, pooled)
        if self.job.inference:
            report |= self._infer(pooled, np.append(coef, constant), error, answer.schema)
        return Fit({"coef_": coef, "intercept_": constant, **chosen}, report)

    def _cross_validate(self, folds: list[Moments], alphas: list[float], schema: Schema) -> dict[str, Any]:
        if len(folds) < 2:
            raise JobError('The sites have too few rows to part into folds. Remove "cross_validate".')
        found: list[list[dict[str, float]]] = [[] for _ in alphas]
        for held in folds:
            rest = reduce(add, (fold for fold in folds if fold is not held))
            for alpha, by_fold in zip(alphas, found, strict=True):
                by_fold.append(scores(squared_error(held, *regression(self.job, rest, alpha, schema)), held))
        search: list[dict[str, Any]] = [
            {"alpha": alpha} | {key: np.mean([fold[key] for fold in by_fold]) for key in ("r2", "rmse")}
            for alpha, by_fold in zip(alphas, found, strict=True)
        ]
        best = int(np.argmax([entry["r2"] for entry in search]))
        return {**search[best], "folds": found[best], "search": search}

    def _infer(self, moments: Moments, estimates: Floats, error: float, schema: Schema) -> dict[str, Any]:
        """The estimates have the covariance s^2 (X'X)^-1, where s^2 is the squared error per degree of freedom."""
        n = schema.n_features
        size = n + 1 if self.params.get("fit_intercept", True) else n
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
