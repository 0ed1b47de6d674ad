"""The aggregation job of a vertical round. It reads all updates side by side, a batch of rows at a time."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from feltalgo import outputs
from feltalgo.aggregator import aggregate as sums
from feltalgo.documents import HEX32, OBJECT, TEXT, dumps, one_of, whole
from feltalgo.errors import ProtocolError
from feltalgo.protocol import archive, global_model
from feltalgo.protocol.keys import PrivateKey, PublicKey
from feltalgo.protocol.ring import WIDE_BYTES, Exact, Vector
from feltalgo.protocol.seal import Opened
from feltalgo.protocol.total import Admission
from feltalgo.protocol.update import Part, read_parts
from feltalgo.vertical.blocks import MAX_SITES, Layout, Product
from feltalgo.vertical.match import match


def aggregate(
    updates: Sequence[Path],
    key: PrivateKey,
    out: Path,
    *,
    min_sites: int = 2,
    names: Mapping[Path, str] | None = None,
) -> None:
    """Either way the result is an ordinary global model, which only the analyst can unmask."""
    if sums.are_sums(updates, key, names):  # A round of prediction.
        return sums.aggregate(updates, key, out, min_sites=min_sites, names=names)
    if len(updates) > MAX_SITES:
        raise ProtocolError(f"A vertical job joins at most {MAX_SITES} sites. Give fewer updates.")
    with ExitStack() as stack:
        admission, opened = Admission(min_sites), []
        for path in updates:
            opened.append(
                Opened(stack.enter_context(archive.result(path)), key, (names or {}).get(path, str(path)))
            )
            admission.admit(opened[-1])
        admission.close()
        header = opened[0].header
        if header.get("scheme", one_of("match", "cross")) == "match":
            analyst = PublicKey(bytes.fromhex(header.get("analyst", HEX32)))
            reply = base64.b64encode(analyst.seal(dumps(match(opened)))).decode()
            total = _added(opened)
            total.names = [reply]
        else:
            products = _multiplied(opened)
            total = _added(opened, 1 + len(products))
            total.vector.add(Vector.encode(np.append(0, products)).words)
    with outputs.GLOBAL_MODEL.writing(out) as file:
        global_model.write(file, [total], [update.header.get("envelope", TEXT) for update in opened])


def _multiplied(updates: Sequence[Opened]) -> Exact:
    """The products of the padded blocks. They are noise until the sites' masked corrections are added."""
    layout = Layout.read(updates[0].header.inner(updates[0].header.get("layout", OBJECT)))
    by_site = {update.header.get("site", whole(0, MAX_SITES)): update for update in updates}
    if sorted(by_site) != list(layout.sites) or len(by_site) < len(updates):
        raise ProtocolError("These are not the sites that were matched. Give one update from each of them.")
    pairs = layout.pairs()
    products = {i: Product(x, y) for i, (a, b, x, y) in enumerate(pairs) if a != b}
    for rows in layout.batches():
        shapes = [(rows.stop - rows.start, layout.width(site)) for site in layout.sites]
        blocks = [by_site[site].read(2 * n * p).reshape(n, p, 2) for site, (n, p) in enumerate(shapes)]
        for i, product in products.items():
            product.add(blocks[pairs[i][0]], blocks[pairs[i][1]])
    return layout.vector(pairs={i: product.result() for i, product in products.items()})


def _added(updates: Sequence[Opened], n_values: int = 1) -> Part:
    """The sum of the one masked part with which each update ends."""
    parts = (next(read_parts(update.header, WIDE_BYTES * n_values, update.read)) for update in updates)
    total = next(parts)
    for part in parts:
        total.vector.add(part.vector.words)
    for update in updates:
        update.finish()
    return total
