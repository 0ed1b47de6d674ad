"""Sites and an aggregator that are compute jobs, for the loop of rounds."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from feltalgo import files
from feltalgo.errors import FeltError, JobError, PolicyError
from feltalgo.jobs.job import Job
from feltalgo.ocean import staging
from feltalgo.ocean.errors import ChainError, OceanError
from feltalgo.ocean.jobs import Batch, ComputeJob, ledger_name
from feltalgo.ocean.payment import Purse
from feltalgo.ocean.session import Session, session_of
from feltalgo.ocean.settings import OceanSettings
from feltalgo.ocean.targets import Finder, Target
from feltalgo.protocol import state
from feltalgo.protocol.keys import AGGREGATION_VARIABLE, PrivateKey
from feltalgo.rounds.folder import Round, RunFolder
from feltalgo.rounds.parties import Order, Progress, blaming, policy_for
from feltalgo.site.policy import Policy

AGGREGATION = "aggregation"


class OceanSites:
    def __init__(self, dids: Sequence[str], settings: OceanSettings) -> None:
        if len(set(dids)) < len(dids):
            raise OceanError("A DID is given twice. Name each site once.")
        self.names = list(dids)
        self._session = session_of(settings)
        self._finder = Finder(self._session)

    @cached_property
    def _found(self) -> list[Target | FeltError]:
        """Each site's target, or its error, which is kept since the run may go on without that site."""
        self._session.wallet  # noqa: B018 - Loaded first, so that no site is blamed for a bad wallet.
        found: list[Target | FeltError] = []
        for did in self.names:
            try:
                found.append(self._finder.site(did))
            except FeltError as error:
                found.append(error)
        return found

    def policies(self) -> list[Policy]:
        """Each site's policy, checked against the hash in its entrypoint. This costs nothing.

        With `skip_failed_sites`, there is none for a site that cannot be reached or used.
        """
        policies = self._policies(range(len(self.names)))
        for site, found in enumerate(self._found):
            if isinstance(found, FeltError) and not (policies and self._session.settings.skip_failed_sites):
                with blaming(self._label(site)):
                    raise found
        return policies

    def identity(self) -> dict[str, Any]:
        return {}

    def prepare(self, job: Job, rounds: int, folder: RunFolder, progress: Progress) -> None:
        purse = _purse(self._session, folder)
        _check_whole_numbers(job)
        round = folder.unfinished_round()
        targets: dict[str, Target] = {}
        faults: dict[int, FeltError] = {}
        for site in folder.active():
            try:
                target = self._target(site)
                policy_for(folder, target.algorithm.policy).check(job)
                if target.paid:
                    purse.quote(target)
                targets[_name(site)] = target
            except ChainError:
                raise
            except FeltError as error:
                if site in round.waiting():  # An update that has arrived still counts.
                    faults[site] = error
        self._check_federation(faults, round, progress)
        for node in dict.fromkeys(target.node for target in targets.values()):
            if rounds > 1 and not node.confidential:
                progress(f"Warning: {node} is not https, so the round state's key travels to it unencrypted.")
        if self._session.settings.aggregation_algorithm:
            with blaming("Aggregation"):
                targets[AGGREGATION] = _aggregation(self._session, folder)
        plan = {
            ledger_name(later, name): target
            for later in map(folder.round, range(round.number, round.number + rounds))
            for name, target in targets.items()
            if target.paid
        }
        if plan:
            purse.agree(plan, progress)

    def train(self, order: Order, round: Round, progress: Progress) -> None:
        found = {site: self._found[site] for site in round.waiting()}
        self._check_federation(
            {site: f for site, f in found.items() if isinstance(f, FeltError)}, round, progress
        )
        jobs = {self._job(site, order, round): site for site in round.waiting()}
        batch = Batch(self._session, _purse(self._session, round.run), round, progress)
        failures = batch.run(list(jobs), go_on=self._session.settings.skip_failed_sites)
        self._check_federation({jobs[job]: error for job, error in failures.items()}, round, progress)

    def _job(self, site: int, order: Order, round: Round) -> ComputeJob:
        secrets = {state.KEY_VARIABLE: order.state_key} if order.state_key else {}
        job = ComputeJob(
            _name(site),
            self._label(site),
            self._target(site),
            order.job_for(site),
            secrets,
            [],
            partial(round.receive, site),
        )
        if job.fits() or not order.state:
            return job
        files.write(round.path / "state-input", order.state)
        return replace(
            job, custom=order.job_for(site, inline_state=False), files=[round.path / "state-input"]
        )

    def _check_federation(self, faults: dict[int, FeltError], round: Round, progress: Progress) -> None:
        """Stop unless the sites can be summed. Those at fault are left out only if the analyst asked."""
        policies = self._policies(round.run.active())
        left = len(round.run.active()) - len(faults)
        least = max((max(p.min_sites, len(p.roster)) for p in policies if not p.single_dataset), default=1)
        if faults and not (self._session.settings.skip_failed_sites and left >= least):
            site, *others = sorted(faults)
            more = f" Also failed: {', '.join(map(_name, others))}." if others else ""
            if left >= least:
                more += " Or go on with the other sites: --skip-failed-sites."
            with blaming(self._label(site), more):
                raise faults[site]
        if len({frozenset(policy.roster) for policy in policies}) > 1:
            raise PolicyError(
                "The sites' policies have different rosters. Choose the sites of one federation."
            )
        if left < least:
            raise PolicyError(f"The policy allows a sum of no fewer than {least} sites. Name more of them.")
        for site, error in faults.items():
            progress(f"{self._label(site)} is left out from here on. {error}")
            round.drop(site)

    def _policies(self, sites: Iterable[int]) -> list[Policy]:
        found = (self._found[site] for site in sites)
        return [target.algorithm.policy for target in found if isinstance(target, Target)]

    def _target(self, site: int) -> Target:
        found = self._found[site]
        if isinstance(found, FeltError):
            raise found
        return found

    def _label(self, site: int) -> str:
        return f"Site {site + 1} ({self.names[site]})"


