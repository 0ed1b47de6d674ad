"""From the unmasked sum of round 2 to the joint moments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import OBJECT, Document, list_of, whole
from feltalgo.jobs.job import Job
from feltalgo.protocol.global_model import Unmasked
from feltalgo.protocol.ring import Exact, Floats
from feltalgo.rows.schema import Column, Schema
from feltalgo.sums.moments import Moments
from feltalgo.sums.reading import moments_from_ring
from feltalgo.tables.names import column_key
from feltalgo.vertical.blocks import decode
from feltalgo.vertical.joint import Joint
from feltalgo.vertical.layout import MAX_SITES, MAX_WIDTH, Layout, Pair
from feltalgo.vertical.origin import ColumnNotes, Origin


@dataclass(frozen=True, eq=False)
class _SiteBlock:
    """What a site says of its block. Places count through all sites' blocks, laid side by side."""

    schema: Schema
    start: int
    places: NDArray[np.int64]
    """Of each of the schema's features."""
    units: Floats
    """What each column was divided by."""

    @classmethod
    def read(cls, context: Document, start: int) -> "_SiteBlock":
        places = np.array(context.get("places", list_of(whole(0, MAX_WIDTH))), np.int64)
        exponents = np.array(context.get("exponents", list_of(whole(-1100, 1100))), np.int32)
        schema = Schema.read(context.inner(context.get("schema", OBJECT)))
        return cls(schema, start, start + places, np.ldexp(1.0, exponents))


def assemble(summed: Unmasked, job: Job, *, has_withheld_rows: bool, lacks_rare_classes: bool) -> Joint:
    """`job` is the one that the sites got, with its features and target spelt out."""
    part = summed.parts[0]
    layout = Layout.read(part.legend.inner(part.legend.get("layout", OBJECT)))
    (n_recoded, n_gaps_recoded), own_values, products = layout.split(part.wide)
    contexts = sorted(summed.contexts, key=lambda context: context.get("site", whole(0, MAX_SITES)))
    starts = np.cumsum([0, *map(layout.own, layout.sites)]).tolist()
    sites = [_SiteBlock.read(context, starts[site]) for site, context in enumerate(contexts)]

    scatter, squares = _between_sites(products, sites, starts[-1])
    own = [moments_from_ring(own_values[site], layout.own(site)) for site in layout.sites]
    for site, moments in enumerate(own):
        span = slice(starts[site], starts[site + 1])
        scatter[span, span] = moments.scatter
    origins, offsets = [moments.origin for moments in own], [moments.offset for moments in own]
    overall = Moments(layout.n_rows, np.concatenate(origins), np.concatenate(offsets), scatter)

    schema, order = _in_the_jobs_order(sites, job)
    features, targets = np.split(order, [schema.n_features])
    notes = None
    if schema.version > 1:
        notes = ColumnNotes.read(context.inner(context.get("notes", OBJECT)) for context in contexts)
    origin = Origin(
        n_sites=len(sites),
        n_recoded=n_recoded,
        n_gaps_recoded=n_gaps_recoded,
        has_withheld_rows=has_withheld_rows,
        selection={key: value for key, value in (job.vertical or {}).items() if key != "required_score"},
        excluded=list(map(str, job.exclude)),
        notes=notes,
        lacks_rare_classes=lacks_rare_classes,
    )
    kept_squares = squares[np.ix_(features, targets)] if layout.squares else np.empty((len(features), 0))
    return Joint(schema, overall.take(order), kept_squares, origin)


def _between_sites(
    products: Mapping[Pair, Exact], sites: Sequence[_SiteBlock], width: int
) -> tuple[Floats, Floats]:
    """The products of columns at two sites, and those of squares with classes, in the columns' own units."""
    scatter, squares = np.zeros((width, width)), np.zeros((width, width))
    for pair, values in products.items():
        left, right = sites[pair.left], sites[pair.right]
        # Squares follow the order of their features, which start the block.
        rows, columns = np.arange(len(pair.left_columns)), np.array(pair.right_columns, np.int64)
        found = decode(values).reshape(len(rows), len(columns)) * right.units[columns]
        cells = np.ix_(left.start + rows, right.start + columns)
        if pair.of_squares:
            squares[cells] = found * left.units[rows, None] ** 2
        else:
            scatter[cells] = found * left.units[rows, None]
    return scatter + scatter.T, squares


def _in_the_jobs_order(sites: Sequence[_SiteBlock], job: Job) -> tuple[Schema, NDArray[np.int64]]:
    """The schema of the joined table, and the places of its features and then of its target."""
    columns: dict[str, Column] = {}
    places: dict[str, NDArray[np.int64]] = {}
    for site in sites:
        for i, column in enumerate(site.schema.columns):
            columns[column_key(column.name)] = column
            places[column_key(column.name)] = site.places[site.schema.starts[i] : site.schema.starts[i + 1]]
    keys = [column_key(str(name)) for name in job.features or ()]
    target = None if job.target is None else columns[column_key(str(job.target))]
    schema = Schema(
        tuple(columns[key] for key in keys),
        target.name if target else None,
        target.levels if target else (),
        gaps=any(site.schema.gaps for site in sites),
        version=min(site.schema.version for site in sites),
    )
    if target:
        keys.append(column_key(target.name))
    return schema, np.concatenate([places[key] for key in keys])
