"""Whole moments of parts of the rows: of each fold, or of each class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feltalgo.queries.base import Query, Source
from feltalgo.queries.moments import ClassMoments
from feltalgo.queries.rows import Batch, EncodedRows
from feltalgo.rows.folds import N_FOLDS
from feltalgo.rows.one_hot import select
from feltalgo.rows.schema import Schema
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments

_MOST_VALUES_BY_CLASS = 2_000_000


class Folds(Query):
    """The moments of the features and the target in each fold, for cross-validation."""

    scaled_afterwards = True

    def answer(self, source: Source, schema: Schema) -> Sums:
        rows = EncodedRows(source, schema, one_hot=True, folds=True)
        folds = _by_group(rows, N_FOLDS, lambda batch: batch.fold, with_target=True)
        return {f"rows/{k}": moments for k, moments in enumerate(folds)}


class Start(Query):
    """The moments from which the analyst trains a network's common start: each class's own, if they are few."""

    scaled_afterwards = True

    def answer(self, source: Source, schema: Schema) -> Sums:
        if not schema.classes:
            return {"rows": source.moments(schema, with_target=True)}
        if len(schema.classes) * schema.n_features**2 > _MOST_VALUES_BY_CLASS:
            return ClassMoments(self.job, None).answer(source, schema)
        rows = EncodedRows(source, schema, one_hot=True)
        classes = _by_group(rows, len(schema.classes), lambda batch: batch.y, with_target=False)
        return {f"class/{k}": moments for k, moments in enumerate(classes)}


def _by_group(
    rows: EncodedRows, n_groups: int, group: Callable[[Batch], Any], *, with_target: bool
) -> list[Moments]:
    totals = [Moments.empty(rows.schema.n_features + (1 if with_target else 0))] * n_groups
    for batch in rows:
        groups = group(batch)
        for k in np.unique(groups).tolist():
            members = groups == k
            X = select(batch.X, members)
            totals[k] += Moments.of(X, batch.y[members]) if with_target else Moments.of(X)
    return totals
