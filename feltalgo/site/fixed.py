"""Fixed sums: every job sees one canonical table, so no two jobs can be subtracted.

It has the offered columns, less ids, free text and unreadable ones. Rare values are recoded, and rows that stand
alone or in a pair are left out, until there are none of either. Nothing of the job has a part in that.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from feltalgo.errors import PolicyError, TableError, quoted
from feltalgo.jobs.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Block, Query
from feltalgo.rows.schema import Schema, find_columns
from feltalgo.site import floors, leverage
from feltalgo.site.offered import FEW_VALUES, OfferedColumns
from feltalgo.site.policy import MIN_COUNT, Policy
from feltalgo.site.selection import Selection
from feltalgo.site.view import View, only
from feltalgo.sums.census import Census
from feltalgo.sums.design import Design, DesignSums, Feature
from feltalgo.tables import ColumnError, Table

_MOST_PASSES = 100
_MOST_CODED_VALUES = 256
_FEWER_COLUMNS = "Its owner can offer fewer with --columns or --drop, or allow --weights."


def fixed_view(table: Table, policy: Policy, job: Job, selection: Selection, query: Query) -> "FixedView":
    """A column that cannot be read stops only the jobs that use it."""
    complete = find_columns(policy.complete, table.names)
    names = [name for name in table.names if policy.offers(name)]
    while True:
        try:
            view = FixedView(OfferedColumns(table, policy, names), selection, complete, query)
        except ColumnError as error:
            if error.column in (*selection.names, *complete):
                raise
            names.remove(error.column)
        else:
            view.check(table, job)
            return view


class FixedView(View):
    def __init__(
        self, columns: OfferedColumns, selection: Selection, complete: Sequence[str], query: Query
    ) -> None:
        super().__init__(columns, selection, complete)
        self._policy, self.min_count = columns.policy, max(columns.policy.min_count, MIN_COUNT)
        self._kept: list[Floats] | None = None
        self._census, self._sums = self._settle(by_class=query.by_class)

    def rows(self) -> Iterator[Block]:
        for block in self._complete_rows(self._read()):
            if len(self.left_out):
                block = only(block, ~np.isin(block.positions, self.left_out))
            if len(block.cells):
                yield block

    def census(self) -> Census:
        return self._census

    def sums(self, *, products: bool = False, by_class: bool = False) -> DesignSums:
        return self._sums

    def check(self, table: Table, job: Job) -> None:
        """Refuse a job that would need other rows or columns than the canonical table's."""
        selection, census, words = self.selection, self._census, self.selection.words(job)
        needs_values = selection.names if job.drops_gaps else list(selection.roles.values())
        if job.model.task == "target":
            needs_values = []  # A column's own moments follow from the sums, whatever its gaps.
        had_gaps = {recoding.column for recoding in self.recodings if recoding.n_gaps}
        for name, place in zip(selection.names, self.places, strict=True):
            if name in needs_values and (census.gaps[place] or place in had_gaps):
                otherwise = "" if name == selection.target else ' Or write "gaps": "fill" in the job.'
                raise PolicyError(
                    f"Column {quoted(name)} has gaps, and under fixed sums no job may leave out rows. Its owner "
                    f"can leave them out for all jobs with --complete {quoted(name)}, or allow --weights.{otherwise}"
                )
            is_coded = name in selection.categories and not self.columns.is_category[place]
            has_twins = is_coded and table.spells_a_number_twice(name, words[name])
            if has_twins or (is_coded and place not in self._sums.design.levels):
                otherwise = " If it is a measurement, use a regressor." if name == selection.target else ""
                raise PolicyError(
                    f"Column {quoted(name)} is a number with rare or many values, or codes that only text tells "
                    f"apart. For a category, its owner can pack it with --text, or allow --weights.{otherwise}"
                )

    def _features(self, design: Design, schema: Schema) -> list[Feature]:
        for column, place in zip(schema.columns, self.places, strict=False):
            size = np.fmax(-self._census.low[place], self._census.high[place])
            # Beside a huge fill, rounding would keep only the sites without gaps. The steps are wide, so that
            # trying fills does not find the column's largest value.
            if (
                self._census.gaps[place]
                and size > 0
                and abs(column.fill or 0) > 2.0 ** (24 + 8 * np.ceil(np.log2(size) / 8))
            ):
                raise TableError(
                    f"The fill for column {quoted(column.name)} is far larger than its values. "
                    "Give one near their mean."
                )
        return super()._features(design, schema)

    def _settle(self, *, by_class: bool) -> tuple[Census, DesignSums]:
        """A tidy table takes one pass. Each recoding, late level or lone row takes more."""
        design = None
        for _ in range(_MOST_PASSES):
            census, sums = self._scan(self.rows(), design, products=True, by_class=by_class)
            if not self.recodings and not len(self.left_out):
                self.columns.check_whole(census)
            if census.n_rows < max(self._policy.min_rows, self.width + 1):
                break
            design = self._design(census, self._policy.min_count)
            self._check_width(design, _FEWER_COLUMNS)
            if recodings := self.columns.recodings(census):
                self.recodings += [floors.to_held_value(recoding, census) for recoding in recodings]
            elif sums and sums.design.levels.keys() == design.levels.keys():
                lone = leverage.lone_rows(sums, census, self.rows)
                if not len(lone.positions):
                    return census, sums
                self.left_out = np.concatenate([self.left_out, lone.positions])
                self.isolating |= lone.isolating
                self.outlying |= lone.outlying
        raise PolicyError(
            f"The table has too few rows for fixed sums: it needs at least {self._policy.min_rows} rows that do not "
            f"stand alone, and more rows than its {self.width} offered columns. {_FEWER_COLUMNS}"
        )

    def _design(self, census: Census, least: int = 1) -> Design:
        is_text = self.columns.is_category
        numbers = [i for i in range(self.width) if not is_text[i]]
        sizes = {
            i: len(census.counts[i])
            for i in numbers
            if i in census.counts and min(census.counts[i].values(), default=np.inf) >= self._policy.min_count
        }
        # A number with two values is its own indicator, so to give its levels tells nothing new.
        wanted = (
            place
            for name, place in zip(self.selection.names, self.places, strict=True)
            if name in self.selection.categories
        )
        coded = [place for place in wanted if sizes.get(place, FEW_VALUES) <= 2]
        # The levels of other numbers are more columns in which a row may stand alone, so there is room for few.
        room = min(max(census.n_rows // 10, 3), _MOST_CODED_VALUES)
        for i in sorted(sizes, key=lambda i: sizes[i]):
            if 2 < sizes[i] <= min(FEW_VALUES, room + 2):
                room -= sizes[i] - 2
                coded.append(i)
        return Design(census, numbers, sorted([*np.flatnonzero(is_text).tolist(), *coded]), least)

    def _read(self) -> Iterator[Floats]:
        """A small table is kept in memory, and so is one that is small beside its own sums."""
        if self._kept is not None:
            yield from self._kept
            return
        kept: list[Floats] = []
        room = max(1_500_000, 8 * self.width**2)
        for block in self.columns:
            room -= block.size
            kept = [*kept, block] if room >= 0 else []
            yield block
        if room >= 0:
            self._kept = kept
