"""Round 1 at the aggregator: which of each site's keyed hashes take part."""

import base64
import hashlib
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from nacl.secret import SecretBox
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, HEX32, OBJECT, dumps, whole
from feltalgo.errors import PolicyError, ProtocolError
from feltalgo.protocol.mask import Seed
from feltalgo.protocol.seal import Opened
from feltalgo.vertical.blocks import Layout
from feltalgo.vertical.link import HASH

_COUNT = whole(0, 10**9)


def match(updates: Sequence[Opened]) -> dict[str, Any]:
    """What the analyst gets: a count, and a list that only sites can read and that nobody else can make."""
    headers = [update.header for update in updates]
    keys = [header.get("list_key", HEX32) for header in headers]
    for update in (update for update, key in zip(updates, keys, strict=True) if key != keys[0]):
        raise ProtocolError(
            f"{updates[0].name} and {update.name} have different link keys. Pack all tables with the same one."
        )
    if {header.get("sites", _COUNT) for header in headers} != {len(updates)}:
        raise PolicyError(f'A site\'s policy is not for a join of {len(updates)} sites. See its "sites".')
    hashes = [update.read(2 * update.header.get("n_ids", _COUNT)).view(HASH) for update in updates]
    shared = reduce(lambda found, others: found[_among(found, others)], hashes)
    if not len(shared):
        raise ProtocolError(
            "The sites have no id in common among the rows that have a target. Check that they use the same kind "
            "of id, written the same way."
        )
    places = [np.searchsorted(own, shared) for own in hashes]
    least = max(header.get("min_group", _COUNT) for header in headers)
    kept, withheld = np.arange(len(shared)), False
    if headers[0].get("selects", BOOLEAN):
        tags = [update.read(len(own))[at] for update, own, at in zip(updates, hashes, places, strict=True)]
        kept, withheld = selected(np.array(tags), least)
    kept = kept[sampled(shared[kept], headers[0].get("sample", _COUNT), least)]

    floor = max(header.get("min_rows", _COUNT) for header in headers)
    n_columns = sum(header.get("n_columns", _COUNT) for header in headers)
    if len(kept) < max(floor, n_columns + 1):
        raise PolicyError(
            f"Too few rows are matched: it takes at least {floor}, and more than the job's {n_columns} columns. "
            "Select more rows, or use fewer columns."
        )
    sites, entries = [], [header.inner(header.get("site", OBJECT)) for header in headers]
    features, targets = ([entry.get(key, _COUNT) for entry in entries] for key in ("features", "targets"))
    if not headers[0].get("predicting", BOOLEAN):  # Refuse what is too large before round 2 is paid for.
        Layout(len(kept), features, targets, headers[0].get("squares", BOOLEAN))
    for entry, own, at in zip(entries, hashes, places, strict=True):
        bits = np.packbits(np.bincount(at[kept], minlength=len(own)))
        sites.append(entry.values | {"rows": base64.b64encode(bits.data).decode()})
    listed = SecretBox(bytes.fromhex(keys[0])).encrypt(dumps({"sites": sorted(sites, key=dumps)}))
    return {"n_rows": len(kept), "withheld": withheld, "list": base64.b64encode(listed).decode()}


def selected(tags: NDArray[np.uint64], least: int) -> tuple[NDArray[np.int64], bool]:
    """The rows that every site wants, by the last bit of its tags, and whether some of them are withheld.

    Rows with the same tags are a group that no job can split. Groups under `least` rows are in no selection;
    and since all rows less all selections would show them, they are made up to `least` from the largest group.
    """
    group = np.zeros(tags.shape[1], np.int64)
    for own in tags:
        values, codes = np.unique(own, return_inverse=True)
        group = np.unique(group * len(values) + codes, return_inverse=True)[1]
    sizes = np.bincount(group)[group]
    withheld = sizes < least
    if 0 < (short := least - int(withheld.sum())) < least:
        largest = np.flatnonzero(group == group[sizes.argmax()])
        withheld[largest[:short] if len(largest) - short >= least else largest] = True
    wanted = (tags & 1).all(axis=0)
    return np.flatnonzero(wanted & ~withheld), bool((wanted & withheld).any())


def sampled(hashes: NDArray[np.bytes_], size: int, least: int) -> NDArray[np.int64]:
    """The same rows and size always give the same sample, and any others an unrelated one.

    All rows less the sample are also a sum, so a sample leaves out `least` rows or none.
    """
    if not size or len(hashes) - size < least:
        return np.arange(len(hashes))
    seed = Seed(hashlib.sha256(dumps(size) + hashes.tobytes()).digest())
    return np.sort(np.argsort(seed.mask("", len(hashes)))[:size])


def _among(hashes: NDArray[np.bytes_], others: NDArray[np.bytes_]) -> NDArray[np.bool_]:
    """Both are sorted."""
    return np.searchsorted(others, hashes) < np.searchsorted(others, hashes, side="right")
