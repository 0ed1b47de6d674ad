"""The one loop of rounds. Killed at any point, it goes on from its folder and repeats no finished job."""

from typing import Any, Protocol, TypeVar

from feltalgo import files
from feltalgo.errors import ProtocolError
from feltalgo.jobs import archive
from feltalgo.protocol.global_model import Unmasked, unmask
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.state import State, salt_of
from feltalgo.rounds.folder import Round, RunFolder
from feltalgo.rounds.parties import Aggregator, Order, Progress, Sites

Result = TypeVar("Result", covariant=True)


class Course(Protocol[Result]):
    """The analyst's part in a run: what to ask for in each round, given the sums so far."""

    job: dict[str, Any]
    most_rounds: int

    def start(self) -> State | None: ...

    def describe(self, state: State | None) -> str: ...

    def advance(self, summed: Unmasked, state: State | None) -> State | None:
        """Take in the sum of the round that `state` asked for. Returns the next round's, or None at the end."""

    def result(self) -> Result: ...


def drive(
    course: Course[Result],
    sites: Sites,
    aggregator: Aggregator,
    folder: RunFolder,
    key: PrivateKey,
    progress: Progress,
) -> Result:
    most = course.most_rounds
    progress(
        f"This run may spend {most} round{'s' * (most > 1)} on {len(sites.names)} site{'s' * (len(sites.names) > 1)}."
    )
    state, prepared = course.start(), False
    for number in range(1, most + 1):
        round = folder.round(number)
        order = _order(round, course.job, state)
        # What the sites were sent counts, even if the state has been worked out anew since.
        state = State.decrypt(order.state, order.state_key) if order.state else None
        done = round.model.exists()
        progress(f"Round {number} of at most {most}: {course.describe(state)}{' (done before)' * done}.")
        if not done:
            if not prepared:
                sites.prepare(course.job, most - number + 1, folder, progress)
                prepared = True
            if round.waiting():
                try:
                    sites.train(order, round, progress)
                finally:
                    round.mark("trained", *round.updates())
            round.mark("sent", *round.updates())
            aggregator.aggregate(round.updates(), round, progress)
            round.mark("aggregated", *round.updates(), round.model)
        with archive.result(round.model) as file:
            summed = unmask(file, key, str(round.model))
        salts = [context.values.get("salt") for context in summed.contexts]
        if set(salts) != {salt_of(order.job, state)} or len(salts) != round.n_updates():
            raise ProtocolError(
                f"{round.model} is not the sum of this round's updates. Remove it, and run again."
            )
        round.mark("fetched", round.model)
        if (state := course.advance(summed, state)) is None:
            break
    return course.result()


def _order(round: Round, job: dict[str, Any], state: State | None) -> Order:
    """A round's order is made once, since updates to different orders do not add up."""
    if state is None:
        return Order(job)
    path = round.path / "state"
    if round.notes.get("state_key") is None:
        encrypted, key = state.encrypt()
        files.write(path, encrypted)
        round.notes.set("state_key", key)
    return Order(job | {"round": round.number}, path.read_bytes(), round.notes.get("state_key"))
