"""Logistic regression, binary and multinomial."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import POSITIVE, object_of, one_of
from feltalgo.errors import JobError
from feltalgo.learners.base import N_JOBS, SEED, Rows, Step
from feltalgo.learners.by_class import ByClass, Classes, class_weights
from feltalgo.learners.families import Binomial, Family, Multinomial
from feltalgo.learners.glm import SOLVING, Newton
from feltalgo.learners.moments import Moments
from feltalgo.learners.sampling import Watched, gaussian
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema


class LogisticRegression(Newton):
    estimator = "sklearn.linear_model.LogisticRegression"
    task = "classification"
    parameters = SOLVING | {
        "C": POSITIVE,
        "penalty": one_of("l2", None, "deprecated"),
        "l1_ratio": one_of(0, None),
        "dual": one_of(False),
        "class_weight": one_of("balanced", None) | object_of(POSITIVE),
        # liblinear penalises the intercept too, so its optimum is another one.
        "solver": one_of("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"),
        "intercept_scaling": one_of(1),
        "random_state": SEED,
        "n_jobs": N_JOBS,
    }

    def family(self, schema: Schema) -> Family:
        return Binomial() if len(schema.classes) == 2 else Multinomial(len(schema.classes))

    def penalty(self, n_rows: float) -> float:
        return 0.0 if self.params.get("penalty", "l2") is None else 1 / self.params.get("C", 1.0)

    def row_weights(self, y: NDArray[Any], step: Step) -> Floats:
        if step.request:
            return np.array(step.request.values["class_weight"], float)[y]
        return self._class_weights(np.bincount(y, minlength=len(step.schema.classes)), step.schema)[y]

    def first_sums(self, rows: Rows, step: Step) -> Sums:
        classes = ByClass(step.schema, products=True)
        local = super().first_sums(Watched(rows, classes.add), step)
        return {**local, **classes.sums, "lacks_a_class": any(not one.count for one in classes.sums.values())}

    def starts(self, total: Sums, step: Step) -> tuple[list[Floats], dict[str, Any]]:
        # A site's own fit says little about a class that it lacks. A fit to made-up rows with the
        # classes' pooled moments does not depend on how the rows are split.
        classes = Classes.of(total, list(range(len(step.schema.classes))))
        if np.count_nonzero(classes.counts) < 2:
            raise JobError("The sites have only one class between them. Add sites, or choose another target.")
        zeros = np.zeros(step.schema.n_features)
        n_rows = max(4000, 6 * len(zeros)) // len(classes.counts) + 20
        noise = next(gaussian(Moments(1, zeros, zeros, classes.within()), n_rows, np.random.default_rng(0)))
        y = np.repeat(np.arange(len(classes.counts)), len(noise))
        X = np.vstack([classes.centre + mean + noise for mean in classes.means])
        weights = self._class_weights(classes.counts, step.schema)
        problem = self.problem(step.schema)
        problem = replace(problem, penalty=problem.penalty + 0.01 * X.var(axis=0))
        made_up = problem.minimise(X, y, (weights * classes.counts / len(noise))[y], 1e-3)
        (local,), _ = super().starts(total, step)
        return [made_up, local] if total["lacks_a_class"] else [local, made_up], {
            "class_weight": weights.tolist()
        }

    def blank(self, schema: Schema, **params: Any) -> Any:
        # scikit-learn is retiring `penalty` for C and l1_ratio.
        estimator = super().blank(schema, l1_ratio=0.0, **params)
        estimator.set_params(**{k: v for k, v in type(estimator)().get_params().items() if k == "penalty"})
        if isinstance(self.params.get("class_weight"), dict):
            estimator.class_weight = class_weights(self.params["class_weight"], schema)
        return estimator.set_params(C=np.inf) if self.unpenalised else estimator

    def _class_weights(self, counts: NDArray[Any], schema: Schema) -> Floats:
        given = self.params.get("class_weight") or {}
        if given == "balanced":
            return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
        return np.array(list(class_weights(given, schema).values()))
