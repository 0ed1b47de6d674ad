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

_UNKNOWN_CODE = -1
_NAN_CODE = -2


def dumps(model: Model) -> bytes:
    estimator, schema = model.final_step(), model.schema
    if not model.is_bare:
        estimator = Pipeline([("columns", _columns(schema)), *_scaler(schema), ("model", estimator)])
    elif schema.named:
        estimator.feature_names_in_ = np.array(schema.names, object)
    content = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED)
    if foreign := skops.io.get_untrusted_types(data=content):
        raise FeltError(
            f"{model.parsed_job.name} needs {foreign[0]}, which skops does not trust. Export it as JSON."
        )
    return content


def _columns(schema: Schema) -> ColumnTransformer:
    """A step for each run of like columns, so that the features keep their order."""
    first_level = 1 if schema.drop_first else 0
    used = [column for column in schema.columns if column.kind != "category" or column.levels[first_level:]]
    steps: list[Any] = []
    for _, run in groupby(used, _treatment):
        columns = list(run)
        kind = columns[0].kind
        step = _categories(columns, first_level) if kind == "category" else _numbers(columns[0])
        places = [column.name if schema.named else schema.names.index(column.name) for column in columns]
        steps.append((f"{kind}_{len(steps)}", step, places))
    return ColumnTransformer(steps).fit(_row_of_fills(schema))


def _treatment(column: Column) -> tuple[str, bool, bool]:
    """Columns that agree in this can share a step."""
    return column.kind, column.fill is None, is_text(column)


def _row_of_fills(schema: Schema) -> Any:
    """skops does not trust SimpleImputer. A KNNImputer that knows only this row fills gaps in the same way."""
    cells = []
    for column in schema.columns:
        if is_text(column):
            cells.append(pl.Series(column.name, [None], pl.String))
        else:
            cells.append(pl.Series(column.name, [float(column.fill or 0)]))
    row = pl.DataFrame(cells)
    return row if schema.named else np.array(row.rows(), object)


def _numbers(column: Column) -> Any:
    filling = "passthrough" if column.fill is None else KNNImputer()
    if column.kind != "date":
        return filling
    # No trusted part turns dates into days. np.positive refuses them, where an imputer would take their ticks.
    return make_pipeline(FunctionTransformer(np.positive), FunctionTransformer(np.float64), filling)


def _categories(columns: list[Column], first_level: int) -> Pipeline:
    """Cells become codes, and codes become features in the order of the model's levels.

    OneHotEncoder alone takes numbers only in sorted order, and NaN only last.
    """
    holds_text = is_text(columns[0])
    known, wanted = [], []
    for column in columns:
        values: list[Any] = sorted(level for level in column.levels if level is not None)
        if holds_text:
            known.append([*values, None, np.nan])
            gap_code = len(values)
        else:
            known.append([*values, np.nan])
            gap_code = _NAN_CODE
        codes = [gap_code if level is None else values.index(level) for level in column.levels]
        wanted.append(np.array(codes[first_level:], object))

    coder = OrdinalEncoder(categories=known, handle_unknown="use_encoded_value", unknown_value=_UNKNOWN_CODE)
    if holds_text:
        # The coder leaves NaN as it is. The imputer gives it the code of None, which the row of fills holds.
        coding = [FunctionTransformer(np.object_), coder, KNNImputer()]
    else:
        coding = [FunctionTransformer(np.float64), coder.set_params(encoded_missing_value=_NAN_CODE)]
    one_hot = OneHotEncoder(categories=wanted, handle_unknown="ignore", sparse_output=False)
    return make_pipeline(*coding, FunctionTransformer(np.object_), one_hot)


def _scaler(schema: Schema) -> list[tuple[str, StandardScaler]]:
    if not schema.scaling:
        return []
    scaler = StandardScaler().fit([schema.scaling[0]])
    scaler.scale_, scaler.var_ = schema.scaling[1], schema.scaling[1] ** 2
    return [("scale", scaler)]
