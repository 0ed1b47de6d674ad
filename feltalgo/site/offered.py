"""The one way to a table's cells: columns that the policy offers, filtered as it says."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set

import numpy as np

from feltalgo.errors import PolicyError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.cells import Cells, no_category
from feltalgo.rows.labels import MAX_LEVELS
from feltalgo.site import floors
from feltalgo.site.policy import Policy
from feltalgo.sums.census import Census
from feltalgo.tables import ColumnError, Table, column_key

FEW_VALUES = 64
_LARGEST, _SMALLEST = 1e24, 1e-21


class OfferedColumns:
    """Text is a category, and so are the other `categories`. The keywords are as for `Cells`."""

    def __init__(
        self,
        table: Table,
        policy: Policy,
        names: Sequence[str],
        categories: Set[str] = frozenset(),
        *,
        kinds: Mapping[str, str] | None = None,
        words: Mapping[str, Collection[str]] | None = None,
        version: int = 2,
    ) -> None:
        self.policy, self.names = policy, list(names)
        present = set(map(column_key, table.names))
        for name in (*policy.drop, *policy.filters, *policy.complete):
            # A misspelt name would leave the real column unprotected.
            if column_key(name) not in present:
                raise PolicyError(
                    f"The policy drops or filters {quoted(name)}, which the table lacks. Correct it."
                )
        for name in names:
            policy.check_column(name)
        # Labels that are strings or codes stay so, even if they look like numbers.
        codes = [name for name in categories if table.is_stored_as_text(name)]
        words = words or {}
        codes += [name for name in categories if table.spells_a_number_twice(name, words.get(name, ()))]
        forced = {**dict.fromkeys(codes, "text"), **(kinds or {})}
        self._cells = Cells(table, names, forced, words=words, version=version)
        self.kinds, self.label = self._cells.kinds, self._cells.label
        self.is_category = [
            name in categories or kind == "text" for name, kind in zip(names, self.kinds, strict=True)
        ]
        filters = {column_key(name): one for name, one in policy.filters.items()}
        self._filters = {i: filters[key] for i, key in enumerate(map(column_key, names)) if key in filters}
        for i, one in self._filters.items():
            if self.kinds[i] == "text":
                message = (
                    f"The policy filters {quoted(names[i])}, which is text. Its owner must correct that."
                )
                raise ColumnError(message, names[i])
            one.check(names[i], self.kinds[i])

    def __iter__(self) -> Iterator[Floats]:
        for block in self._cells:
            for i, one in self._filters.items():
                block[:, i] = one.apply(block[:, i])
            yield block

    def new_census(self) -> Census:
        """Where the policy has floors or gives fixed sums, numbers with few values are counted by value too."""
        is_exact = self.policy.weights and self.policy.min_count == 1
        few = 0 if is_exact else max(FEW_VALUES, self.policy.min_count)
        return Census([MAX_LEVELS if is_category else few for is_category in self.is_category])

    def count(self, census: Census, block: Floats) -> None:
        """Add a block to the census, and refuse at once a column that no sum can take."""
        census.add(block)
        self._refuse(np.fmax(-census.low, census.high) > _LARGEST, f"values above {_LARGEST:g}")
        for i, is_category in enumerate(self.is_category):
            if is_category and i not in census.counts:
                raise no_category(self.names[i])

    def check_whole(self, census: Census, declared: Set[str] = frozenset()) -> None:
        """Refuse what only a whole column shows: differences too small for the ring, or an id not `declared`."""
        spread = np.where(census.high > census.low, census.high - census.low, np.abs(census.high))
        self._refuse((spread > 0) & (spread < _SMALLEST), f"values that differ by less than {_SMALLEST:g}")
        for i, name in enumerate(self.names):
            if self.is_category[i] and name not in declared and floors.is_id(census, i):
                raise no_category(name)

    def recodings(self, census: Census) -> list[floors.Recoding]:
        """What the columns need to meet the policy's floor."""
        found = (
            floors.recoding_of(census, i, self.policy.min_count, is_category, self.label)
            for i, is_category in enumerate(self.is_category)
        )
        return list(filter(None, found))

    def _refuse(self, columns: np.ndarray, cause: str) -> None:
        if columns.any():
            name = self.names[int(columns.argmax())]
            message = (
                f"Column {quoted(name)} has {cause}, which do not fit the ring. Rescale it or leave it out."
            )
            raise ColumnError(message, name)