class OceanAggregator:
    """A compute job that the key's holder starts. The node's operator sees the key."""

    def __init__(self, settings: OceanSettings, key: PrivateKey) -> None:
        if not settings.aggregation_algorithm:
            raise OceanError("Aggregating on Ocean needs its algorithm. Give --aggregation-algorithm DID.")
        self._session = session_of(settings)
        self._key = key

    def aggregate(self, updates: Sequence[Path], round: Round, progress: Progress) -> None:
        with blaming("Aggregation"):
            target = _aggregation(self._session, round.run)
        secrets = {AGGREGATION_VARIABLE: self._key.dumps().strip()}
        job = ComputeJob(
            AGGREGATION, "Aggregation", target, {}, secrets, updates, partial(files.writing, round.model)
        )
        batch = Batch(self._session, _purse(self._session, round.run), round, progress)
        if error := batch.run([job]).get(job):
            with blaming(job.label):
                raise error


# The sites and the aggregator of a run share these, and a resumed run, with its new folder, starts afresh.
@lru_cache(maxsize=1)
def _aggregation(session: Session, folder: RunFolder) -> Target:
    target = Finder(session).aggregation(str(session.settings.aggregation_algorithm))
    staging.check(session, target.node)
    return target


@lru_cache(maxsize=1)
def _purse(session: Session, folder: RunFolder) -> Purse:
    return Purse(session, folder.notes)


def _check_whole_numbers(job: Job) -> None:
    numbers: list[str] = []
    json.loads(json.dumps(job.values), parse_int=numbers.append)  # The parser finds them at any depth.
    if any(abs(int(digits)) > 2**53 for digits in numbers):
        raise JobError("The job has a whole number over 2**53, which a node would round. Write it as text.")


def _name(site: int) -> str:
    return f"site-{site + 1}"
