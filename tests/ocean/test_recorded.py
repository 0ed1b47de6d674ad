"""The stand-in node answers as the real one did, and the client reads what the real one wrote."""

import base64
import io
import json
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from eth_account import Account
from eth_account.messages import encode_defunct
from eth_utils import keccak
from hypothesis import given, settings
from hypothesis import strategies as st

from feltalgo.ocean import documents, results
from feltalgo.ocean.errors import Busy, OceanError
from feltalgo.ocean.node import Node, compact, signature
from feltalgo.ocean.session import Session
from tests.ocean.local_chain import ONE
from tests.ocean.web import Server

RECORDED = json.loads((Path(__file__).parent / "recorded.json").read_text())
ALGORITHM = RECORDED["algorithm: resolve"]["response"]["json"]
TABLE = RECORDED["dataset: validate"]["request"]["json"]["ddo"]
FREE = "start: published algorithm, published two-file dataset"


def body(message):
    if "base64" in message:
        return base64.b64decode(message["base64"])
    return json.dumps(message["json"]).encode() if "json" in message else message.get("text", "").encode()


def assert_within(ours, real, where="answer"):
    """We may leave fields out, but invent none, and each has the real one's type."""
    assert type(ours) is type(real), where
    if isinstance(ours, dict):
        for name, value in ours.items():
            assert name in real, f"{where}.{name}"
            assert_within(value, real[name], f"{where}.{name}")
    elif isinstance(ours, list):
        for one, other in zip(ours, real, strict=False):
            assert_within(one, other, f"{where}[]")


def words(text):
    """A message without its addresses, ids and details."""
    return re.sub(r"(0x|did:op:)?[0-9a-fA-F]{40,}", "#", re.split(r"[{=]| or an address", text)[0])


class Replay:
    """Sends recorded requests, with their own signatures, after putting our assets in place of theirs."""

    def __init__(self, world):
        self.node = world.node
        self.names = {ALGORITHM["id"]: world.training, TABLE["id"]: world.sites[0]}
        self.node.outcome = lambda request: {"log": b"probe ran\n"}

    def __call__(self, name, forget_nonces=True):
        text = json.dumps(RECORDED[name]["request"])
        text = re.sub("|".join(self.names), lambda theirs: self.names[theirs[0]], text)
        request, real = json.loads(text), RECORDED[name]["response"]
        if forget_nonces:
            self.node.nonces.clear()
        headers = {"Content-Type": "application/json" if "json" in request else "application/octet-stream"}
        url, query = self.node.url + request["path"], request.get("query")
        answer = httpx.request(request["method"], url, params=query, content=body(request), headers=headers)
        assert answer.status_code == real["status"], (name, answer.text)
        if not answer.is_success:
            assert words(answer.text).rstrip('"') == words(body(real).decode()).rstrip('"'), name
        elif "json" in real:
            assert_within(answer.json(), real["json"], name)
        return answer


@pytest.fixture
def replay(world):
    return Replay(world)


def test_discovery_and_refusals(world, replay):
    for name in (
        "nonce, first use",
        "computeEnvironments",
        "status command",
        "fileInfo of the algorithm",
        "validate 4.1.0: metadata missing",
        "resolve, unknown DID",
        "no authentication",
        "signature for the wrong command",
        "unknown environment",
        "unknown DID",
        "start: published algorithm without meta",
        "initialize: fileObject dataset",
    ):
        replay(name)
    assert (
        replay("algorithm: validate").json()["hash"]
        == RECORDED["algorithm: validate"]["response"]["json"]["hash"]
    )
    replay(FREE)
    replay("stale nonce", forget_nonces=False)
    denied = RECORDED["free start: wallet not in dataset credentials"]["request"]["json"]["datasets"][0]
    replay.names[denied["documentId"]] = did = world.index_table()
    world.node.documents[did]["credentials"] = {"allow": [{"type": "address", "values": []}]}
    replay("free start: wallet not in dataset credentials")
    world.node.rate_limit, world.node.clock = 0, lambda: 1e12
    replay("rate limit")


