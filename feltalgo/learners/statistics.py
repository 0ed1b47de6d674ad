"""Sum, mean, variance and standard deviation of the target column."""

from typing import Any

import numpy as np

from feltalgo.documents import one_of
from feltalgo.errors import JobError
from feltalgo.learners.base import Fit, Rows, Step
from feltalgo.learners.moments import Moments
from feltalgo.learners.regressors import FromMoments
from feltalgo.learners.sums import Sums
from feltalgo.rows.schema import Schema


class Statistics(FromMoments):
    estimator = "feltalgo.learners.estimators.Statistics"
    task = "target"
    parameters = {"ddof": one_of(0, 1)}

    def contribute(self, rows: Rows, step: Step) -> Sums:
        return {"target": sum((Moments.of(batch.y) for batch in rows), Moments.empty(1))}

    def finish(self, total: Sums, step: Step) -> Fit:
        moments = total["target"]
        if moments.count <= self.params.get("ddof", 0):
            raise JobError('One row has no variance with "ddof": 1. Leave it at 0.')
        variance = moments.squares[0] / (moments.count - self.params.get("ddof", 0))
        mean = moments.mean[0]
        found = {"Sum": moments.count * mean, "Mean": mean, "Variance": variance, "Std": np.sqrt(variance)}
        values = {name: found[name] for name in self.job.names}
        return Fit({"values_": np.array([values[name] for name in self.job.names])}, {"statistics": values})

    def blank(self, schema: Schema, **params: Any) -> Any:
        definition = self.job.values["model_definition"]
        listed = isinstance(definition, list) or isinstance(definition["model_name"], list)
        return super().blank(schema, statistics=self.job.names if listed else self.job.names[0])
