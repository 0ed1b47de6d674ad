"""Files written by format version 1, which every later release must open. Never write them again.

The first tests read them with nothing but libsodium and docs/formats.md.
"""

import base64
import hashlib
import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nacl import bindings as sodium
from nacl import public, utils

import feltalgo
from feltalgo.protocol import ring
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.mask import Seed
from feltalgo.protocol.state import State
from feltalgo.protocol.update import digest, table_tag
from feltalgo.site.pack import open_dataset
from tests.formats.stored import AGGREGATOR, ANALYST, STORED, copy_of, finished_work
from tests.support import job, run

SPECIFICATION = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()


def box(key_file):
    return public.SealedBox(public.PrivateKey(bytes.fromhex(key_file.read_text().split(":")[1])))


def framed(path, kind):
    line, _, rest = path.read_bytes().partition(b"\n")
    assert line == f"feltalgo/{kind}/v1".encode()
    end = 4 + int.from_bytes(rest[:4], "little")
    return rest[4:end], rest[end:]


def integers(raw):
    return [int.from_bytes(raw[i : i + 48], "little") for i in range(0, len(raw), 48)]


def unmasked(values, header_part, envelopes):
    for envelope in envelopes:
        seed = bytes.fromhex(json.loads(box(ANALYST).decrypt(base64.b64decode(envelope)))["seed"])
        key = hashlib.blake2b(
            bytes.fromhex(header_part["label"]), key=seed, digest_size=32, person=b"feltalgo/mask"
        )
        mask = integers(utils.randombytes_deterministic(48 * len(values), key.digest()))
        values = [(value - noise) % 2**384 for value, noise in zip(values, mask, strict=True)]
    return [Fraction(value, 2**192) for value in values]


def test_an_update_reads_as_specified():
    sealed, body = framed(STORED / "update-1", "update")
    header = json.loads(box(AGGREGATOR).decrypt(sealed)[64:])
    stream = sodium.crypto_secretstream_xchacha20poly1305_state()
    sodium.crypto_secretstream_xchacha20poly1305_init_pull(
        stream, body[:24], bytes.fromhex(header["body_key"])
    )
    values = integers(sodium.crypto_secretstream_xchacha20poly1305_pull(stream, body[24:])[0])
    assert unmasked(values, header["parts"][0], [header["envelope"]]) == [1, 0, 0, 10, 0, 10, 55, 385]


def test_a_global_model_reads_as_specified():
    text, rest = framed(STORED / "global-model", "global")
    header = json.loads(text)
    assert hashlib.sha256((STORED / "global-model").read_bytes()[:-32]).digest() == rest[-32:]
    assert unmasked(integers(rest[:-32]), header["parts"][0], header["envelopes"]) == [
        2,
        0,
        0,
        20,
        0,
        20,
        210,
        2870,
    ]


def test_the_specifications_vectors():
    key = PrivateKey.load(AGGREGATOR)
    found = [
        key.dumps().strip(),
        key.public.hex,
        ring.Vector.encode(ring.exact([-1.5])).words.tobytes().hex(),
        ring.Vector.encode(ring.exact([]), [-1.5]).words.tobytes().hex(),
        Seed(bytes(range(32))).mask("ff" * 32, 3).tobytes().hex(),
        Seed(bytes(range(32))).mask("ff" * 32, 32768 + 3)[-3:].tobytes().hex(),
        digest("part", "00" * 32, {"part": "score"}),
        table_tag(key.public, hashlib.sha256(b"x\n1\n").digest()),
    ]
    table = SPECIFICATION.partition("## Test vectors")[2]
    assert re.findall(r"\| `(\S+)` \|\n", table) == found


def test_stored_updates_give_the_stored_global_model(by_hand):
    _, model = by_hand.aggregate([STORED / "update-2", STORED / "update-1"], AGGREGATOR)
    assert model.read_bytes() == (STORED / "global-model").read_bytes()
    assert feltalgo.load_model(model, ANALYST).predict(None) == 10.5


@pytest.mark.parametrize("name", sorted(path.stem for path in (STORED / "models").iterdir()))
def test_a_stored_model_predicts_as_it_did(name):
    model, table = feltalgo.load_model(STORED / "models" / f"{name}.json"), pd.read_csv(STORED / "table.csv")
    expected = json.loads((STORED / "predictions.json").read_text())[name]
    found = model.transform(table) if name == "PCA" else model.predict(table)
    if name == "Summary":
        assert [column["count"] for column in found["columns"]] == expected
    else:
        assert np.ravel(found)[:8].tolist() == pytest.approx(expected, rel=1e-9)


def test_a_stored_state_policy_and_packed_table_open():
    state = State.decrypt((STORED / "state").read_bytes(), (STORED / "state-key").read_text())
    assert (state.values, state.weights.tolist()) == ({"step": "open"}, [0.5, -2])
    policy, packed = feltalgo.Policy.load(STORED / "policy.json"), open_dataset(STORED / "packed-table")
    assert (policy.min_rows, policy.drop, policy.filters["size"].round) == (20, ("colour",), 5)
    assert bytes(packed.signer().verify_key).hex() in policy.roster
    assert packed.table.names == ("size", "colour", "kind", "count")


def test_a_stored_run_folder_resumes_without_repeating_a_job(tmp_path):
    table, folder = pd.read_csv(STORED / "table.csv"), copy_of("run", tmp_path / "run")
    before = finished_work(folder)
    asked, sites = job("Ridge", "count"), [table[:30], table[30:]]
    model = run(asked, sites, folder=folder, key=ANALYST, aggregator=AGGREGATOR)
    assert before.items() <= finished_work(folder).items()
    assert model.predict(table) == pytest.approx(
        feltalgo.load_model(STORED / "models" / "Ridge.json").predict(table)
    )
