"""The shared schema: how each site turns its columns into the same numeric features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, NUMBER, OBJECT, POSITIVE, TEXT, Document, list_of, one_of
from feltalgo.errors import TableError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import LABEL, MAX_LEVELS, Label, Lookup
from feltalgo.rows.one_hot import OneHot
from feltalgo.tables.names import column_key

MAX_COLUMNS = 2000
MAX_FEATURES = 4000
LEVELS = list_of(LABEL, most=MAX_LEVELS + 1)
LabelOf = Callable[[int, float], Label]


class Undeclared(TableError):
    """A site cannot fit without something that a profile round would learn."""


class Unlisted(TableError):
    """A site has a level or a class that the schema does not."""


class LacksLevel(Unlisted, Undeclared):
    """A learner needs a class or level that the site has not seen: in its first rows, or at all."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = "number"
    """"number", "date" (days since 1970) or "category"."""
    levels: tuple[Label, ...] = ()
    fill: float | None = None
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def read(cls, entry: Document) -> "Column":
        return cls(
            entry.get("name", TEXT),
            entry.get("kind", one_of("number", "date", "category"), "number"),
            tuple(entry.get("levels", LEVELS, ())),
            entry.get("fill", NUMBER, None),
            entry.get("centre", NUMBER, 0.0),
            entry.get("spread", POSITIVE, 1.0),
        )

    def to_json(self) -> dict[str, Any]:
        usual = vars(Column(""))
        return {key: value for key, value in vars(self).items() if value != usual[key] or key == "name"}


