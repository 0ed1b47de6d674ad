"""The training job of a vertical round. All that leaves a site is in the three calls of `site.send`.

match    keyed hashes of the ids
cross    the matched rows' columns plus a pad; under the mask, their own moments and the pad's corrections
predict  under the mask, this site's share of each matched row's scores
"""

import json
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import OBJECT
from feltalgo.errors import PolicyError, quoted
from feltalgo.jobs.columns import from_schema
from feltalgo.jobs.job import Job
from feltalgo.learners.profile import check_classes
from feltalgo.protocol import ring
from feltalgo.protocol.ring import Floats, Vector
from feltalgo.protocol.state import State
from feltalgo.rows.schema import Schema, find_columns
from feltalgo.site.pack import Dataset
from feltalgo.site.policy import Policy
from feltalgo.sums.moments import Moments
from feltalgo.vertical import blocks, scores
from feltalgo.vertical.blocks import MODULUS, Block, Layout, Product
from feltalgo.vertical.offer import REGRESSORS, Ask
from feltalgo.vertical.rows import Columns
from feltalgo.vertical.site import LinkedSite


def train(dataset: Dataset, job: Job, state: State | None, policy: Policy, out: BinaryIO) -> None:
    site = LinkedSite(dataset, job, state, policy)
    {"match": _match, "cross": _cross, "predict": _predict}[site.step](site, out)


def _match(site: LinkedSite, out: BinaryIO) -> None:
    ask, hashes, names = Ask.of(site.job), site.people.hashes, site.features + site.targets
    # Each site needs the others' widths to make their pads. Sending a bound now saves a profile round.
    categories = [] if site.predicting else site.columns(names).categories
    widths = site.columns(categories).widths()
    features, targets = (sum(widths.get(name, 1) for name in own) for own in (site.features, site.targets))
    header = {
        "scheme": "match",
        "list_key": site.list_key.hex(),
        "analyst": site.job.values["public_key"],
        "site": {"fingerprint": site.fingerprint, "features": features, "targets": targets},
        "n_ids": len(hashes),
        "n_columns": len(names),
        "selects": bool(ask.where),
        "sample": ask.sample or 0,
        "predicting": site.predicting,
        "squares": site.squares,
        "sites": site.offer.sites,
        "min_group": 1 if site.predicting else site.offer.min_group,  # A prediction shows single rows anyway.
        "min_rows": site.policy.min_rows,
    }
    body = [hashes, _tags(site, ask)] if ask.where else [hashes]
    site.update.add({"part": "match"}, np.empty(0, object))
    site.send(out, header, {}, body, sum(words.nbytes for words in body))


def _tags(site: LinkedSite, ask: Ask) -> NDArray[np.uint64]:
    """For each id, a keyed hash of its groups in all of the offer's criteria. The last bit: is it wanted?"""
    criteria = site.offer.where
    columns = site.columns(find_columns(list(criteria), site.table.names))
    groups = columns.groups(list(criteria.values()), site.people.n_rows)[:, site.people.positions]
    cell, wanted = np.zeros(groups.shape[1], np.int64), np.ones(groups.shape[1], np.uint64)
    for (name, criterion), own in zip(criteria.items(), groups, strict=True):
        cell = np.unique(cell * (own.max(initial=0) + 2) + own + 1, return_inverse=True)[1]
        if name in ask.where:
            wanted &= np.isin(own, criterion.groups_in(ask.where[name]))
    tags = site.link.words(int(cell.max(initial=0)) + 1, "tags", site.salt, site.fingerprint)
    return np.bitwise_or(tags[cell] << 1, wanted)


