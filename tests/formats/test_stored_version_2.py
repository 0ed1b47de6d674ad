"""Files written by format version 2, which every later release must open. Never write them again.

They use the keys and the made-up patients of version 1.
"""

import json
import shutil

import pytest

import feltalgo
from feltalgo.site.pack import open_dataset
from tests.formats.stored import (
    AGGREGATOR,
    ANALYST,
    STORED,
    assert_holds,
    finished_work,
    linked_sites,
    patients,
    result_of,
    two_sites,
)
from tests.pooled import pooled
from tests.support import run

V2 = STORED.with_name("v2")
SUMS = json.loads((V2 / "sums.json").read_text())
RUNS = json.loads((V2 / "runs.json").read_text())


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("update", "update-1"),
        ("global", "sums/ridge"),
        ("state", "runs/ridge/round-2/state"),
        ("pack", "packed-table"),
        ("policy", "policy.json"),
        ("model", "models/ridge.json"),
        ("run", "runs/ridge/run.json"),
        ("joint", "vertical.joint"),
    ],
)
def test_each_format_is_stored(kind, path):
    assert f"feltalgo/{kind}/v2".encode() in (V2 / path).read_bytes()


def test_the_updates_give_the_stored_global_model_and_the_pooled_answer(by_hand):
    _, model = by_hand.aggregate([V2 / "update-2", V2 / "update-1"], AGGREGATOR)
    assert model.read_bytes() == (V2 / "sums" / "ridge").read_bytes()
    table = patients().select(*SUMS["ridge"]["job"]["features"], "cost").to_pandas()
    expected, X, _ = pooled("Ridge", "cost", [table])
    assert feltalgo.load_model(model, ANALYST).predict(table) == pytest.approx(expected.predict(X))


@pytest.mark.parametrize("name", SUMS)
def test_a_global_model_opens(name):
    assert_holds(result_of(feltalgo.load_model(V2 / "sums" / name, ANALYST)), SUMS[name]["result"])


@pytest.mark.parametrize("name", RUNS)
def test_a_stand_alone_model_opens(name):
    assert_holds(result_of(feltalgo.load_model(V2 / "models" / f"{name}.json")), RUNS[name]["result"])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_gives_its_model_and_repeats_no_job(name, tmp_path):
    folder = shutil.copytree(V2 / "runs" / name, tmp_path / "run")
    before = finished_work(folder)
    if name == "vertical":
        model = run(RUNS[name]["job"], linked_sites(), folder=folder, key=ANALYST)
    else:
        model = run(RUNS[name]["job"], two_sites(), folder=folder, key=ANALYST, aggregator=AGGREGATOR)
    assert_holds(result_of(model), RUNS[name]["result"])
    assert before and finished_work(folder) == before


def test_joint_moments_give_their_model():
    model = run(RUNS["vertical"]["job"], [V2 / "vertical.joint"])
    assert_holds(result_of(model)["outputs"], RUNS["vertical"]["result"]["outputs"])


def test_a_policy_and_a_packed_table_open():
    policy = feltalgo.Policy.load(V2 / "policy.json")
    assert (policy.weights, policy.min_count, policy.complete) == (True, 1, ("weight",))
    table = open_dataset(V2 / "packed-table").table
    (frame,) = table.frames(table.names)
    assert frame.rows() == [(1, "red"), (None, "NA"), (3, "blue")]
