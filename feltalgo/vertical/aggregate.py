"""The two vertical schemes of aggregation. Each gives a global model that only the analyst can unmask."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from feltalgo import outputs
from feltalgo.aggregator.inputs import Inputs
from feltalgo.documents import HEX32, OBJECT, TEXT, dumps, whole
from feltalgo.errors import ProtocolError
from feltalgo.protocol import global_model
from feltalgo.protocol.opening import Opened, read_parts
from feltalgo.protocol.public_key import PublicKey
from feltalgo.protocol.ring import WIDE_BYTES, Exact
from feltalgo.protocol.total import Admission
from feltalgo.protocol.update import Part
from feltalgo.vertical.blocks import Block, Product, add_to
from feltalgo.vertical.layout import MAX_SITES, Layout
from feltalgo.vertical.match import match


def match_ids(inputs: Inputs, out: Path, min_sites: int) -> None:
    """Round 1: find the rows that take part, and reply to the analyst."""
    with _side_by_side(inputs, min_sites) as updates:
        analyst = PublicKey(bytes.fromhex(updates[0].header.get("analyst", HEX32)))
        reply = base64.b64encode(analyst.seal(dumps(match(updates)))).decode()
        total = _sum_of_last_parts(updates, 0)
    _write(out, updates, total, reply)


def multiply_blocks(inputs: Inputs, out: Path, min_sites: int) -> None:
    """Round 2: add the products of the padded blocks to the sites' masked corrections."""
    with _side_by_side(inputs, min_sites) as updates:
        products = _products(updates)
        total = _sum_of_last_parts(updates, len(products))
    add_to(total, products)
    _write(out, updates, total, None)


@contextmanager
def _side_by_side(inputs: Inputs, min_sites: int) -> Iterator[list[Opened]]:
    """All updates open at once, so that their bodies can be read a batch of rows at a time."""
    if len(inputs.paths) > MAX_SITES:
        raise ProtocolError(f"A vertical job joins at most {MAX_SITES} sites. Give fewer updates.")
    admission = Admission(min_sites)
    with ExitStack() as stack:
        updates = [stack.enter_context(inputs.open(path)) for path in inputs.paths]
        for update in updates:
            admission.admit(update)
        admission.close()
        yield updates


def _products(updates: Sequence[Opened]) -> Exact:
    first = updates[0].header
    layout = Layout.read(first.inner(first.get("layout", OBJECT)))
    by_site = {update.header.get("site", whole(0, MAX_SITES)): update for update in updates}
    if sorted(by_site) != list(layout.sites) or len(by_site) < len(updates):
        raise ProtocolError("These are not the sites that were matched. Give one update from each of them.")
    products = {
        pair: Product(pair.left_columns, pair.right_columns)
        for pair in layout.pairs()
        if pair.left != pair.right
    }
    for rows in layout.batches():
        blocks = [_next_batch(by_site[site], len(rows), layout.width(site)) for site in layout.sites]
        for pair, product in products.items():
            product.add(blocks[pair.left], blocks[pair.right])
    return layout.vector(products={pair: product.result() for pair, product in products.items()})


def _next_batch(update: Opened, n_rows: int, width: int) -> Block:
    return update.read(2 * n_rows * width).reshape(n_rows, width, 2)


def _sum_of_last_parts(updates: Sequence[Opened], n_values: int) -> Part:
    """Each update ends with one masked part, which holds a leading 1 and then `n_values` values."""
    size = WIDE_BYTES * (1 + n_values)
    parts = (next(read_parts(update.header, size, update.read)) for update in updates)
    total = next(parts)
    for part in parts:
        total.vector.add(part.vector.words)
    for update in updates:
        update.finish()
    return total


def _write(out: Path, updates: Sequence[Opened], total: Part, reply: str | None) -> None:
    version = max(update.version for update in updates)
    if reply and version == 1:
        # Version 1 has no field for a reply, and its readers look among the part's names.
        total.names, reply = [reply], None
    envelopes = [update.header.get("envelope", TEXT) for update in updates]
    with outputs.GLOBAL_MODEL.writing(out) as file:
        global_model.write(file, [total], envelopes, version, reply)
