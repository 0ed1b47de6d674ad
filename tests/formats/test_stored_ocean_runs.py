"""Ocean run folders of format version 1 resume against the stand-in node, and start no job twice."""

import pytest

import feltalgo
from tests.formats.stored import (
    AGGREGATOR,
    ANALYST,
    STORED,
    assert_holds,
    copy_of,
    finished_work,
    read_json,
    result_of,
    two_sites,
)
from tests.ocean import tools
from tests.ocean.conftest import published, world  # noqa: F401 - these are fixtures

# Where tests/ocean fails for want of a tool, one failure is enough.
pytestmark = pytest.mark.skipif(tools.missing() is not None, reason=str(tools.missing()))
CASE = read_json("ocean.json")


@pytest.fixture
def federation(world, monkeypatch):  # noqa: F811
    """The stored run's sites under their DIDs and their policy, and its analyst's wallet."""
    algorithms = world.publish_algorithms(STORED / "ocean" / "policy.json", "--open", nodes=[world.node])
    rules = {"publisherTrustedAlgorithms": [algorithms["allow_list_entry"]]}
    for did, table in zip(CASE["sites"], two_sites(), strict=True):
        indexed = world.index_table(table.to_pandas(), compute=rules)
        world.node.documents[did] = world.node.documents.pop(indexed) | {"id": did}
    monkeypatch.setenv("FELTALGO_WALLET_KEY", CASE["wallet"])
    return world


def assert_resumes(federation, folder):
    before = finished_work(folder)
    options = {"ocean": federation.settings(), "aggregator": AGGREGATOR, "key": ANALYST, "folder": folder}
    model = feltalgo.run(CASE["job"], CASE["sites"], **options)
    assert_holds(result_of(model), CASE["result"])
    assert before and before.items() <= finished_work(folder).items()


def test_a_run_that_stopped_between_rounds_starts_only_the_next(federation, tmp_path):
    assert_resumes(federation, copy_of("ocean/after-round-1", tmp_path / "run"))
    assert len(federation.jobs()) == 2


def test_a_job_that_was_started_is_collected(federation, tmp_path):
    folder = copy_of("ocean/in-round-2", tmp_path / "run")
    # The notes name the node that has the job, and the stand-in takes a new port each time.
    notes = folder / "round-2" / "round.json"
    notes.write_text(notes.read_text().replace(CASE["node"], federation.node.url))
    job = CASE["uncollected"]
    results = {item["type"]: b"" for item in job["status"]["results"]}
    results["output"] = (STORED / "ocean" / "outputs.tar").read_bytes()
    federation.node.jobs[job["id"]] = {"status": job["status"], "results": results}

    assert_resumes(federation, folder)
    assert list(federation.node.jobs) == [job["id"]]
