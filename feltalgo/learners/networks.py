"""SGDClassifier and the MLPs: their weights, and how scikit-learn trains them for an epoch."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from feltalgo.documents import (
    BOOLEAN,
    FRACTION,
    NOT_NEGATIVE,
    NULL,
    POSITIVE,
    Rule,
    list_of,
    object_of,
    one_of,
    whole,
)
from feltalgo.errors import JobError
from feltalgo.learners.base import COUNT, N_JOBS, SEED, VERBOSE, Batch
from feltalgo.learners.by_class import class_weights
from feltalgo.learners.epochs import Epochs
from feltalgo.learners.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import as_classes
from feltalgo.rows.schema import Schema

_BELOW_ONE = Rule("a number from 0 to below 1", lambda v: FRACTION.holds(v) and v < 1)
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
    "validation_fraction": FRACTION,
}


class SGDClassifier(Epochs):
    estimator = "sklearn.linear_model.SGDClassifier"
    task = "classification"
    narrow = False  # On unscaled columns its weights are huge.
    later_epochs = 1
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

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if self.params.get("alpha") == 0 and self.params.get("learning_rate", "optimal") == "optimal":
            raise JobError(
                "'alpha' must be above 0 with the 'learning_rate' \"optimal\". Change one of them."
            )

    def shapes(self, schema: Schema) -> list[tuple[int, ...]]:
        return [(schema.n_features, _n_outputs(schema)), (_n_outputs(schema),)]

    def random_start(self, schema: Schema) -> list[Floats]:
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


class MLPRegressor(Epochs):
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
        "max_fun": COUNT,
        "loss": one_of("squared_error"),
        "momentum": FRACTION,
        "nesterovs_momentum": BOOLEAN,
        "beta_1": _BELOW_ONE,
        "beta_2": _BELOW_ONE,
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
    parameters = {key: rule for key, rule in MLPRegressor.parameters.items() if key != "loss"}

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        from sklearn.preprocessing import LabelBinarizer

        estimator = super().build(attributes, schema)
        estimator._label_binarizer = LabelBinarizer().fit(as_classes(schema.classes))
        return estimator


def _n_outputs(schema: Schema) -> int:
    return len(schema.classes) if len(schema.classes) > 2 else 1
