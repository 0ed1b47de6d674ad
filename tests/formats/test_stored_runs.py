"""Local run folders of format version 1 resume from wherever they stopped, and repeat no finished job.

runs/CASE/STOP is the working folder as a kill left it. At a stop "in" a round, only the first site's update
has arrived.
"""

from pathlib import Path

import pytest

import feltalgo
from tests.formats.stored import (
    STORED,
    assert_holds,
    copy_of,
    finished_work,
    linked_sites,
    patients,
    read_json,
    result_of,
    two_sites,
)
from tests.pooled import TO_THE_OPTIMUM, pooled

RUNS = read_json("runs.json")
STOPS = [(name, stop.name) for name in RUNS for stop in sorted((STORED / "runs" / name).iterdir())]


def resume(name, **more):
    case = RUNS[name]
    options = dict(case["options"])
    for stored_file in options.keys() & {"key", "aggregator", "policy"}:
        options[stored_file] = STORED / options[stored_file]
    sites = linked_sites() if "vertical" in case["job"] else two_sites()
    return feltalgo.run(case["job"], sites, **{"progress": None, **options, **more})


@pytest.mark.parametrize(("name", "stop"), [pair for pair in STOPS if pair[0] != "default-place"])
def test_a_run_folder_resumes(name, stop, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_of(f"runs/{name}/{stop}", tmp_path / "work"))
    before = finished_work(Path("run"))
    model = resume(name)
    assert_holds(result_of(model), RUNS[name]["result"])
    after = finished_work(Path("run"))
    assert before and before.items() <= after.items()
    if stop == "finished":
        assert after == before


@pytest.mark.parametrize("stop", [stop for name, stop in STOPS if name == "default-place"])
def test_a_run_folder_is_found_in_its_default_place(stop, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_of(f"runs/default-place/{stop}", tmp_path / "work"))
    (folder,) = Path("model.json.run").iterdir()
    before, seen = finished_work(folder), {}

    def look_at_the_folder(line):
        # The run removes its folder at the end.
        assert set(Path().glob("model.json.run/*")) <= {folder}
        seen.update(finished_work(folder))

    resume("default-place", progress=look_at_the_folder)
    assert_holds(result_of(feltalgo.load_model("model.json")), RUNS["default-place"]["result"])
    assert before and before.items() <= seen.items()
    assert not folder.exists()


@pytest.mark.parametrize("name", ["ridge-gaps", "no-weights", "default-place", "vertical", "logistic"])
def test_the_stored_result_is_the_pooled_answer(name):
    job = RUNS[name]["job"]
    learner, target = job["model_definition"]["model_name"], job["target_column"]
    table = patients().select(*job["features"], target).to_pandas()
    if name == "logistic":
        expected, X, _ = pooled(learner, target, [table], TO_THE_OPTIMUM)
        outputs = expected.predict_proba(X[:12])
    else:
        expected, X, _ = pooled(learner, target, [table])
        outputs = expected.predict(X[:12])
    assert_holds(RUNS[name]["result"]["outputs"], outputs.tolist())
