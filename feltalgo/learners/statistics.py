"""Sum, mean, variance and standard deviation of the target column."""

import numpy as np

from feltalgo.errors import JobError
from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, BuiltIn


class Statistics(BuiltIn):
    def estimate(self, answer: Answer) -> Fit:
        moments = answer.sums["target"]
        if moments.count <= self.params.get("ddof", 0):
            raise JobError('One row has no variance with "ddof": 1. Leave it at 0.')
        variance = moments.squares[0] / (moments.count - self.params.get("ddof", 0))
        mean = moments.mean[0]
        found = {"Sum": moments.count * mean, "Mean": mean, "Variance": variance, "Std": np.sqrt(variance)}
        values = {name: found[name] for name in self.job.names}
        return Fit({"values_": np.array([values[name] for name in self.job.names])}, {"statistics": values})
