"""The training job of a vertical round. All that leaves a site is in the three calls of `site.send`.

match    keyed hashes of the ids
cross    the matched rows' columns plus a pad; under the mask, their own moments and the pad's corrections
predict  under the mask, this site's share of each matched row's scores
"""

import json
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import OBJECT
from feltalgo.jobs.job import Job
from feltalgo.models.features import reading_for
from feltalgo.protocol import ring
from feltalgo.protocol.state import State
from feltalgo.protocol.update import Scheme
from feltalgo.rows.encoding import Encoding
from feltalgo.rows.feature_order import places_in
from feltalgo.rows.one_hot import batches
from feltalgo.rows.schema import Schema, find_columns
from feltalgo.site.offered import OfferedColumns
from feltalgo.site.pack import Dataset
from feltalgo.site.policy import Policy
from feltalgo.vertical.columns import cells_at, groups_of, most_levels
from feltalgo.vertical.cross import send_block
from feltalgo.vertical.match import WANTED, group_numbers
from feltalgo.vertical.options import VerticalOptions
from feltalgo.vertical.scores import ROWS_IN_A_PART, ScoreTerms
from feltalgo.vertical.site import LinkedSite, Mode


def train(
    dataset: Dataset, job: Job, state: State | None, policy: Policy, out: BinaryIO, mode: Mode = Mode.OWNER
) -> None:
    site = LinkedSite(dataset, job, state, policy, mode)
    steps = {"match": _send_hashes, "cross": send_block, "predict": _send_scores}
    steps[site.step](site, out)


def _send_hashes(site: LinkedSite, out: BinaryIO) -> None:
    asked, hashes = VerticalOptions.of(site.job), site.people.hashes
    header = {
        "list_key": site.list_key.hex(),
        "analyst": site.job.values["public_key"],
        "site": {"fingerprint": site.fingerprint, **_widths(site)},
        "n_ids": len(hashes),
        # The matched rows must outnumber these, unless there is nobody to hide them from.
        "n_columns": 0 if site.mode is Mode.EXACT else len(site.features + site.targets),
        "selects": bool(asked.where),
        "sample": asked.sample or 0,
        "predicting": site.predicting,
        "squares": site.job.model.own_variances,
        "sites": site.offer.sites,
        "min_group": 1 if site.predicting else site.offer.min_group,  # A prediction shows single rows anyway.
        "min_rows": site.policy.min_rows,
    }
    body = [hashes, _tags(site, asked)] if asked.where else [hashes]
    site.update.add({"part": "match"}, np.empty(0, object))
    context = {"spelling": site.people.spelling.to_json()} if site.version > 1 else {}
    site.send(out, Scheme("match", header, body, sum(words.nbytes for words in body)), context)


def _widths(site: LinkedSite) -> dict[str, int]:
    """Each site needs the others' widths to make their pads. Sending a bound now saves a profile round."""
    widths = dict.fromkeys(site.features + site.targets, 1)
    if not site.predicting:
        columns = site.columns(list(widths))
        categories = [name for name, is_one in zip(columns.names, columns.is_category, strict=True) if is_one]
        widths |= most_levels(site.columns(categories))
    return {
        "features": sum(widths[name] for name in site.features),
        "targets": sum(widths[name] for name in site.targets),
    }


def _tags(site: LinkedSite, asked: VerticalOptions) -> NDArray[np.uint64]:
    """For each hash, a keyed stand-in for its row's groups in all of the offer's criteria, and the bit WANTED."""
    criteria, people = site.offer.where, site.people
    columns = site.columns(find_columns(list(criteria), site.table.names))
    groups = groups_of(columns, list(criteria.values()), people.n_rows)[:, people.positions]
    is_wanted = np.ones(len(people.positions), bool)
    for (name, criterion), own_groups in zip(criteria.items(), groups, strict=True):
        if name in asked.where:
            is_wanted &= np.isin(own_groups, criterion.groups_in(asked.where[name]))
    numbers = group_numbers(groups)
    stand_ins = site.link.words(int(numbers.max(initial=0)) + 1, "tags", site.salt, site.fingerprint)
    tags = stand_ins[numbers] << np.uint64(1)
    tags[is_wanted] |= WANTED
    return tags


def _send_scores(site: LinkedSite, out: BinaryIO) -> None:
    positions = site.matched().positions
    schema = Schema.read(site.state.inner(site.state.get("schema", OBJECT)))
    terms = ScoreTerms.read(site.weights, schema.n_features, len(positions))
    offered = tuple(column for column in schema.columns if site.offer.features_among([column.name]))
    own = Schema(offered, drop_first=schema.drop_first, version=schema.version)
    names = find_columns(own.names, site.table.names)
    kinds, words = reading_for(dict(zip(names, own.columns, strict=True)), own.version)
    columns = OfferedColumns(site.table, site.policy, names, kinds=kinds, words=words, version=own.version)
    cells = cells_at(columns, positions, site.people.n_rows)

    encoding, features = Encoding(own, columns.label, unseen=True), places_in(own, schema)
    for start in range(0, len(cells), ROWS_IN_A_PART):
        part = cells[start : start + ROWS_IN_A_PART]
        encoded = (encoding.dense(part[rows]) for rows in batches(len(part), own.n_features))
        shares = np.concatenate([terms.share(X, features) for X in encoded])
        site.update.add({"part": "scores", "start": start}, ring.exact(shares))
    ids = json.dumps(site.people.ids.gather(positions).to_list()) if site.job.is_first_site else None
    # Exact counts may leave here, since an analyst who may predict can read every offered feature anyway.
    context = {"ids": ids, "unknown": encoding.n_unknown, "gaps_left_out": sorted(site.people.with_gaps)}
    site.send(out, Scheme("sum"), context)
