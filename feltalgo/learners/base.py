"""The interface of a plug-in: a learner that brings its own query."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import Rule
from feltalgo.estimators.build import estimator_class, set_fitted
from feltalgo.jobs.catalogue import Task
from feltalgo.jobs.job import Job
from feltalgo.jobs.parameters import COUNT, N_JOBS, SEED, VERBOSE
from feltalgo.queries.base import Request
from feltalgo.queries.plugin import Step
from feltalgo.queries.rows import Batch, Rows
from feltalgo.rows.schema import Schema
from feltalgo.sums.layout import Sums

__all__ = ["COUNT", "N_JOBS", "SEED", "VERBOSE", "Batch", "Fit", "Learner", "Request", "Rows", "Step"]


@dataclass(frozen=True, eq=False)
class Fit:
    attributes: dict[str, Any]
    """The estimator's fitted attributes, such as "coef_": numbers and arrays of numbers."""
    report: dict[str, Any] = field(default_factory=dict)
    request: Request | None = None
    """Set it to ask for another round."""
    memo: Any = None
    """What a plug-in keeps for its next `finish`."""
    classes: NDArray[np.bool_] | None = None
    """Which of the schema's classes the estimator has, if not all."""


class Learner(ABC):
    """Says what a site adds to the sum, and how the sum becomes a scikit-learn estimator."""

    estimator: str
    """The estimator's module and class. It is imported on first use, which most sites never need."""
    task: Task
    parameters: Mapping[str, Rule] = {}
    """The init_params that are honoured. Any other is refused by name."""
    job_options: frozenset[str] = frozenset()
    """Which of the job's "cross_validate", "inference" and "weighting" apply."""
    roles: frozenset[str] = frozenset()
    """Which of "weight", "offset", "time" and "group" a job may name a column for. They come in `Batch.roles`."""
    rounds = 1
    """The most rounds to spend by default, the profile apart."""
    scale = False
    """Whether `run` scales the features by default."""
    drop_first = False
    any_order = False
    """True if all that is sent per feature is in a `Tensor` by feature, or in the first columns of `Moments`.
    Sites may then order their columns differently in a first round."""
    takes_one_hot = False
    """True if it needs of X only `len`, `@`, `select` and `Moments.of`, which a OneHot has too."""
    keeps_gaps = False
    """True to be given the columns as they are: unscaled, and with gaps as NaN."""

    def __init__(self, job: Job) -> None:
        self.job, self.params = job, job.params

    @property
    def name(self) -> str:
        return self.job.name

    @abstractmethod
    def contribute(self, rows: Rows, step: Step) -> Sums:
        """At a site: what to add. Its names and shapes may depend on the step, never on the rows."""

    @abstractmethod
    def finish(self, total: Sums, step: Step) -> Fit:
        """At the analyst: the model that the sum over all sites gives."""

    def first_request(self, rounds: int, *, classes_differ: bool) -> Request | None:
        """A request for the first of `rounds` rounds."""
        return None

    def sends_only_moments(self, request: Request | None) -> bool:
        """If so, the analyst can scale the sum afterwards, and no round is spent on learning the scale."""
        return False

    def blank(self, schema: Schema, **params: Any) -> Any:
        """The estimator, with the job's parameters and not yet fitted."""
        return estimator_class(self.estimator)(**{**self.params, **params})

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        """The fitted estimator."""
        estimator = self.blank(schema)
        set_fitted(estimator, attributes, schema)
        return estimator
