"""The shape of round 2: which columns each site's block has, and where each result stands in the masked sum."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from feltalgo.documents import BOOLEAN, Document, list_of, whole
from feltalgo.errors import JobError
from feltalgo.protocol.ring import WIDE_BYTES, Exact
from feltalgo.protocol.seal import MAX_BODY_BYTES
from feltalgo.sums.moments import Moments

MAX_SITES = 32
MAX_WIDTH = 2000
_CELL_BYTES = 16
_BATCH_CELLS, _FEWEST_BATCH_ROWS = 1 << 15, 512
_N_COUNTS = 2


class Pair(NamedTuple):
    """Some columns of one site's block, which are multiplied by some of another's, or of its own."""

    left: int
    right: int
    left_columns: range
    right_columns: range
    of_squares: bool = False
    """Whether the left columns are squares of features, and the right ones classes."""


@dataclass(frozen=True)
class Layout:
    """A site's block has its features, its target or classes and, with `squares`, its features squared.

    The sum holds the counts of recoded cells and gaps, each site's own moments, and the products of `pairs`.
    """

    n_rows: int
    features: list[int]
    """For each site, the most features that it can have."""
    targets: list[int]
    squares: bool

    def __post_init__(self) -> None:
        if sum(self.features) + sum(self.targets) > MAX_WIDTH:
            raise JobError(
                f"A vertical job takes {MAX_WIDTH:,} features, with one for each level of a category or class. "
                'List fewer under "features".'
            )
        if max(map(self.block_bytes, self.sites)) + WIDE_BYTES * sum(self._sizes()) > MAX_BODY_BYTES - 1024:
            raise JobError(
                f"A site's matched rows would overflow an update: at {_CELL_BYTES} bytes a cell they pass "
                f'{MAX_BODY_BYTES >> 30} GiB. List fewer "features", or take a "sample".'
            )

    @classmethod
    def read(cls, entry: Document) -> "Layout":
        features = entry.get("features", list_of(whole(0, MAX_WIDTH), least=2))
        targets = entry.get("targets", list_of(whole(0, MAX_WIDTH), least=len(features), most=len(features)))
        return cls(entry.get("n_rows", whole(1, 1 << 26)), features, targets, entry.get("squares", BOOLEAN))

    def to_json(self) -> dict[str, Any]:
        return {
            "n_rows": self.n_rows,
            "features": self.features,
            "targets": self.targets,
            "squares": self.squares,
        }

    @property
    def sites(self) -> range:
        return range(len(self.features))

    def own(self, site: int) -> int:
        """How many columns a block has before its squares."""
        return self.features[site] + self.targets[site]

    def width(self, site: int) -> int:
        return self.own(site) + (self.features[site] if self.squares else 0)

    def block_bytes(self, site: int) -> int:
        return _CELL_BYTES * self.n_rows * self.width(site)

    def batches(self) -> Iterator[range]:
        widest = max(1, *map(self.width, self.sites))
        size = max(_BATCH_CELLS // widest, _FEWEST_BATCH_ROWS)
        return (range(start, min(start + size, self.n_rows)) for start in range(0, self.n_rows, size))

    def pairs(self) -> list[Pair]:
        pairs = [Pair(a, b, range(self.own(a)), range(self.own(b))) for a, b in combinations(self.sites, 2)]
        for b in self.sites:
            if self.squares and self.targets[b]:
                classes = range(self.features[b], self.own(b))
                for a in self.sites:
                    pairs.append(Pair(a, b, range(self.own(a), self.width(a)), classes, of_squares=True))
        return pairs

    def vector(
        self,
        *,
        counts: Exact | None = None,
        moments: Mapping[int, Exact] = {},
        products: Mapping[Pair, Exact] = {},
    ) -> Exact:
        """The values of the sum, with zeros for all that is not given. `moments` go by site."""
        slots = [counts, *map(moments.get, self.sites), *map(products.get, self.pairs())]
        filled = [
            np.zeros(size, object) if values is None else values
            for values, size in zip(slots, self._sizes(), strict=True)
        ]
        return np.concatenate(filled)

    def split(self, vector: Exact) -> tuple[Exact, list[Exact], dict[Pair, Exact]]:
        """The counts, moments and products in a `vector`."""
        counts, *slots = np.split(vector, np.cumsum(self._sizes())[:-1])
        n_sites = len(self.sites)
        return counts, slots[:n_sites], dict(zip(self.pairs(), slots[n_sites:], strict=True))

    def _sizes(self) -> list[int]:
        moments = [Moments.ring_size(self.own(site), diagonal=False) for site in self.sites]
        products = [len(pair.left_columns) * len(pair.right_columns) for pair in self.pairs()]
        return [_N_COUNTS, *moments, *products]
