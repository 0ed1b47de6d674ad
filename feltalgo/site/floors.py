"""The floors, or small-cell suppression: a value that only a row or two hold would show those rows in a sum.

Each column is judged alone and over all its rows.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import Label, ordered
from feltalgo.sums.census import Census


@dataclass(frozen=True)
class Recoding:
    """In one column, the rare `values`, and `n_gaps` rare gaps, become the `usual` value."""

    column: int
    values: list[float]
    n_gaps: int
    usual: float

    def apply(self, block: Floats) -> None:
        cells = block[:, self.column]
        rare = np.isin(cells, self.values)
        if self.n_gaps:
            rare |= np.isnan(cells)
        cells[rare] = self.usual

    def most_cells(self, min_count: int) -> int:
        """A bound on the cells that change, since an exact count would tell how many rows hold a rare value."""
        return self.n_gaps + len(self.values) * (min_count - 1)


def recoding_of(
    census: Census, column: int, min_count: int, is_category: bool, label: Callable[[int, float], Label]
) -> Recoding | None:
    """What a column needs to meet the floor. A number is recoded only as a flag: constant but for a few rows."""
    counts = census.counts.get(column, Counter())
    most = max(counts.values(), default=0)
    n_present, n_gaps = census.n_rows - int(census.gaps[column]), int(census.gaps[column])
    is_flag = n_present - most < min_count
    values = [value for value, n in counts.items() if n < min_count] if is_category or is_flag else []
    if most >= min_count and (is_category or is_flag):
        # A tie goes by the labels, so that the order of the rows does not matter.
        tied = {label(column, value): value for value, n in counts.items() if n == most}
        usual = tied[ordered(tied)[0]]
    elif is_category or n_present < min_count:
        usual = np.nan
    else:
        usual = census.mean(column)
        values = [value for value in values if value != usual]
    n_rare_gaps = n_gaps if n_gaps < min_count and not np.isnan(usual) else 0
    return Recoding(column, values, n_rare_gaps, usual) if values or n_rare_gaps else None


def to_held_value(recoding: Recoding, census: Census) -> Recoding:
    """A gap that would become the mean becomes the nearest value that the column holds.

    No other cell has the mean's last digits. They would show in the sums of that row's levels, and give the row away.
    """
    held = census.sampled(recoding.column)
    if recoding.values or recoding.usual in census.counts.get(recoding.column, ()) or not len(held):
        return recoding
    return replace(recoding, usual=held[np.abs(held - recoding.usual).argmin()])


def is_id(census: Census, column: int) -> bool:
    """Whether over 70% of a column's cells are in values that occur once, or in values that occur at most twice."""
    counts = census.counts[column].values()
    once, twice = sum(n for n in counts if n == 1), sum(n for n in counts if n <= 2)
    return (once >= 10 and once > 0.7 * sum(counts)) or (twice >= 40 and twice > 0.7 * sum(counts))
