"""Global models, joint moments and stand-alone models of format version 1 give the results that they gave."""

import numpy as np
import polars as pl
import pytest

import feltalgo
from feltalgo.cli import main
from tests.formats.stored import ANALYST, STORED, assert_holds, patients, read_json, result_of

SUMS = read_json("sums.json")
JOINT = read_json("joint.json")
CELLS = read_json("cells.json")
NEW_ROWS = STORED / "cells" / "new.csv"


@pytest.mark.parametrize("name", SUMS)
def test_a_global_model_of_each_layout_opens(name):
    model = feltalgo.load_model(STORED / "sums" / name, ANALYST)
    assert_holds(result_of(model), SUMS[name]["result"])


@pytest.mark.parametrize("name", SUMS)
def test_a_global_model_of_each_layout_exports_as_a_stand_alone_model(name, tmp_path):
    exported = tmp_path / "model.json"
    assert main(["export", str(STORED / "sums" / name), "--key", str(ANALYST), "--out", str(exported)]) == 0
    assert_holds(result_of(feltalgo.load_model(exported)), SUMS[name]["result"])


@pytest.mark.parametrize("name", JOINT)
def test_joint_moments_give_a_model(name):
    case = JOINT[name]
    model = feltalgo.run(case["job"], [STORED / "joint" / case["file"]], progress=None)
    assert_holds(result_of(model), case["result"])


@pytest.mark.parametrize("name", CELLS)
def test_a_model_reads_the_cells_of_a_file_as_it_did(name, tmp_path):
    model, predictions = STORED / "cells" / f"{name}.json", tmp_path / "predictions.csv"
    assert main(["predict", str(model), str(NEW_ROWS), "--out", str(predictions)]) == 0
    assert_holds(pl.read_csv(predictions)[:, -1].to_list(), CELLS[name]["from_file"])


@pytest.mark.parametrize("name", [name for name, case in CELLS.items() if "from_strings" in case])
def test_a_model_reads_a_frame_of_strings_as_it_did(name):
    model = feltalgo.load_model(STORED / "cells" / f"{name}.json")
    strings = pl.read_csv(NEW_ROWS, infer_schema=False)
    assert model.report_["features"] == CELLS[name]["features"]
    assert_holds(model.predict(strings).tolist(), CELLS[name]["from_strings"])


def test_a_model_is_scored_on_numbers_that_are_padded_or_all_none():
    model = feltalgo.load_model(STORED / "sums" / "run-ridge-gaps-round-2", ANALYST)
    plain = patients().select("age", "weight", "area", "cost").drop_nulls()[:40]
    padded = plain[:20].with_columns(pl.col("age").cast(int).cast(str).str.zfill(3))
    sites = [padded, plain[20:].with_columns(weight=pl.lit("None"))]
    errors = np.concatenate([model.predict(site) - site["cost"].to_numpy() for site in sites])
    assert feltalgo.evaluate(model, sites, progress=None)["mae"] == pytest.approx(np.abs(errors).mean())
