"""A site's rows as a learner takes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import quoted
from feltalgo.jobs.site import Site
from feltalgo.learners.base import Batch
from feltalgo.rows.labels import Lookup
from feltalgo.rows.schema import Schema, Unlisted, positions_in


@dataclass(frozen=True)
class SiteRows:
    """`schema` has the columns of the site's selection, in its order."""

    site: Site
    schema: Schema
    unseen: bool = False
    keep_gaps: bool = False
    one_hot: bool = False
    """Whether many levels may come as a OneHot."""

    def __iter__(self) -> Iterator[Batch]:
        schema, label = self.schema, self.site.cells.label
        classes = Lookup(schema.classes)
        compact = self.one_hot and schema.n_features > 32 + 2 * len(schema.columns)
        for block, folds in self.site.blocks([column.fill for column in schema.columns]):
            y: NDArray[Any] = np.zeros(len(block)) if schema.target is None else block[:, -1]
            if schema.classes:
                y = positions_in(classes, y, partial(label, len(schema.columns)))
                if y.min() < 0:
                    remedy = (
                        "Score it on other sites." if self.unseen else 'List all under "classes" in the job.'
                    )
                    raise Unlisted(
                        f"Column {quoted(schema.target)} has a class that the model does not. {remedy}"
                    )
            if compact:
                yield Batch(schema.one_hot(block, label), y, folds)
                continue
            for rows in schema.batches(len(block)):
                X = schema.encode(block[rows], label, unseen=self.unseen, keep_gaps=self.keep_gaps)
                yield Batch(X, y[rows], None if folds is None else folds[rows])
