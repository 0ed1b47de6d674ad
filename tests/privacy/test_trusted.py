"""The trusted level gives the pooled answer on the raw rows, and keeps its floor on the pooled counts."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import accuracy_score, log_loss
from sklearn.naive_bayes import GaussianNB

import feltalgo
from feltalgo.errors import JobError
from tests.privacy.tools import people, rare_events
from tests.support import job, local_policy, public, run, split_by

UNPENALISED = {"penalty": None}


def lung(*columns):
    """The lung cancer study at its 18 centres, of 2 to 36 patients each."""
    sites = split_by(public("survival", "cancer")[["inst", *columns]], "inst")
    assert len(sites) == 18
    return sites


def assert_inference_equals(model, expected):
    terms = pd.DataFrame(model.report_["inference"]).set_index("term")
    terms = terms.rename(index={"(intercept)": "const"}).loc[expected.params.index]
    assert model.report_["n_rows"] == expected.nobs and not model.report_["columns_recoded"]
    for ours, theirs in (
        ("estimate", expected.params),
        ("std_error", expected.bse),
        ("p_value", expected.pvalues),
    ):
        np.testing.assert_allclose(terms[ours], theirs, rtol=1e-6, atol=1e-9, err_msg=ours)


def complete_rows(sites, target):
    rows = pd.concat(sites).dropna()
    return rows[target], sm.add_constant(rows.drop(columns=target))


@pytest.mark.parametrize("policy", [None, local_policy(weights=True)], ids=["local", "weights"])
@pytest.mark.parametrize("more", [[], ["ph.karno", "meal.cal", "wt.loss"]])
def test_lung_by_centre_equals_statsmodels_on_the_raw_rows(policy, more):
    sites = lung("age", "sex", "ph.ecog", *more, "status")
    model = run(job("LogisticRegression", "status", UNPENALISED, inference=True), sites, policy=policy)
    status, X = complete_rows(sites, "status")
    assert_inference_equals(model, sm.Logit(status == 2, X).fit(disp=0, tol=1e-12))


def test_so_does_a_linear_model_of_it():
    sites = lung("age", "sex", "ph.ecog", "wt.loss", "time")
    model = run(job("LinearRegression", "time", inference=True), sites)
    assert_inference_equals(model, sm.OLS(*complete_rows(sites, "time")).fit())


@pytest.mark.parametrize("labels", [(0, 1), ("alive", "dead")])
@pytest.mark.parametrize("n_sites", [9, 10])
def test_rare_events_equal_statsmodels_on_the_raw_rows(labels, n_sites):
    sites = rare_events(labels)[:n_sites]
    model = run(job("LogisticRegression", "event", UNPENALISED, inference=True), sites)
    event, X = complete_rows(sites, "event")
    assert_inference_equals(model, sm.Logit(event == labels[1], X).fit(disp=0, tol=1e-12))


def test_a_tiny_site_does_not_stop_evaluate():
    sites = [people(0), people(1, 2), people(2, 1)]
    model, rows = run(job("GaussianNB", "ill", evaluate=True), sites), pd.concat(sites)
    assert model.report_["evaluation"]["n_sites"] == 3
    scores, X = feltalgo.evaluate(model, sites, progress=None), rows.drop(columns="ill")
    assert scores["n_rows"] == 203
    assert scores["accuracy"] == pytest.approx(accuracy_score(rows.ill, model.predict(X)))
    assert scores["log_loss"] == pytest.approx(log_loss(rows.ill, model.predict_proba(X)))


def towns():
    """Over three sites, "island" has 3 rows and "hamlet" has 2."""
    sites = [people(seed, 40).assign(town=["city", "port"] * 20) for seed in range(3)]
    for site in sites:
        site.loc[0, "town"] = "island"
    for site in sites[:2]:
        site.loc[1, "town"] = "hamlet"
    return sites


ALL_TOWNS = ["city", "hamlet", "island", "port"]
USING_TOWNS = [
    job("Ridge", "cost"),
    job("LinearRegression", "cost", inference=True),
    job("LogisticRegression", "ill"),
    job("SGDClassifier", "ill", rounds=2),
    job("PCA"),
    job("Summary"),
    job("GaussianNB", "town"),
    job("LogisticRegression", "town", rounds=3),
]


@pytest.mark.parametrize("asked", USING_TOWNS, ids=lambda asked: asked["model_definition"]["model_name"])
def test_a_level_or_class_of_under_3_rows_in_all_is_not_named_unless_declared(tmp_path, asked):
    report = run(asked, towns(), out=tmp_path / "model.json").report_
    saved = (tmp_path / "model.json").read_text()
    assert "island" in saved and "hamlet" not in saved
    assert any("'town' has fewer than 3 rows at all sites together" in note for note in report["warnings"])
    is_target = asked.get("target_column") == "town"
    declared = {"classes": ALL_TOWNS} if is_target else {"categories": {"town": ALL_TOWNS}}
    run(asked | declared, towns(), out=tmp_path / "declared.json")
    assert "hamlet" in (tmp_path / "declared.json").read_text()


def test_the_rows_of_a_rarer_class_are_left_out_and_not_relabelled():
    rows = pd.concat(towns()).query("town != 'hamlet'")
    model, expected = (
        run(job("GaussianNB", "town"), towns()),
        GaussianNB().fit(rows.drop(columns="town"), rows.town),
    )
    assert list(model.classes_) == list(expected.classes_)
    assert model.class_count_.tolist() == expected.class_count_.tolist()
    np.testing.assert_allclose(model.theta_, expected.theta_)


def test_one_pass_keeps_the_pooled_floor_too(by_hand, policy):
    sites, pinned = towns()[:2], policy("--weights")
    report = by_hand.model(job("Ridge", "cost"), sites, *pinned).report_
    assert "town=city" in report["features"] and not re.search("hamlet|island", json.dumps(report))
    with pytest.raises(JobError, match="'town' has fewer than 3 rows"):
        by_hand.model(job("GaussianNB", "town"), sites, *pinned)


def test_a_summary_shows_no_bin_of_under_3_rows():
    sites = towns()
    sites[0].loc[0, "age"] = 400
    (age,) = run(job("Summary", features=["age"]), sites).predict(None)["columns"]
    assert sum(age["histogram"]["counts"]) == 120 and min(filter(None, age["histogram"]["counts"])) >= 3
