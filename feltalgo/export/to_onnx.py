"""A model as an ONNX graph in double precision, from raw columns to the prediction.

Each estimator's function here repeats what scikit-learn computes from the same fitted attributes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from sklearn import linear_model
from sklearn.base import is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import NearestCentroid
from sklearn.neural_network import MLPClassifier, MLPRegressor

from feltalgo.errors import FeltError
from feltalgo.export.spellings import number_spellings, text_spellings
from feltalgo.models.features import is_text
from feltalgo.models.standalone import Model
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8
_DOUBLE, _STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING


class _Graph:
    """A graph being built. The names of inner values start with a space, so none is a column's."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="feltalgo")

    def input(self, name: str, kind: int, *width: int) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its result's name. An input is such a name, or a constant."""
        result = f" {len(self.proto.node)}"
        names = []
        for position, value in enumerate(inputs):
            if isinstance(value, str):
                names.append(value)
            else:
                constant = numpy_helper.from_array(np.asarray(value), f"{result}.{position}")
                self.proto.initializer.append(constant)
                names.append(constant.name)
        self.proto.node.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def output(self, name: str, value: str, kind: int, *width: int) -> None:
        while any(column.name == name for column in self.proto.input):
            name += "_"
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))


def dumps(model: Model) -> bytes:
    graph, schema, estimator = _Graph(), model.schema, model.final_step()
    # A subclass may predict in another way, so only these very classes are known.
    if type(estimator) not in _WRITERS:
        raise FeltError(f"{type(estimator).__name__} has no ONNX form. Export it as JSON or skops.")
    X = graph.input("X", _DOUBLE, schema.n_features) if model.is_bare else _features(graph, schema)
    scores = _WRITERS[type(estimator)](graph, estimator, X)
    if is_classifier(estimator):
        _add_class_outputs(graph, estimator, X, scores)
    elif is_regressor(estimator):
        graph.output("prediction", graph.op("Reshape", scores, [-1]), _DOUBLE)
    else:
        graph.output("components", scores, _DOUBLE, estimator.n_components_)
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    made = helper.make_model(
        graph.proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="feltalgo"
    )
    helper.set_model_props(made, {f"column {i}": name for i, name in enumerate(schema.names)})
    return made.SerializeToString()


def _features(graph: _Graph, schema: Schema) -> str:
    """Add an input for each raw column, and return the filled, one-hot coded and scaled features."""
    blocks = []
    for i, column in enumerate(schema.columns):
        kind = _STRING if is_text(column) else _DOUBLE
        cells = graph.op("Unsqueeze", graph.input(column.name, kind), [1])
        if column.kind != "category":
            blocks.append(_filled(graph, cells, column.fill))
        elif schema.coded_levels(column):
            find = _positions_of_text if is_text(column) else _positions_of_numbers
            coded = [column.levels.index(level) for level in schema.coded_levels(column)]
            is_level = graph.op("Equal", find(graph, cells, schema, i), coded)
            blocks.append(graph.op("Cast", is_level, to=_DOUBLE))
    X = graph.op("Concat", *blocks, axis=1)
    if not schema.scaling:
        return X
    centres, spreads = schema.scaling
    return graph.op("Div", graph.op("Sub", X, centres), spreads)


def _filled(graph: _Graph, cells: str, fill: float | None) -> str:
    if fill is None:
        return cells
    return graph.op("Where", graph.op("IsNaN", cells), float(fill), cells)


def _positions_of_text(graph: _Graph, cells: str, schema: Schema, i: int) -> str:
    """Each cell's position among the levels of column i, or -1."""
    positions = text_spellings(schema, i)
    return graph.op(
        "LabelEncoder",
        cells,
        domain="ai.onnx.ml",
        keys_strings=list(positions),
        values_int64s=list(positions.values()),
        default_int64=-1,
    )


def _positions_of_numbers(graph: _Graph, cells: str, schema: Schema, i: int) -> str:
    """The same for numbers, which this opset's LabelEncoder takes only in single precision."""
    levels, positions = schema.columns[i].levels, number_spellings(schema, i)
    # NaN equals no cell. It stands first so that there is always something to compare with.
    matches = graph.op("Equal", cells, [np.nan, *positions])
    found = graph.op("ReduceMax", graph.op("Where", matches, [-1, *positions.values()], -1), [1])
    if None not in levels:
        return found
    return graph.op("Where", graph.op("IsNaN", cells), levels.index(None), found)


def _add_class_outputs(graph: _Graph, estimator: Any, X: str, scores: str) -> None:
    """`scores` has a column for each class."""
    classes, deciding = estimator.classes_, scores
    if isinstance(estimator, NearestCentroid) and np.allclose(estimator.class_prior_, 1 / len(classes)):
        # With equal priors scikit-learn predicts by plain distance, though its probabilities use the spreads.
        deciding = _nearness(graph, estimator, X, np.ones(1))
    best = graph.op("ArgMax", deciding, axis=1, keepdims=0)
    kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
    graph.output("prediction", graph.op("Gather", classes, best), kind)
    if not hasattr(estimator, "predict_proba"):
        return
    if isinstance(estimator, linear_model.SGDClassifier):
        probabilities = _one_against_the_rest(graph, scores, estimator.loss)
    else:
        probabilities = graph.op("Softmax", scores)
    graph.output("probabilities", probabilities, _DOUBLE, len(classes))