def _cross(site: LinkedSite, out: BinaryIO) -> None:
    sites, me, positions = site.matched()
    features, targets = ([one[key] for one in sites] for key in ("features", "targets"))
    layout = Layout(len(positions), features, targets, site.squares)
    columns = site.columns(site.features + site.targets)
    cells = columns.matrix(positions, site.people.n_rows, recoder := columns.recoder())
    schema = columns.schema()
    for name in site.labels:
        check_classes(schema.columns[-1].levels, name)
        if recoder.n_recoded:
            _check_one_reading(site, name, positions)
    n_features = int(schema.starts[len(site.features)])
    places = np.r_[:n_features, features[me] : features[me] + schema.n_features - n_features]

    def batches() -> Iterator[Floats]:
        """Levels that the matched rows turn out to lack leave columns of zeros."""
        for rows in layout.batches():
            batch = np.zeros((rows.stop - rows.start, layout.own(me)), order="F")
            batch[:, places] = schema.encode(cells[rows], columns.cells.label)
            yield batch

    own = sum(map(Moments.of, batches()), Moments.empty(layout.own(me)))
    # Not from `own.scatter`, whose last bits depend on the processor: a block must come out the same each time.
    squares = sum(np.square(batch - own.origin - own.offset).sum(axis=0) for batch in batches())
    exponents = np.frexp(np.sqrt(squares))[1]
    scaled = ((batch - own.origin - own.offset) * np.ldexp(1.0, -exponents) for batch in batches())
    counts = np.array([recoder.n_recoded, recoder.n_gaps_filled], object)
    site.update.add(
        {"part": "cross", "layout": vars(layout)}, layout.vector(own={0: counts, 1 + me: own.to_ring()})
    )
    header = {"scheme": "cross", "site": me, "layout": vars(layout)}
    context = {
        "site": me,
        "schema": schema.to_json(),
        "places": places.tolist(),
        "exponents": exponents.tolist(),
    }
    site.send(out, header, context, _padded(site, layout, me, scaled), layout.block_bytes(me))


def _check_one_reading(site: LinkedSite, name: str, positions: NDArray[np.int64]) -> None:
    """A target's sums as a number, less those as classes, would show the rows whose class was recoded."""
    if site.table.kind(name) != "text" and set(site.offer.models) & set(REGRESSORS):
        target = site.columns([name])
        target.matrix(positions, site.people.n_rows, recoder := target.recoder())
        if recoder.n_recoded:
            raise PolicyError(
                f"Column {quoted(name)} has a rare class, and is also offered to regressors. Its owner must list "
                'only classifiers under "models".'
            )


def _padded(site: LinkedSite, layout: Layout, me: int, scaled: Iterable[Floats]) -> Iterator[Block]:
    """The padded block. Once it has gone out, its corrections are added to the masked part, which follows it."""
    pairs = layout.pairs()
    products = {i: Product(x, y) for i, (a, b, x, y) in enumerate(pairs) if me in (a, b)}
    for rows, batch in zip(layout.batches(), scaled, strict=True):
        plain = blocks.encode(np.hstack([batch, batch[:, : layout.width(me) - layout.own(me)] ** 2]))
        pads = [site.link.pad(site.salt, one, rows, layout.width(one)) for one in layout.sites]
        sent = blocks.padded(plain, pads[me])
        for i, product in products.items():
            a, b = pairs[i][:2]
            product.add(*((plain, plain) if a == b else (plain, pads[b]) if a == me else (pads[a], sent)))
        yield sent
    signs = {i: 1 if pairs[i][0] == pairs[i][1] else -1 for i in products}
    corrections = layout.vector(pairs={i: signs[i] * one.result() % MODULUS for i, one in products.items()})
    (part,) = site.update.parts.values()
    part.vector.add(Vector.encode(np.append(0, corrections)).words)


def _predict(site: LinkedSite, out: BinaryIO) -> None:
    _, _, positions = site.matched()
    schema = Schema.read(site.state.inner(site.state.get("schema", OBJECT)))
    terms = scores.Terms.read(site.weights, schema.n_features, len(positions))
    here = tuple(column for column in schema.columns if site.offer.features_among([column.name]))
    own = Schema(here, drop_first=schema.drop_first)
    selection, features = from_schema(site.table, own, site.policy), own.features_in(schema)
    columns = Columns(site.table, site.policy, selection.features, selection.categories)
    cells = columns.matrix(positions, site.people.n_rows, None)
    for start in range(0, len(cells), scores.BATCH_ROWS):
        batch = cells[start : start + scores.BATCH_ROWS]
        encoded = (
            own.encode(batch[rows], columns.cells.label, unseen=True) for rows in own.batches(len(batch))
        )
        shares = np.concatenate([terms.share(X, features) for X in encoded])
        site.update.add({"part": "scores", "start": start}, ring.exact(shares))
    ids = json.dumps(site.people.ids.gather(positions).to_list()) if site.job.lead else None
    site.send(out, {"scheme": "sum"}, {"ids": ids}, [], 0)
