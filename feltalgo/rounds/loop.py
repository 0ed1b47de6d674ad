"""The one loop of rounds. Killed at any point, it goes on from its folder and repeats no finished job."""

from collections.abc import Generator
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeVar

from feltalgo import files
from feltalgo.errors import MISFITS, ProtocolError, counted
from feltalgo.jobs.changes import setting
from feltalgo.jobs.job import Job
from feltalgo.protocol import archive
from feltalgo.protocol.global_model import Unmasked, unmask
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.state import State, salt_of
from feltalgo.rounds.folder import Round, RunFolder
from feltalgo.rounds.parties import Aggregator, Order, Progress, Sites

Result = TypeVar("Result", covariant=True)


class Ask(NamedTuple):
    state: State | None
    """None asks for one pass, as by hand."""
    purpose: str


Rounds = Generator[Ask, tuple[Unmasked, State | None], Result]
"""Yields what to ask for, and is sent the sum with the state that the sites really got."""


class Plan(Protocol[Result]):
    """The analyst's part in a run."""

    job: Job
    most_rounds: int

    def rounds(self) -> Rounds[Result]: ...


def run_rounds(
    plan: Plan[Result],
    sites: Sites,
    aggregator: Aggregator,
    folder: RunFolder,
    key: PrivateKey,
    progress: Progress,
) -> Result:
    most = plan.most_rounds
    progress(f"This run may spend {counted(most, 'round')} on {counted(len(sites.names), 'site')}.")
    rounds, is_prepared = plan.rounds(), False
    ask = next(rounds)
    for number in count(1):
        round = folder.round(number)
        order = _order(round, plan.job, ask.state)
        is_done = round.model.exists()
        progress(f"Round {number} of at most {most}: {ask.purpose}{' (done before)' if is_done else ''}.")
        if not is_done:
            if not is_prepared:
                sites.prepare(plan.job, most - number + 1, folder, progress)
                is_prepared = True
            _train_and_sum(order, round, sites, aggregator, progress)
        # What the sites were sent counts, even if the state has been worked out anew since.
        sent = State.decrypt(order.state, order.state_key) if order.state else None
        try:
            summed = _unmasked(round, key, salt_of(order.job.values, sent))
            ask = next_ask(rounds, summed, sent, str(round.model))
        except StopIteration as end:
            return end.value
    raise AssertionError


def next_ask(rounds: Rounds[Any], summed: Unmasked, sent: State | None, name: str) -> Ask:
    """Give a plan the sum of its round. Anyone can seal to the analyst's key, so that may hold anything."""
    try:
        return rounds.send((summed, sent))
    except MISFITS as error:
        raise ProtocolError(
            f"{name} does not hold what the job's learner needs. Train all sites with this release, and check any "
            "plug-in."
        ) from error


def _train_and_sum(
    order: Order, round: Round, sites: Sites, aggregator: Aggregator, progress: Progress
) -> None:
    if round.waiting():
        try:
            sites.train(order, round, progress)
        finally:
            round.mark("trained", *round.updates())
    round.mark("sent", *round.updates())
    aggregator.aggregate(round.updates(), round, progress)
    round.mark("aggregated", *round.updates(), round.model)


def _unmasked(round: Round, key: PrivateKey, salt: str) -> Unmasked:
    with archive.result(round.model) as file:
        summed = unmask(file, key, str(round.model))
    salts = [context.values.get("salt") for context in summed.contexts]
    if salts != [salt] * round.n_updates():
        raise ProtocolError(
            f"{round.model} is not the sum of this round's updates. Remove it, and run again."
        )
    round.mark("fetched", round.model)
    return summed


def _order(round: Round, job: Job, state: State | None) -> Order:
    """A round's order is made once, since updates to different orders do not add up."""
    if state is None:
        return Order(job)
    path = round.path / "state"
    if round.notes.get("state_key") is None:
        encrypted, key = state.encrypt()
        files.write(path, encrypted)
        round.notes.set("state_key", key)
    return Order(setting(job, "round", round.number), path.read_bytes(), round.notes.get("state_key"))
