"""The shared schema: which numeric features each site's columns stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, NUMBER, OBJECT, POSITIVE, TEXT, Document, list_of, one_of
from feltalgo.errors import TableError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import LABEL, MAX_LEVELS, Aliases, Label, Lookup
from feltalgo.tables.names import column_key

KINDS = ("number", "date", "category")
MAX_COLUMNS = 2000
MAX_FEATURES = 4000
LEVELS = list_of(LABEL, most=MAX_LEVELS + 1)
_ALIASES = list_of(list_of(LABEL, least=2, most=2), most=MAX_LEVELS)


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = "number"
    """"number", "date" (days since 1970) or "category"."""
    levels: tuple[Label, ...] = ()
    fill: float | None = None
    centre: float = 0.0
    spread: float = 1.0
    same: Aliases = ()

    @classmethod
    def read(cls, entry: Document) -> "Column":
        return cls(
            entry.get("name", TEXT),
            entry.get("kind", one_of(*KINDS), "number"),
            tuple(entry.get("levels", LEVELS, ())),
            entry.get("fill", NUMBER, None),
            entry.get("centre", NUMBER, 0.0),
            entry.get("spread", POSITIVE, 1.0),
            tuple(map(tuple, entry.get("same", _ALIASES, ()))),
        )

    def to_json(self) -> dict[str, Any]:
        """Only what differs from the usual is written."""
        values_and_usual = {
            "kind": (self.kind, "number"),
            "levels": (self.levels, ()),
            "fill": (self.fill, None),
            "centre": (self.centre, 0.0),
            "spread": (self.spread, 1.0),
            "same": (self.same, ()),
        }
        return {"name": self.name} | {key: v for key, (v, usual) in values_and_usual.items() if v != usual}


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
    same_classes: Aliases = ()
    others: bool = False
    """Whether sites hold more than is listed. Another level sets no feature; another class's rows are left out."""
    version: int = 2
    """Version 1 reads and matches cells as the first release did."""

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
            tuple(map(tuple, entry.get("same_classes", _ALIASES, ()))),
            entry.get("others", BOOLEAN, False),
            int(entry.get("version", one_of(1, 2), 1)),
        )

    def to_json(self) -> dict[str, Any]:
        always = {
            "columns": [column.to_json() for column in self.columns],
            "target": self.target,
            "classes": self.classes,
            "drop_first": self.drop_first,
            "gaps": self.gaps,
            "named": self.named,
        }
        if_set = {
            "target_scaling": self.target_scaling,
            "same_classes": self.same_classes,
            "others": self.others,
            "version": self.version if self.version > 1 else None,
        }
        return always | {key: value for key, value in if_set.items() if value}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def n_features(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Column i has the features from starts[i] up to starts[i + 1]."""
        widths = [len(self.coded_levels(c)) if c.kind == "category" else 1 for c in self.columns]
        return np.cumsum([0, *widths])

    def coded_levels(self, column: Column) -> tuple[Label, ...]:
        """The levels of a category that have a feature."""
        return column.levels[1:] if self.drop_first else column.levels

    @property
    def feature_names(self) -> list[str]:
        names = []
        for column in self.columns:
            if column.kind == "category":
                names += [f"{column.name}={'(gap)' if v is None else v}" for v in self.coded_levels(column)]
            else:
                names.append(column.name)
        return names

    @cached_property
    def scaling(self) -> tuple[Floats, Floats] | None:
        """Each feature's centre and spread, if any is scaled."""
        widths = np.diff(self.starts)
        centre = np.repeat([column.centre for column in self.columns], widths)
        spread = np.repeat([column.spread for column in self.columns], widths)
        return (centre, spread) if centre.any() or (spread != 1).any() else None

    def unscaled(self) -> "Schema":
        return replace(self, columns=tuple(replace(c, centre=0.0, spread=1.0) for c in self.columns))

    def level_positions(self, i: int, labels: Sequence[Label], *, unseen: bool = False) -> NDArray[np.int64]:
        """Where labels stand among the levels of column i. One that is not listed is refused, or else at -1."""
        found = np.array([self._lookups[i].find(label) for label in labels], np.int64)
        if (found < 0).any() and not (unseen or self.others):
            raise TableError(
                f"Column {quoted(self.columns[i].name)} has a category that the job does not list. List "
                'all of them under "categories" (null for a gap), or leave that to `feltalgo run`.'
            )
        return found

    def class_positions(self, labels: Sequence[Label]) -> NDArray[np.int64]:
        """Where labels stand among the classes. One that is not listed is refused, or else at -1."""
        found = np.array([self.class_lookup.find(label) for label in labels], np.int64)
        if (found < 0).any() and not self.others:
            raise TableError(
                f"Column {quoted(self.target)} has a class that the model does not. List all under "
                '"classes" in the job that trains it.'
            )
        return found

    @cached_property
    def class_lookup(self) -> Lookup:
        return Lookup(self.classes, self.same_classes, self.version)

    @cached_property
    def _lookups(self) -> dict[int, Lookup]:
        categories = {i: column for i, column in enumerate(self.columns) if column.kind == "category"}
        return {i: Lookup(column.levels, column.same, self.version) for i, column in categories.items()}


def unfilled(name: str) -> TableError:
    return TableError(
        f'Column {quoted(name)} has gaps, and nothing to fill them with. Give a value under "fill" in the job, '
        "or let `feltalgo run` spend one more round, to learn the mean."
    )


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The table's own spelling of each wanted name."""
    spelt = {column_key(name): name for name in names}
    for name in wanted:
        if column_key(name) not in spelt:
            raise TableError(
                f"The table has no column {quoted(name)}. Check the name, and the table's header."
            )
    return [spelt[column_key(name)] for name in wanted]
