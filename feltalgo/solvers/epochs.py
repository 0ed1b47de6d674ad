"""The weights of SGDClassifier and the MLPs, and how scikit-learn trains them epoch by epoch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import JobError
from feltalgo.estimators.build import build, layer_attributes, layers_of
from feltalgo.jobs.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.rows.feature_order import places_in
from feltalgo.rows.schema import Schema
from feltalgo.tables.names import column_key

MAX_WEIGHTS = 15_000_000
_MOST_ROW_VISITS = 5_000_000
Epoch = Iterable[tuple[Floats, NDArray[Any]]]
"""Features and targets, in batches."""


def flat(tensors: Sequence[Floats]) -> Floats:
    return np.concatenate([np.ravel(tensor) for tensor in tensors])


class Network:
    """Its tensors are each layer's weights and intercepts in turn, and are those for the scaled target.

    SGDClassifier is a network with no hidden layer.
    """

    def __init__(self, job: Job, schema: Schema) -> None:
        self._job, self._schema = job, schema
        self.is_linear = job.name == "SGDClassifier"
        self.seed: int = job.params.get("random_state") or 0
        hidden = [] if self.is_linear else np.ravel(job.params.get("hidden_layer_sizes", 100)).tolist()
        sizes = [schema.n_features, *hidden, len(schema.classes) if len(schema.classes) > 2 else 1]
        self._shapes: list[tuple[int, ...]] = [
            shape for n_in, n_out in pairwise(sizes) for shape in ((n_in, n_out), (n_out,))
        ]
        if sum(np.prod(shape, dtype=float) for shape in self._shapes) > MAX_WEIGHTS:
            raise JobError(f"The model would have over {MAX_WEIGHTS:,} weights. Make it smaller.")

    def random_start(self) -> Floats:
        """Zeros, or the uniform start of Glorot and Bengio (2010), the same in whatever order the columns are."""
        if self.is_linear:
            return flat([np.zeros(shape) for shape in self._shapes])
        random, tensors = np.random.RandomState(self.seed), []
        for shape in self._shapes[::2]:
            reach = np.sqrt((2 if self._job.params.get("activation") == "logistic" else 6) / sum(shape))
            tensors += [random.uniform(-reach, reach, shape), random.uniform(-reach, reach, shape[1])]
        by_key = sorted(self._schema.columns, key=lambda column: column_key(column.name))
        order = places_in(self._schema, replace(self._schema, columns=tuple(by_key)))
        return flat([tensors[0][order], *tensors[1:]])

    def attributes(self, tensors: Sequence[Floats], rows_seen: float) -> dict[str, Any]:
        if self.is_linear:
            return {
                "coef_": np.ascontiguousarray(tensors[0].T),
                "intercept_": tensors[1],
                "t_": 1.0 + rows_seen,
            }
        return layer_attributes(tensors)

    def train(self, start: Floats, rows_seen: float, epochs: Iterator[Epoch]) -> tuple[list[Floats], int]:
        """The tensors after some epochs, and how many rows were visited. `rows_seen` are those of earlier rounds."""
        pieces = np.split(start, np.cumsum([np.prod(shape) for shape in self._shapes])[:-1])
        tensors = [piece.reshape(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
        estimator = build(self._job, self.attributes(tensors, rows_seen), self._schema)
        # With a number for its seed, every epoch would shuffle the rows alike.
        estimator.set_params(
            verbose=0, random_state=np.random.RandomState((self.seed + int(rows_seen)) % 2**32)
        )
        best, loss, epochs_without_gain, visits = np.inf, np.inf, 0, 0
        for epoch in islice(epochs, estimator.max_iter):
            for X, y in epoch:
                loss = self._train_once(estimator, X, y)
                visits += len(y)
            has_stalled = estimator.tol is not None and loss > best - estimator.tol
            epochs_without_gain = epochs_without_gain + 1 if has_stalled else 0
            best = min(best, loss)
            if epochs_without_gain > estimator.n_iter_no_change or visits >= _MOST_ROW_VISITS:
                break
        return [estimator.coef_.T, estimator.intercept_] if self.is_linear else layers_of(estimator), visits

    def _train_once(self, estimator: Any, X: Floats, y: NDArray[Any]) -> float:
        centre, spread = self._schema.target_scaling or (0, 1)
        y = estimator.classes_[y] if self._schema.classes else (y - centre) / spread
        try:
            estimator.partial_fit(X, y)
        except ValueError:
            remedy = 'Set "scale" in the job, or lower the learning rate.'
            raise JobError(f"Training {self._job.name} diverged. {remedy}") from None
        # SGDClassifier does not tell its loss, so the share of errors stands in for that.
        return float(np.mean(estimator.predict(X) != y)) if self.is_linear else estimator.loss_
