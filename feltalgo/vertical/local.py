"""Vertical sites on this machine. Unless they come with policies, each offers just what the job asks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from feltalgo.errors import JobError, PolicyError, quoted
from feltalgo.jobs.job import Job
from feltalgo.learners.registry import canonical, learner_for
from feltalgo.protocol.state import State
from feltalgo.rounds.folder import RunFolder
from feltalgo.rounds.local import LocalSites, own_key
from feltalgo.rounds.parties import Progress, blaming
from feltalgo.rows.cells import Cells
from feltalgo.rows.schema import find_columns
from feltalgo.site.policy import Policy
from feltalgo.tables import column_key, per_table
from feltalgo.vertical.offer import Ask
from feltalgo.vertical.train import train


class LinkedSites(LocalSites):
    def __init__(
        self, sources: Sequence[Any], read: per_table.Read, policies: Sequence[Policy] | None, job: Job
    ) -> None:
        if policies is not None and len(policies) != len(sources):
            raise PolicyError("Each site of a vertical job offers its own columns. Give one policy for each.")
        super().__init__(sources, read, policies[0] if policies else None)
        self._policies = policies or [self._default(site, job) for site in range(len(sources))]

    def policies(self) -> list[Policy]:
        return [replace(one, aggregation_key=self.policy.aggregation_key) for one in self._policies]

    def prepare(self, job: dict[str, Any], rounds: int, folder: RunFolder, progress: Progress) -> None:
        self._link_key = own_key(folder.path / "link.key").raw

    def _train(self, site: int, job: Job, state: State | None, out: BinaryIO) -> None:
        dataset = self._dataset(site)
        train(
            replace(dataset, link_key=dataset.link_key or self._link_key),
            job,
            state,
            self.policies()[site],
            out,
        )

    def _default(self, site: int, job: Job) -> Policy:
        ask = Ask.of(job)
        ids = [ask.id] * len(self.names) if isinstance(ask.id, str) else ask.id or []
        if len(ids) != len(self.names):
            raise JobError(
                'Local tables are matched on a column. Name it, or one for each site, with --id or "id".'
            )
        if job.target is None and learner_for(job).task != "features":
            raise JobError('A vertical job needs its target by name. Give --target or "target_column".')
        with blaming(self.names[site]):
            table = self._dataset(site).table
            (own_id,) = find_columns([ids[site]], table.names)
        names = {column_key(name): name for name in table.names if name != own_id}
        for key, criterion in ask.where.items():
            if key in names and criterion.values:  # No owner has listed the values, so a slip would pass.
                cells = Cells(table, [names[key]])
                held = {
                    k
                    for block in cells
                    for k in np.unique(criterion.groups(block[:, 0], partial(cells.label, 0)))
                }
                for value in (value for k, value in enumerate(criterion.values) if k not in held):
                    raise JobError(f'No row has the value {quoted(value)} that "where" names. Correct it.')
        offer = {
            "id": own_id,
            "where": {name: one.as_offer() for name, one in ask.where.items() if name in names},
            "target": names.pop(column_key(str(job.target)), None) if job.target is not None else None,
            "features": list(names.values()),
            "sites": len(self.names),
            "models": [canonical(job.names[0])],
            "samples": [ask.sample] if ask.sample else [],
            # The user holds the tables, so there is nobody to hide a group or a prediction from.
            "min_group": 1,
            "predict": True,
        }
        return replace(self.policy, vertical=offer)
