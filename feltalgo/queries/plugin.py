"""A plug-in's own `contribute`. No one here knows what it adds, so it needs the trusted level."""

from dataclasses import dataclass
from typing import Any

from feltalgo.jobs.job import Job
from feltalgo.queries.base import Query, Request, Source
from feltalgo.queries.rows import EncodedRows
from feltalgo.rows.schema import Schema
from feltalgo.sums.layout import Sums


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


class Plugin(Query):
    def __init__(self, job: Job, request: Request | None) -> None:
        super().__init__(job, request)
        self.any_order = job.plugin.any_order
        self.scaled_afterwards = job.plugin.sends_only_moments(request)

    def answer(self, source: Source, schema: Schema) -> Sums:
        learner = self.job.plugin
        rows = EncodedRows(
            source,
            schema,
            keep_gaps=learner.keeps_gaps,
            one_hot=learner.takes_one_hot,
            folds=bool(self.job.cross_validate or self.job.evaluate),
        )
        return learner.contribute(rows, Step(schema, self.request, min_count=source.min_count))
