"""Generalised linear models, to the pooled optimum in a few rounds.

The first round holds only moments, which give an approximation. Later rounds are Newton's method, with several
lengths of each step tried at once.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from feltalgo.learners.base import Fit, Request
from feltalgo.learners.built_in import Answer, BuiltIn, Fits
from feltalgo.learners.inference import INTERCEPT, inference, unavailable, uncentring
from feltalgo.protocol.ring import Floats
from feltalgo.queries.loss import MOST_POINTS, attributes_at, problem_of, values_a_point
from feltalgo.rows.schema import Schema
from feltalgo.solvers.newton import Expansion, Problem

_VALUES_A_ROUND = 800_000
_LENGTHS = (1, 0.5, 1.4, 2, 4, 10)


class Newton(BuiltIn):
    @abstractmethod
    def starts(self, answer: Answer) -> tuple[list[Floats], dict[str, Any]]:
        """Where to go on from after the first round, the likeliest first, and what else to tell the sites."""

    def average_of_local_fits(self, answer: Answer) -> Floats:
        """In a version 1 first round, each site has expanded its loss near its own optimum."""
        problem = problem_of(self.job, answer.schema, answer.sums["local/residuals"].count)
        return problem.step(Expansion.from_sums(answer.sums, "local"), problem.zeros())[0]

    def most_rounds(self) -> int:
        return min(self.job.model.rounds, self.params.get("max_iter", 100) + 1)

    def estimate(self, answer: Answer) -> Fit:
        return self._finish(answer, None)

    def fits(self, answer: Answer) -> Fits:
        fit = self.estimate(answer)
        while True:
            fit = self._finish((yield fit), fit.memo)

    def _finish(self, answer: Answer, memo: Any) -> Fit:
        total, schema = answer.sums, answer.schema
        if answer.request is None:
            starts, values = self.starts(answer)
            points = [length * start for length in (1, 0.6, 1.5) for start in starts]
            fit = self._fit(starts[0], points, values, schema, None, [])
            fit.report["approximation"] = "local/loss" not in total
            return fit
        problem = problem_of(self.job, schema, total["point/0/residuals"].count)
        tried = [
            (problem.objective(expansion.loss, at), at, expansion)
            for i, at in enumerate(total["points"] / total["sites"])
            for expansion in [Expansion.from_sums(total, f"point/{i}")]
        ]
        best = min(tried, key=lambda entry: entry[0])
        earlier, caution, history = memo or (best, 1.0, [])
        # If no point beat the last round's best, go back to that one and take shorter steps.
        best, caution = (best, 1.0) if best[0] <= earlier[0] * (1 + 1e-12) else (earlier, caution / 8)
        objective, at, expansion = best
        newton, gain = problem.step(expansion, at)
        move, n_rows = problem.leap(expansion, at) - at, expansion.residuals.count
        history = [*history, {"objective": objective / n_rows, "expected_gain": gain / n_rows}]
        if self.job.is_unpenalised and self._runs_away(expansion, newton, gain):
            warning = (
                "Some rows are separable from the rest, so an unpenalised fit has no optimum and no standard "
                "errors. Add a penalty, or leave out a column or level that decides the target."
            )
            return Fit(
                attributes_at(at, schema), {"converged": False, "progress": history, "warnings": [warning]}
            )
        enough = 1e-15 * n_rows if self.job.inference else self.params.get("tol", 1e-4) ** (2 / 3) * objective
        if gain <= max(enough, 1e-20 * n_rows):
            report = self._infer(problem, expansion, at + move, schema) if self.job.inference else {}
            return Fit(attributes_at(at + move, schema), {"converged": True, "progress": history, **report})
        lengths = _LENGTHS if gain > 1e-4 * objective or caution < 1 else _LENGTHS[:1]
        points = [at + caution * length * move for length in lengths]
        model = at + move if caution == 1 else at
        return self._fit(model, points, answer.request.values, schema, (best, caution, history), history)

    def _runs_away(self, expansion: Expansion, step: Floats, gain: float) -> bool:
        """Whether no loss is left, or Newton's step moves only rows that have next to no curvature."""
        n, n_rows = len(step) - 1, expansion.residuals.count
        moved = float((step[:n] * (expansion.residuals.scatter[:n, :n] @ step[:n])).sum())
        usual = sum(moments.count for moments in expansion.curvature) / n_rows
        lossless = self.job.model.task == "classification" and expansion.loss < 1e-7 * n_rows
        return lossless or (moved > 0.5 and gain < 1e-5 * usual * moved)

    def _fit(
        self,
        at: Floats,
        points: list[Floats],
        values: dict[str, Any],
        schema: Schema,
        memo: Any,
        history: list[Any],
    ) -> Fit:
        # However large a point's sums are, the first round's two starts are both tried.
        points = points[
            : min(max(_VALUES_A_ROUND // values_a_point(schema), 1 if history else 2), MOST_POINTS)
        ]
        report = {"converged": False, "progress": history}
        report |= unavailable("the fit has not reached its optimum") if self.job.inference else {}
        return Fit(attributes_at(at, schema), report, Request(values, np.ravel(points)), memo)

    def _infer(self, problem: Problem, expansion: Expansion, at: Floats, schema: Schema) -> dict[str, Any]:
        size = schema.n_features + problem.has_intercept
        terms = [*schema.feature_names, INTERCEPT][:size]
        outputs = [0]
        if at.shape[1] > 1:  # Each class is set against the first.
            at, outputs = at - at[:, :1], list(range(1, at.shape[1]))
            terms = [f"{schema.classes[k]}: {term}" for k in outputs for term in terms]
        kept = [k * len(at) + j for k in outputs for j in range(size)]
        contrasts = np.kron(np.eye(len(outputs)), uncentring(problem.centre(expansion))[:size, :size])
        return inference(terms, at.T.ravel()[kept], problem.hessian(expansion)[np.ix_(kept, kept)], contrasts)
