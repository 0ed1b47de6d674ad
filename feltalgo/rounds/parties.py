"""What the loop of rounds needs from sites and from an aggregator: local, on Ocean or a service."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from feltalgo.errors import FeltError
from feltalgo.jobs.job import Job
from feltalgo.rounds.folder import Round, RunFolder
from feltalgo.site.policy import Policy

Progress = Callable[[str], None]


@contextmanager
def blaming(party: str, more: str = "") -> Iterator[None]:
    """Put a party's name before any error of ours, and `more` after it. The error keeps its class."""
    try:
        yield
    except FeltError as error:
        # Some classes take more arguments than the message, so their constructors are passed over.
        blamed = type(error).__new__(type(error), f"{party}: {error}{more}")
        vars(blamed).update(vars(error))
        raise blamed from None


def policy_for(folder: RunFolder, policy: Policy) -> Policy:
    """What a policy allows in this run. In the first release it had floors, but no level of fixed sums."""
    return replace(policy, weights=True) if folder.is_version_1 and policy.version == 1 else policy


@dataclass(frozen=True)
class Order:
    """One round's instructions to the sites."""

    job: Job
    """Public: it becomes algoCustomData.json."""
    state: bytes | None = field(default=None, repr=False)
    """The encrypted round state. It travels inside the job or as one more input file, of any name."""
    state_key: str | None = field(default=None, repr=False)
    """Secret, in hex. It travels in FELTALGO_STATE_KEY and nowhere else."""

    def job_for(self, site: int, *, inline_state: bool = True) -> dict[str, Any]:
        """The job of one site. The first site leads: the model spells and orders columns as it does."""
        job = {**self.job.values, "lead": site == 0}
        if self.state and inline_state:
            job["state"] = base64.b64encode(self.state).decode()
        return job


class Sites(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """For messages. A run folder resumes only with the same names."""

    def policies(self) -> list[Policy]:
        """Each site's policy. This costs nothing."""

    def identity(self) -> dict[str, Any]:
        """What else must stay the same for a run folder to resume."""

    def prepare(self, job: Job, rounds: int, folder: RunFolder, progress: Progress) -> None:
        """Check all that can be checked, and get consent, before up to `rounds` more rounds are spent."""

    def train(self, order: Order, round: Round, progress: Progress) -> None:
        """Run the job at each of `round.waiting()`, and hand each update to `round.receive`.

        A site that fails raises a FeltError that names it, or goes to `round.drop` if the analyst asked.
        """


class Aggregator(Protocol):
    def aggregate(self, updates: Sequence[Path], round: Round, progress: Progress) -> None:
        """Write the global model of `updates` to `round.model`, whole or not at all."""
