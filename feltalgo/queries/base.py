"""What a query is, and what it may see of a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import TableError
from feltalgo.jobs.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import Label
from feltalgo.rows.schema import Schema
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments


@dataclass(frozen=True, eq=False)
class Request:
    """What the analyst chooses for a round, beyond the job and the schema."""

    values: dict[str, Any] = field(default_factory=dict)
    weights: Floats = field(default_factory=lambda: np.empty(0))


class Block(NamedTuple):
    cells: Floats
    positions: NDArray[np.int64]
    """Where each row stands in its table."""


class MomentSource(Protocol):
    """Whatever can give the moments of some rows, with gaps filled as the schema says and nothing scaled."""

    def moments(self, schema: Schema, *, with_target: bool) -> Moments:
        """Of the features, and then of a numeric target."""

    def class_variances(self, schema: Schema) -> list[Moments]:
        """The features' count, means and sums of squares within each class."""


class Source(MomentSource, Protocol):
    """What a job may see of a site's table. Its columns are the features, and then those with a role."""

    roles: dict[str, int]
    """The column that is the target, the weight, the offset, the time or the group."""
    min_count: int
    """The fewest rows that a group may have."""
    width: int
    """How many columns are read, whether or not the job uses them."""

    def blocks(self) -> Iterator[Block]: ...

    def label(self, column: int, value: float) -> Label: ...

    def level_counts(self, column: int) -> dict[Label, int]: ...

    def present(self, column: int) -> Moments: ...


class Query(ABC):
    """One kind of sum that a site can add."""

    needs_weights = True
    """Whether it can single out rows, so that only the trusted level answers it."""
    any_order = True
    """Whether the analyst can reorder its features afterwards, so that sites need not agree on an order."""
    scaled_afterwards = False
    """Whether it holds only moments. The analyst then scales them, and no round is spent on the scale."""
    products = False
    by_class = False
    """Which of `MomentSource`'s sums it uses, so that a site can gather them in its first pass."""

    def __init__(self, job: Job, request: Request | None) -> None:
        self.job, self.request = job, request

    @abstractmethod
    def answer(self, source: Source, schema: Schema) -> Sums:
        """What to add. Its names and shapes may depend on the job, request and schema, never on the rows."""

    def obstacle(self, schema: Schema) -> TableError | None:
        """Why a site cannot answer on a schema of its own, if it cannot."""
        if self.job.keeps_gaps or (self.job.scale and not self.scaled_afterwards):
            return TableError(
                f"{self.job.name} needs the pooled scale of each column here, which takes a profile round. Use "
                '`feltalgo run`, with one more of "rounds".'
            )
        return None
