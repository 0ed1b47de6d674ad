"""Sites and aggregators on this machine. They run the very code that the container runs."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from feltalgo import files
from feltalgo.aggregator.aggregate import aggregate
from feltalgo.errors import FeltError
from feltalgo.jobs.job import Job
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.public_key import PublicKey
from feltalgo.protocol.state import State
from feltalgo.rounds.folder import Round, RunFolder
from feltalgo.rounds.parties import Order, Progress, blaming, policy_for
from feltalgo.site.pack import Dataset, open_dataset
from feltalgo.site.policy import Policy
from feltalgo.site.train import train
from feltalgo.tables import column_key, per_table

EXACT = Policy(aggregation_key=PublicKey(bytes(32)), weights=True)
"""The policy of tables that the user holds. The run puts its aggregator's key in place of these zeros."""


class LocalSites:
    def __init__(self, sources: Sequence[Any], read: per_table.Read, policy: Policy | None) -> None:
        self._policies = [policy or EXACT] * len(sources)
        self._sources, self._read = sources, read
        self._options = per_table.for_sites(read, sources)
        self.names = [os.fspath(s) if _is_path(s) else f"Table {i + 1}" for i, s in enumerate(sources)]
        self._datasets: dict[int, Dataset] = {}
        self._in_force: list[Policy] = []

    def fingerprints(self) -> list[Any]:
        """A run resumes only while these stay the same."""
        return [
            (os.stat(source).st_size, os.stat(source).st_mtime_ns)
            if _is_path(source)
            else self._dataset(site).table.digest().hex()
            for site, source in enumerate(self._sources)
        ]

    def identity(self) -> dict[str, Any]:
        texts = dict.fromkeys(policy.dumps().decode() for policy in self._policies)
        return {"policy": "".join(texts), "read": per_table.identity(self._read, self._sources)}

    def policies(self) -> list[Policy]:
        return self._policies

    def set_policies(self, policies: list[Policy]) -> None:
        self._policies = policies

    def seal_to(self, key: PublicKey) -> None:
        self._policies = [replace(policy, aggregation_key=key) for policy in self._policies]

    def prepare(self, job: Job, rounds: int, folder: RunFolder, progress: Progress) -> None:
        self._in_force = [policy_for(folder, policy) for policy in self._policies]
        self._in_force[0].check(job)
        # The user holds every table, so a column that one of them lacks need not be read at the others.
        headers = []
        for site, name in enumerate(self.names):
            with blaming(name):
                headers.append(frozenset(map(column_key, self._dataset(site).table.names)))
        shared = frozenset.intersection(*headers)
        for site, header in enumerate(headers):
            self._datasets[site] = replace(self._dataset(site), unshared=header - shared)

    def train(self, order: Order, round: Round, progress: Progress) -> None:
        state = State.decrypt(order.state, order.state_key) if order.state else None
        for site in round.waiting():
            with blaming(self.names[site]), round.receive(site) as update:
                self._train(site, replace(order.job, is_first_site=site == 0), state, update)

    def _train(self, site: int, job: Job, state: State | None, out: BinaryIO) -> None:
        train(self._dataset(site), job, state, self._in_force[site], out)

    def _dataset(self, site: int) -> Dataset:
        if site not in self._datasets:
            self._datasets[site] = open_dataset(self._sources[site], self._options[site])
        return self._datasets[site]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def own_key(path: Path) -> PrivateKey:
    """A key that a run makes for itself, and keeps in its folder."""
    if not path.exists():
        PrivateKey.generate().save(path)
    return PrivateKey.load(path)


class KeyHolder:
    """Aggregation by the holder of the key, on the holder's machine."""

    def __init__(self, key: PrivateKey, names: Sequence[str]) -> None:
        self._key, self._names = key, names

    def aggregate(self, updates: Sequence[Path], round: Round, progress: Progress) -> None:
        names = {round.update(site): name for site, name in enumerate(self._names)}
        aggregate(updates, self._key, round.model, names=names)


class HandOver:
    """Someone else holds the key. The run stops, and resumes once their global model is in its folder."""

    def aggregate(self, updates: Sequence[Path], round: Round, progress: Progress) -> None:
        raise FeltError(
            f"Round {round.number} is trained. Give {updates[0].parent} to the holder of the aggregation key for "
            f"`feltalgo aggregate`, save the model that it writes as {round.model}, and run this again."
        )


class NoAggregator:
    """One dataset: the site's result is already a global model."""

    def aggregate(self, updates: Sequence[Path], round: Round, progress: Progress) -> None:
        with open(updates[0], "rb") as update, files.writing(round.model) as model:
            shutil.copyfileobj(update, model)