def test_a_free_job(world, replay):
    world.node.released.clear()
    long_id = replay(FREE).json()[0]["jobId"]
    replay(FREE), replay(FREE), replay("start: fourth job while three run")
    world.node.released.set()
    while not (status := replay("published: final status").json()[0])["dateFinished"]:
        threading.Event().wait(0.01)
    real = RECORDED["published: final status"]["response"]["json"][0]
    assert [(r["type"], r["index"]) for r in status["results"]] == [
        (r["type"], r["index"]) for r in real["results"]
    ]
    assert (status["status"], status["metadata"]) == (real["status"], real["metadata"])
    assert long_id.endswith("-" + status["jobId"])
    replay.names[RECORDED[FREE]["response"]["json"][0]["jobId"]] = long_id
    assert replay("result index 2").content[1:] == body(RECORDED["result index 2"]["response"])[1:]
    assert replay("result index out of range").content == b""
    replay("result, signed by another wallet")


def test_buckets(world, replay):
    bucket = replay("create bucket").json()["bucketId"]
    replay.names[RECORDED["create bucket"]["response"]["json"]["bucketId"]] = bucket
    for name in ("upload small file", "upload JSON with JSON content type"):
        assert replay(name).json()["size"] == RECORDED[name]["response"]["json"]["size"]
    world.node.has_buckets = False
    replay("create bucket on a stock node")


def test_a_paid_job(world, replay):
    chain, node, real = world.chain, world.node, RECORDED["start: paid job"]["request"]["json"]
    quote = replay("initializeCompute").json()
    for name in ("amount", "minLockSeconds"):
        assert quote["payment"][name] == RECORDED["initializeCompute"]["response"]["json"]["payment"][name]
    untrusting = RECORDED["initialize: empty allow-list"]["request"]["json"]["datasets"][0]["documentId"]
    replay.names[untrusting] = world.index_table(compute={"publisherTrustedAlgorithms": []})
    replay("initialize: empty allow-list")
    client = Session(world.settings()).chain
    for item, did in ((real["datasets"][0], world.sites[0]), (real["algorithm"], world.training)):
        service, fee = documents.services(node.documents[did])[0], quote["algorithm"]["providerFee"]
        order = client.order(service, node.wallet.address, fee, client.order_cost(service, fee))
        replay.names[item["transferTxId"]] = order
    replay("start: no order")
    replay("start: nothing in escrow")
    payer, token = real["consumerAddress"], chain.token
    chain.fund(payer, tokens=1)
    chain.send(token.functions.approve(chain.escrow.address, ONE), payer)
    chain.send(chain.escrow.functions.deposit(token.address, ONE), payer)
    replay("start: deposit but no authorization")
    chain.send(chain.escrow.functions.authorize(token.address, node.wallet.address, ONE, 3660, 1), payer)
    replay("start: paid job")
    assert "providerFee" not in replay("initialize with existing orders").json()["algorithm"]


def test_our_documents_have_the_fields_and_hashes_of_the_recorded_ones(world):
    ours = dict(world.node.documents[world.training])
    ours["metadata"] = {k: v for k, v in ours["metadata"].items() if k != "additionalInformation"}
    assert_within(ours, ALGORITHM | {"datatokens": []})
    assert_within(world.node.documents[world.sites[0]], ALGORITHM | TABLE | {"datatokens": []})

    written = RECORDED["dataset: setMetaData arguments"]["observed"]
    assert "0x" + compact(TABLE).hex() == written["data"]
    assert "0x" + documents.sha256(written["data"].encode()) == written["hash"]
    made = documents.document(
        {}, chain_id=8996, nft=TABLE["nftAddress"], datatoken="", files={}, trusted=[], analysts=[]
    )
    assert made["id"] == TABLE["id"]
    algorithm = documents.Algorithm(
        ALGORITHM["id"], "", ALGORITHM["metadata"]["algorithm"]["container"], [], b""
    )
    entry = TABLE["services"][0]["compute"]["publisherTrustedAlgorithms"][0]
    assert algorithm.allow_entry["containerSectionChecksum"] == entry["containerSectionChecksum"]


