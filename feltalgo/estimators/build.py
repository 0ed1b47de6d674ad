"""A job's scikit-learn estimator, blank or fitted. Every private name of scikit-learn that we use is here."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import TableError
from feltalgo.jobs.job import Job
from feltalgo.jobs.parameters import logistic_alpha
from feltalgo.rows.labels import Label
from feltalgo.rows.schema import Schema

_RETIRING = ("penalty", "C", "alpha", "l1_ratio", "dual", "intercept_scaling", "n_jobs")
"""The parameters of LogisticRegression that differ between releases of scikit-learn."""
_SHARED_SOLVERS = ("lbfgs", "newton-cholesky")


def estimator_class(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def as_classes(labels: Sequence[Label]) -> NDArray[Any]:
    return np.array(labels, object if any(isinstance(label, str) for label in labels) else None)


def class_weights(given: Mapping[str, float], schema: Schema) -> dict[Label, float]:
    """The weight of each class, from a job's "class_weight", whose keys JSON has turned into text."""
    weights = dict.fromkeys(schema.classes, 1.0)
    for label, weight in given.items():
        if (position := schema.class_lookup.find(label)) >= 0:
            weights[schema.classes[position]] = weight
    return weights


def unknown_weighted_class(job: Job, schema: Schema) -> TableError | None:
    """The error for a "class_weight" that names a class which neither the schema nor the job lists."""
    given = job.params.get("class_weight")
    listed = Schema((), classes=(*schema.classes, *(c for c in job.classes if c not in schema.classes)))
    if (
        isinstance(given, dict)
        and not schema.others
        and min(map(listed.class_lookup.find, given), default=0) < 0
    ):
        return TableError(
            "'class_weight' names a class that is not here. Correct it, or list the \"classes\"."
        )
    return None


def blank(job: Job, schema: Schema) -> Any:
    """The estimator with the job's parameters, not yet fitted."""
    if job.plugin:
        return job.plugin.blank(schema)
    name = "Statistics" if job.model.task == "target" else job.name
    kind, params = estimator_class(f"{job.model.estimator_module}.{name}"), dict(job.params)
    if isinstance(params.get("class_weight"), dict):
        params["class_weight"] = class_weights(params["class_weight"], schema)
    if isinstance(params.get("hidden_layer_sizes"), list):
        params["hidden_layer_sizes"] = tuple(params["hidden_layer_sizes"])
    if job.model.task == "target":
        definition = job.values["model_definition"]
        is_list = isinstance(definition, list) or isinstance(definition["model_name"], list)
        params["statistics"] = job.names if is_list else job.names[0]
    if job.model.later_query == "loss":
        params = _for_this_release(job, params, kind().get_params())
    return kind(**params)


def build(job: Job, attributes: Mapping[str, Any], schema: Schema) -> Any:
    """The fitted estimator. It shares no array with `attributes`, since training it further writes to its own."""
    attributes = {
        name: value.copy() if isinstance(value, np.ndarray) else value for name, value in attributes.items()
    }
    if job.plugin:
        return job.plugin.build(attributes, schema)
    estimator = blank(job, schema)
    if job.name.startswith("MLP"):
        attributes = _network(attributes, schema)
    set_fitted(estimator, attributes, schema)
    if "alpha_" in attributes:  # Cross-validation chose it.
        estimator.alpha = float(attributes["alpha_"])
    if job.name in ("RidgeClassifier", "MLPClassifier"):
        binarizer = estimator_class("sklearn.preprocessing.LabelBinarizer")
        negative = -1 if job.name == "RidgeClassifier" else 0
        estimator._label_binarizer = binarizer(neg_label=negative).fit(estimator.classes_)
    if job.name == "LinearDiscriminantAnalysis":
        most = min(len(schema.classes) - 1, schema.n_features)
        estimator._max_components = estimator._n_features_out = job.params.get("n_components") or most
    if job.name == "PoissonRegressor":
        estimator._base_loss = estimator._get_loss()
    return estimator


def set_fitted(estimator: Any, attributes: Mapping[str, Any], schema: Schema) -> None:
    estimator.n_features_in_ = schema.n_features
    if schema.classes:
        estimator.classes_ = as_classes(schema.classes)
    vars(estimator).update(attributes)


def layer_attributes(tensors: Sequence[Any]) -> dict[str, Any]:
    """A network's weights and intercepts, layer by layer, under the names that its file has for them."""
    layers = range(len(tensors) // 2)
    return {
        f"{name}_{i}_": tensors[2 * i + k] for i in layers for k, name in enumerate(("coefs", "intercepts"))
    }


def layers_of(network: Any) -> list[Any]:
    return [tensor for layer in zip(network.coefs_, network.intercepts_, strict=True) for tensor in layer]


def _network(attributes: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    layers, n_classes = range(len(attributes) // 2), len(schema.classes)
    return {
        "coefs_": [attributes[f"coefs_{i}_"] for i in layers],
        "intercepts_": [attributes[f"intercepts_{i}_"] for i in layers],
        "n_layers_": len(layers) + 1,
        "n_outputs_": n_classes if n_classes > 2 else 1,
        "out_activation_": {0: "identity", 2: "logistic"}.get(n_classes, "softmax"),
        "n_iter_": 0,
        "t_": 0,
        "loss_curve_": [],
        "best_loss_": np.inf,
        "_no_improvement_count": 0,
    }


def _for_this_release(job: Job, params: dict[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """A logistic or Poisson job's parameters as the installed scikit-learn spells them."""
    is_new = known["solver"] == "auto"
    older_solvers = (*_SHARED_SOLVERS, "newton-cg", "sag", "saga") if "C" in known else _SHARED_SOLVERS
    if not is_new and params.get("solver") not in older_solvers:
        params.pop("solver", None)
    if job.name == "PoissonRegressor":
        return {name: value for name, value in params.items() if name != "l1_ratio"}
    alpha = logistic_alpha(params)
    given_c = params.get("C") if isinstance(params.get("C"), int | float) else None
    strength = {"alpha": alpha} if "alpha" in known else {"C": (given_c or 1 / alpha) if alpha else np.inf}
    return {name: value for name, value in params.items() if name not in _RETIRING} | strength
