"""Generalised linear models, to the pooled optimum in a few rounds.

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

from feltalgo.documents import BOOLEAN, NOT_NEGATIVE
from feltalgo.errors import JobError
from feltalgo.learners.base import COUNT, VERBOSE, Fit, Learner, Request, Rows, Step
from feltalgo.learners.families import Family
from feltalgo.learners.inference import INTERCEPT, inference, unavailable, uncentring
from feltalgo.learners.job import Job
from feltalgo.learners.moments import Moments
from feltalgo.learners.newton import Expansion, Problem
from feltalgo.learners.sampling import Remembered, sample
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

MAX_CURVATURE_VALUES = 5_000_000
_VALUES_A_ROUND = 800_000
_REMEMBERED_CELLS = 36_000_000
_LOCAL_CELLS = 1_000_000
_MOST_POINTS = 6
_LENGTHS = (1, 0.5, 1.4, 2, 4, 10)
SOLVING = {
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

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.rounds = min(self.rounds, self.params.get("max_iter", 100) + 1)
        self.has_intercept = self.params.get("fit_intercept", True)
        self.unpenalised = self.penalty(1) == 0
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
        rows = Remembered(rows, _REMEMBERED_CELLS)
        seen = reduce(
            np.union1d, (batch.y if step.schema.classes else batch.y > 0 for batch in rows), np.empty(0)
        )
        if len(seen) < len(step.schema.classes) or not seen.any():
            raise JobError(
                "This site lacks a class, or has only counts of 0, so it has no fit of its own to average. "
                'Remove "method".'
            )
        expansion, problem = self._local(rows, step, steady=False)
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
        # However large a point's sums are, the first round's two starts are both tried.
        points = points[
            : min(max(_VALUES_A_ROUND // self._size(step.schema), 1 if history else 2), _MOST_POINTS)
        ]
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
