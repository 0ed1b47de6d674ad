"""A model as a skops file of plain scikit-learn parts, which loads without feltalgo and trusts no other type."""

import zipfile
from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
import skops.io
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

from feltalgo.errors import FeltError
from feltalgo.export.spellings import number_spellings, text_spellings
from feltalgo.models.features import is_text
from feltalgo.models.standalone import Model
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import Label
from feltalgo.rows.schema import Column, Schema

_UNKNOWN_CODE = -2
_NAN_CODE = -1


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
    used = [column for column in schema.columns if column.kind != "category" or schema.coded_levels(column)]
    steps: list[Any] = []
    for _, run in groupby(used, _treatment):
        columns = list(run)
        kind = columns[0].kind
        step = _categories(columns, schema) if kind == "category" else _numbers(columns[0])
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


def _categories(columns: list[Column], schema: Schema) -> Pipeline:
    """Each spelling gets a code, each level's codes fall into one bin, and each bin that has a feature sets it.

    Bin 0 is for unknown cells and bin 1 for gaps. The other levels follow, in the model's order.
    """
    known, edges, wanted = [], [], []
    for column in columns:
        levels = [None, *(level for level in column.levels if level is not None)]
        spellings = _spellings(column, schema)
        known.append([cell for level in levels for cell in spellings[level]])
        ends = np.cumsum([len(spellings[level]) for level in levels])
        edges.append(np.array([_UNKNOWN_CODE, _NAN_CODE, *ends], float))
        wanted.append(np.array([1 + levels.index(level) for level in schema.coded_levels(column)], object))

    one_hot = OneHotEncoder(categories=wanted, handle_unknown="ignore", sparse_output=False)
    as_numbers = [] if is_text(columns[0]) else [FunctionTransformer(np.float64)]
    # The encoders take numbers in any order only as objects.
    coding = [FunctionTransformer(np.object_), _codes(known), _bins(edges), FunctionTransformer(np.object_)]
    return make_pipeline(*as_numbers, *coding, one_hot)


def _spellings(column: Column, schema: Schema) -> dict[Label, list[Any]]:
    """The cells that stand for each level, NaN apart."""
    i = schema.columns.index(column)
    positions: dict[Any, int] = number_spellings(schema, i)
    if is_text(column):
        positions |= text_spellings(schema, i)
    spellings: dict[Label, list[Any]] = defaultdict(list, {None: [None]})
    for cell, position in positions.items():
        level = column.levels[position]
        if level is not None or schema.version > 1:  # A version 1 export takes no word for a gap.
            spellings[level].append(cell)
    return spellings


def _codes(known: list[list[Any]]) -> FrozenEstimator:
    """Gives each cell its position among its column's known ones."""
    # A fit refuses text beside numbers, though a fitted encoder takes both. So it is fitted on their positions.
    coder = OrdinalEncoder(
        categories=[[*range(len(cells)), np.nan] for cells in known],
        handle_unknown="use_encoded_value",
        unknown_value=_UNKNOWN_CODE,
        encoded_missing_value=_NAN_CODE,
    ).fit(np.zeros((1, len(known))))
    coder.categories_ = [np.array([*cells, np.nan], object) for cells in known]
    return FrozenEstimator(coder)


def _bins(edges: list[Floats]) -> FrozenEstimator:
    """Bins with these edges for each column, which no fit moves."""
    bins = KBinsDiscretizer(encode="ordinal")
    bins.bin_edges_, bins.n_features_in_ = edges, len(edges)
    bins.n_bins_ = np.array([len(column) - 1 for column in edges])
    return FrozenEstimator(bins)


def _scaler(schema: Schema) -> list[tuple[str, StandardScaler]]:
    if not schema.scaling:
        return []
    scaler = StandardScaler().fit([schema.scaling[0]])
    scaler.scale_, scaler.var_ = schema.scaling[1], schema.scaling[1] ** 2
    return [("scale", scaler)]
