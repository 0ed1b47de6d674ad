import hashlib
import json
import sys

import pytest
from eth_account import Account

from feltalgo import ocean
from feltalgo.errors import FeltError
from feltalgo.ocean import OceanSites, documents, wallet
from feltalgo.ocean.publish import Publisher
from tests.ocean.world import IMAGE, TABLE, cli, ok


def test_the_algorithms_are_one_image_pinned_by_digest_and_carry_the_policy(world):
    text = world.policy.read_bytes()
    digest = hashlib.sha256(text).hexdigest()
    shown = world.publish_algorithms(world.policy, "--open", "--author", "Zoë </script>")
    for node in world.nodes:
        training, aggregation = (
            node.documents[shown[role]]["metadata"] for role in ("training", "aggregation")
        )
        assert training["additionalInformation"]["policy"].encode() == text
        assert training["author"] == "Zoë </script>"
        containers = [metadata["algorithm"]["container"] for metadata in (training, aggregation)]
        assert [f"{c['image']}@{c['checksum']}" for c in containers] == [IMAGE, IMAGE]
        entrypoints = [f"/entrypoints/train --policy-sha256 {digest}", "/entrypoints/aggregate"]
        assert [container["entrypoint"] for container in containers] == entrypoints
    section = hashlib.sha256((entrypoints[0] + IMAGE.split("@")[1]).encode()).hexdigest()
    entry = {"did": shown["training"], "filesChecksum": digest, "containerSectionChecksum": section}
    assert shown["allow_list_entry"] == entry


def test_a_table_is_compute_only_and_its_url_is_not_public(world):
    (service,) = world.node.documents[world.sites[0]]["services"]
    assert service["type"] == "compute"
    assert not service["compute"]["allowRawAlgorithm"]
    assert [entry["did"] for entry in service["compute"]["publisherTrustedAlgorithms"]] == [world.training]
    on_chain = b"".join(event.args.data for event in world.chain.events("ERC721Template", "MetadataCreated"))
    assert world.sites[0].encode() in on_chain
    for secret in (b"table-token-CANARY", b"table.csv", world.key.raw.hex().encode()):
        assert secret not in on_chain and secret.hex().encode() not in on_chain


def test_a_dry_run_shows_the_documents_and_sends_nothing(world, monkeypatch):
    monkeypatch.delenv("FELTALGO_WALLET_KEY")
    block = world.chain.web3.eth.block_number
    shown = json.loads(ok(*world.algorithms_command(world.policy, "--open", "--dry-run")).out)
    assert [document["metadata"]["type"] for document in shown.values()] == ["algorithm", "algorithm"]
    assert not world.node.requests and not world.nodes[1].requests
    done = ok(*world.table_command(TABLE, "--dry-run"))
    assert world.training in done.out and "CANARY" not in done.out + done.err
    assert {method for _, method, _, _ in world.node.requests} == {"GET"}
    assert world.chain.web3.eth.block_number == block


@pytest.mark.parametrize("encrypted", [False, True])
def test_allow_adds_an_entry_and_keeps_the_rest(world, monkeypatch, encrypted):
    write = Publisher._write
    with monkeypatch.context() as patch:  # as other tools publish
        patch.setattr(Publisher, "_write", lambda self, node, ddo, **_: write(self, node, ddo, encrypted))
        did = world.publish_table(TABLE, "--analyst", world.analyst.address)
    before = world.node.documents[did]
    newer = world.publish_algorithms(world.write_policy(), "--open", nodes=[world.node])
    command = ["publish", "allow", did, "--algorithm", newer["training"], *world.access()]
    assert newer["training"] in ok(*command, "--dry-run").out
    assert "Use its owner's wallet" in cli(*command).err
    assert world.node.documents[did] == before

    ok(*command, wallet=world.owner)
    after = world.node.documents[did]
    entries = before["services"][0]["compute"]["publisherTrustedAlgorithms"]
    assert after["services"][0]["compute"]["publisherTrustedAlgorithms"] == [
        *entries,
        newer["allow_list_entry"],
    ]
    assert after["credentials"] == before["credentials"]
    assert after["services"][0]["files"] == before["services"][0]["files"]
    assert world.chain.events("ERC721Template", "MetadataUpdated")[-1].args.flags == bytes([2 * encrypted])
    sent = world.chain.sent_by(world.owner)
    ok(*command, wallet=world.owner)
    assert world.chain.sent_by(world.owner) == sent

    with pytest.raises(FeltError, match=r"several training algorithms.*--algorithm"):
        OceanSites([did], world.settings()).policies()
    chosen = world.settings(algorithms=[newer["training"], world.training])
    assert [policy.weights for policy in OceanSites([did, world.sites[0]], chosen).policies()] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "one of the arguments --closed --open is required"),
        (["--closed"], "needs a roster"),
        (["--open", "--image", "feltalgo:latest"], "NAME@sha256:DIGEST"),
        (["--open", "--policy", "{key}"], "policy"),
        (["--open", "--policy-url", "{web}/elsewhere.json"], "does not find the policy file"),
        (["--open", "--policy-url", "{web}/"], "must end in the file's name"),
        (["--open", "--node", "http://me:password-CANARY@127.0.0.1"], "no password"),
        (["--open", "--addresses", "{key}"], "--addresses"),
        (["--open", "--rpc", "{web}/api-key-CANARY"], "chain is unreachable"),
    ],
)
def test_publishing_refuses_before_it_spends_gas(world, flags, message):
    flags = [flag.format(key=world.key_file, web=world.web.url) for flag in flags]
    done = cli(*world.algorithms_command(world.policy, *flags))
    assert done.code and message in done.err and not done.out
    assert "CANARY" not in done.err and world.key.raw.hex() not in done.err
    assert world.chain.sent_by(world.analyst) == 0


