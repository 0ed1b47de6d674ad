"""Poisson regression."""

from typing import Any

import numpy as np

from feltalgo.learners.built_in import Answer
from feltalgo.learners.glm import Newton
from feltalgo.protocol.ring import Floats
from feltalgo.solvers.least_squares import solve


class PoissonRegressor(Newton):
    def starts(self, answer: Answer) -> tuple[list[Floats], dict[str, Any]]:
        if "local/loss" in answer.sums:
            return [self.average_of_local_fits(answer)], {}
        moments, n = answer.sums["rows/0"], answer.schema.n_features
        covariance, mean = moments.scatter / moments.count, max(moments.mean[n], 1e-12)
        coef = solve(
            mean * covariance[:n, :n] + self.params.get("alpha", 1.0) * np.eye(n), covariance[:n, n]
        )[0]
        constant = np.log(mean) - coef @ moments.mean[:n] - coef @ covariance[:n, :n] @ coef / 2
        return [np.append(coef, constant)[:, None] * self.params.get("fit_intercept", True)], {}
