"""The trusted level: a job sees its own columns as they are, under no floors but those that the owner asked for."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from feltalgo.errors import PolicyError
from feltalgo.jobs.job import Job
from feltalgo.queries.base import Block, Query
from feltalgo.rows.encoding import distinct_labels
from feltalgo.rows.folds import HELD_OUT, N_FOLDS, fold_of
from feltalgo.rows.schema import find_columns
from feltalgo.site.offered import OfferedColumns
from feltalgo.site.policy import Policy
from feltalgo.site.selection import Selection
from feltalgo.site.view import View, only
from feltalgo.sums.census import Census
from feltalgo.sums.design import Design, DesignSums
from feltalgo.tables import Table, column_key


class TrustedView(View):
    def __init__(self, table: Table, policy: Policy, job: Job, selection: Selection, query: Query) -> None:
        version = selection.schema.version if selection.schema else 2
        owners = find_columns(policy.complete, table.names)
        names = list(dict.fromkeys([*selection.names, *owners]))
        words = selection.words(job)
        # A version 1 model has padded numbers, or only the word None, in columns that are otherwise taken for text.
        numbers = [name for name in selection.names if name not in selection.categories]
        kinds = {name: "number" for name in numbers if table.kind(name) == "text"}
        columns = OfferedColumns(
            table, policy, names, selection.categories, kinds=kinds, words=words, version=version
        )
        # A run that the first release began goes on filling gaps.
        complete = selection.names if job.drops_gaps and version > 1 else list(selection.roles.values())
        super().__init__(columns, selection, [*complete, *owners])
        self.min_count, self._query = policy.min_count, query
        self._census: Census | None = None
        self._sums: DesignSums | None = None
        self._has_products = self._has_classes = False
        self._declared = {name for name in names if column_key(name) in job.categories}
        if (job.classes or selection.schema) and selection.target:
            self._declared.add(selection.target)
        if selection.schema or policy.min_count > 1:
            self._declared = set(names)  # An id has been refused already.
        if policy.min_count > 1 or policy.min_rows > 1:
            self._apply_floors(policy, by_fold=bool(job.cross_validate))

    def rows(self) -> Iterator[Block]:
        """The first whole loop over them takes the census too."""
        census = None if self._census else self.columns.new_census()
        for block in self._own_rows():
            if census:
                self.columns.count(census, block.cells)
            yield block
        if census:
            self._keep(census)

    def census(self) -> Census:
        if not self._census:
            self.sums()
        assert self._census
        return self._census

    def sums(self, *, products: bool = False, by_class: bool = False) -> DesignSums:
        if self._sums and products <= self._has_products and by_class <= self._has_classes:
            return self._sums
        self._has_products |= products or self._query.products
        self._has_classes |= by_class or self._query.by_class
        scan = partial(self._scan, products=self._has_products, by_class=self._has_classes)
        census, sums = scan(self._own_rows(), self._design(self._census) if self._census else None)
        self._keep(census)
        if not sums:
            if self._has_products:
                self._check_width(self._design(census), 'List fewer under "features".')
            _, sums = scan(self._own_rows(), self._design(census))
        assert sums
        self._sums = sums
        return sums

    def _keep(self, census: Census) -> None:
        self.columns.check_whole(census, self._declared)
        self._census = census

    def _design(self, census: Census, least: int = 1) -> Design:
        is_category = self.columns.is_category
        return Design(
            census, [i for i in self.places if not is_category[i]], [i for i in self.places if is_category[i]]
        )

    def _own_rows(self) -> Iterator[Block]:
        schema, part = self.selection.schema, self.selection.rows
        for block in self._complete_rows(self.columns):
            if self.recodings and self.roles:  # Where every class is rare, the floors have left only gaps.
                block = only(block, ~np.isnan(block.cells[:, list(self.roles.values())]).any(axis=1))
            if part != "all":
                block = only(block, (fold_of(block.positions) == HELD_OUT) == (part == "held_out"))
            if schema and schema.classes and schema.others:
                target = self.roles["target"]
                labels, held = distinct_labels(block.cells[:, target], partial(self.label, target))
                is_listed = schema.class_positions(labels) >= 0
                self.lacks_classes |= not is_listed.all()
                block = only(block, is_listed[held])
            if len(block.cells):
                yield block

    def _apply_floors(self, policy: Policy, *, by_fold: bool) -> None:
        """The owner's floors are judged before the rows are parted into folds."""
        census, sizes = self.columns.new_census(), np.zeros(N_FOLDS, np.int64)
        for block in self._complete_rows(self.columns):
            self.columns.count(census, block.cells)
            sizes += np.bincount(fold_of(block.positions), minlength=N_FOLDS)
        if policy.min_count > 1:
            self.columns.check_whole(census)
        self.recodings = self.columns.recodings(census)
        if policy.min_rows == 1 or not census.n_rows:
            return
        n_columns = len(self.selection.names)
        least = max(policy.min_rows, n_columns + 1)
        floor = f"at least {policy.min_rows} rows, and more rows than the job's {n_columns} columns"
        if census.n_rows < least:
            raise PolicyError(
                f"The table has too few rows with a target: it needs {floor}. Use fewer columns or sites."
            )
        if by_fold and sizes.min() < least:
            raise PolicyError(
                f'A fold, a fifth of the table, is too small: it needs {floor}. Remove "cross_validate".'
            )
        if self.selection.rows != "all" and min(sizes[HELD_OUT], census.n_rows - sizes[HELD_OUT]) < least:
            raise PolicyError(
                f'The hold-out, a fifth of the table, is too small: it needs {floor}. Remove "evaluate".'
            )
