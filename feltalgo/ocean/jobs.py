"""Running one round's compute jobs side by side, so that a kill at any moment loses and repeats nothing.

A job's record in the round's notes goes through these states:

    {attempt}                      not started
    {attempt, tag, by, nonce}      written before the start is sent; the tag is in the job's metadata
    {attempt, tag, by, nonce, id}  started
    {attempt + 1, failed}          ended without a result
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from feltalgo.ocean import results, staging
from feltalgo.ocean.errors import Busy, OceanError, Refused, Unreachable, printable
from feltalgo.ocean.node import MAX_REQUEST, Json, Node, compact
from feltalgo.ocean.payment import Purse
from feltalgo.ocean.session import Session
from feltalgo.ocean.targets import Target
from feltalgo.rounds.folder import Round
from feltalgo.rounds.parties import Progress, blaming

START_SECONDS = 120
"""How long a node may take between accepting a start and listing its job."""
_OVERHEAD = 1000
"""An upper bound on the bytes of a request's signature, orders and tag."""
_PER_FILE = 200


@dataclass(frozen=True, eq=False)
class ComputeJob:
    name: str
    label: str
    target: Target
    custom: Json
    """The job's JSON, which anyone can read on the node."""
    secrets: dict[str, str] = field(repr=False)
    """The container's environment, which only the node's operator sees."""
    files: Sequence[Path]
    receive: Callable[[], AbstractContextManager[BinaryIO]]

    def request(self, orders: dict) -> Json:
        request = self.target.request(orders)
        request["algorithm"] |= {"algocustomdata": self.custom, "envs": self.secrets}
        return request

    def fits(self) -> bool:
        return len(compact(self.request({}))) + _OVERHEAD + _PER_FILE * len(self.files) <= MAX_REQUEST


def record(round: Round, name: str) -> Json:
    return round.notes.get(f"job {name}", {"attempt": 1})


def ledger_name(round: Round, name: str) -> str:
    return f"round {round.number}, {name}, attempt {record(round, name)['attempt']}"


