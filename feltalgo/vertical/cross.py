"""Round 2 at a site: its padded block, and under the mask its own moments and the pad's corrections."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import PolicyError, TableError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.protocol.update import Scheme
from feltalgo.rows.cells import NoCategory
from feltalgo.rows.encoding import Encoding
from feltalgo.rows.labels import is_class_list, no_classes
from feltalgo.rows.schema import Schema
from feltalgo.sums.moments import Moments
from feltalgo.vertical import blocks
from feltalgo.vertical.blocks import MODULUS, Block, Product
from feltalgo.vertical.columns import MatchedRows, cells_at
from feltalgo.vertical.layout import Layout
from feltalgo.vertical.site import LinkedSite


def send_block(site: LinkedSite, out: BinaryIO) -> None:
    sites, me, positions = site.matched()
    features, targets = [one["features"] for one in sites], [one["targets"] for one in sites]
    layout = Layout(len(positions), features, targets, site.job.model.own_variances)
    rows = _matched_rows(site, positions)
    schema = rows.schema(site.version)
    _check_target(site, rows, schema)
    block = _PlainBlock(rows, schema, len(site.features), layout, me)

    most_recoded = sum(recoding.most_cells(site.policy.min_count) for recoding in rows.recodings)
    counts = np.array([most_recoded, sum(recoding.n_gaps for recoding in rows.recodings)], object)
    values = layout.vector(counts=counts, moments={me: block.moments.to_ring()})
    site.update.add({"part": "cross", "layout": layout.to_json()}, values)
    header = {"site": me, "layout": layout.to_json()}
    context = {
        "site": me,
        "schema": schema.to_json(),
        "places": block.places.tolist(),
        "exponents": block.exponents.tolist(),
        "notes": rows.notes(sorted(site.people.with_gaps)).to_json(),
    }
    body = _padded_batches(site, layout, me, block.scaled_batches())
    site.send(out, Scheme("cross", header, body, layout.block_bytes(me)), context)


def _matched_rows(site: LinkedSite, positions: NDArray[np.int64]) -> MatchedRows:
    columns = site.columns(site.features + site.targets)
    try:
        return MatchedRows(columns, cells_at(columns, positions, site.people.n_rows))
    except NoCategory as error:
        raise no_classes(error.column) if error.column in site.labels else error from None


def _check_target(site: LinkedSite, rows: MatchedRows, schema: Schema) -> None:
    """No other site has the target, so to recode it would change all rows of a class, or all of its events."""
    if not site.targets:
        return
    name, column = site.targets[0], len(site.features)
    if any(recoding.column == column for recoding in rows.recodings):
        raise PolicyError(
            f"Fewer than {site.policy.min_count} matched rows hold a class or event of {quoted(name)}, and the floors "
            "would falsify it, so there is no result. Its owner can remove those rows, or allow them with "
            '--min-count 1; the job must then list its "classes", if it has any.'
        )
    if site.labels and not is_class_list(schema.columns[column].levels):
        raise no_classes(name)


class _PlainBlock:
    """A site's features and target, with each column centred and scaled to a length of at most 1.

    Column j is (x_j - mean_j) / 2^e_j, where the exponent e_j is the least with 2^e_j > |x_j - mean_j|.
    """

    def __init__(self, rows: MatchedRows, schema: Schema, n_columns: int, layout: Layout, me: int) -> None:
        """The first `n_columns` of the schema are features, and any other is the target."""
        self._cells, self._encoding = rows.cells, Encoding(schema, rows.columns.label)
        self._layout, self._width = layout, layout.own(me)
        n_features = int(schema.starts[n_columns])
        n_targets = schema.n_features - n_features
        if n_features > layout.features[me] or n_targets > layout.targets[me]:
            raise TableError("The table is read otherwise than when its rows were matched. Start a new run.")
        self.places = np.append(np.arange(n_features), layout.features[me] + np.arange(n_targets))
        """Where the schema's features stand. Levels that the matched rows lack leave columns of zeros."""
        self.moments = sum(map(Moments.of, self._batches()), Moments.empty(self._width))
        # The last bits of the scatter depend on the processor, and a block must come out the same each time.
        squares = sum(np.square(batch).sum(axis=0) for batch in self._centred_batches())
        _, self.exponents = np.frexp(np.sqrt(squares))

    def scaled_batches(self) -> Iterator[Floats]:
        factors = np.ldexp(1.0, -self.exponents)
        return (batch * factors for batch in self._centred_batches())

    def _centred_batches(self) -> Iterator[Floats]:
        return (batch - self.moments.origin - self.moments.offset for batch in self._batches())

    def _batches(self) -> Iterator[Floats]:
        for rows in self._layout.batches():
            batch = np.zeros((len(rows), self._width), order="F")
            batch[:, self.places] = self._encoding.dense(self._cells[rows.start : rows.stop])
            yield batch


def _padded_batches(site: LinkedSite, layout: Layout, me: int, scaled: Iterable[Floats]) -> Iterator[Block]:
    """P = Z + R, a batch at a time. `blocks` has the identity that the corrections come from.

    They are known only after the last batch, and are then added to the masked part, which is sealed after it.
    """
    pairs = [pair for pair in layout.pairs() if me in (pair.left, pair.right)]
    products = {pair: Product(pair.left_columns, pair.right_columns) for pair in pairs}
    n_squares = layout.width(me) - layout.own(me)
    for rows, batch in zip(layout.batches(), scaled, strict=True):
        plain = blocks.encode(np.hstack([batch, batch[:, :n_squares] ** 2]))
        pads = [site.link.pad(site.salt, one, rows, layout.width(one)) for one in layout.sites]
        padded = blocks.padded(plain, pads[me])
        for pair, product in products.items():
            if pair.left == pair.right:
                product.add(plain, plain)
            elif pair.left == me:
                product.add(plain, pads[pair.right])
            else:
                product.add(pads[pair.left], padded)
        yield padded
    # A product of this site's own columns is the whole result, and any other is taken from the aggregator's.
    corrections = {
        pair: product.result() if pair.left == pair.right else -product.result() % MODULUS
        for pair, product in products.items()
    }
    (part,) = site.update.parts.values()
    blocks.add_to(part, layout.vector(products=corrections))
