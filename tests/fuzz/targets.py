"""Each target is set up in a folder, and returns a function that makes one input and gives it to the product."""

import base64
import hashlib
import io
import json
import tarfile

import numpy as np
from nacl import bindings as sodium
from nacl.secret import SecretBox

import feltalgo
from feltalgo.aggregator.aggregate import aggregate
from feltalgo.cli.explain import explain
from feltalgo.jobs.job import Job
from feltalgo.learners.built_in import learner_for
from feltalgo.protocol import framing
from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.public_key import PublicKey
from feltalgo.protocol.state import State
from feltalgo.rounds.loop import next_ask
from feltalgo.rounds.plans import Training
from feltalgo.site import policy_file
from feltalgo.site.pack import open_dataset
from feltalgo.site.packing import pack
from feltalgo.site.train import train
from feltalgo.tables import ReadOptions
from feltalgo.vertical.options import VerticalOptions
from tests.fuzz import valid
from tests.fuzz.mutations import Changer, changed_bytes
from tests.fuzz.valid import AGGREGATOR, ANALYST


def keys(folder):
    def case(random):
        if random.random() < 0.5:
            key = PrivateKey.parse(changed_bytes(random, ANALYST.dumps().encode()), "The key")
            assert key.open(key.public.seal(b"message")) == b"message"
        else:
            text = random.choice([random.randbytes(32).hex(), "0" * 64, "01" + "0" * 62]).encode()
            text = changed_bytes(random, text) if random.random() < 0.8 else text
            PublicKey.parse(text.decode(errors="surrogateescape"), "The key").seal(b"message")

    return case


def policies(folder):
    changer, jobs = Changer(valid.POLICIES), [Job.parse(one) for one in valid.JOBS]

    def case(random):
        policy = policy_file.parse(changer.text(random, random.choice(valid.POLICIES)))
        assert policy_file.parse(policy.dumps()) == policy
        assert all(line.isprintable() for line in explain(policy))
        for one in policy.filters.values():
            assert np.isnan(one.apply(np.array([-1e9, 0, 0.3, 1e9, np.nan]))).tolist() == [0, 0, 0, 0, 1]
        policy.check(random.choice(jobs))

    return case


def jobs(folder):
    given = [*valid.JOBS, valid.VERTICAL_JOB]
    changer = Changer([*given, valid.ROLES, {"round": 1, "state": "AAAA", "lead": True, "seed": 1}])

    def case(random):
        job = Job.parse(changer.text(random, random.choice(given)))
        learner_for(job)
        if job.vertical is not None:
            VerticalOptions.of(job)

    return case


def updates(folder):
    rounds = [one.updates for one in valid.runs()[0]] + 5 * valid.vertical_updates(folder)
    changer = Changer(json.loads(AGGREGATOR.open(_split(one[0], "update")[0])[64:]) for one in rounds)

    def resealed(random, update):
        """Anyone can seal to the aggregator, so the header and the body may be anything."""
        sealed, rest = _split(update, "update")
        header = json.loads(AGGREGATOR.open(sealed)[64:])
        header["signer"] = None  # Or else its signature would stop it at the door.
        if random.random() < 0.2:
            # Another layout, with a body of just its size.
            for part in header["parts"]:
                part.update(wide=random.choice([1, part["wide"]]), narrow=random.choice([0, 5]))
            header["body_size"] = sum(48 * part["wide"] + 8 * part["narrow"] for part in header["parts"])
            stream = sodium.crypto_secretstream_xchacha20poly1305_state()
            rest = sodium.crypto_secretstream_xchacha20poly1305_init_push(
                stream, bytes.fromhex(header["body_key"])
            )
            rest += sodium.crypto_secretstream_xchacha20poly1305_push(
                stream, random.randbytes(header["body_size"])
            )
            text = json.dumps(header).encode()
        else:
            text = changer.text(random, header)
        content = bytes(64) + text if random.random() < 0.98 else text[:30]
        return framing.start("update", AGGREGATOR.public.seal(content)) + rest

    def case(random):
        given = list(random.choice(rounds))
        which, move = random.randrange(len(given)), random.random()
        if move < 0.7:
            given[which] = resealed(random, given[which])
        elif move < 0.75:
            given[which] = random.choice(random.choice(rounds))
        else:
            given[which] = (
                changed_bytes(random, given[which]) if move < 0.85 else _archive(random, given[which])
            )
        aggregate([_file(folder / str(i), raw) for i, raw in enumerate(given)], AGGREGATOR, folder / "model")

    return case


def models(folder):
    rounds, standalone = valid.runs()
    changer = Changer([*standalone, *_sealed_documents(rounds)])
    ANALYST.save(folder / "key")

    def case(random):
        move, model = random.random(), random.choice(rounds).model
        if move < 0.35:
            model = changer.text(random, random.choice(standalone))
        elif move < 0.9:
            model = _resealed_model(random, model, changer)
        else:
            model = changed_bytes(random, model) if move < 0.95 else _archive(random, model)
        feltalgo.load_model(_file(folder / "model", model), folder / "key")

    return case


