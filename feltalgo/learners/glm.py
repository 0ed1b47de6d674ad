"""Logistic and Poisson regression, to the pooled optimum in a few rounds.

In the first round each site fits its own rows, and the analyst weighs the fits by their curvature.
Later rounds are Newton's method, with several lengths of each step tried at once.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, NOT_NEGATIVE, NULL, POSITIVE, object_of, one_of
from feltalgo.errors import JobError, TableError, quoted
from feltalgo.learners.base import COUNT, N_JOBS, SEED, VERBOSE, Fit, Learner, Request, Rows, Step
from feltalgo.learners.classifiers import Classes, class_moments, class_weights
from feltalgo.learners.families import Binomial, Family, Multinomial, Poisson
from feltalgo.learners.inference import INTERCEPT, inference, unavailable, uncentring
from feltalgo.learners.job import Job
from feltalgo.learners.moments import Moments
from feltalgo.learners.newton import Expansion, Problem
from feltalgo.learners.sampling import Remembered, gaussian, sample
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

MAX_CURVATURE_VALUES = 5_000_000
_VALUES_A_ROUND = 450_000
_REMEMBERED_CELLS = 36_000_000
_LOCAL_CELLS = 1_000_000
_MOST_POINTS = 6
_LENGTHS = (1, 0.5, 1.4, 2)
_SOLVING = {
    "fit_intercept": BOOLEAN,
    "max_iter": COUNT,
    "tol": NOT_NEGATIVE,
    "verbose": VERBOSE,
    "warm_start": BOOLEAN,
}


class Newton(Learner):
    rounds = 12
    any_order = True
    takes_one_hot = True
    unpenalised: bool

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.rounds = min(self.rounds, self.params.get("max_iter", 100) + 1)
        self.has_intercept = self.params.get("fit_intercept", True)
        self.drop_first = self.unpenalised and self.has_intercept
        if self.unpenalised and not self.params.get("class_weight"):
            self.job_options = frozenset(["inference"])

    @abstractmethod
    def family(self, schema: Schema) -> Family: ...

    @abstractmethod
    def penalty(self, n_rows: float) -> float: ...

    def row_weights(self, y: NDArray[Any], step: Step) -> Floats:
        return np.ones(len(y))

    def problem(self, schema: Schema, n_rows: float = 0) -> Problem:
        if self._size(schema) > MAX_CURVATURE_VALUES:
            raise JobError(
                f"The curvature of {self.name} on these columns and classes is over {MAX_CURVATURE_VALUES:,} values. "
                "Use fewer, or SGDClassifier."
            )
        return Problem(
            self.family(schema), np.full(schema.n_features, self.penalty(n_rows)), self.has_intercept
        )

    def contribute(self, rows: Rows, step: Step) -> Sums:
        if step.request is None:
            return self.first_sums(Remembered(rows, _REMEMBERED_CELLS), step)
        problem = self.problem(step.schema)
        points = step.request.weights.reshape(-1, *problem.zeros().shape)[:_MOST_POINTS]
        found: list[Expansion] = []
        for X, y, _ in rows:
            batch = [problem.expand(X, y, self.row_weights(y, step), at, "sided") for at in points]
            found = [a + b for a, b in zip(found, batch, strict=True)] if found else batch
        # The points come back too, so that any round's global model can be loaded by itself.
        sums = {
            name: value for i, one in enumerate(found) for name, value in one.to_sums(f"point/{i}").items()
        }
        return sums | {"points": points, "sites": 1}

    def first_sums(self, rows: Rows, step: Step) -> Sums:
        return self._local(rows, step, steady=True)[0].to_sums("local")

    def local_fit(self, rows: Rows, step: Step) -> dict[str, Any]:
        expansion, problem = self._local(Remembered(rows, _REMEMBERED_CELLS), step, steady=False)
        return self.attributes(problem.step(expansion, problem.zeros())[0])

    def _local(self, rows: Rows, step: Step, *, steady: bool) -> tuple[Expansion, Problem]:
        """The loss on all of a site's rows, expanded near its own optimum. A sample of them finds that point."""
        (X, y, _), n_rows = sample(
            rows, np.clip(20 * step.schema.n_features**2, _LOCAL_CELLS, 10 * _LOCAL_CELLS)
        )
        problem, weights = self.problem(step.schema, n_rows), self.row_weights(y, step) * n_rows / len(y)
        # A site's rows are often separable where the pooled ones are not. A weak prior keeps its fit finite.
        prior = X.var(axis=0) * (0.1 if steady else 1e-12)
        at = replace(problem, penalty=problem.penalty + prior).minimise(
            X, y, weights, 1e-3 if steady else 1e-10
        )
        batches = (problem.expand(X, y, self.row_weights(y, step), at, "about zero") for X, y, _ in rows)
        return reduce(add, batches), problem

    def finish(self, total: Sums, step: Step) -> Fit:
        if step.request is None:
            starts, values = self.starts(total, step)
            points = [length * start for length in (1, 0.6, 1.5) for start in starts]
            return self._fit(starts[0], points, values, step, None, [])
        problem = self.problem(step.schema, total["point/0/residuals"].count)
        tried = [
            (problem.objective(expansion.loss, at), at, expansion)
            for i, at in enumerate(total["points"] / total["sites"])
            for expansion in [Expansion.from_sums(total, f"point/{i}")]
        ]
        best = min(tried, key=lambda entry: entry[0])
        earlier, caution, history = step.memo or (best, 1.0, [])
        # If no point beat the last round's best, go back to that one and take shorter steps.
        best, caution = (best, 1.0) if best[0] <= earlier[0] * (1 + 1e-12) else (earlier, caution / 8)
        objective, at, expansion = best
        newton, gain = problem.step(expansion, at)
        move, n_rows = problem.leap(expansion, at) - at, expansion.residuals.count
        history = [*history, {"objective": objective / n_rows, "expected_gain": gain / n_rows}]
        if self.unpenalised and self._runs_away(expansion, newton, gain):
            warning = (
                "Some rows are separable from the rest, so an unpenalised fit has no optimum and no standard "
                "errors. Add a penalty, or leave out a column or level that decides the target."
            )
            return Fit(self.attributes(at), {"converged": True, "progress": history, "warnings": [warning]})
        # Standard errors come from the curvature before the last step, so that step has to be tiny.
        # Otherwise a step that gains a share g of the objective leaves less than g ** 1.5 to gain.
        enough = 1e-15 * n_rows if self.job.inference else self.params.get("tol", 1e-4) ** (2 / 3) * objective
        if gain <= max(enough, 1e-20 * n_rows):
            report = self._infer(problem, expansion, at + move, step.schema) if self.job.inference else {}
            return Fit(self.attributes(at + move), {"converged": True, "progress": history, **report})
        lengths = _LENGTHS if gain > 1e-4 * objective or caution < 1 else _LENGTHS[:1]
        points = [at + caution * length * move for length in lengths]
        model = at + move if caution == 1 else at
        return self._fit(model, points, step.request.values, step, (best, caution, history), history)

    def _runs_away(self, expansion: Expansion, step: Floats, gain: float) -> bool:
        """Whether no loss is left, or Newton's step moves only rows that have next to no curvature."""
        n, n_rows = len(step) - 1, expansion.residuals.count
        moved = float((step[:n] * (expansion.residuals.scatter[:n, :n] @ step[:n])).sum())
        usual = sum(moments.count for moments in expansion.curvature) / n_rows
        lossless = self.task == "classification" and expansion.loss < 1e-7 * n_rows
        return lossless or (moved > 0.5 and gain < 1e-5 * usual * moved)

    def starts(self, total: Sums, step: Step) -> tuple[list[Floats], dict[str, Any]]:
        """Where to go on from after the first round, the likeliest first, and what else to tell the sites."""
        problem = self.problem(step.schema, total["local/residuals"].count)
        return [problem.step(Expansion.from_sums(total, "local"), problem.zeros())[0]], {}

    def attributes(self, at: Floats) -> dict[str, Any]:
        return {"coef_": at[:-1].T, "intercept_": at[-1]}

    def _fit(
        self,
        at: Floats,
        points: list[Floats],
        values: dict[str, Any],
        step: Step,
        memo: Any,
        history: list[Any],
    ) -> Fit:
        points = points[: min(max(_VALUES_A_ROUND // self._size(step.schema), 2), _MOST_POINTS)]
        report = {"converged": False, "progress": history}
        report |= unavailable("the fit has not reached its optimum") if self.job.inference else {}
        return Fit(self.attributes(at), report, Request(values, np.ravel(points)), memo)

    @staticmethod
    def _size(schema: Schema) -> int:
        n_classes = max(len(schema.classes), 2)
        return (n_classes * (n_classes - 1) + 1) * Moments.ring_size(schema.n_features, diagonal=False)

    def _infer(self, problem: Problem, expansion: Expansion, at: Floats, schema: Schema) -> dict[str, Any]:
        size = schema.n_features + self.has_intercept
        terms = [*schema.feature_names, INTERCEPT][:size]
        outputs = [0]
        if at.shape[1] > 1:  # Each class is set against the first.
            at, outputs = at - at[:, :1], list(range(1, at.shape[1]))
            terms = [f"{schema.classes[k]}: {term}" for k in outputs for term in terms]
        kept = [k * len(at) + j for k in outputs for j in range(size)]
        contrasts = np.kron(np.eye(len(outputs)), uncentring(problem.centre(expansion))[:size, :size])
        return inference(terms, at.T.ravel()[kept], problem.hessian(expansion)[np.ix_(kept, kept)], contrasts)


class PoissonRegressor(Newton):
    estimator = "sklearn.linear_model.PoissonRegressor"
    task = "regression"
    parameters = _SOLVING | {"alpha": NOT_NEGATIVE, "solver": one_of("lbfgs", "newton-cholesky")}

    @property
    def unpenalised(self) -> bool:  # type: ignore[override]
        return self.penalty(1) == 0

    def family(self, schema: Schema) -> Family:
        return Poisson()

    def penalty(self, n_rows: float) -> float:
        return self.params.get("alpha", 1.0) * n_rows

    def row_weights(self, y: NDArray[Any], step: Step) -> Floats:
        if y.min(initial=0) < 0:
            raise TableError(
                f"Column {quoted(step.schema.target)} has values below 0, so it is no count. Use Ridge."
            )
        return super().row_weights(y, step)

    def attributes(self, at: Floats) -> dict[str, Any]:
        return {"coef_": at[:-1, 0], "intercept_": at[-1, 0]}

    def build(self, attributes: Any, schema: Schema) -> Any:
        estimator = super().build(attributes, schema)
        estimator._base_loss = estimator._get_loss()
        return estimator


class LogisticRegression(Newton):
    estimator = "sklearn.linear_model.LogisticRegression"
    task = "classification"
    parameters = _SOLVING | {
        "C": POSITIVE,
        "penalty": one_of("l2", None),
        "l1_ratio": one_of(0, None),
        "dual": one_of(False),
        "class_weight": one_of("balanced", None) | object_of(POSITIVE),
        # liblinear penalises the intercept too, so its optimum is another one.
        "solver": one_of("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"),
        "intercept_scaling": one_of(1),
        "random_state": SEED,
        "n_jobs": N_JOBS | NULL,
    }

    @property
    def unpenalised(self) -> bool:  # type: ignore[override]
        return self.params.get("penalty", "l2") is None

    def family(self, schema: Schema) -> Family:
        return Binomial() if len(schema.classes) == 2 else Multinomial(len(schema.classes))

    def penalty(self, n_rows: float) -> float:
        return 0.0 if self.unpenalised else 1 / self.params.get("C", 1.0)

    def row_weights(self, y: NDArray[Any], step: Step) -> Floats:
        if step.request:
            return np.array(step.request.values["class_weight"], float)[y]
        return self._class_weights(np.bincount(y, minlength=len(step.schema.classes)), step.schema)[y]

    def first_sums(self, rows: Rows, step: Step) -> Sums:
        classes = class_moments(rows, step.schema, products=True)
        lacks = any(not moments.count for moments in classes.values())
        return {**super().first_sums(rows, step), **classes, "lacks_a_class": lacks}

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
