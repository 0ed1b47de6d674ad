"""Count, mean and scatter of some columns: all that the exact learners need of a table.

A site keeps them centred, which is stable in floats. They cross the ring as raw sums in integers,
which add exactly, and the analyst centres them again before going back to floats. They are the sufficient
statistics of least squares.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol import ring
from feltalgo.protocol.ring import Exact, Floats
from feltalgo.rows.one_hot import OneHot


@dataclass(frozen=True, eq=False)
class Moments:
    count: float
    """The number of rows, or their total weight."""
    origin: Floats
    offset: Floats
    """The mean is origin + offset. Kept apart, they hold the mean of 1.7e9 + N(0, 1) to full precision."""
    scatter: Floats
    """Sums of products about the mean: a matrix, or only its diagonal."""

    @classmethod
    def empty(cls, width: int, *, diagonal: bool = False) -> "Moments":
        return cls(0.0, np.zeros(width), np.zeros(width), np.zeros(width if diagonal else (width, width)))

    @classmethod
    def of(cls, *blocks: Any, weights: Floats | None = None, diagonal: bool = False) -> "Moments":
        """The moments of some rows. `blocks` are their columns, side by side."""
        if isinstance(blocks[0], OneHot):
            return _of_one_hot(blocks[0], blocks[1:], weights, diagonal)
        tables = [block if block.ndim == 2 else block[:, None] for block in blocks]
        n_rows, width = len(tables[0]), sum(table.shape[1] for table in tables)
        count = n_rows if weights is None else float(weights.sum())
        if not count:
            return cls.empty(width, diagonal=diagonal)
        # Measured from the first row, a constant column has a scatter of exactly 0.
        origin = np.concatenate([table[0] for table in tables], dtype=np.float64)
        centred, end = np.empty((n_rows, width), order="F"), 0
        for table in tables:
            columns = slice(end, end + table.shape[1])
            end = columns.stop
            np.subtract(table, origin[columns], out=centred[:, columns])
        offset = (centred.sum(axis=0) if weights is None else weights @ centred) / count
        centred -= offset
        if weights is not None:
            centred *= np.sqrt(weights)[:, None]
        return cls(
            count,
            origin,
            offset,
            np.einsum("ij,ij->j", centred, centred) if diagonal else centred.T @ centred,
        )

    def __add__(self, other: "Moments") -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque (1979): S = S1 + S2 + n1 n2 / n (m2 - m1)(m2 - m1)'."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        apart = (other.origin - self.origin) + (other.offset - self.offset)
        scaled = apart * np.sqrt(self.count * other.count / count)
        scatter = scaled * scaled if self.diagonal else np.outer(scaled, scaled)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(count, self.origin, self.offset + apart * (other.count / count), scatter)

    @property
    def diagonal(self) -> bool:
        return self.scatter.ndim == 1

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @property
    def squares(self) -> Floats:
        """Each column's sum of squares about its mean."""
        return self.scatter if self.diagonal else self.scatter.diagonal()

    def mean_from(self, centre: Floats) -> Floats:
        return (self.origin - centre) + self.offset

    def take(self, columns: NDArray[np.int64]) -> "Moments":
        scatter = self.scatter[columns] if self.diagonal else self.scatter[np.ix_(columns, columns)]
        return Moments(self.count, self.origin[columns], self.offset[columns], scatter)

    def scaled(self, centre: Floats, spread: Floats) -> "Moments":
        """The moments that (columns - centre) / spread would have."""
        scatter = self.scatter / (spread**2 if self.diagonal else np.outer(spread, spread))
        return Moments(self.count, (self.origin - centre) / spread, self.offset / spread, scatter)

    def about_mean(self) -> "Moments":
        """The same moments with the mean as their origin, so that nothing is left of the first row."""
        # The mean's last bits would tell how far the first row is from it. They are rounded as if that were as far
        # as any row can be.
        furthest = np.maximum(np.abs(self.offset), np.sqrt(np.abs(self.squares)))
        unit = np.maximum(np.spacing(furthest), 2.0**-ring.FRACTION_BITS)
        origin = np.rint(self.origin / unit) * unit
        offset = np.rint((self.offset + (self.origin - origin)) / unit) * unit
        # This is Knuth's two-sum, by which the mean and what its rounding left over add up exactly.
        mean = origin + offset
        moved = mean - origin
        return Moments(self.count, mean, (origin - (mean - moved)) + (offset - moved), self.scatter)

    def to_ring(self) -> Exact:
        """The count, the sums, and the raw sums of products by rows of the upper triangle."""
        count = ring.exact(self.count)[0]
        centred = self.about_mean()
        sums = (ring.exact(centred.origin) + ring.exact(centred.offset)) * count >> ring.FRACTION_BITS
        left, right = pairs(len(sums), self.diagonal)
        scatter = ring.exact(self.scatter if self.diagonal else self.scatter[left, right])
        return np.concatenate(
            [np.array([count], object), sums, scatter + from_means(sums, count, left, right)]
        )

    @staticmethod
    def ring_size(width: int, diagonal: bool) -> int:
        return 1 + width + (width if diagonal else width * (width + 1) // 2)


def _of_one_hot(X: OneHot, others: tuple[Any, ...], weights: Floats | None, diagonal: bool) -> Moments:
    """A level's products with other columns are sums over its rows, and need no multiplying."""
    numbers = np.column_stack([X.numbers, *others])
    known, n = Moments.of(numbers, weights=weights, diagonal=diagonal), X.width
    places = np.append(X.places, n + np.arange(numbers.shape[1] - len(X.places)))
    found = Moments.empty(n + len(places) - len(X.places), diagonal=diagonal)
    if not known.count:
        return found

    def by_level(values: Floats | None) -> Floats:
        return np.sum([np.bincount(ones, values, n + 1) for ones in X.ones.T], axis=0, dtype=float)[:n]

    sizes = by_level(weights)
    found.offset[:n] = sizes / known.count
    found.origin[places], found.offset[places] = known.origin, known.offset
    if diagonal:
        found.scatter[:n] = np.maximum(sizes * (1 - sizes / known.count), 0)
        found.scatter[places] = known.scatter
        return replace(found, count=known.count)
    together = np.zeros((n + 1, n + 1))
    for left, right in combinations(X.ones.T, 2):
        np.add.at(together.reshape(-1), left * (n + 1) + right, 1.0 if weights is None else weights)
    found.scatter[:n, :n] = (together + together.T)[:n, :n] - np.outer(sizes, sizes) / known.count
    found.scatter[np.diag_indices(n)] = np.maximum(sizes * (1 - sizes / known.count), 0)
    for place, column in zip(places, (numbers - known.origin - known.offset).T, strict=True):
        found.scatter[place, :n] = found.scatter[:n, place] = by_level(
            column if weights is None else column * weights
        )
    found.scatter[np.ix_(places, places)] = known.scatter
    return replace(found, count=known.count)


def pairs(width: int, diagonal: bool) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return (np.arange(width), np.arange(width)) if diagonal else np.triu_indices(width)


def from_means(sums: Exact, count: int, left: NDArray[np.int64], right: NDArray[np.int64]) -> Exact:
    """count * mean * mean: how far a raw sum of products is from a centred one."""
    if not count:
        return np.zeros(len(left), object)
    # Dividing each column once, with bits to spare, is much quicker than dividing each product.
    spare = 2 * ring.FRACTION_BITS
    return sums[left] * ((sums << spare) // count)[right] >> spare
