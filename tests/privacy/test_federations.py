"""Who can read a site's result: in open and closed federations, and from a single dataset."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from nacl.signing import SigningKey
from sklearn.linear_model import Ridge

import feltalgo
from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.opening import Opened
from tests.privacy.tools import people, sums, two_sites
from tests.support import job, run

RIDGE, SUM = job("Ridge", "cost"), job("Sum", "cost")
SITES = [people(seed) for seed in range(3)]


def pooled(sites):
    rows = pd.concat(sites)
    return pytest.approx(Ridge().fit(rows.drop(columns="cost"), rows.cost).coef_)


def resealed(by_hand, update, signer, changes):
    """An update with another header. Whoever made an update knows its header, and anyone can seal."""
    file, key = io.BytesIO(update.read_bytes()), by_hand.aggregator
    _, sealed = framing.read_start(file, "update", "")
    text = json.dumps(json.loads(key.open(sealed)[64:]) | changes).encode()
    signature = (
        signer.sign(b"feltalgo/update/v1\n" + key.public.raw + text).signature if signer else bytes(64)
    )
    return framing.start("update", key.public.seal(signature + text)) + file.read()


@pytest.fixture
def closed(by_hand, packed, policy):
    """The packed tables of a closed federation, its roster, and the flags that pin its policy."""
    tables, roster = zip(*map(packed, SITES), strict=True)
    return tables, roster, policy("--analyst-key", by_hand.analyst.public.hex, "--roster", *roster)


def test_a_whole_roster_gives_the_pooled_model(by_hand, closed):
    tables, _, pinned = closed
    assert by_hand.model(RIDGE, tables, *pinned).coef_ == pooled(SITES)
    keys = {"key": by_hand.analyst_file, "aggregator": by_hand.aggregator_file}
    assert run(RIDGE, tables, policy=pinned[1], **keys).coef_ == pooled(SITES)


def test_a_part_of_the_roster_is_not_summed(by_hand, refused, closed):
    tables, _, pinned = closed
    updates = by_hand.updates(RIDGE, tables, *pinned)
    assert "Only 2 of the roster's 3 sites" in refused(by_hand.aggregate(updates[:2]))


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("claim", ["no roster", "no signature", "own key", "a site's key", "own roster"])
def test_a_made_up_update_is_not_summed_with_a_roster(by_hand, refused, closed, claim, first):
    tables, roster, pinned = closed
    real, (made_up,) = by_hand.updates(RIDGE, tables[:2], *pinned), by_hand.updates(RIDGE, [people(9)])
    own = SigningKey.generate()
    entry = bytes(own.verify_key).hex()
    signer, changes, cause = {
        "no roster": (None, {}, "different rosters"),
        "no signature": (None, {"roster": roster}, "not signed by a site on the roster"),
        "own key": (own, {"roster": roster, "signer": entry}, "not signed by a site on the roster"),
        "a site's key": (own, {"roster": roster, "signer": roster[2]}, "signature that is not its site's"),
        "own roster": (own, {"roster": [*roster[:2], entry], "signer": entry}, "different rosters"),
    }[claim]
    made_up = resealed(by_hand, made_up, signer, changes)
    assert cause in refused(by_hand.aggregate([made_up, *real] if first else [*real, made_up]))


def test_a_table_outside_the_roster_does_not_train(by_hand, refused, closed, packed):
    for table in (people(9), packed(people(9))[0]):
        assert "not packed with a key on the policy's roster" in refused(
            by_hand.train(RIDGE, table, *closed[2])
        )


def test_a_sites_key_signs_for_no_other_table(by_hand, refused, closed):
    tables, _, pinned = closed
    assert "changed since it was packed" in refused(
        by_hand.train(RIDGE, tables[0].read_bytes() + b"1,1,1,1\n", *pinned)
    )


def test_only_the_named_analyst_gets_a_result(by_hand, refused, closed):
    tables, _, pinned = closed
    other = RIDGE | {"public_key": PrivateKey.generate().public.hex}
    assert "another analyst's key" in refused(by_hand.train(other, tables[0], *pinned))


@pytest.mark.parametrize("kind", ["open", "closed"])
def test_a_replayed_update_is_refused(by_hand, refused, closed, kind):
    tables, pinned = closed[0], closed[2] if kind == "closed" else ()
    a, b, again = by_hand.updates(RIDGE, [*tables[:2], tables[0]], *pinned)
    (earlier,) = by_hand.updates(job("Ridge", "cost", {"alpha": 2}), tables[2:], *pinned)
    assert "same update" in refused(by_hand.aggregate([a, b, a]))
    assert "same table" in refused(by_hand.aggregate([a, b, again]))
    assert "different jobs or rounds" in refused(by_hand.aggregate([a, b, earlier]))


def test_too_few_sites_are_not_summed(by_hand, refused, policy):
    (strict,), (lax,) = (
        by_hand.updates(RIDGE, SITES[:1], *policy("--min-sites", 3)),
        by_hand.updates(RIDGE, SITES[1:2]),
    )
    assert "Too few updates: 1" in refused(by_hand.aggregate([lax]))
    for updates in ([strict, lax], [lax, strict]):
        assert "at least 3" in refused(by_hand.aggregate(updates))


def test_the_analyst_cannot_open_an_update_nor_the_aggregator_the_sum(by_hand, refused):
    updates = by_hand.updates(RIDGE, two_sites())
    assert "wrong key" in refused(by_hand.aggregate(updates, by_hand.analyst_file))
    with pytest.raises(ProtocolError, match="an update, not a global model"):
        feltalgo.load_model(updates[0], by_hand.analyst_file)
    with pytest.raises(ProtocolError, match="wrong key"):
        feltalgo.load_model(by_hand.aggregate(updates)[1], by_hand.aggregator_file)


def test_one_key_cannot_be_both_the_analysts_and_the_aggregators(by_hand, refused):
    assert "Use two keys" in refused(
        by_hand.train(RIDGE | {"public_key": by_hand.aggregator.public.hex}, people())
    )


def test_what_the_aggregator_opens_is_fresh_noise(by_hand):
    # Unmasked, the sums of a table of zeros would be nearly all zero bits.
    zeros = pd.DataFrame(np.zeros((50, 30))).add_prefix("c")
    bodies = []
    for update in by_hand.updates(job("Ridge"), [zeros, zeros]):
        opened = Opened(io.BytesIO(update.read_bytes()), by_hand.aggregator, "update")
        bodies.append(opened.read(opened.size // 8))
    for words in (*bodies, bodies[0] ^ bodies[1]):
        assert np.unpackbits(words.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.01)


def test_an_altered_update_is_refused(by_hand, refused):
    a, b = by_hand.updates(RIDGE, two_sites())
    altered = bytearray(a.read_bytes())
    altered[-40] ^= 1
    assert "altered" in refused(by_hand.aggregate([bytes(altered), b]))


def test_a_single_dataset_gives_its_own_model_under_the_floors(by_hand, refused, policy):
    for pinned in (["--single-dataset"], policy("--single-dataset")):
        _, path = by_hand.train(RIDGE, people(), *pinned)
        assert feltalgo.load_model(path, by_hand.analyst_file).coef_ == pooled([people()])
        with pytest.raises(ProtocolError, match="wrong key"):
            feltalgo.load_model(path, by_hand.aggregator_file)
        assert "at least 10 rows" in refused(by_hand.train(RIDGE, people(n=9), *pinned))


def test_a_job_cannot_ask_for_single_dataset_training(by_hand, refused):
    assert "'single_dataset'" in refused(by_hand.train(RIDGE | {"single_dataset": True}, people()))


def test_open_an_analyst_can_make_up_the_other_site_of_an_open_federation(by_hand):
    assert by_hand.model(SUM, [people(), people().assign(cost=0)]).predict(None) == pytest.approx(
        people().cost.sum()
    )


def test_open_two_sums_of_an_open_federation_can_be_subtracted(by_hand):
    three, two = (by_hand.model(SUM, sites).predict(None) for sites in (SITES, SITES[:2]))
    assert three - two == pytest.approx(SITES[2].cost.sum())


def test_open_a_class_at_one_site_shows_that_sites_moments(by_hand):
    sites = [people(0).assign(ill=0), people(1).assign(ill=1)]
    found = sums(by_hand, job("GaussianNB", "ill", features=["age"], classes=[0, 1]), sites)
    assert found["class/1"].mean == pytest.approx([sites[1].age.mean()])


def test_fixed_sums_give_no_average_that_could_be_parted_into_its_sites(by_hand, refused):
    assert "--weights" in refused(by_hand.train(RIDGE | {"method": "average"}, people()))


def test_open_under_weights_averages_can_be_parted_into_their_sites(by_hand, policy):
    # A site's slope is products / (squares + alpha), so the average, as a function of alpha, has a pole for each.
    sites, alphas = (
        [people(0), people(1).assign(dose=lambda rows: 3 * rows.dose)],
        np.array([1, 200, 900, 4000]),
    )
    jobs = (
        job("Ridge", "cost", {"alpha": int(alpha)}, features=["dose"], method="average") for alpha in alphas
    )
    pinned = policy("--weights")
    slopes = np.array([by_hand.model(asked, sites, *pinned).coef_[0] for asked in jobs])
    terms = np.column_stack([slopes * alphas, slopes, alphas, np.ones(4)])
    poles = np.roots([1, *np.linalg.solve(terms, -slopes * alphas**2)[:2]])
    assert sorted(-poles) == pytest.approx([199 * site.dose.var() for site in sites])


def test_a_list_of_learners_allows_no_average_unless_it_says_so(by_hand, refused, policy):
    asked, pinned = RIDGE | {"method": "average"}, policy("--weights", "--learners", "Ridge", "SGDClassifier")
    assert "does not allow 'average'" in refused(by_hand.train(asked, people(), *pinned))
    assert by_hand.train(job("SGDClassifier", "ill", method="average"), people(), *pinned)[0] == 0
    assert by_hand.train(asked, people(), *policy("--weights", "--learners", "Ridge", "average"))[0] == 0