def test_an_owner_cannot_trust_what_would_not_run_the_policy_shown(world):
    assert "not a training algorithm" in cli(*world.table_command(TABLE, algorithm=world.aggregation)).err
    forged = json.loads(json.dumps(world.node.documents[world.training]))
    forged["id"] = did = "did:op:" + "f" * 64
    forged["metadata"]["additionalInformation"]["policy"] = world.write_policy().read_text()
    world.node.documents[did] = forged
    assert "does not pin" in cli(*world.table_command(TABLE, algorithm=did)).err


def test_a_wallet_without_gas_and_a_slow_index(world):
    assert (
        "too few funds for gas" in cli(*world.table_command(TABLE), wallet=world.chain.wallet(gas=False)).err
    )
    world.node.indexing = False
    done = cli(*world.table_command(TABLE, "--patience", 0))
    assert done.code == 1 and f"{json.loads(done.out)['table']} is on the chain" in done.err


@pytest.mark.parametrize(
    ("image", "name", "tag"),
    [
        ("a/b", "a/b", "latest"),
        ("host:5000/b", "host:5000/b", "latest"),
        ("host:5000/b:1.0", "host:5000/b", "1.0"),
    ],
)
def test_a_registrys_port_is_not_a_tag(image, name, tag):
    container = documents.algorithm_metadata("x", f"{image}@sha256:{'0' * 64}", b"")["algorithm"]["container"]
    assert (container["image"], container["tag"]) == (name, tag)


def test_the_wallet_comes_from_a_keystore_or_the_environment(world, tmp_path, monkeypatch):
    assert wallet.load(None).address == world.analyst.address
    path = tmp_path / "wallet.json"
    path.write_text(json.dumps(Account.encrypt(world.owner.key, "right-CANARY", kdf="pbkdf2", iterations=2)))
    with pytest.raises(FeltError, match="FELTALGO_KEYSTORE_PASSWORD"):
        wallet.load(path)
    monkeypatch.setenv("FELTALGO_KEYSTORE_PASSWORD", "right-CANARY")
    assert wallet.load(path).address == world.owner.address

    monkeypatch.setenv("FELTALGO_KEYSTORE_PASSWORD", "wrong-CANARY")
    for keystore, key in [
        (path, ""),
        (world.key_file, ""),
        ("4711" * 16, ""),
        (None, "4711"),
        (None, "f" * 60 + "4711"),
        (None, ""),
    ]:
        monkeypatch.setenv("FELTALGO_WALLET_KEY", key)
        with pytest.raises(FeltError) as caught:
            wallet.load(keystore)
        assert "4711" not in str(caught.value).replace(str(keystore) if keystore == path else "\0", "")


@pytest.mark.parametrize(("version", "remedy"), [((3, 13), "needs Python 3.11"), ((3, 11), "pip install")])
def test_without_the_extra_there_is_one_clear_message(monkeypatch, version, remedy):
    monkeypatch.setattr(ocean, "find_spec", lambda name: None)
    with monkeypatch.context() as patch, pytest.raises(FeltError, match=remedy):
        patch.setattr(sys, "version_info", version)
        ocean.OceanSites  # noqa: B018
