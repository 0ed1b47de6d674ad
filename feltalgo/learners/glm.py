"""Generalised linear models, to the pooled optimum in a few rounds.

The first round holds only moments, which give an approximation. In each later round the sites evaluate the loss
and its derivatives at a few points, until those prove that one is the optimum, or that there is none.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feltalgo.errors import quoted
from feltalgo.learners.base import Fit, Request
from feltalgo.learners.built_in import Answer, BuiltIn, Fits
from feltalgo.learners.inference import INTERCEPT, inference, unavailable, uncentring
from feltalgo.protocol.ring import Floats
from feltalgo.queries.loss import MOST_POINTS, attributes_at, problem_of, values_a_point
from feltalgo.rows.schema import Schema
from feltalgo.solvers.evidence import Standard, Verdict
from feltalgo.solvers.newton import Expansion, Quadratic
from feltalgo.solvers.search import Result, Search

_VALUES_A_ROUND = 800_000
# Standard errors come from the curvature before the last step, so that step has to be tiny.
_MOST_REACH_FOR_INFERENCE = 1e-6
_NO_OPTIMUM = (
    "Some rows are separable from the rest, to within rounding, so an unpenalised fit has no optimum and no "
    "standard errors. Add a penalty, or leave out a column or level that decides the target."
)


@dataclass(frozen=True, eq=False)
class Start:
    """What the first round gives."""

    estimate: Floats
    points: list[Floats]
    """For the sites to evaluate, the likeliest first."""
    values: dict[str, Any] = field(default_factory=dict)
    """What else the sites need, in every later round."""


class Newton(BuiltIn):
    @abstractmethod
    def start(self, answer: Answer) -> Start: ...

    def most_rounds(self) -> int:
        return min(self.job.model.rounds, self.params.get("max_iter", 100) + 1)

    def estimate(self, answer: Answer) -> Fit:
        return next(self.fits(answer))

    def fits(self, answer: Answer) -> Fits:
        if answer.request is None:
            answer = yield self._first_fit(answer)
        search = self._search(answer)
        progress: list[dict[str, float]] = []
        while True:
            points = list(answer.sums["points"] / answer.sums["sites"])
            expansions = [Expansion.from_sums(answer.sums, f"point/{i}") for i in range(len(points))]
            result = search.advance(points, expansions)
            n_rows, trial = expansions[0].residuals.count, result.trial
            progress.append({"objective": trial.objective / n_rows, "expected_gain": trial.gain / n_rows})
            answer = yield self._later_fit(answer, result, list(progress))

    def average_of_local_fits(self, answer: Answer) -> Floats:
        """In a version 1 first round, each site has expanded its loss near its own optimum, and restated it at 0."""
        expansion = Expansion.from_sums(answer.sums, "local")
        problem = problem_of(self.job, answer.schema, expansion.residuals.count)
        step, _ = Quadratic(problem, expansion, problem.zeros()).newton_step()
        return step

    def _first_fit(self, answer: Answer) -> Fit:
        start = self.start(answer)
        report = {"converged": False, "progress": [], "approximation": "local/loss" not in answer.sums}
        request = Request(start.values, np.ravel(start.points[: _most_points(answer.schema)]))
        return Fit(attributes_at(start.estimate, answer.schema), report | self._without_inference(), request)

    def _search(self, answer: Answer) -> Search:
        assert answer.request
        standard = Standard(
            least_row_weight=min(answer.request.values.get("class_weight", [1.0])),
            tolerance=self.params.get("tol", Standard.tolerance),
            most_reach=_MOST_REACH_FOR_INFERENCE if self.job.inference else Standard.most_reach,
        )
        problem = problem_of(self.job, answer.schema, answer.sums["point/0/residuals"].count)
        return Search(problem, standard, _most_points(answer.schema))

    def _later_fit(self, answer: Answer, result: Result, progress: list[dict[str, float]]) -> Fit:
        assert answer.request
        report = {"converged": result.verdict is Verdict.OPTIMUM, "progress": progress}
        request = None
        if result.verdict is Verdict.UNFINISHED:
            report |= self._without_inference()
            request = Request(answer.request.values, np.ravel(result.next_points))
        elif result.verdict is Verdict.NO_OPTIMUM:
            report["warnings"] = [_NO_OPTIMUM]
        elif result.verdict is Verdict.STALLED:
            report["warnings"] = [_why_stalled(result, answer.schema)]
            report["warnings"] += self._without_inference().get("warnings", [])
        elif self.job.inference:
            report |= _inference(result, answer.schema)
        return Fit(attributes_at(result.estimate, answer.schema), report, request)

    def _without_inference(self) -> dict[str, Any]:
        return unavailable("the fit has not reached its optimum") if self.job.inference else {}


def _most_points(schema: Schema) -> int:
    return int(np.clip(_VALUES_A_ROUND // values_a_point(schema), 2, MOST_POINTS))


def _why_stalled(result: Result, schema: Schema) -> str:
    stalled = "The fit is not known to be at the pooled optimum, as rounding hides the rest of the way"
    if wide := result.trial.too_wide_columns():
        names = ", ".join(quoted(schema.feature_names[column]) for column in wide)
        return (
            f"{stalled}: {names} has cells far beyond its usual ones. Correct them, or leave the column out."
        )
    return f"{stalled}. Correct any wild cells, and leave out columns that nearly repeat others."


def _inference(result: Result, schema: Schema) -> dict[str, Any]:
    """Wald's standard errors, from the inverse of the Hessian. Each further class is set against the first."""
    trial, estimate = result.trial, result.estimate
    size = schema.n_features + 1 if trial.problem.has_intercept else schema.n_features
    terms = [*schema.feature_names, INTERCEPT][:size]
    hessian = trial.problem.hessian(trial.expansion, trial.quadratic.centre)[:, :size, :, :size]
    if estimate.shape[1] > 1:
        estimate, hessian = estimate[:, 1:] - estimate[:, :1], hessian[1:, :, 1:]
        terms = [f"{label}: {term}" for label in schema.classes[1:] for term in terms]
    contrasts = np.kron(np.eye(estimate.shape[1]), uncentring(trial.quadratic.centre)[:size, :size])
    return inference(terms, estimate[:size].T.ravel(), hessian.reshape(len(terms), -1), contrasts)
