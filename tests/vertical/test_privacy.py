"""What the aggregator and the analyst get to see, and what an analyst can do by asking twice."""

import base64
import json
import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import feltalgo
from feltalgo.protocol import ring
from feltalgo.protocol.keys import PrivateKey
from feltalgo.site.filters import Filter
from feltalgo.vertical import blocks
from feltalgo.vertical.link import LinkKey
from tests.support import bundled, job, run
from tests.vertical.tables import Federation, by_columns, joined, policies


@pytest.fixture
def sites():
    return by_columns(bundled("diabetes"), "target", 3)


@pytest.fixture
def federation(by_hand, sites):
    return Federation(by_hand, sites, "target")


def is_uniform(words):
    return stats.chisquare(np.bincount(words.view(np.uint8), minlength=256)).pvalue > 1e-7


def test_in_round_1_the_aggregator_sees_only_keyed_hashes(federation, sites):
    for site, update in zip(sites, federation.updates(), strict=True):
        header, words = federation.as_aggregator(update)
        hashes = words[: 2 * len(site)].view("S16")
        assert list(hashes) == sorted(LinkKey(federation.link_key).hashes(site.id))
        assert not set(hashes) & set(LinkKey(bytes(32)).hashes(site.id))
        assert len(words) == 2 * len(site) + ring.LIMBS and is_uniform(words)
        assert "person-" not in json.dumps(header) and federation.link_key.hex() not in json.dumps(header)


def test_in_round_2_the_aggregator_sees_only_uniform_noise(by_hand, sites):
    # Constant columns are the hardest to hide.
    sites[0][sites[0].columns[1:]] = 1.0
    federation = Federation(by_hand, sites, "target")
    for update in federation.updates(**federation.match()):
        header, words = federation.as_aggregator(update)
        assert is_uniform(words) and len(np.unique(words)) == len(words)
        for byte in (0, 7, 8, 15):  # Each end of both words of a value.
            assert is_uniform(words.view(np.uint8)[byte::16].copy())
        assert set(header) == {
            *("scheme", "site", "layout", "envelope", "parts", "agree", "table", "min_sites", "roster"),
            *("body_key", "body_size", "signer"),
        }


def test_the_aggregators_result_is_noise_until_the_analyst_unmasks_it(federation):
    _, path = federation.hand.aggregate(federation.updates(**federation.match()))
    n_values = 1 + len(federation.summed(federation.updates(**federation.match())).parts[0].wide)
    assert is_uniform(np.frombuffer(path.read_bytes()[-32 - 48 * n_values : -32], np.uint64))


def test_the_analyst_gets_no_id_and_nothing_that_grows_with_the_rows(tmp_path, by_hand, sites):
    seen = []
    for tables in (sites, [site[site.id < "person-00200"] for site in sites]):
        federation = Federation(by_hand, tables, "target")
        summed = federation.summed(federation.updates(**federation.match()))
        assert federation.reply["n_rows"] == len(joined(tables))
        assert set(federation.reply) == {"n_rows", "withheld", "list"}
        assert is_uniform(np.frombuffer(base64.b64decode(federation.reply["list"]), np.uint8))
        contexts = [context.values for context in summed.contexts]
        assert {key for context in contexts for key in context} == {
            "salt",
            "site",
            "schema",
            "places",
            "exponents",
            "notes",
        }
        assert "person-" not in json.dumps(contexts)
        seen.append([(len(part.wide), len(part.narrow), part.names) for part in summed.parts])
    assert seen[0] == seen[1]


def test_the_analysts_sums_are_the_same_whoever_has_which_row(sites):
    """So they hold nothing of a row's place, id or pad."""
    names = dict(
        zip(sorted(set(pd.concat(sites).id)), np.random.default_rng(0).permutation(10**4), strict=False)
    )
    renamed = [site.assign(id=site.id.map(names)).iloc[::-1] for site in sites]
    task = job("Ridge", "target", vertical={"id": "id"})
    first, second = (feltalgo.join(task, tables, progress=None).overall for tables in (sites, renamed))
    np.testing.assert_allclose(first.scatter, second.scatter, rtol=1e-11)
    np.testing.assert_allclose(first.mean, second.mean, rtol=1e-13)


