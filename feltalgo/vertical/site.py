"""What each step at a site starts from: the job held against the policy, the site's people, and its update."""

import base64
from collections.abc import Sequence
from enum import Enum, auto
from importlib.metadata import version as package_version
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, OBJECT, TEXT, Document, list_of, one_of
from feltalgo.errors import JobError, PolicyError, ProtocolError, TableError
from feltalgo.jobs.job import Job
from feltalgo.protocol.state import State, salt_of
from feltalgo.protocol.update import Scheme, Terms, Update, digest, table_tag
from feltalgo.rows.schema import LEVELS, find_columns
from feltalgo.site.offered import OfferedColumns
from feltalgo.site.pack import Dataset
from feltalgo.site.policy import Policy
from feltalgo.vertical.columns import groups_of
from feltalgo.vertical.criteria import Criterion
from feltalgo.vertical.link import LinkKey
from feltalgo.vertical.offer import Offer
from feltalgo.vertical.people import People

_REMEDY = "Start a vertical job with `feltalgo run`."
_FIRST_RELEASE = "0.1.0"


class Mode(Enum):
    """No job or policy can choose the mode. Only a run on the user's own machine has any but the first."""

    OWNER = auto()
    """The policy alone decides which rows can be matched."""
    EXACT = auto()
    """The tables have no policy, so the analyst may leave out rows with gaps or of a rare class."""
    FIRST_RELEASE = auto()
    """The run's folder is of version 1, so the site reads and names itself as that release did."""


class Match(NamedTuple):
    """The aggregator's list, as one site reads it."""

    sites: list[dict[str, Any]]
    own_number: int
    positions: NDArray[np.int64]
    """Where this site's matched rows stand in its table, in the order that all sites share."""


class LinkedSite:
    def __init__(self, dataset: Dataset, job: Job, state: State | None, policy: Policy, mode: Mode) -> None:
        policy.check(job)
        if state is None or job.public_key is None:
            raise JobError(f'The job needs a "public_key" and a round state. {_REMEDY}')
        if policy.aggregation_key is None:
            raise PolicyError(
                "A vertical job needs an aggregator. The owner must name its key in the policy."
            )
        if dataset.link_key is None:
            raise TableError("The table has no link key. Its owner must pack it with --link-key.")
        self.job, self.policy, self.offer, self.table = job, policy, Offer.of(policy), dataset.table
        self.mode, self.version = mode, 1 if mode is Mode.FIRST_RELEASE else 2
        self.state = Document(state.values, "The round state", ProtocolError, _REMEDY)
        self.weights = state.weights
        self.step = self.state.get("step", one_of("match", "cross", "predict"))
        purposes = BOOLEAN if self.step == "match" else one_of(self.step == "predict")
        self.predicting: bool = self.state.get("predicting", purposes)
        self.offer.check(job, predicting=self.predicting)

        self.features = self._find(self.offer.features_among(job.features or ()))
        self.targets = self._own_targets()
        """The job's target, if it is here."""
        self.labels = self.targets if job.model.task == "classification" else []
        """The same, if it holds classes."""

        self.link, self.salt = LinkKey(dataset.link_key), salt_of(job.values, state)
        self.people = self._people()
        self.update = Update(job.public_key, self.salt)
        self._aggregator, self._signer = policy.aggregation_key, dataset.signer()
        self.fingerprint = self._fingerprint()
        # A list opens only for the job, the purpose and the run that it was made for.
        asked = {key: value for key, value in job.values.items() if key != "round"}
        self.list_key = self.link.derive("list", asked, self.predicting, self.state.get("nonce", TEXT))

    def columns(self, names: Sequence[str]) -> OfferedColumns:
        labels = set(self.labels) & set(names)
        return OfferedColumns(self.table, self.policy, names, labels, version=self.version)

    def matched(self) -> Match:
        try:
            listed = SecretBox(self.list_key).decrypt(base64.b64decode(self.state.get("list", TEXT)))
        except (CryptoError, ValueError):
            raise self.state.fault(
                "holds a list of rows that the aggregator did not make for this job"
            ) from None
        sites = Document.parse(listed, "The list of rows", ProtocolError).get("sites", list_of(OBJECT))
        for number, site in enumerate(sites):
            if site["fingerprint"] == self.fingerprint:
                bits = np.unpackbits(np.frombuffer(base64.b64decode(site["rows"]), np.uint8))
                return Match(sites, number, self.people.positions[np.flatnonzero(bits)])
        raise TableError(
            "The table, its policy or the image has changed since its rows were matched. Start a new run."
        )

    def send(self, out: BinaryIO, scheme: Scheme, context: dict[str, Any]) -> None:
        """Seal the update. `context` is for the analyst."""
        # Only a holder of the link key can agree on a second round. In the first, the list's key does that.
        job = digest(self.salt) if self.step == "match" else self.link.derive("job", self.salt).hex()
        table = table_tag(self._aggregator, self.table.digest())
        terms = Terms({"job": job}, table, max(self.policy.min_sites, self.offer.sites), self.policy.roster)
        context = {"salt": self.salt, **context}
        self.update.seal(out, context, terms, to=self._aggregator, signer=self._signer, scheme=scheme)

    def _find(self, names: Sequence[str]) -> list[str]:
        return find_columns(names, self.table.names)

    def _own_targets(self) -> list[str]:
        if self.predicting or self.job.model.task == "features" or not self.offer.has_target(self.job.target):
            return []
        (name,) = self._find([str(self.job.target)])
        if self.job.model.task == "regression" and self.table.kind(name) == "text":
            raise self.table.not_numbers(name)
        return [name]

    def _people(self) -> People:
        complete = list(self.policy.complete)
        if self.offer.target and not self.predicting:
            # Even a job that does not use the target needs one, or two jobs would differ by the rows without.
            complete.append(self.offer.target)
        is_exact = self.mode is Mode.EXACT
        if is_exact and self.state.get("complete", BOOLEAN, False):
            complete += self.features
        (id_column,) = self._find([self.offer.id])
        people = People(
            self.table,
            id_column,
            self._find(complete),
            self.link,
            version=self.version,
            keep_ids=self.predicting,
        )
        if is_exact and self.labels and (classes := self.state.get("without_classes", LEVELS, None)):
            (groups,) = groups_of(self.columns(self.labels), [Criterion(tuple(classes))], people.n_rows)
            people.leave_out(groups >= 0)
        return people

    def _fingerprint(self) -> str:
        """Stands for all at this site that decides its block, so that no pad hides two different ones."""
        # The signing key stands for the packing, and so for how the table is read.
        packing = bytes(self._signer.verify_key).hex() if self._signer else None
        release = _FIRST_RELEASE if self.mode is Mode.FIRST_RELEASE else package_version("feltalgo")
        source = [self.table.digest().hex(), packing, self.policy.dumps().decode(), release]
        return self.link.derive("site", source).hex()
