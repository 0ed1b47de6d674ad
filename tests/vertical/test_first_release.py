"""What the first release stored goes on under a later release, and a real site still knows its own release."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import feltalgo
from feltalgo.vertical.joint import Joint
from tests.formats.stored import STORED, assert_holds, copy_of, linked_sites, read_json, result_of
from tests.support import bundled, job, run
from tests.vertical.tables import Federation, by_columns

STORED_RUN = read_json("runs.json")["vertical"]
CELLS = read_json("cells.json")


def upgrade(monkeypatch):
    monkeypatch.setattr("feltalgo.vertical.site.package_version", lambda package: "9.9.9")


def resume():
    return run(STORED_RUN["job"], linked_sites(), folder="run", key=STORED / "analyst-key")


@pytest.mark.parametrize("stop", ["in-round-1", "after-round-1", "in-round-2"])
def test_a_local_folder_resumes_under_a_later_release(stop, tmp_path, monkeypatch):
    upgrade(monkeypatch)
    monkeypatch.chdir(copy_of(f"runs/vertical/{stop}", tmp_path / "work"))
    assert_holds(result_of(resume()), STORED_RUN["result"])


def test_updates_of_version_1_give_a_reply_that_version_1_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_of("runs/vertical/after-round-1", tmp_path / "work"))
    model = Path("run/round-1/global-model")
    model.unlink()
    assert_holds(result_of(resume()), STORED_RUN["result"])
    assert model.read_bytes().startswith(b"feltalgo/global/v1\n") and b'"reply"' not in model.read_bytes()


def test_a_real_site_refuses_a_list_that_another_release_matched(by_hand, refused, monkeypatch):
    federation = Federation(by_hand, by_columns(bundled("diabetes"), "target"), "target")
    state = federation.match()
    upgrade(monkeypatch)
    assert "has changed" in refused(federation.train(0, **state))


def test_joint_moments_of_version_1_are_saved_as_they_were_and_own_up_to_their_gaps(tmp_path):
    path = STORED / "joint" / "regression.joint"
    Joint.load(path).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == path.read_bytes()
    notes = " ".join(run(job("LinearRegression", "cost", inference=True), [path]).report_["warnings"])
    assert "take filled gaps for measured values" in notes and "do not say in which columns" in notes
    with pytest.raises(feltalgo.FeltError, match="takes complete rows"):
        run(job("Ridge", "cost", gaps="drop"), [path])


@pytest.mark.parametrize("name", CELLS)
def test_a_version_1_model_reads_a_sites_cells_as_it_read_a_file(name, tmp_path):
    rows = pl.read_csv(STORED / "cells" / "new.csv", infer_schema=False).with_row_index("id")
    rows.write_csv(tmp_path / "a.csv")
    rows.select("id", unused=1).write_csv(tmp_path / "b.csv")
    sites, model = [tmp_path / "a.csv", tmp_path / "b.csv"], STORED / "cells" / f"{name}.json"
    predicted = feltalgo.predict_joined(model, sites, id="id", progress=None).cast({"id": int}).sort("id")
    assert_holds(np.array(predicted["prediction"]).tolist(), CELLS[name]["from_file"])
