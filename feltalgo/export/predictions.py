"""A model's predictions for a table of any size, as CSV."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from feltalgo.errors import FeltError, TableError
from feltalgo.files import PathLike
from feltalgo.models.features import Features
from feltalgo.models.standalone import Model
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import find_columns
from feltalgo.tables import ReadOptions, Table, open_table

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)\s*[-+=@]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def write_predictions(
    model: Model, table: PathLike | None, options: ReadOptions, out: BinaryIO, *, probabilities: bool
) -> list[str]:
    """Write the CSV, and return what its reader should know."""
    job, estimator = model.parsed_job, model.final_step()
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise FeltError(f"This {job.name} gives no probabilities. Leave out --probabilities.")
    if job.model.task == "target":
        out.write(pl.DataFrame(dict(zip(job.names, estimator.values_, strict=True))).write_csv().encode())
        return []
    if not job.model.predicts:
        raise FeltError(f"{job.name} predicts nothing. Read it with `feltalgo show`.")
    if table is None:
        raise FeltError(f"{job.name} needs rows to score. Name a table after the model.")
    labels = pl.Series([inert(label) for label in model.schema.classes], strict=False)
    features = Features(_open(table, options, model), model.schema, keep_gaps=model.keeps_gaps)
    for number, X in enumerate(features):
        frame = pl.DataFrame(_columns(estimator, X, labels, probabilities))
        out.write(frame.write_csv(include_header=number == 0).encode())
    return features.notes()


def _open(table: PathLike, options: ReadOptions, model: Model) -> Table:
    """Take the first row for a header if it has the model's names, since a few rows of text may not show that."""
    if options.header is None and model.schema.named:
        with suppress(TableError):
            headed = open_table(table, replace(options, header=True), keep_empty_rows=True)
            find_columns(model.schema.names, headed.names)
            return headed
    return open_table(table, options, keep_empty_rows=True)


def _columns(estimator: Any, X: Floats, labels: pl.Series, probabilities: bool) -> dict[str, Any]:
    if not hasattr(estimator, "predict"):
        return {f"component_{k}": column for k, column in enumerate(estimator.transform(X).T, 1)}
    if labels.is_empty():
        return {"prediction": estimator.predict(X)}
    columns = {"prediction": labels.gather(np.searchsorted(estimator.classes_, estimator.predict(X)))}
    if probabilities:
        for label, column in zip(estimator.classes_, estimator.predict_proba(X).T, strict=True):
            columns[inert(f"probability_{label}")] = column
    return columns


def inert(label: Any) -> Any:
    """The label as a spreadsheet or a terminal will show it, and not run it."""
    if not isinstance(label, str):
        return label
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], label)
    return "'" + text if _FORMULA.match(text) else text
