"""Whole runs: publish, allow, train, aggregate, download and predict."""

import base64
import json
import re
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import feltalgo
from feltalgo.ocean import node as client
from feltalgo.protocol import framing
from feltalgo.protocol.keys import analyst_key
from feltalgo.protocol.state import State
from feltalgo.service import KEY_VARIABLE, SECRET_VARIABLE
from tests.ocean.world import FEATURES, TABLE, X, assert_pooled, cli, job, ok
from tests.service.running import Service

# 12,000 weights are 128,000 bytes as text, and no request takes that.
MLP = job("MLPRegressor", rounds=3, hidden_layer_sizes=[1000], max_iter=2, random_state=0)


@pytest.mark.parametrize("paid", [False, True])
def test_from_the_command_line_to_predictions_that_match_pooling(world, tmp_path, paid):
    (tmp_path / "job.json").write_text(json.dumps(job(alpha=0.1)))
    run = ["run", "--job", "job.json", "--out", "model.json", "--aggregator", world.key_file, *world.access()]
    run += ["--aggregation-algorithm", world.aggregation, *(["--paid", "--yes"] if paid else [])]
    done = ok(*run, *world.sites)
    assert [job["status"]["isFree"] for job in world.jobs()] == [not paid] * 4
    assert (world.chain.sent_by(world.analyst) > 0) == paid == ("costs at most" in done.err)

    job_id = re.search(r"aggregation: started job (\S+)", done.err)[1]
    ok("download", job_id, "--node", world.node.url, "--out", "fetched.json")
    (tmp_path / "config/feltalgo/analyst.key").unlink()  # the files stand alone
    for name in ("model.json", "fetched.json"):
        assert_pooled(feltalgo.load_model(name), Ridge(alpha=0.1))
    X.to_csv("new.csv", index=False)
    ok("predict", "fetched.json", "new.csv", "--out", "predicted.csv")
    predicted = pd.read_csv("predicted.csv").iloc[:, -1]
    np.testing.assert_allclose(predicted, Ridge(alpha=0.1).fit(X, TABLE.target).predict(X), rtol=1e-8)
    assert not any(bucket for bucket in world.node.buckets.values())


def test_many_paid_rounds_reach_the_pooled_optimum_and_make_nothing_secret_public(world):
    asked = []
    model = world.run(
        job("LogisticRegression", "high", C=100.0),
        paid=True,
        confirm=lambda summary: not asked.append(summary),
        aggregation_algorithm=world.aggregation,
    )
    pooled = LogisticRegression(C=100.0, tol=1e-12, max_iter=10_000).fit(X, TABLE.high)
    np.testing.assert_allclose(model.predict_proba(X), pooled.predict_proba(X), atol=2e-3)
    rounds = model.report_["rounds"]
    assert rounds > 1 and len(world.jobs()) == 4 * rounds and len(asked) == 1
    # Three tables, training on two nodes, and aggregation: once each, however many rounds.
    assert len(world.chain.orders_of(world.analyst)) == 6
    assert world.chain.escrow_of(world.analyst) == (0, 40 * rounds)

    algorithms = [job["request"]["algorithm"] for job in world.jobs()]
    assert all(len(algorithm["envs"]) <= 1 for algorithm in algorithms)
    secrets = {value.split(":")[-1] for algorithm in algorithms for value in algorithm["envs"].values()}
    assert world.key.raw.hex() in secrets and len(secrets) == 1 + rounds  # and one key for each round's state
    secrets |= {world.analyst.key.hex()[2:], "table-token-CANARY"}
    secrets.add((analyst := analyst_key(None)).raw.hex())
    for path in world.run_folder.glob("round-*/global-model"):
        with path.open("rb") as file:
            envelopes = json.loads(framing.read_start(file, "global", "")[1])["envelopes"]
        secrets |= {json.loads(analyst.open(base64.b64decode(sealed)))["seed"] for sealed in envelopes}
    assert len(secrets) == 4 + 4 * rounds
    public = "".join(node.public() for node in world.nodes)
    assert not [secret for secret in secrets if secret in public]
    for algorithm in algorithms:
        if key := algorithm["envs"].get("FELTALGO_STATE_KEY"):
            sent = base64.b64decode(algorithm["algocustomdata"]["state"])
            plain = State.decrypt(sent, key).dumps()
            assert not any(plain[i : i + 8] in sent for i in range(len(plain) - 8))


@pytest.mark.parametrize("by_url", [False, True])
def test_state_too_large_for_a_request_goes_as_a_file(world, monkeypatch, by_url):
    monkeypatch.setenv("FELTALGO_UPLOAD_AUTHORIZATION", world.web.credential)
    world.node.has_buckets = not by_url
    sites, hosted = world.sites[:2], set(world.web.files)
    upload_url = world.web.url + "/uploads/" if by_url else None
    model = world.run(MLP, sites, upload_url=upload_url, aggregation_algorithm=world.aggregation)
    local = feltalgo.run(MLP, world.parts[:2])
    np.testing.assert_allclose(model.predict(X), local.predict(X), rtol=1e-6)

    last = world.jobs()[-2]["request"]
    assert "state" not in last["algorithm"]["algocustomdata"]
    assert last["datasets"][1]["fileObject"]["type"] == ("url" if by_url else "nodePersistentStorage")
    assert "CANARY" not in world.node.public()
    assert set(world.web.files) == hosted and not any(world.node.buckets.values())


