"""Moments by class: what a site adds, and their pooled form."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from feltalgo.learners.base import Batch, Rows
from feltalgo.learners.moments import Moments
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import Label, Lookup
from feltalgo.rows.one_hot import select
from feltalgo.rows.schema import LacksLevel, Schema


class ByClass:
    """Each class's moments and, with `products`, the full moments of all rows together."""

    def __init__(self, schema: Schema, *, products: bool, products_by_class: bool = False) -> None:
        self._diagonal = not products_by_class
        empty = Moments.empty(schema.n_features, diagonal=self._diagonal)
        self.sums = {f"class/{k}": empty for k in range(len(schema.classes))}
        if products:
            self.sums["rows"] = Moments.empty(schema.n_features)

    def add(self, batch: Batch) -> None:
        order = np.argsort(batch.y.astype(np.int16), kind="stable")
        for k, members in enumerate(np.split(order, np.bincount(batch.y).cumsum()[:-1])):
            if len(members):
                self.sums[f"class/{k}"] += Moments.of(select(batch.X, members), diagonal=self._diagonal)
        if "rows" in self.sums:
            self.sums["rows"] += Moments.of(batch.X)

    def of(self, rows: Rows) -> Sums:
        for batch in rows:
            self.add(batch)
        return self.sums


def class_weights(given: Mapping[str, float], schema: Schema) -> dict[Label, float]:
    """The weight of each class, from a job's "class_weight", whose keys JSON has turned into text."""
    weights, lookup = dict.fromkeys(schema.classes, 1.0), Lookup(schema.classes)
    for label, weight in given.items():
        if lookup.find(label) < 0:
            raise LacksLevel(
                "'class_weight' names a class that is not here. Correct it, or list the \"classes\"."
            )
        weights[schema.classes[lookup.find(label)]] = weight
    return weights


@dataclass(frozen=True, eq=False)
class Classes:
    """The pooled moments by class. Means are measured from `centre`, the mean of all rows."""

    centre: Floats
    counts: Floats
    means: Floats
    squares: Floats
    scatter: Floats | None

    @classmethod
    def of(cls, total: Sums, which: list[int]) -> "Classes":
        classes = [total[f"class/{k}"] for k in which]
        centre = reduce(add, classes).mean
        return cls(
            centre,
            np.array([moments.count for moments in classes]),
            np.array([moments.mean_from(centre) * (moments.count > 0) for moments in classes]),
            np.array([moments.squares for moments in classes]),
            total["rows"].scatter if "rows" in total else None,
        )

    @property
    def n_rows(self) -> float:
        return self.counts.sum()

    @property
    def deviations(self) -> Floats:
        """The class means less their own exact mean, which `centre` is only to a float's precision."""
        return self.means - self.counts @ self.means / self.n_rows

    def within(self) -> Floats:
        """The covariance within the classes."""
        assert self.scatter is not None
        squares = self.squares.sum(axis=0)
        within = self.scatter - (self.deviations.T * self.counts) @ self.deviations
        within *= np.outer(squares > 0, squares > 0)
        np.fill_diagonal(within, squares)
        return within / self.n_rows
