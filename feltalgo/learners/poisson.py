"""Poisson regression."""

from feltalgo.errors import JobError, quoted
from feltalgo.learners.built_in import Answer
from feltalgo.learners.glm import Newton, Start
from feltalgo.queries.loss import problem_of
from feltalgo.solvers.first_guess import poisson_from_moments, poisson_without_features

# A guess that goes too far costs exponentially, so the fit without features is tried too.
_LENGTHS = (1, 0, 1.4, 0.6, 2, 0.3)


class PoissonRegressor(Newton):
    def start(self, answer: Answer) -> Start:
        if "local/loss" in answer.sums:
            guess = self.average_of_local_fits(answer)
            return Start(guess, [guess, 0 * guess, 0.6 * guess])
        moments = answer.sums["rows/0"]
        problem = problem_of(self.job, answer.schema, moments.count)
        if problem.has_intercept and moments.mean[-1] <= 0:
            raise JobError(
                f"Every count in {quoted(answer.schema.target)} is 0, so there is no rate to fit. Choose another "
                "target, or add sites."
            )
        guess, plain = poisson_from_moments(problem, moments), poisson_without_features(problem, moments)
        return Start(guess, [plain + length * (guess - plain) for length in _LENGTHS])
