"""What a job may see of a table. Each level of policy has a view, and every query is answered from one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from feltalgo.errors import TableError
from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Block
from feltalgo.rows.labels import Label
from feltalgo.rows.one_hot import select
from feltalgo.rows.schema import MAX_COLUMNS, MAX_FEATURES, Schema, unfilled
from feltalgo.site.floors import Recoding
from feltalgo.site.offered import OfferedColumns
from feltalgo.site.selection import Selection
from feltalgo.sums.census import Census
from feltalgo.sums.design import Design, DesignSums, Feature, combined, merged_levels
from feltalgo.sums.moments import Moments

MAX_WIDTH = MAX_FEATURES + MAX_COLUMNS


class View(ABC):
    """A `Source` for queries. Public methods count columns as the selection does; `places` maps them to ours."""

    min_count: int

    def __init__(self, columns: OfferedColumns, selection: Selection, complete: Sequence[str]) -> None:
        self.columns, self.selection, self.width = columns, selection, len(columns.names)
        place_of = {name: place for place, name in enumerate(columns.names)}
        self.places = [place_of[name] for name in selection.names]
        self.roles = {role: len(selection.features) + k for k, role in enumerate(selection.roles)}
        self._complete = [place_of[name] for name in dict.fromkeys(complete)]
        self.n_read = self.n_incomplete = 0
        self.gaps_left_out = np.zeros(self.width, np.int64)
        """For each column that must be complete, how many rows had a gap in it."""
        self.recodings: list[Recoding] = []
        self.left_out = np.empty(0, np.int64)
        """The positions of the rows that stand alone."""
        self.isolating: set[int] = set()
        self.outlying: set[int] = set()
        """The columns that set those rows apart, and those in which one of them is far from all others."""
        self.lacks_classes = False
        """Whether rows are left out because the schema does not have their class."""

    @abstractmethod
    def rows(self) -> Iterator[Block]:
        """The rows that the job may use, with all of our columns."""

    @abstractmethod
    def census(self) -> Census: ...

    @abstractmethod
    def sums(self, *, products: bool = False, by_class: bool = False) -> DesignSums: ...

    def blocks(self) -> Iterator[Block]:
        is_whole = self.places == list(range(self.width))
        return (
            block if is_whole else Block(block.cells[:, self.places], block.positions)
            for block in self.rows()
        )

    def label(self, column: int, value: float) -> Label:
        return self.columns.label(self.places[column], value)

    def level_counts(self, column: int) -> dict[Label, int]:
        census, place = self.census(), self.places[column]
        counts = {self.label(column, value): n for value, n in census.counts[place].items()}
        return counts | {None: int(census.gaps[place])} if census.gaps[place] else counts

    def present(self, column: int) -> Moments:
        return self.sums().present(self.places[column])

    def moments(self, schema: Schema, *, with_target: bool) -> Moments:
        sums = self.sums(products=True)
        features = self._features(sums.design, schema)
        if with_target:
            features.append(Feature(sums.design.numbers[self.places[self.roles["target"]]]))
        return combined(sums.overall, features)

    def class_variances(self, schema: Schema) -> list[Moments]:
        sums = self.sums(by_class=True)
        features = self._features(sums.design, schema)
        found = [Moments.empty(len(features), diagonal=True)] * len(schema.classes)
        labels = [self.label(self.roles["target"], value) for value in sums.by_class]
        for k, moments in zip(schema.class_positions(labels), sums.by_class.values(), strict=True):
            if k >= 0:
                found[k] += combined(moments, features)
        return found

    def _features(self, design: Design, schema: Schema) -> list[Feature]:
        census, features = self.census(), []
        for i, column in enumerate(schema.columns):
            place = self.places[i]
            if column.kind != "category":
                if column.fill is None and census.gaps[place]:
                    raise unfilled(column.name)
                features.append(design.number(place, column.fill))
                continue
            held = [*census.counts[place], *([np.nan] if census.gaps[place] else [])]
            levels = schema.level_positions(i, [self.label(i, value) for value in held])
            indicators = design.starts[place] + np.searchsorted(design.levels[place], held)
            coded = range(1 if schema.drop_first else 0, len(column.levels))
            features += merged_levels(indicators, levels, coded)
        return features

    def _complete_rows(self, blocks: Iterable[Floats]) -> Iterator[Block]:
        """The rows with a value in each column that must have one, recoded as the floors have found they need."""
        n_read, n_incomplete, gaps_left_out = 0, 0, np.zeros(self.width, np.int64)
        for cells in blocks:
            block = Block(cells, np.arange(n_read, n_read + len(cells)))
            n_read += len(cells)
            if (gaps := np.isnan(cells[:, self._complete])).any():
                gaps_left_out[self._complete] += gaps.sum(axis=0)
                block = only(block, ~gaps.any(axis=1))
                n_incomplete += len(cells) - len(block.cells)
            if self.recodings:
                block = Block(block.cells.copy(order="F"), block.positions)
            for recoding in self.recodings:
                recoding.apply(block.cells)
            if len(block.cells):
                yield block
        self.n_read, self.n_incomplete, self.gaps_left_out = n_read, n_incomplete, gaps_left_out

    @abstractmethod
    def _design(self, census: Census, least: int = 1) -> Design: ...

    def _scan(
        self, blocks: Iterable[Block], design: Design | None, *, products: bool, by_class: bool
    ) -> tuple[Census, DesignSums | None]:
        """One pass. Without a design it takes the first block's, and there are no sums if that falls short."""
        census, sums, is_covered = self.columns.new_census(), None, True
        class_column = self.places[self.roles["target"]] if by_class else None
        for block in blocks:
            self.columns.count(census, block.cells)
            design = design or self._design(census)
            is_covered = is_covered and design.covers(census) and not (products and design.width > MAX_WIDTH)
            if is_covered:
                sums = sums or DesignSums(design, products=products, class_column=class_column)
                sums.add(block.cells)
        if not census.n_rows:
            sums = DesignSums(self._design(census), products=products, class_column=class_column)
        return census, sums if is_covered else None

    def _check_width(self, design: Design, remedy: str) -> None:
        if design.width > MAX_WIDTH:
            raise TableError(
                f"The columns make over {MAX_FEATURES:,} features, with one for each level. {remedy}"
            )


def only(block: Block, rows: Any) -> Block:
    return block if rows.all() else Block(select(block.cells, rows), block.positions[rows])
