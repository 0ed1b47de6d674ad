"""What a job may see of a table: the columns that the policy offers, filtered, and under the floors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import PolicyError, TableError, quoted
from feltalgo.jobs.policy import Policy
from feltalgo.learners.job import Job
from feltalgo.learners.profile import Profile
from feltalgo.protocol.ring import Floats
from feltalgo.rows.cells import Cells
from feltalgo.rows.filters import check_edges
from feltalgo.rows.floors import Census, Recoder
from feltalgo.rows.folds import HELD_OUT, N_FOLDS, fold_of
from feltalgo.rows.one_hot import select
from feltalgo.tables import Table, column_key


@dataclass(frozen=True)
class Selection:
    """The columns of a job, as this table spells them, and which of its rows."""

    features: Sequence[str]
    target: str | None
    categories: frozenset[str]
    """Features and target that are taken as labels."""
    rows: Literal["all", "training", "held_out"] = "all"
    by_fold: bool = False

    def for_training(self, job: Job) -> "Selection":
        return replace(self, rows="training" if job.evaluate else "all", by_fold=bool(job.cross_validate))

    @property
    def names(self) -> list[str]:
        return [*self.features, *([] if self.target is None else [self.target])]


class Site:
    """Every row that reaches a learner or a profile comes through `blocks`."""

    def __init__(self, table: Table, policy: Policy, selection: Selection, *, profiled: bool = False) -> None:
        self.selection, self._policy, self._profiled = selection, policy, profiled
        for name in selection.names:
            policy.check_column(name)
        present = set(map(column_key, table.names))
        for name in (*policy.drop, *policy.filters):
            # A misspelt name would leave the real column unprotected.
            if column_key(name) not in present:
                raise PolicyError(
                    f"The policy drops or filters {quoted(name)}, which the table lacks. Correct it."
                )
        # Labels that are stored as strings stay strings, even if they look like numbers.
        worded = {name: "text" for name in selection.categories if table.is_stored_as_text(name)}
        self.cells = Cells(table, selection.names, worded)
        self._categorical = [name in selection.categories for name in selection.names]
        filters = {column_key(name): one for name, one in policy.filters.items()}
        self._filters = {
            i: filters[key] for i, key in enumerate(map(column_key, selection.names)) if key in filters
        }
        for i, (name, kind) in enumerate(zip(self.cells.names, self.cells.kinds, strict=True)):
            if kind == "text" and i in self._filters:
                raise PolicyError(
                    f"The policy filters {quoted(name)}, which is text. Its owner must correct that."
                )
            if i in self._filters:
                check_edges(name, kind, (*(self._filters[i].clip or ()), *(self._filters[i].bin or ())))
            if kind == "text" and not self._categorical[i]:
                raise TableError(
                    f"Column {quoted(name)} is text, where the job needs numbers. Choose another."
                )
        self._profile: Profile | None = None
        self.counts: dict[str, int] = {}
        """Set by a whole pass over the table."""

    def profile(self) -> Profile:
        self._profiled = True
        if not self._profile:
            for _ in self.blocks():
                pass
        assert self._profile
        return self._profile

    def glimpse(self) -> Profile:
        """The profile of the first rows. What it has, the whole table has too."""
        profile = Profile(self.cells, self._categorical)
        profile.add(next(self.blocks())[0])
        return profile

    def blocks(self, fills: Sequence[float | None] = ()) -> Iterator[tuple[Floats, NDArray[np.int64] | None]]:
        """The job's rows, and the fold of each if it needs folds. The floors are checked as the table ends."""
        selection, policy = self.selection, self._policy
        recoder = Recoder(selection.names, self._categorical, policy.min_count, self.cells.label)
        profile = Profile(self.cells, self._categorical) if self._profiled and not self._profile else None
        parts = _Parts(selection, self._categorical, policy)
        n_rows = n_without_target = 0
        for block, positions in recoder(map(self._filtered, self.cells)):
            folds = fold_of(positions) if selection.by_fold or selection.rows != "all" else None
            if selection.target is not None and (missing := np.isnan(block[:, -1])).any():
                n_without_target += int(missing.sum())
                parts.count_without_target(None if folds is None else folds[missing])
                block, folds = select(block, ~missing), None if folds is None else folds[~missing]
            parts.count(block, folds)
            if folds is not None and selection.rows != "all":
                mine = (folds == HELD_OUT) == (selection.rows == "held_out")
                block, folds = select(block, mine), folds[mine]
            if len(block):
                n_rows += len(block)
                if profile:
                    profile.add(block)
                yield block, folds
        parts.check()
        for column, fill in enumerate(fills):
            recoder.census.check_fill(column, fill or 0.0)
        self._profile = self._profile or profile
        self.counts = {
            "n_rows": n_rows,
            "n_rows_without_target": n_without_target,
            "n_recoded": recoder.n_recoded,
            "n_gaps_recoded": recoder.n_gaps_filled,
        }

    def _filtered(self, block: Floats) -> Floats:
        for i, one in self._filters.items():
            block[:, i] = one.apply(block[:, i])
        return block


class _Parts:
    """The floors for the rows as a whole, and for each fold or hold-out."""

    def __init__(self, selection: Selection, categorical: Sequence[bool], policy: Policy) -> None:
        self._selection, self._policy = selection, policy
        self._sizes, self._without_target = np.zeros((2, N_FOLDS), np.int64)
        # Recoding within a fold would not help: a job without folds, less this one, shows what was recoded.
        # Where weights are accepted the analyst can single out rows anyway.
        strict = selection.by_fold and not policy.weights
        self._censuses = [
            Census(selection.names, categorical, policy.min_count) for _ in range(N_FOLDS * strict)
        ]

    def count(self, block: Floats, folds: NDArray[np.int64] | None) -> None:
        self._sizes += np.bincount(np.zeros(len(block), int) if folds is None else folds, minlength=N_FOLDS)
        for fold, census in enumerate(self._censuses):
            if (mine := np.equal(folds, fold)).any():  # type: ignore[arg-type]
                census.count(select(block, mine))

    def count_without_target(self, folds: NDArray[np.int64] | None) -> None:
        if folds is not None and self._censuses:
            self._without_target += np.bincount(folds, minlength=N_FOLDS)

    def check(self) -> None:
        selection = self._selection
        least = max(self._policy.min_rows, len(selection.names) + 1)
        floor = f"at least {self._policy.min_rows} rows, and more rows than the job's {len(selection.names)} columns"
        if self._sizes.sum() < least:
            raise PolicyError(
                f"The table has too few rows with a target: it needs {floor}. Use fewer columns or sites."
            )
        if selection.by_fold and self._sizes.min() < least:
            raise PolicyError(
                f'A fold, a fifth of the table, is too small: it needs {floor}. Remove "cross_validate".'
            )
        if (
            selection.rows != "all"
            and min(self._sizes[HELD_OUT], self._sizes.sum() - self._sizes[HELD_OUT]) < least
        ):
            raise PolicyError(
                f'The hold-out, a fifth of the table, is too small: it needs {floor}. Remove "evaluate".'
            )
        rare = [column for census in self._censuses for column in census.rare()]
        few_gaps = (self._without_target > 0) & (self._without_target < self._policy.min_count)
        for column in rare + [-1] * int(few_gaps.any()):
            raise PolicyError(
                f"In one fold, too few rows hold a value or gap of column {quoted(selection.names[column])}. "
                'Do without the column, or remove "cross_validate".'
            )