def test_we_sign_in_the_form_that_was_accepted_for_a_digest_with_a_leading_zero():
    def signer(address, nonce, signed):
        digest = keccak(text=f"{address}{nonce}encrypt")
        assert digest[0] == 0
        return Account.recover_message(encode_defunct(text="0x" + digest.hex()), signature=signed)

    for form, accepted in (("0x hex text", True), ("32 bytes", False)):
        exchange = RECORDED[f"leading zero digest, signed as {form}"]
        address, nonce, signed = (
            exchange["request"]["query"][k] for k in ("consumerAddress", "nonce", "signature")
        )
        assert (
            (signer(address, nonce, signed) == address) == (exchange["response"]["status"] == 200) == accepted
        )
    wallet = Account.from_key(b"\1" * 32)
    nonce = next(n for n in range(10_000) if keccak(text=f"{wallet.address}{n}encrypt")[0] == 0)
    assert signer(wallet.address, nonce, signature(wallet, nonce, "encrypt")) == wallet.address


class Recording(Server):
    def answer(self, *request):
        return self.response["status"], body(self.response)


@pytest.fixture
def recording(world):
    server = Recording()
    server.client = Node(server.url, lambda: world.analyst, world.settings(patience=0))
    yield server
    server.close()


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("start: fourth job while three run", "is busy .*--patience"),
        ("rate limit", "is busy .*--patience"),
        ("initialize: empty allow-list", "not allowed to run.*feltalgo publish allow"),
        ("start: nothing in escrow", "enough funds.*wallet's funds"),
        ("free start: wallet not in dataset credentials", "was denied.*admit your wallet"),
        ("too much cpu", "Not enough cpu.*--cpus"),
        ("create bucket on a stock node", "--upload-url"),
        ("result, signed by another wallet", "wallet that started"),
        ("resolve, unknown DID", "404"),
    ],
)
def test_the_real_refusals_get_their_remedies(recording, name, remedy):
    recording.response = RECORDED[name]["response"]
    with pytest.raises(OceanError, match=remedy) as caught:
        recording.client.start({"algorithm": {}})
    assert isinstance(caught.value, Busy) == ("busy" in remedy)


def test_a_refusal_that_repeats_the_request_does_not_show_its_secret(recording):
    recording.response = {
        "status": 500,
        "json": 'Unable to extract docker image: {"envs":{"KEY":"secret-CANARY"}}',
    }
    with pytest.raises(OceanError, match="Unable to extract") as caught:
        recording.client.start({"algorithm": {"envs": {"KEY": "secret-CANARY"}}})
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize("text", ["<html>a web page</html>", "{}", "[]", "[1]", "[" * 100_000])
def test_an_answer_from_something_else_than_a_node(recording, text):
    recording.response = {"status": 200, "text": text}
    with pytest.raises(OceanError, match="not in the form that Ocean Node"):
        recording.client.start({"algorithm": {}})


@pytest.mark.parametrize(
    ("name", "cause"),
    [("exit code 3: final status", "exit code 3"), ("overrun: final status", "out of time")],
)
def test_a_real_status_that_says_settling_is_read_as_the_failure_that_it_is(recording, name, cause):
    recording.response = RECORDED[name]["response"]
    ((job_id, status),) = recording.client.jobs().items()
    assert job_id.startswith(RECORDED[FREE]["response"]["json"][0]["jobId"].split("-")[0] + "-")
    assert results.ended(status)
    log = body(RECORDED["result index 2"]["response"])
    node = SimpleNamespace(fetch=lambda job_id, index, file, limit: file.write(log))
    with pytest.raises(results.Failed, match=f'{cause}.*"probe ran"'):
        results.copy(node, job_id, status, io.BytesIO())


@settings(derandomize=True, max_examples=50, database=None)
@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(max_size=300))))
def test_dockers_frames_come_off_any_log(chunks):
    log = b"".join(bytes([stream, 0, 0, 0]) + len(text).to_bytes(4, "big") + text for stream, text in chunks)
    assert results.unframed(log) == b"".join(text for _, text in chunks)
