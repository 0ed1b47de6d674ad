"""A site's step of federated averaging (McMahan and others, 2017): train from a common start, and add the weights."""

from collections.abc import Iterator, Sequence

import numpy as np

from feltalgo.errors import TableError
from feltalgo.estimators.build import unknown_weighted_class
from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Query, Request, Source
from feltalgo.queries.rows import Batch, EncodedRows, sample
from feltalgo.rows.schema import Schema
from feltalgo.solvers.epochs import Epoch, Network, flat
from feltalgo.sums.layout import Sums, Tensor

_CELLS_IN_MEMORY = 26_000_000
# Any equal weight gives the same average. A large one uses more of the narrow ring's bits.
_EQUAL_WEIGHT = 1 << 14


def share_of_average(
    tensors: Sequence[Floats], start: Floats, n_rows: int, *, equal: bool, narrow: bool = False
) -> Sums:
    """The tensors times the site's weight, and how far they moved. The first has a row for each feature."""
    weight = _EQUAL_WEIGHT if equal and n_rows else n_rows
    norm = float(np.linalg.norm(flat(tensors) - start))
    shares = {f"tensor/{i}": Tensor(weight * np.asarray(t), i == 0, narrow) for i, t in enumerate(tensors)}
    # The norm's moments would be taken for the features' if they were sent as Moments.
    return shares | {"weight": [weight, weight**2], "norm": [weight * norm, weight * norm**2]}


class LocalTraining(Query):
    """The request has the start, and tells how many rows that has seen. Without one the start is random."""

    def obstacle(self, schema: Schema) -> TableError | None:
        return super().obstacle(schema) or unknown_weighted_class(self.job, schema)

    def answer(self, source: Source, schema: Schema) -> Sums:
        network, rows = Network(self.job, schema), EncodedRows(source, schema)
        start = self.request or Request({"rows_seen": 0}, network.random_start())
        held, n_rows = sample(rows, schema, _CELLS_IN_MEMORY)

        def epoch() -> Iterator[tuple[Floats, np.ndarray]]:
            # A table too large for memory is streamed. It may be sorted, so each epoch ends on the sample.
            if len(held.y) < n_rows:
                yield from ((batch.X, batch.y) for batch in rows)
            yield held.X, held.y

        epochs: Iterator[Epoch] = (epoch() for _ in range(self._most_epochs(network, held, schema)))
        tensors, visits = network.train(start.weights, start.values["rows_seen"], epochs)
        # On unscaled columns SGDClassifier's weights are too large for the narrow ring.
        share = share_of_average(
            tensors, start.weights, n_rows, equal=self.job.equal_weights, narrow=not network.is_linear
        )
        return {**share, "rows_seen": visits}

    def _most_epochs(self, network: Network, rows: Batch, schema: Schema) -> int:
        if not len(rows.y):
            return 0
        if self.request is None:
            return 10**9
        # From a trained start, a site that goes on for long only drifts away from the others. One whose rows are
        # unlike theirs would soon forget them.
        if network.is_linear:
            return 1
        return 2 if _is_skewed(rows, schema) else 20


def _is_skewed(rows: Batch, schema: Schema) -> bool:
    if schema.classes:
        return len(np.unique(rows.y)) < len(schema.classes)
    centre, spread = schema.target_scaling or (rows.y.mean(), 0)
    return bool(abs(rows.y.mean() - centre) > spread / 2 or rows.y.std() < spread / 2)
