"""The training job of a vertical round. The round state names its step:

match    keyed hashes of the ids
cross    the matched rows' columns plus a pad, and under the mask their own moments and the pad's correction
predict  under the mask, this site's share of each matched row's scores
"""

import base64
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, OBJECT, TEXT, Document, list_of, one_of
from feltalgo.errors import JobError, PolicyError, ProtocolError, TableError, quoted
from feltalgo.jobs.columns import from_schema
from feltalgo.jobs.pack import Dataset
from feltalgo.jobs.policy import Policy
from feltalgo.learners.job import Job
from feltalgo.learners.moments import Moments
from feltalgo.learners.profile import check_classes
from feltalgo.learners.registry import learner_for
from feltalgo.protocol import ring, seal
from feltalgo.protocol.ring import Floats, Vector
from feltalgo.protocol.state import State, salt_of
from feltalgo.protocol.update import Terms, Update, digest, table_tag
from feltalgo.rows.schema import Schema, find_columns
from feltalgo.tables import column_key
from feltalgo.vertical import blocks, scores
from feltalgo.vertical.blocks import MODULUS, Block, Layout, Product
from feltalgo.vertical.link import LinkKey
from feltalgo.vertical.offer import REGRESSORS, Ask, Offer
from feltalgo.vertical.rows import Columns, People

_REMEDY = "Start a vertical job with `feltalgo run`."


def train(dataset: Dataset, job: Job, state: State | None, policy: Policy, out: BinaryIO) -> None:
    policy.check(job)
    if state is None or job.public_key is None:
        raise JobError(f'The job needs a "public_key" and a round state. {_REMEDY}')
    values = Document(state.values, "The round state", ProtocolError, _REMEDY)
    step = values.get("step", one_of("match", "cross", "predict"))
    predicting = values.get("predicting", BOOLEAN if step == "match" else one_of(step == "predict"))
    work = _Work(dataset, job, policy, salt_of(job.values, state), predicting, out)
    # A list opens only for the job, the purpose and the run that it was made for.
    asked = {key: value for key, value in job.values.items() if key != "round"}
    list_key = work.link.derive("list", asked, predicting, values.get("nonce", TEXT))
    if step == "match":
        return work.match(list_key)
    try:
        listed = SecretBox(list_key).decrypt(base64.b64decode(values.get("list", TEXT)))
    except (CryptoError, ValueError):
        raise values.fault("holds a list of rows that the aggregator did not make for this job") from None
    sites = Document.parse(listed, "The list of rows", ProtocolError).get("sites", list_of(OBJECT))
    if step == "cross":
        return work.cross(sites)
    work.predict(sites, Schema.read(values.inner(values.get("schema", OBJECT))), state.weights)


