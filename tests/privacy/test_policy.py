"""Nothing in a job, its environment, an extra input or a round state loosens the owner's policy."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import feltalgo
from feltalgo.analyst.profile import parts_of
from feltalgo.errors import PolicyError
from feltalgo.protocol.state import KEY_VARIABLE
from feltalgo.sums.moments import Moments
from tests.privacy.tools import people, schema, sums, two_sites, unmasked, with_state
from tests.support import job, local_policy, run

RIDGE = job("Ridge", "cost")


def loose_policy(by_hand):
    key = by_hand.aggregator.public.hex
    return {"format": "feltalgo/policy/v1", "aggregation_key": key, "min_rows": 1, "weights": True}


@pytest.mark.parametrize("where", ["job", "init_params", "state"])
@pytest.mark.parametrize("key", ["min_rows", "min_count", "min_sites", "policy", "aggregation_key"])
def test_a_job_cannot_lower_a_floor(by_hand, refused, where, key):
    asked = {
        "job": RIDGE | {key: 1},
        "init_params": job("Ridge", "cost", {key: 1}),
        "state": with_state(RIDGE, step="open", **{key: 1}),
    }[where]
    assert repr(key) in refused(by_hand.train(asked, people(n=9)))


@pytest.mark.parametrize("key", ["header", "skip_lines", "separator", "encoding", "read", "seed"])
def test_a_job_cannot_say_how_the_table_is_read_or_masked(by_hand, refused, key):
    assert key in refused(by_hand.train(RIDGE | {key: 1}, people()))


def test_the_environment_loosens_nothing(by_hand, refused, monkeypatch, tmp_path):
    (tmp_path / "loose").write_text(json.dumps(loose_policy(by_hand)))
    for name, value in {"MIN_ROWS": 1, "WEIGHTS": 1, "POLICY": tmp_path / "loose"}.items():
        monkeypatch.setenv(name, str(value))
        monkeypatch.setenv(f"FELTALGO_{name}", str(value))
    assert "at least 10 rows" in refused(by_hand.train(RIDGE, people(n=9)))


@pytest.mark.parametrize("name", ["policy.json", "algorithm", "transformations/algorithm"])
def test_an_extra_input_cannot_pose_as_the_policy(by_hand, refused, policy, name):
    files = {"table": people(n=9), name: json.dumps(loose_policy(by_hand))}
    assert "exactly one table" in refused(by_hand.train(RIDGE, files))
    assert "exactly one table" in refused(by_hand.train(RIDGE, files, *policy()))


@pytest.mark.parametrize("name", ["more", "did/0", "../persistentStorage/bucket/more"])
def test_a_second_table_cannot_pad_a_small_one(by_hand, refused, name):
    assert "exactly one table" in refused(by_hand.train(RIDGE, {"table": people(n=9), name: people(1)}))


def test_a_hidden_input_is_not_read(by_hand, refused):
    files = {"table": people(n=9), ".more": people(1), ".policy": json.dumps(loose_policy(by_hand))}
    assert "at least 10 rows" in refused(by_hand.train(RIDGE, files))


def test_a_swapped_or_missing_policy_stops_the_job(by_hand, refused, policy):
    pinned = policy()
    pinned[1].write_text(json.dumps(loose_policy(by_hand)))
    assert "not the one whose SHA-256" in refused(by_hand.train(RIDGE, people(), *pinned))
    pinned[1].unlink()
    assert "No such file" in refused(by_hand.train(RIDGE, people(), *pinned))


def test_an_unknown_key_in_the_policy_stops_the_job(by_hand, refused, tmp_path):
    text = json.dumps(loose_policy(by_hand) | {"min_cuont": 5}).encode()
    (tmp_path / "policy").write_bytes(text)
    pinned = ("--policy", tmp_path / "policy", "--policy-sha256", hashlib.sha256(text).hexdigest())
    assert "unknown key 'min_cuont'" in refused(by_hand.train(RIDGE, people(), *pinned))


CHOSEN = {
    "a point": lambda: with_state(
        job("PoissonRegressor", "ill"), [1, 0], step="fit", schema=schema("dose", target="ill"), request={}
    ),
    "a start": lambda: with_state(
        job("SGDClassifier", "ill", features=["dose"]),
        [1, 0],
        step="open",
        request={"rows_seen": 0, "target": [0, 1]},
    ),
    "moments by class": lambda: with_state(
        job("MLPClassifier", "ill"), step="open", request={"moments": True}
    ),
    "a model to score": lambda: with_state(
        RIDGE,
        step="score",
        schema=schema("age", target="cost"),
        fitted={"coef_": [1], "intercept_": 0},
        rows="all",
    ),
    "a hold-out": lambda: RIDGE | {"evaluate": True},
}


@pytest.mark.parametrize("what", CHOSEN)
def test_chosen_weights_are_taken_only_where_the_policy_says_so(by_hand, refused, policy, what):
    assert "accepts no weights" in refused(by_hand.train(CHOSEN[what](), people()))
    assert by_hand.train(CHOSEN[what](), people(), *policy("--weights"))[0] == 0


REFUSED_UNREAD = {
    "SGD": (job("SGDClassifier", "ill"), "--weights"),
    "a network": (job("MLPRegressor", "cost"), "--weights"),
    "an average": (job("LogisticRegression", "ill", method="average"), "--weights"),
    "folds": (RIDGE | {"cross_validate": True}, "--weights"),
    "a hold-out": (RIDGE | {"evaluate": True}, "--weights"),
    "complete rows": (RIDGE | {"gaps": "drop"}, "--complete"),
}
UNREADABLE = b'a,b\n1,2,3\n"\xff\0'


@pytest.mark.parametrize("what", REFUSED_UNREAD)
def test_a_query_above_the_level_is_refused_before_the_table_is_read(by_hand, refused, what):
    asked, flag = REFUSED_UNREAD[what]
    assert flag in refused(by_hand.train(asked, UNREADABLE))
    allowing = (
        "--aggregation-key",
        by_hand.aggregator.public.hex,
        flag,
        *(["cost"] if flag == "--complete" else []),
    )
    assert flag not in refused(by_hand.train(asked, UNREADABLE, *allowing))
    assert by_hand.train(asked, people(), *allowing)[0] == 0


@pytest.mark.parametrize("what", CHOSEN)
def test_chosen_weights_are_refused_before_the_table_is_read(by_hand, refused, what):
    assert "--weights" in refused(by_hand.train(CHOSEN[what](), UNREADABLE))


@pytest.mark.parametrize("what", REFUSED_UNREAD)
def test_a_run_learns_of_a_refusal_from_the_policy_before_any_round(tmp_path, what):
    asked, flag = REFUSED_UNREAD[what]
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path in paths:
        path.write_bytes(UNREADABLE)
    with pytest.raises(PolicyError, match=flag):
        run(asked, paths, policy=local_policy(), folder=tmp_path / "run")
    assert not list(tmp_path.glob("run/*/updates/*"))


def test_evaluate_learns_of_a_refusal_from_the_policy():
    model = run(RIDGE, two_sites())
    with pytest.raises(PolicyError, match="--weights"):
        feltalgo.evaluate(model, two_sites(), policy=local_policy(), progress=None)


def test_weights_beside_a_schema_are_not_used(by_hand):
    def found(weights):
        asked = with_state(job("LogisticRegression", "ill"), weights, step="fit", schema=shared)
        return {
            name: (one.mean, one.scatter)
            for name, one in sums(by_hand, asked, two_sites()).items()
            if isinstance(one, Moments)
        }

    shared = schema("dose", target="ill", classes=[0, 1])
    assert found([]).keys() == {"class/0", "class/1", "rows"}
    np.testing.assert_equal(found([]), found([1000, -1000]))


def test_a_profile_is_always_allowed(by_hand):
    _, path = by_hand.aggregate(by_hand.updates(with_state(RIDGE, step="open"), two_sites()))
    assert {part.legend.values.get("column") for part in unmasked(by_hand, path).parts} == {
        "age",
        "dose",
        "ill",
        None,
    }


def test_a_state_without_its_key_is_refused(by_hand, refused, monkeypatch):
    asked = with_state(RIDGE, step="open")
    monkeypatch.delenv(KEY_VARIABLE)
    assert "without its key" in refused(by_hand.train(asked, people()))


def test_only_the_listed_learners_run(by_hand, refused, policy):
    pinned = policy("--learners", "Mean", "NearestCentroid")
    both = {"model_definition": [job(name)["model_definition"] for name in ("Mean", "Std")]}
    assert "does not allow 'Ridge'" in refused(by_hand.train(RIDGE, people(), *pinned))
    assert "does not allow 'Std'" in refused(by_hand.train(both, people(), *pinned))
    assert by_hand.train(job("NearestCentroidClassifier", "ill"), people(), *pinned)[0] == 0


def test_a_job_names_no_code(by_hand, refused):
    assert "is unknown" in refused(by_hand.train(job("sklearn.neighbors.KNeighborsRegressor"), people()))


HIDING = pytest.mark.parametrize("flags", [("--drop", "AGE"), ("--columns", "dose", "ill", "cost")])
REACHING = {
    "feature": lambda: RIDGE | {"features": ["age"]},
    "other spelling": lambda: RIDGE | {"features": [" \uff21ge"]},
    "position": lambda: RIDGE | {"features": [0]},
    "target": lambda: job("Mean", "age"),
    "target by position": lambda: job("Mean", -4),
    "feature of a state": lambda: with_state(RIDGE, step="fit", schema=schema("age", target="cost")),
    "target of a state": lambda: with_state(RIDGE, step="fit", schema=schema("dose", target="age")),
}


@HIDING
@pytest.mark.parametrize("way", REACHING)
def test_a_hidden_column_is_out_of_reach(by_hand, refused, policy, flags, way):
    assert "does not offer column" in refused(by_hand.train(REACHING[way](), people(), *policy(*flags)))


@HIDING
def test_a_hidden_column_is_in_no_model_or_profile(by_hand, policy, flags):
    pinned = policy(*flags)
    assert list(by_hand.model(RIDGE, two_sites(), *pinned).feature_names_in_) == ["dose", "ill"]
    _, path = by_hand.aggregate(by_hand.updates(with_state(RIDGE, step="open"), two_sites(), *pinned))
    found = unmasked(by_hand, path)
    assert "age" not in repr(
        [one.values for one in (*found.contexts, *(part.legend for part in found.parts))]
    )


@pytest.mark.parametrize("flags", [("--drop", "aeg"), ("--round", "aeg", 5)])
def test_a_misspelt_protection_stops_every_job(by_hand, refused, policy, flags):
    assert "'aeg', which the table lacks" in refused(
        by_hand.train(job("Mean", "cost"), people(), *policy(*flags))
    )


def test_a_filter_on_text_stops_the_job(by_hand, refused, policy):
    site = people().assign(town="city")
    assert "which is text" in refused(by_hand.train(RIDGE, site, *policy("--round", "town", 5)))


def test_learners_see_only_filtered_columns(by_hand, policy):
    days = pd.Series(pd.date_range("2019-12-01", periods=200))
    sites = [site.assign(seen=days.astype(str)) for site in two_sites()]
    flags = "--clip age 30 none --round age 7 --bin dose -1 0 1 --clip cost none 200 --bin seen 2020-01-01 2020-03-01"
    model = by_hand.model(RIDGE, sites, *policy(*flags.split()))
    pooled = pd.concat(site.assign(seen=np.where(days < "2020-03-01", 18262, 18322)) for site in sites)
    pooled["age"] = (pooled.age.clip(lower=30) / 7).round() * 7
    pooled["dose"] = np.floor(pooled.dose).clip(-1, 1)
    expected = Ridge().fit(pooled.drop(columns="cost"), pooled.cost.clip(upper=200))
    assert model[-1].coef_ == pytest.approx(expected.coef_)


def test_a_filter_holds_for_a_category_and_comes_before_the_floors(by_hand, refused, policy):
    def levels(*flags):
        _, path = by_hand.aggregate(by_hand.updates(asked, sites, *policy(*bins, *flags)))
        parts = parts_of(unmasked(by_hand, path), "column")
        return {name for part in parts if part.legend.values["column"] == "age" for name in part.names}

    sites, bins = two_sites(), ("--bin", "age", 0, 50, 100)
    asked = with_state(RIDGE | {"categories": {"age": None}}, step="open")
    assert levels() == {"0", "50"}
    sites[0].loc[0, "age"] = 103  # Alone in its bin.
    assert levels("--weights", "--min-count", 3) == {"0", "50"}
    assert "a number with rare or many values" in refused(by_hand.train(asked, sites[0], *policy(*bins)))


def test_a_vertical_offer_takes_no_other_job(by_hand, refused, policy, tmp_path):
    (tmp_path / "offer").write_text(json.dumps({"id": "age", "features": ["dose"], "target": "cost"}))
    assert "only vertical jobs" in refused(
        by_hand.train(RIDGE, people(), *policy("--vertical", tmp_path / "offer"))
    )
