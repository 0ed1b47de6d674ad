"""A schema applied to rows: gaps filled, numbers scaled and categories one-hot."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import TableError
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import Label
from feltalgo.rows.one_hot import OneHot
from feltalgo.rows.schema import Schema, unfilled


def distinct_labels(cells: Floats, label: Callable[[float], Label]) -> tuple[list[Label], NDArray[np.int64]]:
    """The labels that some cells hold, and for each cell the position of its own among them."""
    values = np.unique(cells)
    return [label(value) for value in values.tolist()], np.searchsorted(values, cells)


class Encoding:
    """Encodes blocks that start with the schema's columns. `label` says what a column's value stands for.

    With `unseen`, a level that the schema lacks sets no feature. With `keep_gaps`, numbers stay as they are.
    """

    def __init__(
        self,
        schema: Schema,
        label: Callable[[int, float], Label],
        *,
        unseen: bool = False,
        keep_gaps: bool = False,
        gap_error: Callable[[str], TableError] = unfilled,
    ) -> None:
        self._schema, self._label, self._gap_error = schema, label, gap_error
        self._unseen, self._keep_gaps = unseen, keep_gaps
        is_category = np.array([column.kind == "category" for column in schema.columns], bool)
        self._categories, self._numbers = np.flatnonzero(is_category), np.flatnonzero(~is_category)
        self.n_unknown: Counter[str] = Counter()
        """By column, how many cells so far held a level that the schema lacks."""

    def dense(self, block: Floats) -> Floats:
        return np.asarray(self.one_hot(block))

    def one_hot(self, block: Floats) -> OneHot:
        schema = self._schema
        ones = np.empty((len(block), len(self._categories)), np.int64, order="F")
        for k, i in enumerate(self._categories.tolist()):
            ones[:, k] = self._features_of_levels(i, block[:, i])
        numbers = block[:, self._numbers] if len(self._categories) else block[:, : len(schema.columns)]
        places = schema.starts[self._numbers]
        if not self._keep_gaps:
            numbers = self._filled(numbers)
            if schema.scaling:
                numbers = (numbers - schema.scaling[0][places]) / schema.scaling[1][places]
        return OneHot(schema.n_features, numbers, places, ones)

    def _features_of_levels(self, i: int, cells: Floats) -> NDArray[np.int64]:
        schema = self._schema
        labels, held = distinct_labels(cells, partial(self._label, i))
        levels = schema.level_positions(i, labels, unseen=self._unseen)
        if (levels < 0).any():
            self.n_unknown[schema.columns[i].name] += int(np.count_nonzero(levels[held] < 0))
        first = 1 if schema.drop_first else 0
        return np.where(levels < first, schema.n_features, schema.starts[i] + levels - first)[held]

    def _filled(self, numbers: Floats) -> Floats:
        gappy = np.flatnonzero(np.isnan(numbers.sum(axis=0)))
        if len(gappy):
            numbers = numbers.copy(order="F")
        for j in gappy.tolist():
            column = self._schema.columns[self._numbers[j]]
            if column.fill is None:
                raise self._gap_error(column.name)
            numbers[np.isnan(numbers[:, j]), j] = column.fill
        return numbers
