"""SGDClassifier and the MLPs, by federated averaging.

From a random start, sites with different classes pull apart, and averaging takes dozens of rounds to
mend that. So where it may, the analyst first asks for moments, and trains the common start on made-up
rows that have them.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from itertools import count, pairwise
from typing import Any

import numpy as np

from feltalgo.documents import (
    BOOLEAN,
    FRACTION,
    NOT_NEGATIVE,
    NULL,
    POSITIVE,
    list_of,
    object_of,
    one_of,
    whole,
)
from feltalgo.errors import JobError
from feltalgo.learners.averaging import average, flat, measurements, weigh
from feltalgo.learners.base import COUNT, N_JOBS, SEED, VERBOSE, Batch, Fit, Learner, Request, Rows, Step
from feltalgo.learners.classifiers import Classes, class_moments, class_weights
from feltalgo.learners.moments import Moments
from feltalgo.learners.sampling import gaussian, share
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import as_classes
from feltalgo.rows.schema import Schema

MAX_WEIGHTS = 30_000_000
_CELLS_IN_MEMORY = 24_000_000
_ROW_VISITS = 5_000_000
_MOMENTS = {"moments": True}
_EPOCHS = {
    "alpha": NOT_NEGATIVE,
    "max_iter": COUNT,
    "tol": NOT_NEGATIVE | NULL,
    "n_iter_no_change": COUNT,
    "shuffle": BOOLEAN,
    "random_state": SEED,
    "power_t": NOT_NEGATIVE,
    "verbose": VERBOSE,
    "warm_start": BOOLEAN,
    "early_stopping": one_of(False),
}


class Averaged(Learner):
    job_options = frozenset(["weighting"])
    rounds = 5
    scale = True
    any_order = True
    narrow: bool
    later_epochs: int
    """From a trained start, a site that goes on for long only drifts away from the others."""

    @abstractmethod
    def shapes(self, schema: Schema) -> list[tuple[int, ...]]:
        """Of the weights. The first has a row for each feature."""

    @abstractmethod
    def random_start(self, schema: Schema) -> list[Floats]: ...

    @abstractmethod
    def attributes(self, tensors: list[Floats], rows_seen: float) -> dict[str, Any]: ...

    @abstractmethod
    def tensors(self, estimator: Any) -> list[Floats]: ...

    @abstractmethod
    def epoch(self, estimator: Any, batch: Batch) -> float:
        """Train once on some rows, and return the loss."""

    def first_request(self, rounds: int, *, classes_differ: bool) -> Request | None:
        return Request(_MOMENTS) if rounds > 1 or classes_differ else None

    def sends_only_moments(self, request: Request | None) -> bool:
        return request is not None and request.values == _MOMENTS

    def contribute(self, rows: Rows, step: Step) -> Sums:
        if self.sends_only_moments(step.request):
            return self._moments(rows, step.schema)
        start = self._start(step)
        seen = step.request.values["rows_seen"] if step.request else 0
        sample, shares = share(rows, _CELLS_IN_MEMORY)
        sizes = {0: len(sample.y)}

        def samples() -> Iterator[Batch]:
            nonlocal sample
            for turn in count(1):
                yield sample
                if shares > 1:
                    del sample
                    sample = share(rows, _CELLS_IN_MEMORY, shares=shares, which=turn % shares)[0]
                    sizes[turn % shares] = len(sample.y)

        epochs = self.later_epochs if step.request else 10**9
        tensors, visits = self._train(start, seen, samples(), shares, epochs, step.schema)
        shared = weigh(tensors, start, sum(sizes.values()), equal=self.job.equal_weights, narrow=self.narrow)
        return {**shared, "rows_seen": visits}

    def finish(self, total: Sums, step: Step) -> Fit:
        if self.sends_only_moments(step.request):
            made_up = self._made_up(total, step.schema)
            tensors, seen = self._train(flat(self.random_start(step.schema)), 0, made_up, 1, 40, step.schema)
            report: dict[str, Any] = {"start": "trained on made-up rows with the pooled moments"}
        else:
            tensors, start = average(total), self._start(step)
            seen = total["rows_seen"] + (step.request.values["rows_seen"] if step.request else 0)
            report = dict(step.memo or {})
            if len(start):
                report["measurements"] = [*report.get("measurements", []), measurements(total, start)]
        return Fit(
            self.attributes(tensors, seen), report, Request({"rows_seen": seen}, flat(tensors)), report
        )

    def _start(self, step: Step) -> Floats:
        if sum(np.prod(shape, dtype=float) for shape in self.shapes(step.schema)) > MAX_WEIGHTS:
            raise JobError(f"The model would have over {MAX_WEIGHTS:,} weights. Make it smaller.")
        return step.request.weights if step.request else flat(self.random_start(step.schema))

    def _train(
        self, start: Floats, seen: float, samples: Iterator[Batch], shares: int, epochs: int, schema: Schema
    ) -> tuple[list[Floats], int]:
        """The new weights, and how many rows were visited. An epoch is one of each of the `shares`."""
        shapes = self.shapes(schema)
        pieces = np.split(start.copy(), np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        tensors = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        estimator = self.build(self.attributes(tensors, seen), schema)
        # With a number for its seed, every epoch would shuffle the rows alike.
        random = np.random.RandomState((self.params.get("random_state") or 0) + int(seen) & 0xFFFFFFFF)
        estimator.set_params(verbose=0, random_state=random)
        best, patience, visits = np.inf, 0, 0
        for _ in range(min(epochs, estimator.max_iter)):
            loss = 0.0
            for _ in range(shares):
                X, y, _ = next(samples)
                y = estimator.classes_[y] if schema.classes else y
                try:
                    loss += self.epoch(estimator, Batch(X, y)) / shares
                except ValueError:
                    raise JobError(
                        f'Training {self.name} diverged. Set "scale" in the job, or lower the learning rate.'
                    ) from None
                visits += len(y)
                del X, y
            patience = patience + 1 if estimator.tol is not None and loss > best - estimator.tol else 0
            best = min(best, loss)
            if patience > estimator.n_iter_no_change or visits >= _ROW_VISITS:
                break
        return self.tensors(estimator), visits

    def _moments(self, rows: Rows, schema: Schema) -> Sums:
        if not schema.classes:
            return {"rows": sum((Moments.of(X, y) for X, y, _ in rows), Moments.empty(schema.n_features + 1))}
        by_class = len(schema.classes) * schema.n_features**2 <= 2_000_000
        return class_moments(rows, schema, products=not by_class, products_by_class=by_class)

    def _made_up(self, total: Sums, schema: Schema) -> Iterator[Batch]:
        """New rows for each epoch, so that there is nothing to learn by heart."""
        random, n_rows = np.random.default_rng(self.params.get("random_state") or 0), 10_000
        if not schema.classes:
            for table in gaussian(total["rows"], n_rows, random):
                yield Batch(table[:, :-1], table[:, -1])
        groups = [total[f"class/{k}"] for k in range(len(schema.classes))]
        if "rows" in total:
            within = Classes.of(total, list(range(len(groups)))).within()
            groups = [
                Moments(group.count, group.origin, group.offset, within * group.count) for group in groups
            ]
        n_all = sum(group.count for group in groups)
        sources = {
            k: gaussian(g, int(n_rows * g.count / n_all) + 1, random) for k, g in enumerate(groups) if g.count
        }
        while True:
            tables = {k: next(source) for k, source in sources.items()}
            yield Batch(
                np.vstack(list(tables.values())), np.repeat(list(tables), [len(t) for t in tables.values()])
            )


class SGDClassifier(Averaged):
    estimator = "sklearn.linear_model.SGDClassifier"
    task = "classification"
    narrow = False  # On unscaled columns its weights are huge.
    later_epochs = 2
    parameters = _EPOCHS | {
        "loss": one_of(
            "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", "squared_error", "huber"
        ),
        "penalty": one_of("l2", "l1", "elasticnet", None),
        "l1_ratio": FRACTION,
        "fit_intercept": BOOLEAN,
        "epsilon": NOT_NEGATIVE,
        "learning_rate": one_of("optimal", "constant", "invscaling"),
        "eta0": POSITIVE,
        "class_weight": object_of(POSITIVE) | NULL,
        "average": one_of(False),
        "n_jobs": N_JOBS,
    }

    def shapes(self, schema: Schema) -> list[tuple[int, ...]]:
        return [(schema.n_features, _n_outputs(schema)), (_n_outputs(schema),)]

    def random_start(self, schema: Schema) -> list[Floats]:
        if self.params.get("alpha") == 0 and self.params.get("learning_rate", "optimal") == "optimal":
            raise JobError(
                "'alpha' must be above 0 with the 'learning_rate' \"optimal\". Change one of them."
            )
        return [np.zeros(shape) for shape in self.shapes(schema)]

    def attributes(self, tensors: list[Floats], rows_seen: float) -> dict[str, Any]:
        return {"coef_": np.ascontiguousarray(tensors[0].T), "intercept_": tensors[1], "t_": 1.0 + rows_seen}

    def tensors(self, estimator: Any) -> list[Floats]:
        return [estimator.coef_.T, estimator.intercept_]

    def epoch(self, estimator: Any, batch: Batch) -> float:
        # It does not tell its loss, so the share of errors stands in for that.
        return float(np.mean(estimator.partial_fit(batch.X, batch.y).predict(batch.X) != batch.y))

    def blank(self, schema: Schema, **params: Any) -> Any:
        given = self.params.get("class_weight")
        return super().blank(schema, class_weight=given and class_weights(given, schema), **params)


class MLPRegressor(Averaged):
    estimator = "sklearn.neural_network.MLPRegressor"
    task: Any = "regression"
    narrow = True
    later_epochs = 20
    parameters = _EPOCHS | {
        "hidden_layer_sizes": list_of(whole(1, 100_000), most=64) | whole(1, 100_000),
        "activation": one_of("relu", "tanh", "logistic", "identity"),
        "solver": one_of("adam", "sgd"),
        "batch_size": COUNT | one_of("auto"),
        "learning_rate": one_of("constant", "invscaling"),
        "learning_rate_init": POSITIVE,
        "momentum": FRACTION,
        "nesterovs_momentum": BOOLEAN,
        "beta_1": FRACTION,
        "beta_2": FRACTION,
        "epsilon": POSITIVE,
        "tol": NOT_NEGATIVE,
    }

    def shapes(self, schema: Schema) -> list[tuple[int, ...]]:
        sizes = [
            schema.n_features,
            *np.ravel(self.params.get("hidden_layer_sizes", 100)).tolist(),
            _n_outputs(schema),
        ]
        return [shape for n_in, n_out in pairwise(sizes) for shape in ((n_in, n_out), (n_out,))]

    def random_start(self, schema: Schema) -> list[Floats]:
        """Glorot's uniform start, the same at every site in whatever order it has the columns."""
        random, tensors = np.random.RandomState(self.params.get("random_state") or 0), []
        for shape in self.shapes(schema)[::2]:
            reach = np.sqrt((2 if self.params.get("activation") == "logistic" else 6) / sum(shape))
            tensors += [random.uniform(-reach, reach, shape), random.uniform(-reach, reach, shape[1])]
        return [tensors[0][schema.features_in(schema.by_key())], *tensors[1:]]

    def attributes(self, tensors: list[Floats], rows_seen: float) -> dict[str, Any]:
        return {f"{('coefs', 'intercepts')[i % 2]}_{i // 2}_": tensor for i, tensor in enumerate(tensors)}

    def tensors(self, estimator: Any) -> list[Floats]:
        return [
            tensor for layer in zip(estimator.coefs_, estimator.intercepts_, strict=True) for tensor in layer
        ]

    def epoch(self, estimator: Any, batch: Batch) -> float:
        return estimator.partial_fit(batch.X, batch.y).loss_

    def blank(self, schema: Schema, **params: Any) -> Any:
        sizes = self.params.get("hidden_layer_sizes", (100,))
        return super().blank(
            schema, hidden_layer_sizes=sizes if isinstance(sizes, int) else tuple(sizes), **params
        )

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        layers = range(len(attributes) // 2)
        fitted = {
            "coefs_": [attributes[f"coefs_{i}_"] for i in layers],
            "intercepts_": [attributes[f"intercepts_{i}_"] for i in layers],
            "n_layers_": len(layers) + 1,
            "n_outputs_": _n_outputs(schema),
            "out_activation_": {0: "identity", 2: "logistic"}.get(len(schema.classes), "softmax"),
        }
        training = {
            "n_iter_": 0,
            "t_": 0,
            "loss_curve_": [],
            "best_loss_": np.inf,
            "_no_improvement_count": 0,
        }
        return super().build(fitted | training, schema)


class MLPClassifier(MLPRegressor):
    estimator = "sklearn.neural_network.MLPClassifier"
    task = "classification"

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        from sklearn.preprocessing import LabelBinarizer

        estimator = super().build(attributes, schema)
        estimator._label_binarizer = LabelBinarizer().fit(as_classes(schema.classes))
        return estimator


def _n_outputs(schema: Schema) -> int:
    return len(schema.classes) if len(schema.classes) > 2 else 1
