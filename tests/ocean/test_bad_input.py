"""Each fault gets a message that names the site, the cause and the remedy."""

import re

import pytest
from sklearn.linear_model import Ridge

import feltalgo
from feltalgo.errors import FeltError, PolicyError
from feltalgo.ocean import OceanSettings, OceanSites
from feltalgo.ocean.node import Node
from feltalgo.protocol.keys import PrivateKey
from tests.ocean.stand_in import tar
from tests.ocean.test_run import MLP
from tests.ocean.web import Hangup
from tests.ocean.world import TABLE, X, assert_pooled, cli, job


def fails(world, pattern, sites=None, task=None, **settings):
    with pytest.raises(FeltError, match=pattern) as caught:
        world.run(task, sites, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def assert_nothing_started(world):
    assert not world.jobs() and world.chain.sent_by(world.analyst) == 0


def hang_up(method, path):
    raise Hangup


@pytest.mark.parametrize("paid", [False, True])
def test_what_is_wrong_with_one_site_stops_the_run_before_any_job(world, paid):
    stale = {"did": world.training, "filesChecksum": "0" * 64, "containerSectionChecksum": "*"}
    for number, (did, pattern) in enumerate(
        [
            ("did:op:" + "0" * 64, "is unknown to node .* Check the DID"),
            ("did:op:../../x", "not a DID"),
            (world.training, "not a table .* Check the DID"),
            (world.index_table(type="access"), "not a table on offer for compute"),
            (world.index_table(compute={}), "not allowed .*feltalgo publish allow"),
            (world.index_table(compute={"publisherTrustedAlgorithms": [stale]}), "not allowed"),
            (world.index_table(serviceEndpoint="file:///x"), "must be an http or https URL"),
            (world.index_table(datatokenAddress=None), "not in the form"),
        ]
    ):
        world.run_folder = world.run_folder.with_name(f"run-{number}")
        fails(world, rf"^Site 3 \({did}\): .*{pattern}", [*world.sites[:2], did], paid=paid, max_cost=1000)
    assert_nothing_started(world)


def test_what_is_wrong_with_the_federation_stops_the_run_before_any_job(world):
    policy = world.write_policy(aggregation_key=PrivateKey.generate().public)
    other = world.publish_algorithms(policy, "--open", nodes=[world.node])
    rules = {"publisherTrustedAlgorithms": [other["allow_list_entry"]]}
    first, second = world.index_table(compute=rules), world.index_table(compute=rules)
    strict = world.publish_algorithms(world.write_policy(learners=("Ridge",), min_sites=3), "--open")
    picky = world.index_table(compute={"publisherTrustedAlgorithms": [strict["allow_list_entry"]]})
    elsewhere = world.nodes[1].documents[world.sites[2]]
    for number, (pattern, sites, settings) in enumerate(
        [
            ("same aggregation key", [first, world.sites[0]], {}),
            (r"^Site 2 .*policy.*Lasso", [world.sites[0], picky], {"task": job("Lasso")}),
            ("no fewer than 3 sites", [world.sites[0], picky], {}),
            ("aggregation key", [first, second], {}),
            ("two or more sites", world.sites[:1], {}),
            (r"over 2\*\*53", world.sites, {"task": job() | {"categories": {"sex": [2**53 + 1]}}}),
            ("given twice", world.sites[:1] * 2, {}),
            (
                rf"^Site 1 .*{other['training']} is not allowed",
                world.sites[:2],
                {"algorithms": other["training"]},
            ),
            (
                r"^Site 1 .*not published for node",
                [elsewhere["id"], first],
                {"algorithms": other["training"]},
            ),
            (r"^Site 1 .*no environment.*--memory", world.sites, {"memory_gb": 64}),
            ("^Aggregation: .*not the aggregation", world.sites, {"aggregation_algorithm": world.training}),
            ("--node", world.sites, {"nodes": []}),
        ]
    ):
        world.run_folder = world.run_folder.with_name(f"run-{number}")
        fails(world, pattern, sites, **settings)
    assert_nothing_started(world)


def fixed_sites(world):
    """Two sites under the default policy."""
    training = world.publish_algorithms(world.write_policy(), "--open", nodes=[world.node])["training"]
    return [world.publish_table(TABLE[start::2], algorithm=training) for start in (0, 1)]


@pytest.mark.parametrize("paid", [False, True])
def test_what_needs_weights_is_refused_before_any_job_or_payment(world, paid):
    sites = [world.sites[0], fixed_sites(world)[0]]
    tasks = [
        MLP,
        job("SGDClassifier", "high"),
        job() | {"method": "average"},
        job() | {"cross_validate": True},
        job() | {"evaluate": True},
        job() | {"gaps": "drop"},
    ]
    for number, task in enumerate(tasks):
        world.run_folder = world.run_folder.with_name(f"run-{number}")
        fails(world, r"^Site 2 .*only fixed sums.*--weights", sites, task, paid=paid, max_cost=1000)
    model = feltalgo.run(job(), world.parts, progress=None)
    with pytest.raises(PolicyError, match=r"^Site 2 .*only fixed sums.*--weights"):
        feltalgo.evaluate(
            model, sites, ocean=world.settings(paid=paid, max_cost=1000), aggregator=world.key_file
        )
    assert_nothing_started(world)


def test_fixed_sums_are_not_charged_for_rounds_that_they_do_not_allow(world):
    asked = []
    task, sites = job("LogisticRegression", "high"), fixed_sites(world)
    model = world.run(task, sites, paid=True, confirm=lambda summary: not asked.append(summary))
    assert len(world.jobs()) == 2 and "approximation" in model.report_["warnings"][0]
    # A profile and one round of training, at two sites, for 10 tokens a job.
    assert len(asked) == 1 and "at most 40 " in asked[0]


def test_a_model_is_scored_on_sites_that_accept_weights(world):
    model = feltalgo.run(job(), world.parts, progress=None)
    scores = feltalgo.evaluate(model, world.sites, ocean=world.settings(), aggregator=world.key_file)
    assert scores["r2"] == pytest.approx(model.score(X, TABLE.target))


def test_a_policy_file_that_has_changed(world, monkeypatch):
    for path in [path for path in world.web.files if path.endswith("policy.json")]:
        monkeypatch.setitem(world.web.files, path, b"{}")
    fails(world, r"^Site 1 .*does not find the policy .* put the file back")
    assert_nothing_started(world)


def test_a_wallet_that_the_owner_has_not_admitted(world):
    did = world.publish_table(TABLE, "--analyst", world.publisher.address)
    fails(world, rf"^Site 2 \({did}\): .*denied.*admit", [world.sites[0], did])
    assert_nothing_started(world)
    assert OceanSites(
        [world.publish_table(TABLE, "--analyst", world.analyst.address)], world.settings()
    ).policies()


def test_the_aggregation_key_is_not_sent_over_plain_http(world, monkeypatch):
    urls = [
        "http://node.invalid",
        "http://192.0.2.1",
        "https://node.invalid",
        "http://[::1]:80",
        world.node.url,
    ]
    nodes = [Node(url, None, world.settings()) for url in urls]  # none is contacted
    assert [node.confidential for node in nodes] == [False, False, True, True, True]
    monkeypatch.setattr("feltalgo.ocean.node._is_loopback", lambda host: False)
    fails(world, "^Aggregation: .*unencrypted.*https", aggregation_algorithm=world.aggregation)
    assert_nothing_started(world)


def test_a_node_without_buckets(world):
    world.node.has_buckets = False
    fails(world, "^Aggregation: .*no buckets.*--upload-url", aggregation_algorithm=world.aggregation)
    assert_nothing_started(world)
    world.run_folder = world.run_folder.with_name("second")
    fails(world, r"^Site 1 .*no buckets.*--upload-url", world.sites[:2], MLP)


def test_an_unreachable_node(world):
    world.nodes[1].before = hang_up
    fails(world, rf"^Site 3 \({world.sites[2]}\): .*unreachable.*run again later")
    assert_nothing_started(world)


def test_a_node_that_falls_silent_keeps_its_job_for_the_resumed_run(world, monkeypatch):
    node = world.nodes[1]
    node.before = lambda *request: node.jobs and hang_up(*request)
    fails(world, r"^Site 3 .*unreachable.*run again later", patience=0.3)
    node.before = lambda *request: None
    with monkeypatch.context() as patch:
        patch.setenv("FELTALGO_WALLET_KEY", world.owner.key.hex())
        fails(world, f"started by {world.analyst.address} .* Resume with that wallet")
    assert_pooled(world.run(), Ridge())
    assert len(world.jobs()) == 3


def test_a_busy_node(world):
    world.nodes[1].slots = 0
    fails(world, r"^Site 3 .*busy \(Too many running free jobs\).*--patience", patience=0.3)
    world.nodes[1].slots = 1
    assert_pooled(world.run(), Ridge())
    assert len(world.jobs()) == 3


@pytest.mark.parametrize(
    ("outcome", "pattern"),
    [
        (
            {"exit": 3, "log": b"one\n\x1b[2Jtwo\n"},
            r'exit code 3. Its log ends: "one \| \[2Jtwo".*site-3.log',
        ),
        ({"exit": 137, "oom": True, "log": b"Killed\n"}, 'out of memory.*"Killed".*--memory'),
        ({"exit": 137}, "ran out of time.*--max-seconds"),
        (
            {"exit": None, "status": {"status": 31, "statusText": "No data"}},
            r"\(31: No data\).*fetch the image",
        ),
        ({"exit": 0}, "empty result.*Run again"),
        ({"output": b""}, "empty result"),
        ({"output": tar({"outputs/model": b""})}, "empty result"),
        ({"output": tar({"../../../escaped": b"x", "outputs/../../../escaped": b"x"})}, "empty result"),
    ],
)
def test_a_job_that_ends_without_a_result_gives_no_model(world, tmp_path, outcome, pattern):
    for node in world.nodes:
        node.outcome = lambda request: {"output": tar({"outputs/model": b"an update"})}
    world.nodes[1].outcome = lambda request: outcome
    fails(world, rf"^Site 3 \({world.sites[2]}\): The job .*{pattern}.*--skip-failed-sites")
    assert sorted(path.name for path in (world.run_folder / "round-1/updates").iterdir()) == [
        "site-1",
        "site-2",
    ]
    assert not (world.run_folder / "round-1/global-model").exists()
    assert not list(tmp_path.parent.rglob("escaped"))


def test_a_failed_site_is_left_out_only_when_the_analyst_asks(world):
    sites = [*world.sites[1:], world.index_table(TABLE[:60].drop(columns="bmi"))]
    message = fails(world, r"^Site 3 .*exit code 1. Its log ends: .*bmi", sites)
    assert "bmi" in (world.run_folder / "round-1/logs/site-3.log").read_text()
    assert re.search("--skip-failed-sites", message)
    model = world.run(sites=sites, skip_failed_sites=True)
    assert_pooled(model, Ridge(), TABLE[60:])
    assert model.report_["n_sites"] == 2 and len(world.jobs()) == 3


def test_a_run_can_go_on_without_a_node_that_has_gone_for_good(world):
    world.nodes[1].before = hang_up
    assert_pooled(world.run(skip_failed_sites=True), Ridge(), TABLE[:200])


def test_a_paid_site_is_not_left_out_because_the_chain_is_down(world):
    world.nodes[1].has_free = False
    fails(world, "^The chain is unreachable", rpc=world.web.url, skip_failed_sites=True)
    assert_nothing_started(world)


def test_a_site_is_not_left_out_if_too_few_would_remain(world):
    world.script(world.sites[1], {"exit": 1})
    assert "--skip" not in fails(world, "^Site 2 .*exit code 1", world.sites[:2], skip_failed_sites=True)


def test_a_failed_aggregation_is_named_and_download_explains_it(world, tmp_path):
    world.node.outcome = lambda request: (
        "fileObject" in request["datasets"][0] and {"exit": 1, "log": b"why\n"}
    )
    fails(world, '^Aggregation: .*exit code 1.*"why"', aggregation_algorithm=world.aggregation)
    training, *_, aggregation = world.node.jobs
    for job_id, message in [
        (aggregation, "exit code 1"),
        (aggregation.split("-")[1], "exit code 1"),
        (training, "update"),
        ("0" * 64, "No --node has that job"),
        ("latest", "not a job's id"),
    ]:
        done = cli("download", job_id, "--node", world.node.url, "--out", "model.json")
        assert done.code == 1 and message in done.err and not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    "setting", [{"max_cost": float("nan")}, {"max_cost": -1}, {"requests_per_minute": 0}]
)
def test_settings_that_make_no_sense(setting):
    with pytest.raises(FeltError, match=next(iter(setting))):
        OceanSettings(**setting)