def test_no_pad_is_used_for_two_different_blocks(by_hand, monkeypatch):
    used, padded = {}, blocks.padded

    def recording(block, pad):
        for value, word in zip(block[..., 0].ravel().tolist(), pad[..., 0].ravel().tolist(), strict=True):
            assert used.setdefault(word, value) == value
        return padded(block, pad)

    monkeypatch.setattr(blocks, "padded", recording)
    monkeypatch.setattr("feltalgo.vertical.layout._BATCH_CELLS", 1)
    table = pd.concat([bundled("diabetes")[["age", "bmi", "bp", "s1", "target"]]] * 2, ignore_index=True)
    sites = by_columns(table, "target")
    federation = Federation(by_hand, sites, "target", samples=[600])
    counts = []

    def again():
        """The nonce never changes: an analyst is free to keep it."""
        federation.updates(**federation.match())
        counts.append(len(used))

    again()
    federation.job["features"] = ["bp", "bmi", "s1"]
    again()
    federation.job["vertical"] = {"sample": 600}
    again()
    federation.tables[0] = federation.pack(sites[0].assign(bp=sites[0].bp[::-1].to_numpy()))
    again()
    federation.policies[0] = replace(federation.policies[0], filters={"bp": Filter(round=10)})
    again()
    n = len(joined(sites))
    assert n > 512 and list(np.diff([0, *counts])) == [5 * n, 4 * n, 4 * 600, 4 * 600, 4 * 600]


def test_a_round_that_is_run_again_sends_the_very_same_block(federation, sites):
    state = federation.match()
    first, second = (federation.as_aggregator(federation.train(0, **state)[1])[1] for _ in range(2))
    size = 2 * len(joined(sites)) * (sites[0].shape[1] - 1)
    assert (first[:size] == second[:size]).all() and (first[size:] != second[size:]).all()


@pytest.mark.parametrize("change", ["features", "selection", "analyst", "run", "bits"])
def test_a_list_opens_only_for_the_job_that_it_was_made_for(by_hand, sites, refused, change):
    federation = Federation(by_hand, sites, "target", samples=[100])
    state = federation.match()
    federation.job |= {
        "features": {"features": ["age"]},
        "selection": {"vertical": {"sample": 100}},
        "analyst": {"public_key": PrivateKey.generate().public.hex},
    }.get(change, {})
    flipped = bytearray(base64.b64decode(state["list"]))
    flipped[-20] ^= 1
    state |= {"run": {"nonce": "01"}, "bits": {"list": base64.b64encode(flipped).decode()}}.get(change, {})
    assert "did not make for this job" in refused(federation.train(0, **state))


def test_a_list_for_prediction_does_not_serve_training(by_hand, sites, refused):
    federation = Federation(by_hand, sites, "target", predict=True)
    federation.state["predicting"] = True
    state = federation.match()
    assert "'predicting'" in refused(federation.train(0, **state))
    assert "did not make for this job" in refused(federation.train(0, **state, predicting=False))


def test_some_of_the_sites_are_never_joined_without_the_others(federation, refused):
    for updates in (federation.updates(), federation.updates(**federation.match())):
        assert "Too few updates" in refused(federation.hand.aggregate(updates[:2]))


def test_a_site_refuses_prediction_and_horizontal_jobs_whatever_the_analyst_sends(federation, refused):
    assert "allows no prediction" in refused(federation.train(0, predicting=True))
    assert "allows no prediction" in refused(
        federation.train(0, **federation.match() | {"step": "predict"}, predicting=True)
    )
    del federation.job["vertical"]
    assert "only vertical jobs" in refused(federation.train(2))


def test_the_features_that_a_job_takes_do_not_change_its_rows(sites):
    sites[2].loc[sites[2].index[:1], "target"] = np.nan
    allowed = policies(sites, "target")
    tasks = [job("Ridge", "target", vertical={}), job("PCA", features=["age"], vertical={})]
    assert {run(task, sites, policy=allowed).report_["n_rows"] for task in tasks} == {
        len(joined(sites).dropna())
    }


def test_an_owners_site_leaves_out_no_rows_that_the_analyst_names(by_hand):
    sites = by_columns(bundled("wine"), "target")
    sites[0].loc[sites[0].index[:20], "alcohol"] = np.nan
    federation = Federation(by_hand, sites, "target", "GaussianNB", rules={"min_rows": 1, "min_count": 1})
    federation.state |= {"complete": True, "without_classes": [0]}
    federation.match()
    assert federation.reply["n_rows"] == len(joined(sites))