@dataclass(frozen=True)
class Schema:
    """Each number or date is one feature, and each level of a category one, in the columns' order."""

    columns: tuple[Column, ...]
    target: str | None = None
    classes: tuple[Label, ...] = ()
    drop_first: bool = False
    """Leave out each category's first level, as an unpenalised fit needs."""
    gaps: bool = False
    """Whether any site had a gap in a feature."""
    named: bool = True
    """False where the tables have no header."""
    target_scaling: tuple[float, float] | None = None
    """The centre and spread of a numeric target, for a learner that trains better on it scaled."""

    def __post_init__(self) -> None:
        names = [column_key(name) for name in self.names + ([] if self.target is None else [self.target])]
        if len(set(names)) < len(names):
            raise TableError("A column is used twice, or as both feature and target. Name each column once.")
        if len(self.columns) > MAX_COLUMNS or self.n_features > MAX_FEATURES:
            raise TableError(
                f"The job uses over {MAX_COLUMNS:,} columns, or over {MAX_FEATURES:,} features with one for each "
                'level of a category. List fewer under "features".'
            )

    @classmethod
    def read(cls, entry: Document) -> "Schema":
        scaling = entry.get("target_scaling", list_of(NUMBER, least=2, most=2), None)
        if scaling and scaling[1] <= 0:
            raise entry.fault("has a spread that is not above 0")
        return cls(
            tuple(Column.read(entry.inner(column)) for column in entry.get("columns", list_of(OBJECT))),
            entry.get("target", TEXT, None),
            tuple(entry.get("classes", LEVELS)),
            entry.get("drop_first", BOOLEAN),
            entry.get("gaps", BOOLEAN),
            entry.get("named", BOOLEAN),
            scaling and tuple(scaling),
        )

    def to_json(self) -> dict[str, Any]:
        rest = {key: getattr(self, key) for key in ("target", "classes", "drop_first", "gaps", "named")}
        rest |= {"target_scaling": self.target_scaling} if self.target_scaling else {}
        return {"columns": [column.to_json() for column in self.columns], **rest}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def n_features(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Column i has the features from starts[i] up to starts[i + 1]."""
        widths = [len(c.levels[self.drop_first :]) if c.kind == "category" else 1 for c in self.columns]
        return np.cumsum([0, *widths])

    @property
    def feature_names(self) -> list[str]:
        return [
            name
            for column in self.columns
            for name in (
                [
                    f"{column.name}={'(gap)' if level is None else level}"
                    for level in column.levels[self.drop_first :]
                ]
                if column.kind == "category"
                else [column.name]
            )
        ]

    @cached_property
    def scaling(self) -> tuple[Floats, Floats] | None:
        """Each feature's centre and spread, if any is scaled."""
        widths = np.diff(self.starts)
        centre = np.repeat([column.centre for column in self.columns], widths)
        spread = np.repeat([column.spread for column in self.columns], widths)
        return (centre, spread) if centre.any() or (spread != 1).any() else None

    def unscaled(self) -> "Schema":
        return replace(
            self, columns=tuple(replace(column, centre=0.0, spread=1.0) for column in self.columns)
        )

    def by_key(self) -> "Schema":
        """The columns spelt and ordered as at any site that has them."""
        columns = (replace(column, name=column_key(column.name)) for column in self.columns)
        target = self.target and column_key(self.target)
        return replace(self, columns=tuple(sorted(columns, key=lambda column: column.name)), target=target)

    def features_in(self, other: "Schema") -> NDArray[np.int64]:
        """Where each of our features stands in a schema with the same columns in another order."""
        at = {column_key(name): position for position, name in enumerate(other.names)}
        positions = [at[column_key(name)] for name in self.names]
        return np.array([j for i in positions for j in range(other.starts[i], other.starts[i + 1])], np.int64)

    def batches(self, n_rows: int) -> list[slice]:
        """How to cut a block before encoding it, since one column of text can become a thousand features."""
        size = max((1 << 20) // max(self.n_features, 1), 1024)
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    def encode(
        self, block: Floats, label: LabelOf, *, unseen: bool = False, keep_gaps: bool = False
    ) -> Floats:
        """Features from a block that starts with our columns. An `unseen` level sets none of them."""
        features = self.one_hot(block, label, unseen=unseen, keep_gaps=keep_gaps)
        return np.asarray(features) if self._lookups else features.numbers

    def one_hot(
        self, block: Floats, label: LabelOf, *, unseen: bool = False, keep_gaps: bool = False
    ) -> OneHot:
        ones = np.empty((len(block), len(self._lookups)), np.int64, order="F")
        for ones_of_column, (i, lookup) in zip(ones.T, self._lookups.items(), strict=True):
            level = positions_in(lookup, block[:, i], partial(label, i))
            if not unseen and level.min() < 0:
                raise Unlisted(
                    f"Column {quoted(self.columns[i].name)} has a category that the job does not list. List "
                    'all of them under "categories" (null for a gap), or leave that to `feltalgo run`.'
                )
            ones_of_column[:] = np.where(
                level < self.drop_first, self.n_features, self.starts[i] + level - self.drop_first
            )
        numbers = block[:, self._numeric] if self._lookups else block[:, : len(self.columns)]
        places = self.starts[self._numeric]
        for j in () if keep_gaps else np.flatnonzero(np.isnan(numbers.sum(axis=0))).tolist():
            if (column := self.columns[self._numeric[j]]).fill is None:
                raise Undeclared(
                    f"Column {quoted(column.name)} has gaps, and nothing to fill them with. Give a value "
                    'under "fill" in the job, or let `feltalgo run` spend one more round, to learn the mean.'
                )
            numbers[np.isnan(numbers[:, j]), j] = column.fill
        if self.scaling and not keep_gaps:
            numbers = (numbers - self.scaling[0][places]) / self.scaling[1][places]
        return OneHot(self.n_features, numbers, places, ones)

    @cached_property
    def _numeric(self) -> NDArray[np.int64]:
        return np.flatnonzero([column.kind != "category" for column in self.columns])

    @cached_property
    def _lookups(self) -> dict[int, Lookup]:
        return {
            i: Lookup(column.levels) for i, column in enumerate(self.columns) if column.kind == "category"
        }


def positions_in(lookup: Lookup, cells: Floats, label: Callable[[float], Label]) -> NDArray[np.int64]:
    """For each cell, the position of its label among some levels, or -1."""
    values = np.unique(cells)
    found = np.array([lookup.find(label(value)) for value in values.tolist()], np.int64)
    return found[np.searchsorted(values, cells)]


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The table's own spelling of each wanted name."""
    spelt = {column_key(name): name for name in names}
    for name in wanted:
        if column_key(name) not in spelt:
            raise TableError(
                f"The table has no column {quoted(name)}. Check the name, and the table's header."
            )
    return [spelt[column_key(name)] for name in wanted]
