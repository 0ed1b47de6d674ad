"""What each key alone shows."""

import io
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing, global_model, ring, seal
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.opening import Opened, read_parts
from feltalgo.protocol.state import State
from feltalgo.protocol.update import Update
from tests.support import bundled, cut, job


def opened_words(path, key):
    with path.open("rb") as file:
        update = Opened(file, key, "update")
        return np.concatenate(
            [part.vector.words for part in read_parts(update.header, update.size, update.read)]
        )


def assert_uniform(raw):
    counts = np.bincount(np.frombuffer(raw, np.uint8), minlength=256)
    assert stats.chisquare(counts).pvalue > 1e-9
    bits = np.unpackbits(np.frombuffer(raw, np.uint8)[: len(raw) // 48 * 48]).reshape(-1, 384)
    assert np.abs(bits.mean(axis=0) - 0.5).max() < 3.6 / np.sqrt(len(bits))


@pytest.mark.parametrize(
    ("model", "is_trusted"), [(job("Ridge", -1), False), (job("MLPClassifier", -1, {"max_iter": 1}), True)]
)
def test_the_aggregation_key_shows_only_uniform_noise(by_hand, model, is_trusted):
    policy = by_hand.trusted if is_trusted else ()
    updates = by_hand.updates(model, cut(bundled("digits"), (1, 1)), *policy)
    for update in updates:
        assert_uniform(opened_words(update, by_hand.aggregator).tobytes())
    with by_hand.aggregate(updates)[1].open("rb") as file:
        _, header = framing.read_start(file, "global", "model")
        assert_uniform(file.read())
        assert b"pixel" not in header
        file.seek(0)
        with pytest.raises(ProtocolError, match="wrong key"):
            global_model.unmask(file, by_hand.aggregator, "model")


def test_the_analysts_key_does_not_open_an_update(by_hand):
    (update,) = by_hand.updates(job("Ridge", -1), [bundled("diabetes")])
    with pytest.raises(ProtocolError, match="wrong key"):
        opened_words(update, by_hand.analyst)


def test_two_runs_of_one_job_share_no_mask(by_hand):
    first, second = (
        opened_words(u, by_hand.aggregator)
        for u in by_hand.updates(job("Ridge", -1), [bundled("digits")] * 2)
    )
    assert not np.intersect1d(first, second).size
    assert_uniform((first - second).tobytes())


def test_the_parts_of_one_update_share_no_mask():
    update = Update(PrivateKey.generate().public, "salt")
    for name in "ab":
        update.add({"part": name}, ring.exact(np.zeros(100)))
    first, second = update.parts.values()
    assert not np.intersect1d(first.vector.words, second.vector.words).size


def test_every_order_of_the_updates_gives_the_same_bits(by_hand):
    updates = by_hand.updates(job("Ridge", -1), cut(bundled("diabetes"), (4, 3, 2, 1)))
    assert len({by_hand.aggregate(order)[1].read_bytes() for order in itertools.permutations(updates)}) == 1


def test_a_missing_or_foreign_seed_is_an_error_and_not_a_wrong_model():
    analyst, file = PrivateKey.generate(), io.BytesIO()
    update = Update(analyst.public, "salt")
    update.add({}, ring.exact([1, 2, 3]))
    global_model.write(
        file, list(update.parts.values()), [Update(analyst.public, "salt").envelope({})], framing.VERSION
    )
    file.seek(0)
    with pytest.raises(ProtocolError, match="seed is wrong or missing"):
        global_model.unmask(file, analyst, "model")


@given(st.lists(st.sampled_from([0, 1, 5, 32767, 32768, 32769, 70000]), max_size=4))
def test_a_sealed_body_comes_back_across_chunk_boundaries(sizes):
    key, file = PrivateKey.generate(), io.BytesIO()
    body = [np.arange(size, dtype="<u8") + size for size in sizes]
    seal.write(file, {"hello": 1}, body, 8 * sum(sizes), to=key.public)
    file.seek(0)
    opened = Opened(file, key, "update")
    assert opened.header.values["hello"] == 1
    assert all((opened.read(len(words)) == words).all() for words in body)
    opened.finish()


@given(st.dictionaries(st.text(), st.integers() | st.text()), st.lists(st.floats(allow_nan=False)))
def test_round_state_opens_only_with_its_key(values, weights):
    encrypted, key = State(values, np.array(weights)).encrypt()
    state = State.decrypt(encrypted, key)
    assert (state.values, state.weights.tolist()) == (values, weights)
    with pytest.raises(ProtocolError, match="does not open"):
        State.decrypt(encrypted, "00" * 32)


def test_no_secret_shows_in_a_repr():
    key = PrivateKey.generate()
    assert repr(key) == "PrivateKey()"
