"""A service's data folder of format version 1 keeps its client, its store and its memory of sums.

It stopped in a run's second round, with both updates uploaded and not yet summed.
"""

import hashlib

import httpx
import pytest

import feltalgo
from tests.formats.stored import (
    ANALYST,
    assert_holds,
    copy_of,
    finished_work,
    patients,
    read_json,
    result_of,
    two_sites,
)
from tests.service.running import Service

CASE = read_json("service.json")
MODELS = f"stores/{CASE['store']}/models"


@pytest.fixture
def service(tmp_path, monkeypatch):
    key, secret = CASE["credentials"]
    monkeypatch.setenv("FELTALGO_API_KEY", key)
    monkeypatch.setenv("FELTALGO_API_SECRET", secret)
    with Service(copy_of("service/data", tmp_path / "data")) as running:
        yield running


def get(service, path):
    response = httpx.get(f"{service.url}/v1/{path}", auth=tuple(CASE["credentials"]), trust_env=False)
    return response.raise_for_status()


def test_the_store_is_whole_and_its_run_resumes(service, tmp_path):
    assert_holds(get(service, MODELS).json(), CASE["models"])
    for stored in CASE["models"]:
        content = get(service, f"{MODELS}/{stored['id']}/file").content
        assert hashlib.sha256(content).hexdigest() == stored["sha256"]

    folder = copy_of("service/run", tmp_path / "run")
    before = finished_work(folder)
    model = feltalgo.run(CASE["job"], two_sites(), folder=folder, key=ANALYST, aggregator=service.url)
    assert_holds(result_of(model), CASE["result"])
    assert before.items() <= finished_work(folder).items()
    added = get(service, MODELS).json()[len(CASE["models"]) :]
    assert [(one["round"], one["kind"]) for one in added] == [(2, "global")]


def test_the_stored_sum_is_remembered(service):
    one_site_more = [*two_sites(), patients()[::2]]
    with pytest.raises(feltalgo.FeltError, match="could expose a site"):
        feltalgo.run(CASE["job"], one_site_more, key=ANALYST, aggregator=service.url)
