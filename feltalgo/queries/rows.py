"""A site's rows on a schema, for the queries of the trusted level."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Source
from feltalgo.rows.encoding import Encoding, distinct_labels
from feltalgo.rows.folds import fold_of
from feltalgo.rows.one_hot import batches
from feltalgo.rows.schema import Schema
from feltalgo.sums.sampling import Sampler


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows. It unpacks as `X, y, fold`."""

    X: Any
    """A float matrix, or a OneHot for a query that takes one."""
    y: NDArray[Any]
    """Numbers, or positions in the schema's classes. Zeros where the job has no target."""
    fold: NDArray[np.int64] | None = None
    roles: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The job's "weight", "offset" and "time" columns as numbers, and its "group" as labels."""

    def __getitem__(self, index: Any) -> Any:
        return (self.X, self.y, self.fold)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X, self.y, self.fold))


Rows = Iterable[Batch]
"""A site's rows, in batches. Each loop over them reads the table again."""


@dataclass(frozen=True)
class EncodedRows:
    source: Source
    schema: Schema
    unseen: bool = False
    keep_gaps: bool = False
    one_hot: bool = False
    """Whether many levels may come as a OneHot."""
    folds: bool = False

    def __iter__(self) -> Iterator[Batch]:
        schema = self.schema
        encoding = Encoding(schema, self.source.label, unseen=self.unseen, keep_gaps=self.keep_gaps)
        is_compact = self.one_hot and schema.n_features > 32 + 2 * len(schema.columns)
        for cells, positions in self.source.blocks():
            roles = {role: self._role(role, cells[:, i]) for role, i in self.source.roles.items()}
            y = roles.pop("target", np.zeros(len(cells)))
            for rows in [slice(None)] if is_compact else batches(len(cells), schema.n_features):
                yield Batch(
                    encoding.one_hot(cells) if is_compact else encoding.dense(cells[rows]),
                    y[rows],
                    fold_of(positions[rows]) if self.folds else None,
                    {role: values[rows] for role, values in roles.items()},
                )

    def _role(self, role: str, cells: Floats) -> NDArray[Any]:
        label = partial(self.source.label, self.source.roles[role])
        if role == "group":
            labels, held = distinct_labels(cells, label)
            return np.array(labels, object)[held]
        if role == "target" and self.schema.classes:
            labels, held = distinct_labels(cells, label)
            return self.schema.class_positions(labels)[held]
        return cells


def sample(rows: Rows, schema: Schema, max_cells: int) -> tuple[Batch, int]:
    """Rows from all over a table, all of them if they fit in `max_cells`, and how many the table has."""
    max_rows = max_cells / (schema.n_features + 4)
    features, targets = Sampler(max_rows, schema.n_features), Sampler(max_rows, 1)
    for batch in rows:
        features.add(np.asarray(batch.X))
        targets.add(batch.y[:, None])  # Both draw the same lots.
    y = targets.rows()[:, 0]
    return Batch(features.rows(), y.astype(np.int64) if schema.classes else y), features.n_rows
