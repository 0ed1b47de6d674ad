"""A model as a skops file of plain scikit-learn parts, which loads without feltalgo and trusts no other type."""

import zipfile
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
import skops.io
from sklearn.compose import ColumnTransformer
from sklearn.impute import KNNImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from feltalgo.errors import FeltError
from feltalgo.models.features import is_text
from feltalgo.models.standalone import Model
from feltalgo.rows.schema import Column, Schema


def dumps(model: Model) -> bytes:
    estimator, schema = model.final_step(), model.schema
    if not model.is_bare:
        estimator = Pipeline([("columns", _columns(schema)), *_scaler(schema), ("model", estimator)])
    elif schema.named:
        estimator.feature_names_in_ = np.array(schema.names, object)
    content = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED)
    if foreign := skops.io.get_untrusted_types(data=content):
        raise FeltError(
            f"{model.learner.name} needs {foreign[0]}, which skops does not trust. Export it as JSON."
        )
    return content


def _columns(schema: Schema) -> ColumnTransformer:
    """A step for each run of like columns, so that the features keep their order."""
    place = {name: name if schema.named else i for i, name in enumerate(schema.names)}
    used = (c for c in schema.columns if c.kind != "category" or c.levels[schema.drop_first :])
    steps: list[Any] = []
    for (kind, _, _), run in groupby(
        used, lambda column: (column.kind, column.fill is None, is_text(column))
    ):
        columns = list(run)
        step = _categories(columns, schema.drop_first) if kind == "category" else _numbers(columns[0])
        steps.append((f"{kind}_{len(steps)}", step, [place[column.name] for column in columns]))
    # SimpleImputer holds a type that skops does not trust. A KNNImputer that knows only this row fills as it.
    row = pl.DataFrame(
        [
            pl.Series(c.name, [None], pl.String) if is_text(c) else pl.Series(c.name, [float(c.fill or 0)])
            for c in schema.columns
        ]
    )
    return ColumnTransformer(steps).fit(row if schema.named else np.array(row.rows(), object))


def _numbers(column: Column) -> Any:
    filling = "passthrough" if column.fill is None else KNNImputer()
    # No trusted part turns dates into days. np.positive refuses them, where an imputer would take their ticks.
    days = map(FunctionTransformer, [np.positive, np.float64])
    return make_pipeline(*days, filling) if column.kind == "date" else filling


def _categories(columns: list[Column], drop_first: bool) -> Pipeline:
    def one_hot(categories: list[Any]) -> OneHotEncoder:
        return OneHotEncoder(categories=categories, handle_unknown="ignore", sparse_output=False)

    if not is_text(columns[0]):
        levels = [np.array(column.levels[drop_first:], float) for column in columns]
        return make_pipeline(FunctionTransformer(np.float64), one_hot(levels))
    # The gap is the last level. None is coded as that, and NaN is then filled with the same code.
    known = [
        [str(level) for level in column.levels if level is not None] + [None, np.nan] for column in columns
    ]
    return make_pipeline(
        FunctionTransformer(np.object_),
        OrdinalEncoder(categories=known, handle_unknown="use_encoded_value", unknown_value=-1),
        KNNImputer(),
        one_hot([np.arange(drop_first, len(column.levels), dtype=float) for column in columns]),
    )


def _scaler(schema: Schema) -> list[tuple[str, StandardScaler]]:
    if not schema.scaling:
        return []
    scaler = StandardScaler().fit([schema.scaling[0]])
    scaler.scale_, scaler.var_ = schema.scaling[1], schema.scaling[1] ** 2
    return [("scale", scaler)]
