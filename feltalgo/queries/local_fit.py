"""`"method": "average"`: a site's own fit of a linear model. It is exact, so a second round would change nothing."""

from typing import Any

import numpy as np

from feltalgo.errors import JobError, TableError
from feltalgo.estimators.build import unknown_weighted_class
from feltalgo.queries.base import Query, Source
from feltalgo.queries.local_training import share_of_average
from feltalgo.queries.loss import own_optimum
from feltalgo.queries.moments import ClassMoments
from feltalgo.rows.schema import Schema
from feltalgo.solvers.classes import Classes, ridge_classifier
from feltalgo.solvers.discriminant import discriminant
from feltalgo.solvers.linear import regression
from feltalgo.sums.layout import Sums


class LocalFit(Query):
    def obstacle(self, schema: Schema) -> TableError | None:
        return super().obstacle(schema) or unknown_weighted_class(self.job, schema)

    def answer(self, source: Source, schema: Schema) -> Sums:
        target = source.roles["target"]
        n_rows = (
            sum(source.level_counts(target).values())
            if schema.classes
            else round(source.present(target).count)
        )
        if not n_rows:
            raise JobError(
                'This site has no row with a target, so it has no fit to average. Remove "method".'
            )
        fitted = self._fit(source, schema)
        tensors = [fitted["coef_"].T, fitted["intercept_"]]
        return share_of_average(tensors, np.zeros(1), n_rows, equal=self.job.equal_weights)

    def _fit(self, source: Source, schema: Schema) -> dict[str, Any]:
        job = self.job
        if job.model.later_query == "loss":
            return own_optimum(job, source, schema)
        if job.model.task == "regression":
            moments = source.moments(schema, with_target=True)
            if schema.scaling:
                moments = moments.scaled(np.append(schema.scaling[0], 0), np.append(schema.scaling[1], 1))
            coef, constant = regression(job, moments, job.alpha, schema)
            return {"coef_": coef, "intercept_": constant}
        sums = ClassMoments(job, None).answer(source, schema)
        if schema.scaling:
            sums = {name: moments.scaled(*schema.scaling) for name, moments in sums.items()}
        classes = Classes.of(sums, len(schema.classes))
        if job.name == "RidgeClassifier":
            return ridge_classifier(classes, job.params)
        if not classes.counts.all():
            raise JobError('This site lacks a class, so it has no discriminant to average. Remove "method".')
        return discriminant(classes, job.params)
