"""No level gives a result whose outcomes its floors may have falsified, and other changes are named by column."""

import hashlib
import json
import re

import numpy as np
import pandas as pd
import pytest

import feltalgo
from feltalgo.errors import FeltError, PolicyError
from feltalgo.site import policy_file
from feltalgo.site.filters import Filter
from tests.privacy.tools import people, rare_events, two_sites
from tests.support import job, local_policy, run

FLOORED = {
    "default": {},
    "version 1": {"version": 1},
    "version 1 with weights": {"version": 1, "weights": True},
    "weights with a floor": {"weights": True, "min_count": 3},
}
LEVELS = pytest.mark.parametrize("level", FLOORED)
CODINGS = pytest.mark.parametrize("labels", [(0, 1), ("alive", "dead")], ids=["flag", "text"])
NO_RESULT = "over 1% of .* 'event', so there is no result.* --weights and no floors"


def pinned(by_hand, level):
    """The training command's flags for a policy."""
    text = policy_file.dumps(feltalgo.Policy(aggregation_key=by_hand.aggregator.public, **FLOORED[level]))
    (by_hand.root / "policy.json").write_bytes(text)
    return "--policy", by_hand.root / "policy.json", "--policy-sha256", hashlib.sha256(text).hexdigest()


@LEVELS
@CODINGS
@pytest.mark.parametrize("model", ["LogisticRegression", "GaussianNB"])
def test_events_that_are_rare_at_most_sites_give_no_model_in_a_run(tmp_path, level, labels, model):
    with pytest.raises(PolicyError, match=NO_RESULT):
        run(
            job(model, "event"),
            rare_events(labels),
            policy=local_policy(**FLOORED[level]),
            out=tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()


@LEVELS
@CODINGS
def test_events_that_are_rare_at_most_sites_give_no_model_by_hand(by_hand, level, labels):
    asked = job("LogisticRegression", "event", classes=labels)
    with pytest.raises(PolicyError, match=NO_RESULT):
        by_hand.model(asked, rare_events(labels), *pinned(by_hand, level))


@pytest.mark.parametrize(
    "asked", [job("SGDClassifier", "event"), job("RidgeClassifier", "event", method="average")]
)
def test_nor_do_they_give_an_average_of_local_fits(asked):
    with pytest.raises(PolicyError, match=NO_RESULT):
        run(asked, rare_events(), policy=local_policy(weights=True, min_count=3))


@LEVELS
@CODINGS
@pytest.mark.parametrize("declared", [False, True])
def test_events_that_are_rare_at_every_site_give_no_model(level, labels, declared):
    asked = job("LogisticRegression", "event", **({"classes": labels} if declared else {}))
    with pytest.raises(FeltError, match=r"'event'.* --weights and no floors"):
        run(asked, rare_events(labels)[:9], policy=local_policy(**FLOORED[level]))


@LEVELS
def test_a_third_class_that_is_rare_at_every_site_is_not_relabelled(level):
    sites = [people(seed, 600).assign(event=["a", "b"] * 299 + ["c"] * 2) for seed in range(2)]
    with pytest.raises(PolicyError, match=NO_RESULT):
        run(job("GaussianNB", "event"), sites, policy=local_policy(**FLOORED[level]))


@LEVELS
@pytest.mark.parametrize(
    ("model", "n_sites"), [("Sum", 9), ("Sum", 10), ("Ridge", 10), ("PoissonRegressor", 10)]
)
def test_a_rare_flag_has_no_false_sum_or_regression(level, n_sites, model):
    with pytest.raises(PolicyError, match=NO_RESULT):
        run(job(model, "event"), rare_events()[:n_sites], policy=local_policy(**FLOORED[level]))


def test_the_sum_of_a_rare_flag_is_refused_by_hand_and_exact_as_advised(by_hand, policy):
    with pytest.raises(PolicyError, match=NO_RESULT):
        by_hand.model(job("Sum", "event"), rare_events())
    assert by_hand.model(job("Sum", "event"), rare_events(), *policy("--weights")).predict(
        None
    ) == pytest.approx(24)


@CODINGS
@pytest.mark.parametrize("level", ["version 1 with weights", "weights with a floor"])
def test_no_model_is_scored_against_recoded_labels(labels, level):
    sites, policy = rare_events(labels), local_policy(**FLOORED[level])
    model = run(job("GaussianNB", "event"), sites)
    with pytest.raises(PolicyError, match=NO_RESULT):
        feltalgo.evaluate(model, sites, policy=policy, progress=None)
    with pytest.raises(PolicyError, match=NO_RESULT):
        run(job("GaussianNB", "event", evaluate=True), sites, policy=policy)


def with_one_rare_event(n_events):
    """At one site a lone event, and at the other `n_events`."""
    sites = [people(0, 100), people(1, 600)]
    return [
        site.assign(event=(site.index < n).astype(int)) for site, n in zip(sites, (1, n_events), strict=True)
    ]


@LEVELS
def test_a_change_of_under_1_per_cent_gives_a_model_and_names_the_column(level):
    asked, policy = job("GaussianNB", "event"), local_policy(**FLOORED[level])
    report = run(asked, with_one_rare_event(200), policy=policy).report_
    assert report["columns_recoded"] == ["event"]
    assert any("recoded a few cells of 'event'" in note for note in report["warnings"])
    # A site tells only that the rare class had at most 2 rows.
    with pytest.raises(PolicyError, match=NO_RESULT):
        run(asked, with_one_rare_event(199), policy=policy)


def test_rows_that_are_left_out_count_as_changed_outcomes():
    def train(n_rows):
        sites = [people(seed, n_rows) for seed in range(2)]
        sites[0].loc[7, "dose"] = 1e4
        return run(job("GaussianNB", "ill"), sites, policy=local_policy())

    assert any("stand alone in their sums, through 'dose'" in note for note in train(200).report_["warnings"])
    with pytest.raises(PolicyError, match="over 1% of the rows of a class of 'ill'"):
        train(80)


def test_a_far_outcome_that_is_left_out_stops_a_statistic_and_is_noted_in_a_model():
    sites = two_sites()
    sites[0].loc[7, "cost"] = 1e6
    with pytest.raises(PolicyError, match=r"'cost' is far from all others.* --clip"):
        run(job("Sum", "cost"), sites, policy=local_policy())
    clipped = local_policy(filters={"cost": Filter(clip=(None, 260))}, columns=("cost",))
    expected = pd.concat(sites).cost.clip(upper=260).sum()
    assert run(job("Sum", "cost"), sites, policy=clipped).predict(None) == pytest.approx(expected)
    notes = run(job("Ridge", "cost"), sites, policy=local_policy()).report_["warnings"]
    assert any("'cost' far from the others" in note for note in notes)


@pytest.mark.parametrize("level", ["default", "weights with a floor"])
@pytest.mark.parametrize("change", ["level", "flag", "gap", "outlier", "incomplete"])
def test_no_report_tells_one_changed_row_from_two(level, change):
    def report(n_changed):
        sites = [people(seed, 300).assign(town=["city", "port"] * 150, flag=0, lab=1.5) for seed in range(2)]
        column, value = {
            "level": ("town", "hamlet"),
            "flag": ("flag", 1),
            "gap": ("age", np.nan),
            "outlier": ("dose", [1e6, 1e3][:n_changed]),
            "incomplete": ("lab", np.nan),
        }[change]
        sites[0].loc[range(n_changed), column] = value
        settings = FLOORED[level] | ({"complete": ("lab",)} if change == "incomplete" else {})
        found = run(job("Ridge", "cost"), sites, policy=local_policy(**settings)).report_
        return json.dumps({key: value for key, value in found.items() if key not in ("n_rows", "training")})

    of_one = report(1)
    assert of_one == report(2) and not re.search(r"\b[12] (row|cell)", of_one)
