"""What each step at a site starts from: the job held against the policy, the site's people, and its update."""

import base64
from collections.abc import Iterable
from importlib.metadata import version
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, OBJECT, TEXT, Document, list_of, one_of
from feltalgo.errors import JobError, PolicyError, ProtocolError, TableError, quoted
from feltalgo.jobs.job import Job
from feltalgo.learners.registry import learner_for
from feltalgo.protocol import seal
from feltalgo.protocol.state import State, salt_of
from feltalgo.protocol.update import Terms, Update, digest, table_tag
from feltalgo.rows.schema import find_columns
from feltalgo.site.pack import Dataset
from feltalgo.site.policy import Policy
from feltalgo.vertical.link import LinkKey
from feltalgo.vertical.offer import Offer
from feltalgo.vertical.rows import Columns, People

_REMEDY = "Start a vertical job with `feltalgo run`."


class LinkedSite:
    def __init__(self, dataset: Dataset, job: Job, state: State | None, policy: Policy) -> None:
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
        self.state, self.weights = (
            Document(state.values, "The round state", ProtocolError, _REMEDY),
            state.weights,
        )
        self.step = self.state.get("step", one_of("match", "cross", "predict"))
        purposes = BOOLEAN if self.step == "match" else one_of(self.step == "predict")
        self.predicting = self.state.get("predicting", purposes)
        self.offer.check(job, predicting=self.predicting)

        task = "features" if self.predicting else learner_for(job).task
        self.features = find_columns(self.offer.features_among(job.features or ()), self.table.names)
        has_target = task != "features" and self.offer.has_target(job.target)
        self.targets = find_columns([str(job.target)] * has_target, self.table.names)
        """The target, if it is here."""
        self.labels = self.targets if task == "classification" else []
        self.squares = job.names == ("GaussianNB",)
        for name in self.targets:
            if not self.labels and self.table.kind(name) == "text":
                raise TableError(
                    f"Column {quoted(name)} is text, where the job needs numbers. Use a classifier."
                )

        self.link, self.salt = LinkKey(dataset.link_key), salt_of(job.values, state)
        self.people = People(self.table, self.offer, self.link, predicting=self.predicting)
        self.update, self._to, self._signer = (
            Update(job.public_key, self.salt),
            policy.aggregation_key,
            dataset.signer(),
        )
        # The signing key stands for the packing, and so for how the table is read.
        packing = self._signer and bytes(self._signer.verify_key).hex()
        source = [self.table.digest().hex(), packing, policy.dumps().decode(), version("feltalgo")]
        self.fingerprint = self.link.derive("site", source).hex()
        # A list opens only for the job, the purpose and the run that it was made for.
        asked = {key: value for key, value in job.values.items() if key != "round"}
        self.list_key = self.link.derive("list", asked, self.predicting, self.state.get("nonce", TEXT))

    def columns(self, names: list[str]) -> Columns:
        texts = [name for name in names if self.policy.offers(name) and self.table.kind(name) == "text"]
        return Columns(self.table, self.policy, names, {*texts, *self.labels})

    def matched(self) -> tuple[list[dict[str, Any]], int, NDArray[np.int64]]:
        """The list's sites, which of them this is, and the positions of its matched rows in their shared order."""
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
                return sites, number, self.people.positions[np.flatnonzero(bits)]
        raise TableError(
            "The table, its policy or the image has changed since its rows were matched. Start a new run."
        )

    def send(
        self,
        out: BinaryIO,
        header: dict[str, Any],
        context: dict[str, Any],
        body: Iterable[NDArray[Any]],
        size: int,
    ) -> None:
        """Seal a header, the `size` bytes of a body, and then the update's parts. `context` is for the analyst."""
        # Only a holder of the link key can agree on a second round. In the first, the list's key does that.
        job = digest(self.salt) if self.step == "match" else self.link.derive("job", self.salt).hex()
        least = max(self.policy.min_sites, self.offer.sites)
        terms = Terms({"job": job}, table_tag(self._to, self.table.digest()), least, self.policy.roster)
        parts = self.update.parts.values()
        header = header | vars(terms) | {"parts": [part.header() for part in parts]}
        header["envelope"] = self.update.envelope({"salt": self.salt, **context})
        words = [part.vector.words for part in parts]
        size += sum(one.nbytes for one in words)
        seal.write(out, header, chain(body, words), size, to=self._to, signer=self._signer)
