"""The stored files of format version 1, and how a result is compared with the one stored beside them."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

STORED = Path(__file__).parent / "v1"
ANALYST = STORED / "analyst-key"
AGGREGATOR = STORED / "aggregator-key"
# The parts of a report that hold results. The wording of its notes may change.
RESULT_KEYS = (
    "model",
    "target",
    "features",
    "n_sites",
    "n_rows",
    "cross_validation",
    "evaluation",
    "inference",
    "measurements",
    "score",
    "summary",
)


def read_json(name):
    return json.loads((STORED / name).read_text())


def patients():
    """A made-up table. A run folder knows a frame by its cells, so the types are not left to be inferred."""
    numbers = dict.fromkeys(["age", "dose", "weight", "cost", "visits"], pl.Float64)
    return pl.read_csv(STORED / "patients.csv", infer_schema=False, schema_overrides=numbers)


def two_sites():
    return [patients()[:70], patients()[70:]]


def linked_sites():
    """The same patients, with their columns at two sites."""
    return [patients().select("id", "age", "area"), patients().select("id", "weight", "cost", "grade")]


def copy_of(name, destination):
    """Resuming writes to a folder, so a test works on a copy."""
    return Path(shutil.copytree(STORED / name, destination))


def finished_work(folder):
    """The bytes of each update, global model and round state. Every job draws a new mask, so none repeats."""
    patterns = ("round-*/updates/site-*", "round-*/global-model", "round-*/state")
    return {path: path.read_bytes() for pattern in patterns for path in folder.glob(pattern)}


def outputs_of(model):
    """What a model gives for the first patients."""
    rows = patients()[:12].to_pandas()
    if hasattr(model, "feature_names_in_"):
        rows = rows[list(model.feature_names_in_)]
    if model.report_["model"] == "Summary":
        return None
    if model.report_["model"] == "PCA":
        return model.transform(rows)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)
    if hasattr(model, "decision_function"):
        return model.decision_function(rows)
    return model.predict(rows)


def result_of(model):
    result = {key: model.report_[key] for key in RESULT_KEYS if model.report_.get(key)}
    if hasattr(model, "classes_"):
        result["classes"] = model.classes_.tolist()
    result["outputs"] = np.asarray(outputs_of(model)).tolist()
    return result


def assert_holds(found, expected, tolerance=1e-6, where="result"):
    """All that was stored is still there. An object may have gained keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where} has no {key}"
            assert_holds(found[key], value, tolerance, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for position, value in enumerate(expected):
            assert_holds(found[position], value, tolerance, f"{where}[{position}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance / 100), where
    else:
        assert found == expected, where
