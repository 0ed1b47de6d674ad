"""Logistic regression, binary and multinomial."""

from feltalgo.learners.built_in import Answer
from feltalgo.learners.glm import Newton, Start
from feltalgo.queries.loss import problem_of, weights_of_classes
from feltalgo.solvers.classes import Classes
from feltalgo.solvers.first_guess import logistic_from_moments, logistic_without_features

# Real classes are often better separated than normal ones, so most of these lie beyond the guess.
_LENGTHS = (1, 0.6, 1.5, 2.5, 4, 0.25)


class LogisticRegression(Newton):
    def start(self, answer: Answer) -> Start:
        problem = problem_of(self.job, answer.schema)
        classes = Classes.of(answer.sums, len(answer.schema.classes))
        weights = weights_of_classes(self.job, answer.schema, classes.counts)
        plain = logistic_without_features(problem, classes, weights)
        estimate = guess = logistic_from_moments(problem, classes, weights)
        if "local/loss" in answer.sums:
            # A version 1 round keeps the model that it gave.
            if answer.sums["lacks_a_class"]:
                estimate = logistic_from_moments(problem, classes, weights, own_spreads=False)
            else:
                estimate = guess = self.average_of_local_fits(answer)
        return Start(
            estimate,
            [plain + length * (guess - plain) for length in _LENGTHS],
            {"class_weight": weights.tolist()},
        )
