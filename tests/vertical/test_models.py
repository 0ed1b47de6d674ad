"""Vertical models against scikit-learn on the joined table."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.spatial.distance import cdist
from sklearn import linear_model
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import feltalgo
from feltalgo.site.filters import Filter
from tests.support import bundled, public, run
from tests.vertical.tables import assert_matches, by_columns, job, joined, policies, pooled

EXACT = {"tol": 1e-13, "max_iter": 1_000_000}
CLASSIFIERS = [
    GaussianNB(),
    LinearDiscriminantAnalysis(),
    RidgeClassifier(),
    NearestCentroid(),
    NearestCentroid(priors="empirical", shrink_threshold=0.2),
]


def credit():
    """Text and gaps, and none so rare that the floors would recode it."""
    table = public("modeldata", "credit_data").drop(columns=["Job", "Marital"])
    return table.assign(Home=table.Home.where(table.Home != "ignore"))


def changed(estimator):
    usual = type(estimator)().get_params()
    return {key: value for key, value in estimator.get_params().items() if value != usual[key]}


@pytest.mark.parametrize("n_sites", [2, 3])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 3.0}),
        ("Ridge", {"fit_intercept": False}),
        ("Lasso", EXACT),
        ("ElasticNet", EXACT),
        ("LassoLars", {"alpha": 0.5}),
    ],
)
def test_regressors_match_the_joined_table_in_two_rounds(name, params, n_sites):
    sites = by_columns(bundled("diabetes"), "target", n_sites)
    rows, model = joined(sites), run(job(name, "target", params), sites)
    expected = pooled(getattr(linear_model, name)(**params), rows, "target")
    assert_matches(model, expected, rows, "target")
    assert type(model) is type(expected[-1])
    assert (model.report_["rounds"], model.report_["n_sites"]) == (2, n_sites)
    r2 = expected.score(rows.drop(columns="target"), rows.target)
    assert model.report_["score"] == {"name": "r2", "value": pytest.approx(r2)}


@pytest.mark.parametrize(("table", "n_sites"), [("wine", 3), ("breast_cancer", 2)])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_classifiers_match_the_joined_table(estimator, table, n_sites):
    sites = by_columns(bundled(table), "target", n_sites)
    task = job(type(estimator).__name__, "target", changed(estimator))
    rows, model = joined(sites), run(task, sites)
    X = rows.drop(columns="target")
    expected = pooled(estimator, rows, "target")
    scores = "predict_joint_log_proba" if isinstance(estimator, GaussianNB) else "decision_function"
    np.testing.assert_allclose(
        getattr(model, scores)(X), getattr(expected[-1], scores)(X.to_numpy()), rtol=1e-6, atol=1e-6
    )
    basis = X if isinstance(estimator, GaussianNB) else expected.decision_function(X).reshape(len(X), -1)
    if isinstance(estimator, NearestCentroid):
        unit = expected[-1].within_class_std_dev_ if estimator.shrink_threshold else 1
        basis = cdist(X / unit, expected[-1].centroids_ / unit, "sqeuclidean")
    if not isinstance(estimator, GaussianNB) and basis.shape[1] > 1:
        basis = basis[:, 1:] - basis[:, :1]
    classes = pd.get_dummies(rows.target, dtype=float)
    fitted = sm.OLS(classes, sm.add_constant(np.asarray(basis))).fit().fittedvalues
    r2 = r2_score(classes, fitted, multioutput="variance_weighted")
    assert model.report_["score"] == {"name": "class_r2", "value": pytest.approx(r2)}

    predicted = feltalgo.predict_joined(model, sites, progress=None)
    assert predicted["id"].to_list() == list(rows.index)
    assert predicted["prediction"].to_list() == list(expected.predict(X))


@pytest.mark.parametrize("n_sites", [2, 3])
@pytest.mark.parametrize(("estimator", "drop"), [(Ridge(), None), (LinearRegression(), "first")], ids=repr)
def test_text_and_gaps_need_no_third_round(estimator, drop, n_sites):
    sites = by_columns(credit(), "Price", n_sites)
    rows, model = joined(sites), run(job(type(estimator).__name__, "Price"), sites)
    assert rows.Income.isna().any() and rows.Home.isna().any() and model.report_["n_recoded"] == 0
    expected = pooled(estimator, rows, "Price", drop)
    assert_matches(model, expected, rows, "Price")
    assert model.report_["rounds"] == 2
    predicted = feltalgo.predict_joined(model, sites, progress=None)["prediction"]
    np.testing.assert_allclose(predicted, expected.predict(rows), rtol=1e-9)


@pytest.mark.parametrize("estimator", CLASSIFIERS[:3], ids=repr)
def test_text_classes_with_text_and_gaps(estimator):
    sites = by_columns(credit(), "Status")
    rows, model = joined(sites), run(job(type(estimator).__name__, "Status"), sites)
    assert list(model.predict(rows)) == list(pooled(estimator, rows, "Status").predict(rows))


def test_pca_needs_no_target():
    sites = by_columns(bundled("wine").drop(columns="target"), None)
    rows, model = joined(sites), run(job("PCA", params={"n_components": 3, "whiten": True}), sites)
    expected = PCA(3, whiten=True).fit_transform(rows)
    np.testing.assert_allclose(model.transform(rows), expected, atol=1e-7)
    np.testing.assert_allclose(
        feltalgo.predict_joined(model, sites, progress=None)[:, 1:], expected, atol=1e-7
    )


def test_scale_and_inference():
    sites = by_columns(bundled("diabetes"), "target")
    rows = joined(sites)
    X = rows.drop(columns="target")
    model = run(job("Ridge", "target", {"alpha": 50.0}, scale=True), sites)
    expected = make_pipeline(StandardScaler(), Ridge(50.0)).fit(X, rows.target)
    assert_matches(model, expected, rows, "target")
    np.testing.assert_allclose(
        feltalgo.predict_joined(model, sites, progress=None)["prediction"], expected.predict(X)
    )
    report = run(job("LinearRegression", "target", inference=True), sites).report_
    errors = sm.OLS(rows.target, sm.add_constant(X)).fit().bse
    found = {entry["term"]: entry["std_error"] for entry in report["inference"]}
    assert [found[name] for name in X] == pytest.approx(list(errors[X.columns]))


def test_columns_that_nearly_cancel_across_sites_keep_their_precision():
    random = np.random.default_rng(0)
    start, minutes = 1.7e9 + random.uniform(0, 3e7, 5000), random.exponential(600, 5000)
    table = pd.DataFrame({"start": start, "end": start + minutes, "tiny": random.normal(0, 1e-12, 5000)})
    table["fare"] = minutes / 60 + 1e12 * table.tiny + random.normal(size=5000)
    sites = by_columns(table, "fare")
    rows, model = joined(sites), run(job("LinearRegression", "fare"), sites)
    easy = np.column_stack([(rows.start - 1.7e9) / 1e7, (rows.end - rows.start) / 600, rows.tiny * 1e12])
    expected = LinearRegression().fit(easy, rows.fare).predict(easy)
    assert np.abs(model.predict(rows.drop(columns="fare")) - expected).max() < 1e-5 * rows.fare.std()


def test_a_site_may_hold_only_the_label_and_rows_without_one_are_only_predicted():
    table = bundled("diabetes").assign(id=range(442))
    labels = table[["id", "target"]].assign(target=table.target.where(table.id % 7 > 0))
    sites = [table.drop(columns="target"), labels]
    rows, model = joined(sites), run(job("Ridge", "target"), sites)
    expected = pooled(Ridge(), rows.dropna(), "target")
    assert_matches(model, expected, rows.dropna(), "target")
    predicted = feltalgo.predict_joined(model, sites, progress=None).to_pandas().astype({"id": int})
    np.testing.assert_allclose(predicted.sort_values("id").prediction, expected.predict(rows))


def test_floors_recode_what_is_rare_among_the_matched_rows():
    first, second = by_columns(bundled("diabetes"), "target")
    shared = first.id.isin(second.id)
    first["plan"] = np.where(np.arange(len(first)) % 3, "usual", "other")
    first.loc[first.index[~shared][:20].union(first.index[shared][:2]), "plan"] = "rare here"
    model = run(job("Ridge", "target"), [first, second], policy=policies([first, second], "target"))
    rows = joined([first.replace("rare here", "usual"), second])
    assert_matches(model, pooled(Ridge(), rows, "target"), rows, "target")
    report = model.report_
    assert (report["n_recoded"], report["columns_recoded"]) == (10, ["plan"])
    assert "plan=rare here" not in report["features"] and "a few cells of 'plan'" in report["warnings"][0]


def test_the_policy_filters_and_drops_columns():
    sites = by_columns(bundled("diabetes"), "target")
    first, second = policies(sites, "target")
    first = replace(first, filters={"age": Filter(round=10)}, drop=("bmi",))
    model = run(job("Ridge", "target"), sites, policy=[first, second])
    rows = joined(sites).drop(columns="bmi").assign(age=lambda rows: rows.age.round(-1))
    assert_matches(model, pooled(Ridge(), rows, "target"), rows, "target")


def test_other_features_and_penalties_spend_no_round(tmp_path):
    sites = by_columns(credit(), "Price")
    first = run(job("Ridge", "Price"), sites, out=tmp_path / "model.json")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.json.joint"]
    assert (tmp_path / "model.json.joint").stat().st_mode & 0o77 == 0
    assert b"Joint" not in pickle.dumps(first)
    rows = joined(sites)[["Amount", "Home", "Income", "Price"]]
    for source in (tmp_path / "model.json.joint", feltalgo.join(job("Ridge", "Price"), sites, progress=None)):
        for estimator, drop in ((Ridge(alpha=1e4), None), (LinearRegression(), "first")):
            task = job(type(estimator).__name__, "Price", changed(estimator), features=list(rows)[:3])
            model, expected = run(task, [source]), pooled(estimator, rows, "Price", drop)
            assert_matches(model, expected, rows, "Price")
            assert model.report_["rounds"] == 0
    r2 = expected.score(rows, rows.Price)
    for required in (r2 - 0.001, r2 + 0.001):
        score = run(task | {"vertical": {"required_score": required}}, [source]).report_["score"]
        assert (score["required"], score["met"]) == (required, required < r2)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (job("Ridge", "target", features=["age", "height"]), "no feature 'height'"),
        (job("Ridge", "bmi"), "another target"),
        (job("RidgeClassifier", "target"), "another target"),
        (job("Ridge", "target", vertical={"sample": 50}), "another selection"),
    ],
)
def test_joint_moments_refuse_what_they_do_not_hold(task, message):
    joint = feltalgo.join(job("Ridge", "target"), by_columns(bundled("diabetes"), "target"), progress=None)
    with pytest.raises(feltalgo.FeltError, match=message):
        run(task, [joint])