def _one_against_the_rest(graph: _Graph, scores: str, loss: str) -> str:
    """SGDClassifier's probabilities. If every class is ruled out, all are equally likely."""
    if loss == "log_loss":
        shares = _logistic(graph, scores)
    else:
        shares = graph.op("Add", graph.op("Clip", scores, -1.0, 1.0), 1.0)
    all_ruled_out = graph.op("Equal", graph.op("ReduceSum", shares, [1]), 0.0)
    shares = graph.op("Where", all_ruled_out, 1.0, shares)
    return graph.op("Div", shares, graph.op("ReduceSum", shares, [1]))


def _affine(graph: _Graph, X: str, coef: Floats, intercept: Floats | float) -> str:
    """X @ coef.T + intercept, with a column for each row of `coef`."""
    return graph.op("Add", graph.op("MatMul", X, np.atleast_2d(coef).T), np.asarray(intercept, float))


def _logistic(graph: _Graph, values: str) -> str:
    return graph.op("Div", 1.0, graph.op("Add", graph.op("Exp", graph.op("Neg", values)), 1.0))


def _linear(graph: _Graph, estimator: Any, X: str) -> str:
    return _affine(graph, X, estimator.coef_, estimator.intercept_)


def _log_linear(graph: _Graph, estimator: Any, X: str) -> str:
    return graph.op("Exp", _linear(graph, estimator, X))


def _score_for_each_class(graph: _Graph, estimator: Any, scores: str) -> str:
    """A model of two classes has one score s. It becomes 0 and s, or for SGD's probabilities -s and s."""
    if len(estimator.classes_) > 2:
        return scores
    first = -1.0 if isinstance(estimator, linear_model.SGDClassifier) else 0.0
    return graph.op("Mul", scores, [first, 1.0])


def _linear_classifier(graph: _Graph, estimator: Any, X: str) -> str:
    return _score_for_each_class(graph, estimator, _linear(graph, estimator, X))


def _nearness(graph: _Graph, estimator: NearestCentroid, X: str, spreads: Floats) -> str:
    """2 log(prior) - |(x - centroid) / spreads|^2, less a term that all classes share."""
    centroids = estimator.centroids_
    centre = centroids.mean(axis=0)
    coef = 2 * (centroids - centre) / np.where(spreads > 0, spreads, 1) ** 2
    intercept = 2 * np.log(estimator.class_prior_) - (coef * (centroids + centre)).sum(axis=1) / 2
    return _affine(graph, X, coef, intercept)


def _nearest_centroid(graph: _Graph, estimator: NearestCentroid, X: str) -> str:
    return _nearness(graph, estimator, X, estimator.within_class_std_dev_)


def _gaussian_bayes(graph: _Graph, estimator: GaussianNB, X: str) -> str:
    """log(prior) - sum(log(2 pi var) + (x - theta)^2 / var) / 2, for each class."""
    deviations = graph.op("Sub", graph.op("Unsqueeze", X, [1]), estimator.theta_)
    terms = graph.op("Div", graph.op("Mul", deviations, deviations), 2 * estimator.var_)
    constants = np.log(estimator.class_prior_) - np.log(2 * np.pi * estimator.var_).sum(axis=1) / 2
    return graph.op("Sub", constants, graph.op("ReduceSum", terms, [2], keepdims=0))


def _multinomial_bayes(graph: _Graph, estimator: MultinomialNB, X: str) -> str:
    return _affine(graph, X, estimator.feature_log_prob_, estimator.class_log_prior_)


def _activated(graph: _Graph, values: str, activation: str) -> str:
    if activation == "logistic":
        return _logistic(graph, values)
    operators = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh", "exp": "Exp"}
    return graph.op(operators[activation], values)


def _network(graph: _Graph, estimator: Any, X: str) -> str:
    """The last layer's values, before its activation."""
    values = X
    for coef, intercept in zip(estimator.coefs_[:-1], estimator.intercepts_[:-1], strict=True):
        values = _activated(graph, _affine(graph, values, coef.T, intercept), estimator.activation)
    return _affine(graph, values, estimator.coefs_[-1].T, estimator.intercepts_[-1])


def _network_regressor(graph: _Graph, estimator: MLPRegressor, X: str) -> str:
    return _activated(graph, _network(graph, estimator, X), estimator.out_activation_)


def _network_classifier(graph: _Graph, estimator: MLPClassifier, X: str) -> str:
    return _score_for_each_class(graph, estimator, _network(graph, estimator, X))


def _components(graph: _Graph, estimator: PCA, X: str) -> str:
    components = graph.op("MatMul", graph.op("Sub", X, estimator.mean_), estimator.components_.T)
    if not estimator.whiten:
        return components
    spreads = np.maximum(np.sqrt(estimator.explained_variance_), np.finfo(float).eps)
    return graph.op("Div", components, spreads)


# Each adds an estimator to the graph, and returns its prediction, its classes' scores or its components.
_WRITERS: dict[type, Callable[[_Graph, Any, str], str]] = {
    linear_model.LinearRegression: _linear,
    linear_model.Ridge: _linear,
    linear_model.Lasso: _linear,
    linear_model.ElasticNet: _linear,
    linear_model.LassoLars: _linear,
    linear_model.PoissonRegressor: _log_linear,
    linear_model.LogisticRegression: _linear_classifier,
    linear_model.RidgeClassifier: _linear_classifier,
    linear_model.SGDClassifier: _linear_classifier,
    LinearDiscriminantAnalysis: _linear_classifier,
    NearestCentroid: _nearest_centroid,
    GaussianNB: _gaussian_bayes,
    MultinomialNB: _multinomial_bayes,
    MLPRegressor: _network_regressor,
    MLPClassifier: _network_classifier,
    PCA: _components,
}
