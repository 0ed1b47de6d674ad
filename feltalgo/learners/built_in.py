"""The interface of a built-in learner: from the answer to a query to a fit, and on to the next request."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from importlib import import_module

from feltalgo.jobs.job import Job
from feltalgo.learners.base import Fit
from feltalgo.queries.base import Request
from feltalgo.rows.schema import Schema
from feltalgo.sums.layout import Sums


@dataclass(frozen=True, eq=False)
class Answer:
    """The sum over all sites, in the order and scale of the schema, and what it was asked with."""

    schema: Schema
    sums: Sums
    request: Request | None = None
    """Its weights are empty where a global model is loaded without its run."""


Fits = Generator[Fit, Answer, None]


class BuiltIn(ABC):
    def __init__(self, job: Job) -> None:
        self.job, self.params = job, job.params

    @abstractmethod
    def estimate(self, answer: Answer) -> Fit:
        """The fit that one round's answer gives by itself."""

    def fits(self, answer: Answer) -> Fits:
        """The fit after each round. While one has a request, the answer to that is sent in for the next."""
        yield self.estimate(answer)

    def most_rounds(self) -> int:
        """The most rounds of training to spend by default."""
        return self.job.model.rounds

    def first_request(self, rounds: int, *, classes_differ: bool) -> Request | None:
        """A request for the first of `rounds` rounds, where the sites accept one."""
        return None


def learner_for(job: Job) -> BuiltIn:
    path = "averaging.AverageOfFits" if job.fits_locally else job.model.learner
    module, _, name = path.partition(".")
    return getattr(import_module(f"feltalgo.learners.{module}"), name)(job)
