"""Sites and aggregators on this machine. They run the very code that the container runs."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from feltalgo import files
from feltalgo.errors import FeltError
from feltalgo.jobs.aggregate import aggregate
from feltalgo.jobs.pack import Dataset, open_dataset
from feltalgo.jobs.policy import Policy
from feltalgo.jobs.train import train
from feltalgo.learners.job import Job
from feltalgo.protocol.keys import PrivateKey, PublicKey
from feltalgo.protocol.state import State
from feltalgo.rounds.folder import Round, RunFolder
from feltalgo.rounds.parties import Order, Progress, blaming
from feltalgo.tables import per_table


class LocalSites:
    def __init__(self, sources: Sequence[Any], read: per_table.Read, policy: Policy | None) -> None:
        """By default the usual floors hold, and weights are accepted, since the user holds the tables."""
        self.policy = policy or Policy(aggregation_key=PublicKey(bytes(32)), weights=True)
        self._sources, self._read = sources, per_table.for_sites(read, sources)
        self.names = [os.fspath(s) if _is_path(s) else f"Table {i + 1}" for i, s in enumerate(sources)]
        self._datasets: dict[int, Dataset] = {}

    def fingerprints(self) -> list[Any]:
        """A run resumes only while these stay the same."""
        return [
            (os.stat(source).st_size, os.stat(source).st_mtime_ns)
            if _is_path(source)
            else self._dataset(site).table.digest().hex()
            for site, source in enumerate(self._sources)
        ]

    def policies(self) -> list[Policy]:
        return [self.policy] * len(self.names)

    def accept_weights(self) -> bool:
        return self.policy.weights

    def prepare(self, job: dict[str, Any], rounds: int, folder: RunFolder, progress: Progress) -> None:
        self.policy.check(Job.parse(job))

    def train(self, order: Order, round: Round, progress: Progress) -> None:
        state = State.decrypt(order.state, order.state_key) if order.state else None
        for site in round.waiting():
            job = Job.parse(order.job_for(site, inline_state=False))
            with blaming(self.names[site]), round.receive(site) as update:
                self._train(site, job, state, update)

    def _train(self, site: int, job: Job, state: State | None, out: BinaryIO) -> None:
        train(self._dataset(site), job, state, self.policy, out)

    def _dataset(self, site: int) -> Dataset:
        if site not in self._datasets:
            self._datasets[site] = open_dataset(self._sources[site], self._read[site])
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

    def __init__(self, key: PrivateKey, names: Sequence[str], job: Callable[..., None] = aggregate) -> None:
        self._key, self._names, self._job = key, names, job

    def aggregate(self, updates: Sequence[Path], round: Round, progress: Progress) -> None:
        names = {round.update(site): name for site, name in enumerate(self._names)}
        self._job(updates, self._key, round.model, names=names)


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
