"""Blocks of columns modulo 2**128, their pads and their products.

Site a sends P_a = Z_a + R_a. Then Z_a' Z_b = P_a' P_b - Z_a' R_b - R_a' P_b: the aggregator can work out
the first term, site a the second and site b the third. A value is two 64-bit words, the low one first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, Document, list_of, whole
from feltalgo.errors import JobError
from feltalgo.protocol.ring import Exact, Floats
from feltalgo.protocol.seal import MAX_BODY_BYTES
from feltalgo.sums.moments import Moments

Block = NDArray[np.uint64]
MODULUS = 1 << 128
UNIT_BITS = 62
"""A column is scaled to a length below 2**62, so no sum of products can overflow, however many rows it has."""
MAX_SITES = 32
MAX_WIDTH = 2000
_LIMBS = 8
_BATCH_CELLS = 1 << 15


def encode(columns: Floats) -> Block:
    """Columns whose length is at most 1."""
    low = np.rint(columns * 2.0**UNIT_BITS).astype(np.int64)
    return np.stack([low, low >> 63], axis=-1).view(np.uint64)


def decode(products: Exact) -> Floats:
    return ((products + MODULUS // 2) % MODULUS - MODULUS // 2).astype(np.float64) * 4.0**-UNIT_BITS


def padded(block: Block, pad: Block) -> Block:
    total = np.add(block, pad, order="C")
    total[..., 1] += total[..., 0] < pad[..., 0]
    return total


class Product:
    """left' right, over batches of rows. Floats multiply 16-bit limbs exactly, and far quicker than integers."""

    def __init__(self, left: slice, right: slice) -> None:
        self._left, self._right = left, right
        self._by_limb = np.zeros((left.stop - left.start, _LIMBS, right.stop - right.start), np.uint64)

    def add(self, left: Block, right: Block) -> None:
        a, b = _limbs(left[:, self._left]), _limbs(right[:, self._right])
        for i in range(_LIMBS):
            sums = self._by_limb[:, i:]
            sums += (a[i] @ b[: _LIMBS - i].reshape(-1, len(right)).T).reshape(sums.shape).astype(np.uint64)

    def result(self) -> Exact:
        worth = np.array([1 << 16 * i for i in range(_LIMBS)], object)
        return (worth @ self._by_limb.astype(object)).ravel() % MODULUS


def _limbs(block: Block) -> Floats:
    return block.view("<u2").T.astype(np.float64, order="C")


@dataclass(frozen=True)
class Layout:
    """Each site's block: its features, its target's columns and, for GaussianNB, its features squared.

    The sum holds the two counts of recoded cells, each site's own moments, and then the products of `pairs`.
    """

    n_rows: int
    features: list[int]
    targets: list[int]
    squares: bool

    def __post_init__(self) -> None:
        if sum(self.features) + sum(self.targets) > MAX_WIDTH:
            raise JobError(
                f"A vertical job takes {MAX_WIDTH:,} features, with one for each level of a category or class. "
                'List fewer under "features".'
            )
        if max(map(self.block_bytes, self.sites)) + 48 * sum(self.sizes()) > MAX_BODY_BYTES - 1024:
            raise JobError(
                f"A site's matched rows would overflow an update: at 16 bytes a cell they pass {MAX_BODY_BYTES >> 30} "
                'GiB. List fewer "features", or take a "sample".'
            )

    @classmethod
    def read(cls, entry: Document) -> "Layout":
        features = entry.get("features", list_of(whole(0, MAX_WIDTH), least=2))
        targets = entry.get("targets", list_of(whole(0, MAX_WIDTH), least=len(features), most=len(features)))
        return cls(entry.get("n_rows", whole(1, 1 << 26)), features, targets, entry.get("squares", BOOLEAN))

    @property
    def sites(self) -> range:
        return range(len(self.features))

    def own(self, site: int) -> int:
        return self.features[site] + self.targets[site]

    def width(self, site: int) -> int:
        return self.own(site) + self.features[site] * self.squares

    def block_bytes(self, site: int) -> int:
        return 16 * self.n_rows * self.width(site)

    def batches(self) -> Iterator[slice]:
        size = max(_BATCH_CELLS // max(*map(self.width, self.sites), 1), 512)
        return (slice(start, min(start + size, self.n_rows)) for start in range(0, self.n_rows, size))

    def pairs(self) -> list[tuple[int, int, slice, slice]]:
        """Which columns of which two sites are multiplied. Squares are multiplied by the classes alone."""
        found = [(a, b, slice(0, self.own(a)), slice(0, self.own(b))) for a, b in combinations(self.sites, 2)]
        return found + [
            (a, b, slice(self.own(a), self.width(a)), slice(self.features[b], self.own(b)))
            for b in self.sites
            for a in self.sites
            if self.squares and self.targets[b]
        ]

    def sizes(self) -> list[int]:
        own = [Moments.ring_size(self.own(site), False) for site in self.sites]
        return [2, *own, *((x.stop - x.start) * (y.stop - y.start) for _, _, x, y in self.pairs())]

    def vector(self, *, own: dict[int, Exact] | None = None, pairs: dict[int, Exact] | None = None) -> Exact:
        """The sum's values: zeros, but for the given slots before the pairs, and the given pairs."""
        given = (own or {}) | {1 + len(self.sites) + i: values for i, values in (pairs or {}).items()}
        return np.concatenate([given.get(i, np.zeros(size, object)) for i, size in enumerate(self.sizes())])