@pytest.mark.parametrize("as_a_job", [[], ["--yes"], ["--yes", "--paid"]], ids=["at home", "free", "paid"])
def test_an_analyst_hands_the_updates_to_the_holder_and_resumes(world, as_a_job):
    run = ["run", "--model", "Ridge", "--target", "target", "--out", "model.json", "--folder", "run"]
    run += [*world.access(), *world.sites]
    assert "round-1/updates" in cli(*run).err
    if as_a_job:
        submit = ["submit", "run/round-1/updates", "--out", "holder/model", *world.access(), *as_a_job]
        submit += ["--aggregation-algorithm", world.aggregation, "--key-file"]
        ok("keygen", "other.key")
        assert "wrong key" in cli(*submit, "other.key").err
        for _ in range(2):  # The second finds the first's result.
            ok(*submit, world.key_file)
    else:
        ok(
            "aggregate",
            "--inputs",
            "run/round-1/updates",
            "--outputs",
            "holder",
            "--key-file",
            world.key_file,
        )
    (world.run_folder / "round-1/global-model").write_bytes(
        (world.run_folder.parent / "holder/model").read_bytes()
    )
    ok(*run)
    columns = [*FEATURES, "high"]
    expected = Ridge().fit(TABLE[columns], TABLE.target).predict(TABLE[columns])
    np.testing.assert_allclose(feltalgo.load_model("model.json").predict(TABLE[columns]), expected, rtol=1e-8)
    assert len(world.jobs()) == 3 + bool(as_a_job)


def test_an_aggregation_service_sums_sites_on_ocean(world, tmp_path, monkeypatch):
    with Service(tmp_path / "service") as service, service.client("analyst") as account:
        for name, value in zip((KEY_VARIABLE, SECRET_VARIABLE), account.credentials, strict=True):
            monkeypatch.setenv(name, value)
        policy = world.write_policy(aggregation_key=service.key)
        entry = world.publish_algorithms(policy, "--open", nodes=[world.node])["allow_list_entry"]
        rules = {"publisherTrustedAlgorithms": [entry]}
        sites = [world.index_table(TABLE[start::2], compute=rules) for start in (0, 1)]
        assert_pooled(feltalgo.run(job(), sites, ocean=world.settings(), aggregator=service.url), Ridge())


def test_a_closed_federation_is_summed_whole_or_not_at_all(world, tmp_path):
    roster = []
    for number, part in enumerate(world.parts):
        part.to_csv("site.csv", index=False)
        roster.append(ok("pack", "site.csv", "--out", f"{number}.pack").out.strip())
    policy = world.write_policy(roster=roster, analyst_key=analyst_key(None, create=True).public)
    assert "Publish it with --closed" in cli(*world.algorithms_command(policy, "--open")).err
    training = world.publish_algorithms(policy, "--closed", nodes=[world.node])["training"]
    sites = [world.publish_table((tmp_path / f"{n}.pack").read_bytes(), algorithm=training) for n in range(3)]
    with pytest.raises(feltalgo.FeltError, match="no fewer than 3 sites"):
        world.run(sites=sites[:2])
    assert not world.jobs()
    world.run_folder = tmp_path / "whole"
    assert_pooled(world.run(sites=sites), Ridge())


def test_one_table_alone_where_its_policy_allows_that(world):
    policy = world.write_policy(aggregation_key=None, single_dataset=True)
    published = world.publish_algorithms(policy, "--open", nodes=[world.node])
    assert "aggregation" not in published
    assert_pooled(world.run(sites=[world.publish_table(TABLE, algorithm=published["training"])]), Ridge())


def test_the_entry_commands_and_local_runs_import_nothing_of_the_extra():
    modules = "cli.train, cli.aggregate, cli.run, cli.publish, cli.download, site.train, aggregator.aggregate"
    code = f"import sys, feltalgo.{modules.replace(' ', ' feltalgo.')}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "feltalgo.site.train" in loaded
    assert not {"httpx", "web3", "eth_account", "ocean_lib", "feltalgo.ocean.node"} & set(loaded)


@pytest.mark.parametrize("alpha", [-0.0, 1.2345678901234567e20])
def test_numbers_that_the_nodes_javascript_respells(world, alpha):
    assert_pooled(world.run(job(alpha=alpha), world.sites[:2]), Ridge(alpha=alpha), TABLE[:200])


class Warp:
    """A clock on which sleeping takes a hundredth of the time."""

    def __init__(self):
        self.skipped = 0
        self.time = time.time

    def monotonic(self):
        return time.monotonic() + self.skipped

    def sleep(self, seconds):
        time.sleep(seconds / 100)
        self.skipped += seconds * 0.99


@pytest.fixture
def warp(world, monkeypatch):
    clock = Warp()
    monkeypatch.setattr(client, "time", clock)
    monkeypatch.setattr("feltalgo.ocean.jobs.time", clock)
    world.node.clock, world.node.rate_limit = clock.monotonic, 30
    return clock


def test_twenty_sites_stay_within_thirty_requests_a_minute(world, warp):
    sites = [world.index_table(TABLE[start::20]) for start in range(20)]
    model = world.run(
        sites=sites, requests_per_minute=30, patience=600, aggregation_algorithm=world.aggregation
    )
    assert_pooled(model, Ridge())
    times = [when for when, *_ in world.node.requests]
    assert len(times) > 60 and min(late - early for early, late in zip(times, times[30:], strict=False)) > 60
    assert 429 not in [status for *_, status in world.node.requests]


def test_a_run_waits_as_long_as_it_is_told_to(world, warp):
    world.node.rate_limit = 4  # as if others on this address were using the node
    assert_pooled(world.run(patience=600), Ridge())
    requests = world.node.requests
    refused = [index for index, (*_, status) in enumerate(requests) if status == 429]
    assert refused and all(requests[index + 1][3] != 429 for index in refused)
    assert len(world.jobs()) == 3


def test_a_nonce_that_another_program_ran_ahead(world):
    world.node.nonces[world.analyst.address] = 10**15
    assert_pooled(world.run(), Ridge())
