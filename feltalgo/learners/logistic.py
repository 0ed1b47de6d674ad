"""Logistic regression, binary and multinomial."""

from dataclasses import replace
from typing import Any

import numpy as np

from feltalgo.learners.built_in import Answer
from feltalgo.learners.glm import Newton
from feltalgo.protocol.ring import Floats
from feltalgo.queries.loss import problem_of, weights_of_classes
from feltalgo.solvers.classes import Classes
from feltalgo.solvers.made_up import gaussian
from feltalgo.sums.moments import Moments


class LogisticRegression(Newton):
    def starts(self, answer: Answer) -> tuple[list[Floats], dict[str, Any]]:
        classes = Classes.of(answer.sums, len(answer.schema.classes))
        zeros = np.zeros(answer.schema.n_features)
        n_rows = max(4000, 6 * len(zeros)) // len(classes.counts) + 20
        noise = next(gaussian(Moments(1, zeros, zeros, classes.within()), n_rows, np.random.default_rng(0)))
        y = np.repeat(np.arange(len(classes.counts)), len(noise))
        X = np.vstack([classes.centre + mean + noise for mean in classes.means])
        weights = weights_of_classes(self.job, answer.schema, classes.counts)
        problem = problem_of(self.job, answer.schema)
        problem = replace(problem, penalty=problem.penalty + 0.01 * X.var(axis=0))
        starts = [problem.minimise(X, y, (weights * classes.counts / len(noise))[y], 1e-3)]
        if "local/loss" in answer.sums:
            local = self.average_of_local_fits(answer)
            starts = [*starts, local] if answer.sums["lacks_a_class"] else [local, *starts]
        return starts, {"class_weight": weights.tolist()}
