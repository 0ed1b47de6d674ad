"""A model as an ONNX graph in double precision, from raw columns to the prediction."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.base import is_classifier
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import NearestCentroid

from feltalgo.errors import FeltError
from feltalgo.models.features import is_text
from feltalgo.models.standalone import Model
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Column, Schema
from feltalgo.tables.values import GAPS

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8
_DOUBLE, _STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING


class _Graph:
    """Inner values have names that start with a space, as no column's does."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="feltalgo")

    def input(self, name: str, kind: int, *width: int) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its result's name. An input is such a name, or a constant."""
        result = f" {len(self.proto.node)}"
        names = [value if isinstance(value, str) else f"{result}.{i}" for i, value in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        self.proto.node.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def output(self, name: str, value: str, kind: int, *width: int) -> None:
        while any(column.name == name for column in self.proto.input):
            name += "_"
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))


def dumps(model: Model) -> bytes:
    graph, schema, estimator = _Graph(), model.schema, model.final_step()
    X = graph.input("X", _DOUBLE, schema.n_features) if model.is_bare else _features(graph, schema)
    if is_classifier(estimator):
        classes = estimator.classes_
        linear = hasattr(estimator, "coef_") or isinstance(estimator, NearestCentroid)
        position, probabilities = (_linear if linear else _converted)(graph, estimator, X)
        kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
        graph.output("prediction", graph.op("Gather", classes, position), kind)
        if probabilities:
            graph.output("probabilities", probabilities, _DOUBLE, len(classes))
    elif hasattr(estimator, "predict"):
        graph.output("prediction", graph.op("Reshape", _converted(graph, estimator, X)[0], [-1]), _DOUBLE)
    else:
        graph.output("components", _converted(graph, estimator, X)[0], _DOUBLE, estimator.n_components_)
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    made = helper.make_model(
        graph.proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="feltalgo"
    )
    helper.set_model_props(made, {f"column {i}": name for i, name in enumerate(schema.names)})
    return made.SerializeToString()


def _features(graph: _Graph, schema: Schema) -> str:
    columns = (_column(graph, column, schema.drop_first) for column in schema.columns)
    X = graph.op("Concat", *filter(None, columns), axis=1)
    fills = np.repeat(np.array([column.fill for column in schema.columns], float), np.diff(schema.starts))
    X = graph.op("Where", graph.op("IsNaN", X), fills, X)
    return graph.op("Div", graph.op("Sub", X, schema.scaling[0]), schema.scaling[1]) if schema.scaling else X


def _column(graph: _Graph, column: Column, drop_first: bool) -> str | None:
    cells = graph.op("Unsqueeze", graph.input(column.name, _STRING if is_text(column) else _DOUBLE), [1])
    if column.kind != "category":
        return cells
    if not (levels := column.levels[drop_first:]):
        return None
    if is_text(column):
        codes = {
            text: k
            for k, level in enumerate(levels)
            for text in (sorted(GAPS) if level is None else [str(level)])
        }
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": -1}
        hot = graph.op(
            "Equal", graph.op("LabelEncoder", cells, domain="ai.onnx.ml", **table), range(len(levels))
        )
    else:
        values = np.array(levels, float)
        gaps = graph.op("And", graph.op("IsNaN", cells), np.isnan(values))
        hot = graph.op("Or", graph.op("Equal", cells, values), gaps)
    return graph.op("Cast", hot, to=_DOUBLE)


def _converted(graph: _Graph, estimator: Any, X: str) -> list[str]:
    """Add skl2onnx's graph of the estimator, and return its outputs. A class is given by its position."""
    options = {"zipmap": False} if is_classifier(estimator) else None
    if options:
        estimator.classes_ = np.arange(len(estimator.classes_))
    if hasattr(estimator, "intercept_"):  # From JSON it may be a plain float.
        estimator.intercept_ = np.atleast_1d(estimator.intercept_)
    given = [("X", DoubleTensorType([None, estimator.n_features_in_]))]
    try:
        inner = convert_sklearn(estimator, initial_types=given, target_opset=_OPSETS, options=options).graph
    except RuntimeError:
        raise FeltError(
            f"{type(estimator).__name__} has no ONNX form in double precision. Export it as JSON or skops."
        ) from None
    inner = onnx.compose.add_prefix_graph(inner, " model/")
    graph.proto.node.extend([helper.make_node("Identity", [X], [inner.input[0].name]), *inner.node])
    graph.proto.initializer.extend(inner.initializer)
    return [output.name for output in inner.output]


def _linear(graph: _Graph, estimator: Any, X: str) -> tuple[str, str | None]:
    """The class's position, and any probabilities.

    In double precision skl2onnx lacks NearestCentroid and RidgeClassifier, and departs from scikit-learn
    on a discriminant of two classes and on SGD's ties.
    """

    def affine(coef: Floats, intercept: Floats) -> str:
        return graph.op("Add", graph.op("MatMul", X, coef.T), intercept)

    def nearness(spread: Floats) -> str:
        """Minus the squared distance to each centroid, but for a term that all classes share."""
        centre = estimator.centroids_.mean(axis=0)
        coef = 2 * (estimator.centroids_ - centre) / np.where(spread > 0, spread, 1) ** 2
        return affine(coef, 2 * np.log(priors) - (coef * (estimator.centroids_ + centre)).sum(axis=1) / 2)

    if isinstance(estimator, NearestCentroid):
        priors = estimator.class_prior_
        scores = nearness(estimator.within_class_std_dev_)
        deciding = nearness(np.ones(1)) if np.allclose(priors, 1 / len(priors)) else scores
    else:
        coef, intercept = np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_)
        if len(coef) == 1:
            share = np.array([-1.0, 1.0]) if isinstance(estimator, SGDClassifier) else np.array([0.0, 1.0])
            coef, intercept = share[:, None] * coef, share * intercept
        deciding = scores = affine(coef, intercept)
    position = graph.op("ArgMax", deciding, axis=1, keepdims=0)
    if not hasattr(estimator, "predict_proba"):
        return position, None
    if not isinstance(estimator, SGDClassifier):
        return position, graph.op("Softmax", scores)
    # Each class stands against the rest. If all are ruled out, they are equally likely.
    if estimator.loss == "log_loss":
        odds = graph.op("Div", 1.0, graph.op("Add", graph.op("Exp", graph.op("Neg", scores)), 1.0))
    else:
        odds = graph.op("Add", graph.op("Clip", scores, -1.0, 1.0), 1.0)
    odds = graph.op("Where", graph.op("Equal", graph.op("ReduceSum", odds, [1]), 0.0), 1.0, odds)
    return position, graph.op("Div", odds, graph.op("ReduceSum", odds, [1]))