class _Work:
    def __init__(
        self, dataset: Dataset, job: Job, policy: Policy, salt: str, predicting: bool, out: BinaryIO
    ) -> None:
        self._job, self._policy, self._salt, self._predicting, self._out = job, policy, salt, predicting, out
        self._table, self._offer, self._task = dataset.table, Offer.of(policy), learner_for(job).task
        self._offer.check(job, predicting=predicting)
        if dataset.link_key is None:
            raise TableError("The table has no link key. Its owner must pack it with --link-key.")
        if policy.aggregation_key is None:
            raise PolicyError(
                "A vertical job needs an aggregator. The owner must name its key in the policy."
            )
        assert job.public_key
        self.link, self._to = LinkKey(dataset.link_key), policy.aggregation_key
        self._analyst, self._update = job.public_key, Update(job.public_key, salt)
        self._features = find_columns(self._offer.features_among(job.features or ()), self._table.names)
        has_target = self._offer.has_target(job.target) and self._task != "features" and not predicting
        self._target = find_columns([str(job.target)] * has_target, self._table.names)
        self._label = self._target[0] if has_target and self._task == "classification" else None
        if self._target and not self._label and self._table.kind(self._target[0]) == "text":
            raise TableError(
                f"Column {quoted(self._target[0])} is text, where the job needs numbers. Choose a classifier."
            )
        self._people = People(self._table, self._offer, self.link, predicting=predicting)
        self._signer = dataset.signer()
        # The signing key stands for the packing, and so for how the table is read.
        packing = self._signer and bytes(self._signer.verify_key).hex()
        source = [self._table.digest().hex(), packing, policy.dumps().decode(), version("feltalgo")]
        self._fingerprint = self.link.derive("site", source).hex()

    def match(self, list_key: bytes) -> None:
        offer, ask, hashes = self._offer, Ask.of(self._job), self._people.hashes
        names = self._features + self._target
        labels = (
            []
            if self._predicting
            else [n for n in names if n == self._label or self._table.kind(n) == "text"]
        )
        widths = dict(
            zip(labels, Columns(self._table, self._policy, labels, self._label).widths(), strict=True)
        )
        site = {
            "fingerprint": self._fingerprint,
            "features": sum(widths.get(name, 1) for name in self._features),
            "targets": sum(widths.get(name, 1) for name in self._target),
        }
        header = {
            "scheme": "match", "list_key": list_key.hex(), "analyst": self._analyst.hex, "site": site,
            "n_ids": len(hashes), "n_columns": len(names), "selects": bool(ask.where), "sample": ask.sample or 0,
            "sites": offer.sites, "min_group": offer.min_group, "min_rows": self._policy.min_rows,
        }  # fmt: skip
        body = [hashes, self._tags(ask)] if ask.where else [hashes]
        self._update.add({"part": "match"}, np.empty(0, object))
        # Without the link key in the terms, the aggregator can say that the keys differ.
        self._seal(header, {}, digest(self._salt), body, sum(words.nbytes for words in body))

    def _tags(self, ask: Ask) -> NDArray[np.uint64]:
        """For each id, a keyed hash of its groups in all of the offer's criteria. The last bit: is it wanted?"""
        criteria = self._offer.where
        columns = Columns(self._table, self._policy, find_columns(list(criteria), self._table.names))
        groups = columns.groups(list(criteria.values()), self._people.n_rows)[:, self._people.positions]
        cell, wanted = np.zeros(groups.shape[1], np.int64), np.ones(groups.shape[1], np.uint64)
        for (name, criterion), own in zip(criteria.items(), groups, strict=True):
            cell = np.unique(cell * (own.max(initial=0) + 2) + own + 1, return_inverse=True)[1]
            if name in ask.where:
                wanted &= np.isin(own, criterion.groups_in(ask.where[name]))
        tags = self.link.pad(self._salt + self._fingerprint, 0, slice(0, int(cell.max(initial=0)) + 1), 1)
        return tags[cell, 0, 0] << 1 | wanted

    def _matched(self, sites: list[dict[str, Any]]) -> tuple[int, NDArray[np.int64]]:
        """Which of the list's sites this is, and the positions of its matched rows, in the shared order."""
        for number, site in enumerate(sites):
            if site["fingerprint"] == self._fingerprint:
                bits = np.unpackbits(np.frombuffer(base64.b64decode(site["rows"]), np.uint8))
                return number, self._people.positions[np.flatnonzero(bits)]
        raise TableError(
            "The table, its policy or the image has changed since its rows were matched. Start a new run."
        )

    def cross(self, sites: list[dict[str, Any]]) -> None:
        me, positions = self._matched(sites)
        features, targets = ([site[key] for site in sites] for key in ("features", "targets"))
        layout = Layout(len(positions), features, targets, self._job.names == ("GaussianNB",))
        columns = Columns(self._table, self._policy, self._features + self._target, self._label)
        cells = columns.matrix(positions, self._people.n_rows, recoder := columns.recoder())
        schema = columns.schema()
        if self._label:
            check_classes(schema.columns[-1].levels, self._label)
            self._check_one_reading(positions)
        n_features = int(schema.starts[len(self._features)])
        places = np.r_[:n_features, features[me] : features[me] + schema.n_features - n_features]

        def batches() -> Iterator[Floats]:
            """Levels that the matched rows turn out to lack leave columns of zeros."""
            for rows in layout.batches():
                batch = np.zeros((rows.stop - rows.start, layout.own(me)), order="F")
                batch[:, places] = schema.encode(cells[rows], columns.cells.label)
                yield batch

        own = sum(map(Moments.of, batches()), Moments.empty(layout.own(me)))
        # Not from `own`, whose last bits depend on the processor: a block must be the same each time it is made.
        squares = sum(np.square(batch - own.origin - own.offset).sum(axis=0) for batch in batches())
        exponents = np.frexp(np.sqrt(squares))[1]
        counts = np.array([recoder.n_recoded, recoder.n_gaps_filled], object)
        legend = {"part": "cross", "layout": vars(layout)}
        self._update.add(legend, layout.vector(own={0: counts, 1 + me: own.to_ring()}))
        context = {
            "site": me,
            "schema": schema.to_json(),
            "places": places.tolist(),
            "exponents": exponents.tolist(),
        }
        scaled = ((batch - own.origin - own.offset) * np.ldexp(1.0, -exponents) for batch in batches())
        header = {"scheme": "cross", "site": me, "layout": vars(layout)}
        self._seal(
            header, context, self._secret_job(), self._padded(layout, me, scaled), layout.block_bytes(me)
        )

    def _check_one_reading(self, positions: NDArray[np.int64]) -> None:
        """A target's sums as a number, less those as classes, would show the rows whose class was recoded."""
        if self._table.kind(self._target[0]) != "text" and set(self._offer.models) & set(REGRESSORS):
            target = Columns(self._table, self._policy, self._target, self._label)
            target.matrix(positions, self._people.n_rows, recoder := target.recoder())
            if recoder.n_recoded:
                raise PolicyError(
                    f"Column {quoted(self._label)} has a rare class, and is also offered to regressors. Its owner "
                    'must list only classifiers under "models".'
                )

    def _padded(self, layout: Layout, me: int, scaled: Iterable[Floats]) -> Iterator[Block]:
        """The padded block. Once it has gone out, its corrections are added to the masked part."""
        pairs = layout.pairs()
        products = {i: Product(x, y) for i, (a, b, x, y) in enumerate(pairs) if me in (a, b)}
        for rows, batch in zip(layout.batches(), scaled, strict=True):
            plain = blocks.encode(np.hstack([batch, batch[:, : layout.width(me) - layout.own(me)] ** 2]))
            pads = [self.link.pad(self._salt, site, rows, layout.width(site)) for site in layout.sites]
            sent = blocks.padded(plain, pads[me])
            for i, product in products.items():
                a, b = pairs[i][:2]
                product.add(*((plain, plain) if a == b else (plain, pads[b]) if a == me else (pads[a], sent)))
            yield sent
        signs = {i: 1 if pairs[i][0] == pairs[i][1] else -1 for i in products}
        corrections = layout.vector(
            pairs={i: signs[i] * one.result() % MODULUS for i, one in products.items()}
        )
        (part,) = self._update.parts.values()
        part.vector.add(Vector.encode(np.append(0, corrections)).words)

    def predict(self, sites: list[dict[str, Any]], schema: Schema, weights: Floats) -> None:
        _, positions = self._matched(sites)
        terms = scores.Terms.read(weights, schema.n_features, len(positions))
        kinds = {column_key(column.name): column for column in schema.columns}
        names = [name for name in self._features if column_key(name) in kinds]
        own = Schema(tuple(kinds[column_key(name)] for name in names), drop_first=schema.drop_first)
        from_schema(self._table, own, self._policy)  # Refuses a column of another kind than the model's.
        columns = Columns(self._table, self._policy, names)
        cells = columns.matrix(positions, self._people.n_rows, None)
        for start in range(0, len(cells), scores.BATCH_ROWS):
            batch = cells[start : start + scores.BATCH_ROWS]
            shares = [
                terms.share(
                    own.encode(batch[rows], columns.cells.label, unseen=True), own.features_in(schema)
                )
                for rows in own.batches(len(batch))
            ]
            self._update.add({"part": "scores", "start": start}, ring.exact(np.concatenate(shares)))
        ids = self._people.ids.gather(positions).to_list() if self._job.lead else None
        context = {"salt": self._salt, "ids": ids}
        self._update.seal(
            self._out, context, self._terms(self._secret_job()), to=self._to, signer=self._signer
        )

    def _secret_job(self) -> str:
        """Stands for the round, and only a holder of the link key can make an update that agrees on it."""
        return self.link.derive("job", self._salt).hex()

    def _terms(self, job: str) -> Terms:
        least = max(self._policy.min_sites, self._offer.sites)
        return Terms({"job": job}, table_tag(self._to, self._table.digest()), least, self._policy.roster)

    def _seal(
        self,
        header: dict[str, Any],
        context: dict[str, Any],
        job: str,
        body: Iterable[NDArray[Any]],
        size: int,
    ) -> None:
        (part,) = self._update.parts.values()
        envelope = self._update.envelope({"salt": self._salt, **context})
        header = header | {"envelope": envelope, "parts": [part.header()]} | vars(self._terms(job))
        words = part.vector.words
        seal.write(
            self._out, header, chain(body, [words]), size + words.nbytes, to=self._to, signer=self._signer
        )
