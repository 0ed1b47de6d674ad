"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, NULL, Rule, whole
from feltalgo.errors import JobError, quoted
from feltalgo.learners.job import Job
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import as_classes
from feltalgo.rows.schema import Schema

COUNT = whole(1, 10**9)
SEED = whole(0, 2**32 - 1) | NULL
VERBOSE = whole(0, 100) | BOOLEAN
N_JOBS = whole(-1024, 1024) | NULL


class Batch(NamedTuple):
    X: Any
    """A float matrix, or a OneHot for a learner that takes one."""
    y: NDArray[Any]
    """Numbers, or positions in the schema's classes. Zeros where the learner takes no target."""
    fold: NDArray[np.int64] | None = None


Rows = Iterable[Batch]
"""A site's rows after the floors, in batches. Each loop over them reads the table again."""


@dataclass(frozen=True, eq=False)
class Request:
    """What the analyst sends to the sites for a round. A site takes it only if its policy accepts weights."""

    values: dict[str, Any] = field(default_factory=dict)
    weights: Floats = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class Step:
    """What both a site and the analyst know of a round."""

    schema: Schema
    request: Request | None = None
    """The last round's. Its weights are empty where a global model is loaded without its run."""
    memo: Any = None
    """What the analyst kept from the last round. No site sees it."""
    min_count: int = 3
    """At a site: its floor for a count, which a learner that makes bins must keep."""


@dataclass(frozen=True, eq=False)
class Fit:
    attributes: dict[str, Any]
    """The estimator's fitted attributes, such as "coef_": numbers and arrays of numbers."""
    report: dict[str, Any] = field(default_factory=dict)
    request: Request | None = None
    """Set it to ask for another round."""
    memo: Any = None
    classes: NDArray[np.bool_] | None = None
    """Which of the schema's classes the estimator has, if not all."""


class Learner(ABC):
    """Says what a site adds to the sum, and how the sum becomes a scikit-learn estimator."""

    estimator: str
    """The estimator's module and class. It is imported on first use, which most sites never need."""
    task: Literal["regression", "classification", "features", "target"]
    """The last two use only the features, or only the target."""
    parameters: Mapping[str, Rule] = {}
    """The init_params that are honoured. Any other is refused by name."""
    job_options: frozenset[str] = frozenset()
    """Which of the job's "cross_validate", "inference" and "weighting" apply."""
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
        for key, value in job.params.items():
            if key not in self.parameters:
                known = ", ".join(sorted(self.parameters)) or "none"
                raise JobError(
                    f"{self.name} cannot honour init_params {quoted(key)}. Remove it; it takes {known}."
                )
            if not self.parameters[key].holds(value):
                raise JobError(
                    f"{self.name} honours {quoted(key)} only as {self.parameters[key].words}. Change it."
                )

    @property
    def name(self) -> str:
        return ", ".join(self.job.names)

    @abstractmethod
    def contribute(self, rows: Rows, step: Step) -> Sums:
        """At a site: what to add. Its names and shapes may depend on the step, never on the rows."""

    @abstractmethod
    def finish(self, total: Sums, step: Step) -> Fit:
        """At the analyst: the model that the sum over all sites gives."""

    def first_request(self, rounds: int, *, classes_differ: bool) -> Request | None:
        """A request for the first of `rounds` rounds, where the sites accept one."""
        return None

    def sends_only_moments(self, request: Request | None) -> bool:
        """If so, the analyst can scale the sum afterwards, and no round is spent on learning the scale."""
        return False

    def blank(self, schema: Schema, **params: Any) -> Any:
        """The estimator, with the job's parameters and not yet fitted."""
        module, _, name = self.estimator.rpartition(".")
        return getattr(import_module(module), name)(**{**self.params, **params})

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        """The fitted estimator."""
        estimator = self.blank(schema)
        estimator.n_features_in_ = schema.n_features
        if schema.classes:
            estimator.classes_ = as_classes(schema.classes)
        vars(estimator).update(attributes)
        return estimator
