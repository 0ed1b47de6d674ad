"""What a site works out from its offered columns: widths, groups, and the cells of its matched rows."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import PolicyError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import ordered
from feltalgo.rows.one_hot import batches
from feltalgo.rows.schema import Column, Schema
from feltalgo.site.filters import check_edges
from feltalgo.site.notes import has_sentinel
from feltalgo.site.offered import OfferedColumns
from feltalgo.sums.census import Census
from feltalgo.vertical.criteria import Criterion
from feltalgo.vertical.origin import ColumnNotes


def most_levels(categories: OfferedColumns) -> dict[str, int]:
    """The most features that each category can make under the floors, whichever rows are matched."""
    census = categories.new_census()
    for block in _blocks(categories):
        categories.count(census, block)
    widths = {}
    for i, name in enumerate(categories.names):
        sizes = np.array([*census.counts[i].values(), census.gaps[i]])
        widths[name] = max(int(np.count_nonzero(sizes >= categories.policy.min_count)), 1)
    return widths


def groups_of(columns: OfferedColumns, criteria: Sequence[Criterion], n_rows: int) -> NDArray[np.int64]:
    """The group of each of the table's rows. The result has a row for each column and its criterion."""
    for name, kind, criterion in zip(columns.names, columns.kinds, criteria, strict=True):
        if kind == "text" and not criterion.values:
            raise PolicyError(f"Column {quoted(name)} is text, and has no range. Select on its values.")
        check_edges(name, kind, criterion.edges)
    groups = np.empty((len(criteria), n_rows), np.int64)
    for rows, block in _numbered_blocks(columns):
        for i, criterion in enumerate(criteria):
            groups[i, rows] = criterion.groups(block[:, i], partial(columns.label, i))
    return groups


def cells_at(columns: OfferedColumns, positions: NDArray[np.int64], n_rows: int) -> Floats:
    """The cells of the rows at `positions`, in that order, out of a table of `n_rows`."""
    destinations = np.full(n_rows, -1)
    destinations[positions] = np.arange(len(positions))
    cells = np.empty((len(positions), len(columns.names)))
    for rows, block in _numbered_blocks(columns):
        is_taken = destinations[rows] >= 0
        cells[destinations[rows][is_taken]] = block[is_taken]
    return cells


class MatchedRows:
    """The matched rows' cells after the floors, which see these rows alone."""

    def __init__(self, columns: OfferedColumns, cells: Floats) -> None:
        self.columns, self.cells = columns, cells
        self._as_read = self._census = self._take_census()
        columns.check_whole(self._as_read)
        self.recodings = columns.recodings(self._as_read)
        for recoding in self.recodings:
            recoding.apply(cells)
        if self.recodings:
            self._census = self._take_census()

    def schema(self, version: int) -> Schema:
        """Each column is this site's alone, so there is nothing to agree on with the others."""
        columns = tuple(map(self._column, range(len(self.columns.names))))
        is_number = np.array([column.kind != "category" for column in columns], bool)
        return Schema(columns, gaps=bool(self._as_read.gaps[is_number].any()), version=version)

    def notes(self, gaps_left_out: list[str]) -> ColumnNotes:
        names, census = self.columns.names, self._as_read
        return ColumnNotes(
            gaps=[name for name, n_gaps in zip(names, census.gaps, strict=True) if n_gaps],
            gaps_left_out=gaps_left_out,
            no_value=[name for i, name in enumerate(names) if self._census.gaps[i] == census.n_rows],
            recoded=[names[recoding.column] for recoding in self.recodings],
            sentinel=[name for i, name in enumerate(names) if self._has_sentinel(i)],
        )

    def _take_census(self) -> Census:
        census = self.columns.new_census()
        if self.columns.names:
            for rows in batches(*self.cells.shape):
                self.columns.count(census, np.asfortranarray(self.cells[rows]))
        return census

    def _column(self, i: int) -> Column:
        name, census = self.columns.names[i], self._census
        if self.columns.is_category[i]:
            levels = [self.columns.label(i, value) for value in census.counts[i]]
            return Column(name, "category", ordered([*levels, None] if census.gaps[i] else levels))
        # Rounding must not move the mean of a constant column off its one value.
        fill = np.nan_to_num(np.clip(census.mean(i), census.low[i], census.high[i]))
        return Column(name, "date" if self.columns.kinds[i] == "date" else "number", fill=float(fill))

    def _has_sentinel(self, i: int) -> bool:
        if self.columns.is_category[i]:
            return False
        return has_sentinel(self._census, i, lambda: [self.cells], self.columns.policy.min_count)


def _blocks(columns: OfferedColumns) -> Iterator[Floats]:
    """A site may have none of a job's columns, and then its table is not read."""
    return iter(columns) if columns.names else iter(())


def _numbered_blocks(columns: OfferedColumns) -> Iterator[tuple[slice, Floats]]:
    start = 0
    for block in _blocks(columns):
        yield slice(start, start + len(block)), block
        start += len(block)
