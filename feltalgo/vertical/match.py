"""Round 1 at the aggregator: which of each site's keyed hashes take part."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from nacl.secret import SecretBox
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, HEX32, OBJECT, Document, dumps, whole
from feltalgo.errors import PolicyError, ProtocolError
from feltalgo.protocol.mask import Seed
from feltalgo.protocol.opening import Opened
from feltalgo.vertical.layout import Layout
from feltalgo.vertical.link import HASH

WANTED = np.uint64(1)
"""The bit of a tag that says whether the job wants the row. The other bits stand for its group."""
_COUNT = whole(0, 10**9)


def match(updates: Sequence[Opened]) -> dict[str, Any]:
    """What the analyst gets: a count, and a list that only sites can read and that nobody else can make."""
    headers = [update.header for update in updates]
    list_key = _common_list_key(updates)
    if {header.get("sites", _COUNT) for header in headers} != {len(updates)}:
        raise PolicyError(f'A site\'s policy is not for a join of {len(updates)} sites. See its "sites".')
    hashes = [update.read(2 * update.header.get("n_ids", _COUNT)).view(HASH) for update in updates]
    shared = _intersection(hashes)
    places = [np.searchsorted(own, shared) for own in hashes]

    min_group = max(header.get("min_group", _COUNT) for header in headers)
    kept, has_withheld = np.arange(len(shared)), False
    if headers[0].get("selects", BOOLEAN):
        tags = [update.read(len(own))[at] for update, own, at in zip(updates, hashes, places, strict=True)]
        kept, has_withheld = selected(np.array(tags), min_group)
    kept = kept[sampled(shared[kept], headers[0].get("sample", _COUNT), min_group)]
    _check_size(len(kept), headers)

    sites = [
        header.get("site", OBJECT) | {"rows": _as_bits(at[kept], len(own))}
        for header, own, at in zip(headers, hashes, places, strict=True)
    ]
    listed = SecretBox(list_key).encrypt(dumps({"sites": sorted(sites, key=dumps)}))
    return {"n_rows": len(kept), "withheld": has_withheld, "list": base64.b64encode(listed).decode()}


def selected(tags: NDArray[np.uint64], min_group: int) -> tuple[NDArray[np.int64], bool]:
    """The rows that every site wants, and whether some of those are withheld. `tags` has a row for each site.

    Rows with the same tags are a group, which no job can split. A group of under `min_group` rows is in no
    selection. All rows less all selections would show the withheld ones, so if they are few, rows of the
    largest group are withheld with them.
    """
    group = group_numbers(tags)
    sizes = np.bincount(group)[group]
    is_withheld = sizes < min_group
    n_withheld = np.count_nonzero(is_withheld)
    if 0 < n_withheld < min_group:
        largest = np.flatnonzero(group == group[sizes.argmax()])
        n_more = min_group - n_withheld
        leaves_enough = len(largest) - n_more >= min_group
        is_withheld[largest[:n_more] if leaves_enough else largest] = True
    is_wanted = (tags & WANTED == WANTED).all(axis=0)
    return np.flatnonzero(is_wanted & ~is_withheld), bool((is_wanted & is_withheld).any())


def group_numbers(labels: NDArray[Any]) -> NDArray[np.int64]:
    """A number from 0 up for each column of `labels`. Equal columns get the same one."""
    numbers = np.zeros(labels.shape[1], np.int64)
    for row in labels:
        values, codes = np.unique(row, return_inverse=True)
        _, numbers = np.unique(numbers * len(values) + codes, return_inverse=True)
    return numbers


def sampled(hashes: NDArray[np.bytes_], size: int, min_group: int) -> NDArray[np.int64]:
    """The same rows and size always give the same sample, and any others an unrelated one.

    All rows less the sample are also a sum, so a sample leaves out at least `min_group` rows, or none.
    """
    if not size or len(hashes) - size < min_group:
        return np.arange(len(hashes))
    seed = Seed(hashlib.sha256(dumps(size) + hashes.tobytes()).digest())
    shuffled = np.argsort(seed.mask("", len(hashes)))
    return np.sort(shuffled[:size])


def _common_list_key(updates: Sequence[Opened]) -> bytes:
    key = updates[0].header.get("list_key", HEX32)
    for update in updates:
        if update.header.get("list_key", HEX32) != key:
            raise ProtocolError(
                f"{updates[0].name} and {update.name} have different link keys. Pack all tables with the same one."
            )
    return bytes.fromhex(key)


def _intersection(hashes: Sequence[NDArray[np.bytes_]]) -> NDArray[np.bytes_]:
    """Each site's hashes are sorted already, so they are searched and not sorted again."""
    shared = hashes[0]
    for own in hashes[1:]:
        shared = shared[np.searchsorted(own, shared) < np.searchsorted(own, shared, side="right")]
    if not len(shared):
        raise ProtocolError(
            "The sites have no id in common among the rows that have a target, and a value in each column that must "
            "be complete. Check that they use the same kind of id, written the same way."
        )
    return shared


def _check_size(n_rows: int, headers: Sequence[Document]) -> None:
    if not n_rows:
        raise PolicyError('Too few rows are matched: the selection takes none. Widen "where".')
    min_rows = max(header.get("min_rows", _COUNT) for header in headers)
    n_columns = sum(header.get("n_columns", _COUNT) for header in headers)
    if n_rows < max(min_rows, n_columns + 1):
        raise PolicyError(
            f"Too few rows are matched: it takes at least {min_rows}, and more than the job's {n_columns} columns. "
            "Select more rows, or use fewer columns."
        )
    if not headers[0].get("predicting", BOOLEAN):
        sites = [header.inner(header.get("site", OBJECT)) for header in headers]
        features = [site.get("features", _COUNT) for site in sites]
        targets = [site.get("targets", _COUNT) for site in sites]
        # A layout refuses to be too large, and here it does so before round 2 is paid for.
        Layout(n_rows, features, targets, headers[0].get("squares", BOOLEAN))


def _as_bits(places: NDArray[np.int64], n_hashes: int) -> str:
    """A bit for each of a site's hashes, set at `places`, in base64."""
    is_taken = np.zeros(n_hashes, bool)
    is_taken[places] = True
    return base64.b64encode(np.packbits(is_taken).data).decode()
