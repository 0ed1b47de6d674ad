"""The sums of a table in the site's own terms, from which the moments on any schema follow.

The design matrix has each number, with gaps set to a stand-in c; a flag g for each number's gaps; and an indicator
for each level. A job's feature is a sum of those: levels that it takes as the same, or x + (fill - c) g. So its
moments are a linear function of these, and no number of the job's touches a row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.rows.one_hot import OneHot, batches, select
from feltalgo.sums.census import Census
from feltalgo.sums.moments import Moments


@dataclass(frozen=True)
class Feature:
    """The design's column `first`, or zeros, plus `weight` times each of some indicators."""

    first: int | None
    indicators: Sequence[int] = ()
    weight: float = 1.0
    stand_in: float = 0.0
    """What `first` holds in the rows that the indicators mark."""


class Design:
    """Which of a table's columns are `numbers`, and which `levelled`, for the values that `least` rows hold."""

    def __init__(self, census: Census, numbers: list[int], levelled: list[int], least: int = 1) -> None:
        self.numbers = {column: place for place, column in enumerate(numbers)}
        gappy = [column for column in numbers if census.gaps[column] >= least]
        self.flags = {column: len(numbers) + k for k, column in enumerate(gappy)}
        self.stand_ins = {column: _typical(census, column) for column in gappy}
        self.levels: dict[int, Floats] = {}
        """Each column's values, sorted, and then NaN for the gap."""
        self.starts: dict[int, int] = {}
        self.width = len(numbers) + len(gappy)
        for column in levelled:
            held = sorted(value for value, n in census.counts[column].items() if n >= least)
            self.levels[column], self.starts[column] = np.array([*held, np.nan]), self.width
            self.width += len(held) + 1

    def covers(self, census: Census) -> bool:
        """Whether it has a place for every level and gap that the census has seen."""
        gappy = set(np.flatnonzero(census.gaps).tolist()) & self.numbers.keys()
        return gappy <= self.flags.keys() and all(
            column in census.counts and census.counts[column].keys() <= set(values.tolist())
            for column, values in self.levels.items()
        )

    def matrices(self, block: Floats) -> Iterator[tuple[slice, Any]]:
        """A block's design matrix, in pieces. It is a OneHot where adding up by level beats multiplying."""
        numbers = block if len(self.numbers) == block.shape[1] else block[:, list(self.numbers)]
        if self.flags:
            gaps = np.isnan(block[:, list(self.flags)])
            numbers = np.asfortranarray(np.hstack([numbers, gaps]))
            for k, column in enumerate(self.flags):
                numbers[gaps[:, k], self.numbers[column]] = self.stand_ins[column]
        ones = np.empty((len(block), len(self.levels)), np.int64, order="F")
        for k, (column, values) in enumerate(self.levels.items()):
            ones[:, k] = self.starts[column] + np.searchsorted(values, block[:, column])
        matrix = OneHot(self.width, numbers, np.arange(numbers.shape[1]), ones)
        if not self.levels:
            yield slice(None), numbers
        elif self.width**2 > 30 * ones.shape[1] * (ones.shape[1] + numbers.shape[1]):
            yield slice(None), matrix
        else:
            for rows in batches(len(block), self.width):
                yield rows, np.asarray(OneHot(self.width, numbers[rows], matrix.places, ones[rows]))

    def number(self, column: int, fill: float | None) -> Feature:
        if fill is None or column not in self.flags:
            return Feature(self.numbers[column])
        stand_in = self.stand_ins[column]
        return Feature(self.numbers[column], [self.flags[column]], fill - stand_in, stand_in)


class DesignSums:
    """The moments of the design matrix, whole or only their diagonal, and the diagonal within each class."""

    def __init__(self, design: Design, *, products: bool, class_column: int | None) -> None:
        self.design, self._class_column = design, class_column
        self.overall = Moments.empty(design.width, diagonal=not products)
        self.by_class: dict[float, Moments] = {}

    def add(self, block: Floats) -> None:
        for rows, matrix in self.design.matrices(block):
            self.overall += Moments.of(matrix, diagonal=self.overall.diagonal)
            if self._class_column in self.design.levels:
                self._add_by_class(matrix, block[rows, self._class_column])

    def _add_by_class(self, matrix: Any, cells: Floats) -> None:
        values = self.design.levels[self._class_column or 0]
        codes = np.searchsorted(values, cells).astype(np.int16)
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        for value, members in zip(values[:-1].tolist(), groups, strict=False):
            if len(members):
                moments = Moments.of(select(matrix, members), diagonal=True)
                self.by_class[value] = self.by_class[value] + moments if value in self.by_class else moments

    def present(self, column: int) -> Moments:
        """The count, mean and sum of squares of a number, over the rows where it has no gap."""
        design, overall = self.design, self.overall
        places = np.array([design.numbers[column], design.flags.get(column, design.numbers[column])])
        both = Moments(overall.count, overall.origin[places], overall.offset[places], overall.squares[places])
        if column not in design.flags:
            return combined(both, [Feature(0)])
        n_present = round(both.count * (1 - both.mean[1]))
        if not n_present:
            return Moments.empty(1, diagonal=True)
        # Gaps that are filled with the mean of the other cells add nothing to the sum of squares.
        stand_in = design.stand_ins[column]
        shift = both.mean_from(np.array([stand_in, 0]))[0] * both.count / n_present
        filled = combined(both, [Feature(0, [1], shift, stand_in)])
        return Moments(n_present, filled.origin, filled.offset, np.maximum(filled.scatter, 0))


def combined(moments: Moments, features: Sequence[Feature]) -> Moments:
    """The moments of features, from those of the design matrix."""
    moments = moments.about_mean()
    first = np.array([feature.first or 0 for feature in features], np.int64)
    is_used = np.array([feature.first is not None for feature in features], float)
    origin, offset = moments.origin[first] * is_used, moments.offset[first] * is_used
    scatter = (moments.scatter[first].T * is_used).T
    additions = [(j, place, feature) for j, feature in enumerate(features) for place in feature.indicators]
    for j, place, feature in additions:
        share = moments.origin[place] + moments.offset[place]
        if moments.diagonal:
            cross = moments.count * share * (feature.stand_in - origin[j] - offset[j])
            scatter[j] += feature.weight * (2 * cross + feature.weight * moments.scatter[place])
        else:
            scatter[j] += feature.weight * moments.scatter[place]
        offset[j] += feature.weight * share
    if moments.diagonal:
        return Moments(moments.count, origin, offset, scatter)
    products = scatter[:, first] * is_used
    for j, place, feature in additions:
        products[:, j] += feature.weight * scatter[:, place]
    return Moments(moments.count, origin, offset, products)


def merged_levels(indicators: np.ndarray, positions: np.ndarray, levels: range) -> list[Feature]:
    """For each of the `levels`, the sum of the indicators whose `positions` are that level."""
    groups = (indicators[positions == level].tolist() for level in levels)
    return [Feature(same[0] if same else None, same[1:]) for same in groups]


def _typical(census: Census, column: int) -> float:
    """Any stand-in gives the same moments, but one near the other values loses no digits."""
    values = census.sampled(column)
    return float(values[len(values) // 2] if len(values) else np.nan_to_num(census.low[column]))