def runs(folder):
    """A run in which one round's sum is changed. Only a run reads a profile's levels and bulks, and the scores."""
    rounds = valid.runs()[0]
    changer = Changer(_sealed_documents(rounds))

    def case(random):
        job = random.choice(valid.JOBS)
        own = [one for one in rounds if one.asked is job]
        changed = random.choice(own)
        asks = Training(Job.parse(job), weights=True).rounds()
        next(asks)
        for one in own:
            model = _resealed_model(random, one.model, changer) if one is changed else one.model
            try:
                next_ask(asks, unmask(io.BytesIO(model), ANALYST, "model"), one.state, "model")
            except StopIteration as end:
                end.value.dumps()
                return

    return case


def packs(folder):
    valid.table(0, 20).to_csv(folder / "table", index=False)
    pack(folder / "table", folder / "pack", ReadOptions(header=True, text=("town",)), b"k" * 32)
    text, table = _split((folder / "pack").read_bytes(), "pack")
    read = {
        "skip_lines": 0,
        "separator": ",",
        "encoding": "cp1252",
        "decimal": ".",
        "day_first": True,
        "sheet": "a",
    }
    headers = [json.loads(text), json.loads(text) | {"read": read}]
    changer = Changer(headers)

    def case(random):
        if random.random() < 0.7:
            raw = framing.start("pack", changer.text(random, random.choice(headers))) + table
        else:
            raw = changed_bytes(random, framing.start("pack", text) + table)
        dataset = open_dataset(_file(folder / "changed", raw))
        list(dataset.table.frames(dataset.table.names))
        dataset.signer()

    return case


def states(folder):
    rounds = [one for one in valid.runs()[0] if one.state]
    changer, key = Changer(one.state.values for one in rounds), b"s" * 32

    def case(random):
        one, move = random.choice(rounds), random.random()
        text, weights = json.dumps(one.state.values).encode(), one.state.weights.tobytes()
        if move < 0.8:
            text = changer.text(random, one.state.values)
        plain = len(text).to_bytes(4, "little") + text + weights
        raw = framing.start(
            "state", SecretBox(key).encrypt(changed_bytes(random, plain) if move > 0.85 else plain)
        )
        state = State.decrypt(changed_bytes(random, raw) if move > 0.95 else raw, key.hex())
        job = random.choice(rounds).job if 0.75 < move < 0.85 else one.job
        policy = valid.POLICY if random.random() < 0.7 else valid.FIXED_POLICY
        train(valid.sites()[0], Job.parse(job), state, policy, io.BytesIO())

    return case


TARGETS = {target.__name__: target for target in (updates, models, runs, keys, policies, jobs, packs, states)}


def _sealed_documents(rounds):
    """The envelopes and legends of these rounds' global models."""
    for one in rounds:
        header = json.loads(_split(one.model, "global")[0])
        for sealed in header["envelopes"] + [part["legend"] for part in header["parts"]]:
            yield json.loads(_open(sealed))


def _resealed_model(random, model, changer):
    """Anyone can seal to the analyst and work out a checksum."""
    text, rest = _split(model, "global")
    header, body, move = json.loads(text), bytearray(rest[:-32]), random.random()
    part = random.choice([header["parts"][0], *header["parts"]])
    if move < 0.5:
        part["legend"] = _seal(changer.text(random, json.loads(_open(part["legend"]))))
    elif move < 0.65:
        envelopes = [json.loads(_open(one)) for one in header["envelopes"]]
        context = changer.values(random, envelopes[0]["context"])
        header["envelopes"] = [_seal(json.dumps(one | {"context": context}).encode()) for one in envelopes]
    elif move < 0.7:
        part = random.choice([one for one in header["parts"] if one["names"]] or [part])
        name = changer.text(random, random.choice(["a", ["a", 2]]))  # A level, or one with its count.
        part["names"] = [*part["names"][random.randrange(3) :], _seal(name)]
    elif move < 0.9:
        for _ in range(random.choice([1, 1, 10])):  # Other sums under the same masks.
            body[random.randrange(len(body))] ^= random.randrange(256)
    text = json.dumps(header).encode() if move < 0.9 else changer.text(random, header)
    content = framing.start("global", text) + body
    return content + hashlib.sha256(content).digest()


def _split(raw, kind):
    file = io.BytesIO(raw)
    return framing.read_start(file, kind, kind)[1], file.read()


def _open(sealed):
    return ANALYST.open(base64.b64decode(sealed))


def _seal(message):
    return base64.b64encode(ANALYST.public.seal(message)).decode()


def _file(path, raw):
    path.write_bytes(raw)
    return path


def _archive(random, content):
    """Ocean's outputs.tar, with a changed first header whose checksum is put right."""
    out, member = io.BytesIO(), tarfile.TarInfo(random.choice(["outputs/model", "é" * 90 + "/model"]))
    member.size = len(content)
    with tarfile.open(
        fileobj=out, mode="w", format=random.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    ) as tar:
        tar.addfile(member, io.BytesIO(content))
    raw, move = bytearray(out.getvalue()), random.random()
    if move < 0.6:
        raw[156] = random.choice(b"0125LKSxgX")  # The member's type.
    if 0.3 < move < 0.8:
        size = random.choice([0, 1, -1, -512, -1024, 2**31, 2**40, 2**80])
        raw[124:136] = (b"\xff" if size < 0 else b"\x80") + size.to_bytes(11, "big", signed=True)
    raw[148:156] = b"%06o\0 " % sum(raw[:148] + b" " * 8 + raw[156:512])
    return changed_bytes(random, raw[:1024]) + raw[1024:] if move > 0.8 else bytes(raw)
