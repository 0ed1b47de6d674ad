"""The loss of a generalised linear model, with its gradient and curvature, at points that the analyst chose."""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from feltalgo.errors import JobError
from feltalgo.estimators.build import class_weights
from feltalgo.jobs.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Query, Source
from feltalgo.queries.rows import EncodedRows, sample
from feltalgo.rows.schema import Schema
from feltalgo.solvers.families import Binomial, Multinomial, Poisson
from feltalgo.solvers.newton import Expansion, Problem, Quadratic
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments

MOST_POINTS = 6
MAX_CURVATURE_VALUES = 5_000_000
_LOCAL_CELLS = 10_000_000


def values_a_point(schema: Schema) -> int:
    """About how many values the sums of one point hold: two groups for each pair of classes, and the residuals."""
    n_classes = max(len(schema.classes), 2)
    return (n_classes * (n_classes - 1) + 1) * Moments.ring_size(schema.n_features, diagonal=False)


def problem_of(job: Job, schema: Schema, n_rows: float = 0) -> Problem:
    """What the job minimises on `n_rows` rows."""
    if values_a_point(schema) > MAX_CURVATURE_VALUES:
        raise JobError(
            f"The curvature of {job.name} on these columns and classes is over {MAX_CURVATURE_VALUES:,} values. "
            "Use fewer, or SGDClassifier."
        )
    has_intercept, n_classes = job.params.get("fit_intercept", True), len(schema.classes)
    if not n_classes:
        return Problem(Poisson(), np.full(schema.n_features, job.alpha * n_rows), has_intercept)
    family = Binomial() if n_classes == 2 else Multinomial(n_classes)
    return Problem(family, np.full(schema.n_features, job.alpha), has_intercept)


def weights_of_classes(job: Job, schema: Schema, counts: Floats) -> Floats:
    """The job's "class_weight", given how many rows each class has."""
    given = job.params.get("class_weight") or {}
    if given == "balanced":
        return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    return np.array(list(class_weights(given, schema).values()))


def attributes_at(point: Floats, schema: Schema) -> dict[str, Any]:
    """A point as scikit-learn's fitted attributes."""
    if schema.classes:
        return {"coef_": point[:-1].T, "intercept_": point[-1]}
    return {"coef_": point[:-1, 0], "intercept_": point[-1, 0]}


class Loss(Query):
    """The request has the points as its weights, and for a classifier each class's weight."""

    def answer(self, source: Source, schema: Schema) -> Sums:
        assert self.request
        problem = problem_of(self.job, schema)
        points = self.request.weights.reshape(-1, *problem.zeros().shape)[:MOST_POINTS]
        by_class = np.array(self.request.values["class_weight"], float) if schema.classes else None

        def expansions(X: Any, y: np.ndarray) -> list[Expansion]:
            weights = np.ones(len(y)) if by_class is None else by_class[y]
            return [problem.expand(X, y, weights, point) for point in points]

        totals = expansions(np.empty((0, schema.n_features)), np.empty(0, np.int64))
        for X, y, _ in EncodedRows(source, schema, one_hot=True):
            totals = [total + more for total, more in zip(totals, expansions(X, y), strict=True)]
        # The points come back too, so that any round's global model can be loaded by itself.
        sums: dict[str, Any] = {"points": points, "sites": 1}
        for i, total in enumerate(totals):
            sums.update(total.to_sums(f"point/{i}"))
        return sums


def own_optimum(job: Job, source: Source, schema: Schema) -> dict[str, Any]:
    """A site's own fit: the optimum on a sample of its rows, and then Newton's step on all of them."""
    rows, target = EncodedRows(source, schema, one_hot=True), source.roles["target"]
    if schema.classes:
        held = source.level_counts(target)
        counts = np.bincount(schema.class_positions(list(held)), list(held.values()), len(schema.classes))
        has_optimum, by_class = bool(counts.all()), weights_of_classes(job, schema, counts.astype(float))
    else:
        has_optimum, by_class = source.present(target).mean[0] > 0, None
    if not has_optimum:
        raise JobError(
            'This site lacks a class, or has only counts of 0, so it has no fit of its own to average. Remove "method".'
        )

    def weights(y: np.ndarray) -> Floats:
        return np.ones(len(y)) if by_class is None else by_class[y]

    (X, y, _), n_rows = sample(rows, schema, _LOCAL_CELLS)
    problem = problem_of(job, schema, n_rows)
    # The faintest of priors keeps the fit finite where the rows are separable.
    steadied = replace(problem, penalty=problem.penalty + 1e-12 * X.var(axis=0))
    point = steadied.minimise(X, y, weights(y) * n_rows / len(y), 1e-10)
    if len(y) < n_rows:
        expansion = reduce(add, (problem.expand(X, y, weights(y), point) for X, y, _ in rows))
        step, _ = Quadratic(problem, expansion, point).newton_step()
        point = point + step
    return attributes_at(point, schema)
