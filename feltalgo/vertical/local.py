"""Vertical sites on this machine. Unless they come with policies, each offers just what the job asks, exactly."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from feltalgo.errors import JobError, PolicyError, quoted
from feltalgo.jobs.job import Job
from feltalgo.protocol.state import State
from feltalgo.rounds.folder import RunFolder
from feltalgo.rounds.local import EXACT, LocalSites, own_key
from feltalgo.rounds.parties import Progress, blaming
from feltalgo.rows.cells import Cells
from feltalgo.rows.schema import find_columns
from feltalgo.site.policy import Policy
from feltalgo.tables import Table, column_key, per_table
from feltalgo.vertical.criteria import Criterion
from feltalgo.vertical.options import VerticalOptions
from feltalgo.vertical.site import Mode
from feltalgo.vertical.train import train


class LinkedSites(LocalSites):
    def __init__(
        self, sources: Sequence[Any], read: per_table.Read, policies: Sequence[Policy] | None, job: Job
    ) -> None:
        if policies is not None and len(policies) != len(sources):
            raise PolicyError("Each site of a vertical job offers its own columns. Give one policy for each.")
        super().__init__(sources, read, None)
        self._has_owners = policies is not None
        if policies is None:
            self.set_policies(self._open_policies(job))
        else:
            self.set_policies([replace(one, aggregation_key=policies[0].aggregation_key) for one in policies])

    @property
    def is_exact(self) -> bool:
        """Whether nothing holds the rows back. A run that the first release began keeps its floors."""
        return not self._has_owners and self.policies()[0].version > 1

    def prepare(self, job: Job, rounds: int, folder: RunFolder, progress: Progress) -> None:
        self._link_key = own_key(folder.path / "link.key").raw
        self._mode = Mode.EXACT if self.is_exact else Mode.OWNER
        if folder.is_version_1:
            self._mode = Mode.FIRST_RELEASE

    def _train(self, site: int, job: Job, state: State | None, out: BinaryIO) -> None:
        dataset = self._dataset(site)
        linked = replace(dataset, link_key=dataset.link_key or self._link_key)
        train(linked, job, state, self.policies()[site], out, self._mode)

    def _open_policies(self, job: Job) -> list[Policy]:
        asked = VerticalOptions.of(job)
        id_columns = [asked.id] * len(self.names) if isinstance(asked.id, str) else asked.id or []
        if len(id_columns) != len(self.names):
            raise JobError(
                'Local tables are matched on a column. Name it, or one for each site, with --id or "id".'
            )
        if job.target is None and job.model.task != "features":
            raise JobError('A vertical job needs its target by name. Give --target or "target_column".')
        policies = []
        for site, id_column in enumerate(id_columns):
            with blaming(self.names[site]):
                offer = _open_offer(self._dataset(site).table, id_column, job, asked, len(self.names))
            policies.append(replace(EXACT, min_rows=1, min_count=1, vertical=offer))
        return policies


def _open_offer(
    table: Table, id_column: str, job: Job, asked: VerticalOptions, n_sites: int
) -> dict[str, Any]:
    """The keys and their order stay as they are, since a run's identity holds the policy's text."""
    (own_id,) = find_columns([id_column], table.names)
    names = {column_key(name): name for name in table.names if name != own_id}
    where = {key: criterion for key, criterion in asked.where.items() if key in names}
    for key, criterion in where.items():
        if criterion.values:
            _check_held(table, names[key], criterion)
    target = None if job.target is None else names.get(column_key(str(job.target)))
    return {
        "id": own_id,
        "where": {key: criterion.as_offer() for key, criterion in where.items()},
        "target": target,
        "features": [name for name in names.values() if name != target],
        "sites": n_sites,
        "models": [job.name],
        "samples": [asked.sample] if asked.sample else [],
        # The user holds the tables, so there is nobody to hide a group or a prediction from.
        "min_group": 1,
        "predict": True,
    }


def _check_held(table: Table, name: str, criterion: Criterion) -> None:
    """No owner has listed the column's values, so a misspelt one would quietly select nothing."""
    cells, held = Cells(table, [name]), set[int]()
    for block in cells:
        held.update(np.unique(criterion.groups(block[:, 0], partial(cells.label, 0))).tolist())
    if absent := [value for group, value in enumerate(criterion.values) if group not in held]:
        raise JobError(f'No row has the value {quoted(absent[0])} that "where" names. Correct it.')