class Spied:
    """Person i has the feature 2**i at one site or the other, so the joint means tell which rows were used."""

    def __init__(self, by_hand, areas, years, **offer):
        marks = {f"m{k}": [2.0 ** (i % 30) * (i // 30 == k) for i in range(len(areas))] for k in range(3)}
        ids = range(len(areas))
        self.sites = [
            pd.DataFrame({"id": ids, "area": areas, **marks}),
            pd.DataFrame({"id": ids, "year": years, "y": np.sin(ids)}),
        ]
        # A power of two is nearly the sum of the smaller ones, so its row would pass for a total.
        self.tables = Federation(by_hand, self.sites, "y", read=feltalgo.ReadOptions(keep_rows=True)).tables
        first, second = policies(self.sites, "y", rules={"min_count": 1}, **offer)
        where = [{"area": {"values": ["north", "south", "isle"]}}, {"year": {"edges": [2021]}}]
        self.policies = [
            replace(one, vertical=one.vertical | {"where": own})
            for one, own in zip((first, second), where, strict=True)
        ]

    def rows(self, **vertical):
        task = job("Ridge", "y", features=["m0", "m1", "m2"], vertical=vertical)
        moments = feltalgo.join(task, self.tables, policy=self.policies, progress=None).overall
        sums = np.rint(moments.mean[:3] * moments.count).astype(int)
        return frozenset(30 * k + i for k, total in enumerate(sums) for i in range(30) if total >> i & 1)


def test_no_selections_differ_by_a_few_rows(by_hand):
    # One person lives on the isle, and one in the south has the later year: neither site can see that alone.
    spied = Spied(
        by_hand, ["north"] * 60 + ["south"] * 29 + ["isle"], [2020, 2022] * 30 + [2020] * 28 + [2022] * 2
    )
    areas = [
        {"values": names} for names in (["north"], ["south"], ["north", "isle"], ["north", "south", "isle"])
    ]
    selections = [
        {},
        {"year": {"below": 2021}},
        {"year": {"from": 2021}},
        *({"area": area} for area in areas),
    ]
    selections.append({"area": areas[1], "year": {"below": 2021}})
    found = [spied.rows(where=where) for where in selections]
    assert found[0] == set(range(90)) and found[4] == set(range(60, 88))
    # Rows that are in just the same selections cannot be told apart by any sums and differences of them.
    together = pd.Series([tuple(row in rows for rows in found) for row in range(90)]).value_counts()
    assert together.min() == 10
    with pytest.raises(feltalgo.FeltError, match="only by a range between any of the edges 2021"):
        spied.rows(where={"year": {"below": 2020.5}})


def test_no_samples_differ_by_a_few_rows(by_hand):
    spied = Spied(by_hand, ["north"] * 90, [2020] * 90, samples=[40, 41, 89])
    found = {size: spied.rows(sample=size) for size in (None, 40, 41, 89)}
    assert [len(rows) for rows in found.values()] == [90, 40, 41, 90]
    assert all(len(a ^ b) == 0 or len(a ^ b) >= 10 for a, b in combinations(found.values(), 2))
    with pytest.raises(feltalgo.FeltError, match="40, 41, 89"):
        spied.rows(sample=42)


def test_asking_again_draws_no_new_sample(by_hand, sites):
    federation = Federation(by_hand, sites, "target", samples=[50])
    federation.job["vertical"] = {"sample": 50}
    task = {"sites": federation.tables, "policy": federation.policies}
    first, second = (run(federation.job | {"features": names}, **task) for names in (["age"], ["age"]))
    assert first.report_["n_rows"] == 50 and first.coef_ == second.coef_


def test_the_horizontal_path_never_imports_this_package(tmp_path):
    script = """
import sys, pathlib
from tests import support
sites, task = support.cut(support.bundled("diabetes")), support.job("Ridge", "target")
support.run(task, sites)
support.ByHand(pathlib.Path(sys.argv[1])).model(task, sites)
for i, site in enumerate(sites):
    site.to_csv(f"{sys.argv[1]}/{i}.csv", index=False)
files = [f"{sys.argv[1]}/{name}" for name in ("model.json", "0.csv", "1.csv")]
assert support.main(["run", "--model", "Ridge", "--target", "target", "--out", *files]) == 0
assert not [name for name in sys.modules if name.startswith("feltalgo.vertical")]
"""
    subprocess.run(
        [sys.executable, "-c", script, tmp_path], check=True, cwd=__file__.rpartition("/tests/")[0]
    )


def test_the_aggregator_imports_no_table_reader_and_no_scikit_learn():
    script = "import sys, feltalgo.vertical.aggregate; assert not {'polars', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