class Batch:
    """A round's jobs. One loop serves all, since a wallet's transactions and signed requests must stay in order."""

    def __init__(self, session: Session, purse: Purse, round: Round, progress: Progress) -> None:
        self._session = session
        self._purse = purse
        self._round = round
        self._progress = progress
        self._open: list[ComputeJob] = []
        self._failures: dict[ComputeJob, OceanError] = {}
        self._funded: set[ComputeJob] = set()
        self._full: set[Node] = set()
        self._since: dict[Node | ComputeJob, float] = {}
        self._said: dict[ComputeJob, str] = {}

    def run(self, jobs: Sequence[ComputeJob], *, go_on: bool = False) -> dict[ComputeJob, OceanError]:
        """Returns the jobs that failed. After a failure no more are started, unless told to go on."""
        self._open = list(jobs)
        for job in jobs:
            if go_on and "failed" in self._record(job):
                self._fail(job, OceanError(self._record(job)["failed"]))
            else:
                self._check(job)
        while True:
            # Learn what has been started before paying for anything.
            heard = [node for node in self._nodes() if self._try_step(node, self._follow)]
            if self._failures and not go_on:
                self._open = [job for job in self._open if self._sent(job)]
            self._fund([job for job in self._open if not self._sent(job) and job.target.node in heard])
            for node in heard:
                if (go_on or not self._failures) and node not in self._full:
                    self._try_step(node, self._start_waiting)
            if not self._open:
                break
            time.sleep(self._session.settings.poll_seconds)
        # A job that was given up on may still be running, and reading its staged files.
        if not any(map(self._sent, self._failures)):
            staging.clear(self._session, self._round)
        return self._failures

    def _check(self, job: ComputeJob) -> None:
        with blaming(job.label), suppress(Unreachable):  # The loop waits for a silent node.
            if self._sent(job):
                if (began := self._record(job)["by"]) != self._starter(job):
                    raise OceanError(f"Its job was started {began}. Resume with that wallet and node.")
                return
            if not job.fits():
                raise OceanError(
                    f"The job is over a node's limit of {MAX_REQUEST} bytes. Declare less in it."
                )
            if job.files:
                staging.check(self._session, job.target.node)

    def _fund(self, jobs: list[ComputeJob]) -> None:
        paid = [job for job in jobs if job.target.paid]
        if not self._funded.issuperset(paid):
            self._purse.pay({ledger_name(self._round, job.name): job.target for job in paid}, self._progress)
            self._funded.update(paid)

    def _try_step(self, node: Node, step: Callable[[Node], bool]) -> bool:
        """Whether a step went without an error. A node's jobs fail once it has made no headway for too long."""
        try:
            if step(node):
                self._since.pop(node, None)
            return True
        except OceanError as error:
            waited = time.monotonic() - self._since.setdefault(node, time.monotonic())
            for job in self._on(node):
                if waited >= self._session.settings.patience or not isinstance(error, Busy | Unreachable):
                    self._fail(job, error)
                else:
                    self._say(job, f"waiting for its node, which is {type(error).__name__.lower()}")
            return False

    def _follow(self, node: Node) -> bool:
        """Collect what has ended on a node. Returns whether any of our jobs had started there."""
        sent = [job for job in self._on(node) if self._sent(job)]
        statuses = node.jobs() if sent else {}
        # Lost starts come first: any other signed request raises the node's last nonce, by which they are judged.
        for job in sent:
            if "id" not in self._record(job):
                self._look_up(job, statuses)
        started = [job for job in sent if "id" in self._record(job)]
        for job in started:
            self._collect(job, statuses.get(self._record(job)["id"]))
        if not started or any(job not in self._open for job in started):
            self._full.discard(node)
        return bool(started)

    def _look_up(self, job: ComputeJob, statuses: dict[str, Json]) -> None:
        """Find out what became of a start whose answer was lost."""
        noted = self._record(job)
        for job_id, status in statuses.items():
            if status.get("metadata") == {"feltalgo": noted["tag"]}:
                self._note(job, **noted, id=job_id)
                return
        waited = time.monotonic() - self._since.setdefault(job, time.monotonic())
        if waited >= START_SECONDS or job.target.node.last_nonce() < noted["nonce"]:
            del self._since[job]
            self._note(job)
        else:
            self._say(job, "looking for a job whose start went unanswered")

    def _collect(self, job: ComputeJob, status: Json | None) -> None:
        if status is not None and not results.ended(status):
            self._say(job, printable(str(status.get("statusText")), 80).lower())
            return
        noted = self._record(job)
        try:
            if status is None:
                raise results.Failed("The node no longer has the job: results expire. Run again.")
            log = self._round.path / "logs" / f"{job.name}.log"
            with job.receive() as file:
                results.copy(job.target.node, noted["id"], status, file, log)
        except results.Failed as error:
            self._note(job, attempt=noted["attempt"] + 1, failed=str(error))
            self._fail(job, error)
        else:
            self._open.remove(job)
            self._say(job, "done")

    def _start_waiting(self, node: Node) -> bool:
        headway = False
        for job in [job for job in self._on(node) if not self._sent(job)]:
            try:
                self._start(job)
                headway = True
            except Busy:
                if not any("id" in self._record(other) for other in self._on(node)):
                    raise
                self._full.add(node)  # It has no room until one of our jobs ends.
                self._say(job, "waiting for room on its node")
                break
            except Unreachable:
                raise
            except OceanError as error:
                self._fail(job, error)
                return True
        return headway

    def _start(self, job: ComputeJob) -> None:
        node, tag = job.target.node, os.urandom(16).hex()
        request = job.request(self._purse.orders(job.target))
        request["metadata"] = {"feltalgo": tag}
        request["datasets"] += [staging.stage(self._session, node, path, self._round) for path in job.files]
        self._note(job, tag=tag, by=self._starter(job), nonce=node.next_nonce())
        try:
            job_id = node.start(request)
        except Refused:
            self._note(job)
            raise
        self._note(job, **self._record(job), id=job_id)
        self._say(job, f"started job {printable(job_id)}")

    def _starter(self, job: ComputeJob) -> str:
        """Who started a job, and where. A run that resumed with others would not find it, and pay again."""
        return f"by {self._session.wallet.address} on {job.target.node}"

    def _nodes(self) -> list[Node]:
        return list(dict.fromkeys(job.target.node for job in self._open))

    def _on(self, node: Node) -> list[ComputeJob]:
        return [job for job in self._open if job.target.node is node]

    def _record(self, job: ComputeJob) -> Json:
        return record(self._round, job.name)

    def _sent(self, job: ComputeJob) -> bool:
        return "tag" in self._record(job)

    def _note(self, job: ComputeJob, **state: object) -> None:
        self._round.notes.set(f"job {job.name}", {"attempt": self._record(job)["attempt"], **state})

    def _fail(self, job: ComputeJob, error: OceanError) -> None:
        self._open.remove(job)
        self._failures[job] = error
        self._say(job, "failed")

    def _say(self, job: ComputeJob, news: str) -> None:
        if self._said.get(job) != news:
            self._said[job] = news
            self._progress(f"Round {self._round.number}, {job.name}: {news}")
