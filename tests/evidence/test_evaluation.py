import json

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics
from sklearn.model_selection import GridSearchCV, PredefinedSplit

import feltalgo
from feltalgo.cli import main
from feltalgo.errors import JobError
from tests.support import bundled, cut, job, local_policy, public, run


def folds(sites):
    return np.concatenate([feltalgo.fold_of(np.arange(len(site))) for site in sites])


def held_out(sites):
    return pd.concat(sites)[folds(sites) == 0]


def check_regression(found, model, rows, target):
    y, predicted = rows[target], model.predict(rows.drop(columns=target))
    assert found["n_rows"] == len(rows)
    assert found["r2"] == pytest.approx(metrics.r2_score(y, predicted), rel=1e-9)
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, predicted), rel=1e-9)
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(y, predicted), rel=1e-9)


def check_classification(found, model, rows, target):
    X, y = rows.drop(columns=target), rows[target]
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, model.predict(X)))
    assert found["confusion_matrix"] == metrics.confusion_matrix(y, model.predict(X)).tolist()
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(X)
        assert found["log_loss"] == pytest.approx(metrics.log_loss(y, scores), rel=1e-9)
    else:
        scores = model.decision_function(X).reshape(len(X), -1)
        assert "log_loss" not in found
    ranked = model.classes_[1:] if len(model.classes_) == 2 else model.classes_
    areas = [metrics.roc_auc_score(y == c, s) for c, s in zip(ranked, scores.T[-len(ranked) :], strict=True)]
    assert found["auc"] == pytest.approx(np.mean(areas), abs=0.005)
    for curve, area in zip(found["roc"], areas, strict=True):
        drawn = metrics.auc(curve["false_positive_rate"], curve["true_positive_rate"])
        assert curve["auc"] == pytest.approx(area, abs=0.005) and drawn == pytest.approx(area, abs=0.01)


@pytest.mark.parametrize("name", ["Ridge", "PoissonRegressor", "MLPRegressor"])
def test_regression_scores_are_those_of_the_pooled_hold_out(name, birds):
    sites = cut(birds, (3, 2, 2), by="body_mass_g")
    params = {"max_iter": 5} if name == "MLPRegressor" else {}
    model = run(job(name, "body_mass_g", params, evaluate=True), sites)
    check_regression(model.report_["evaluation"], model, held_out(sites), "body_mass_g")


def test_the_model_never_sees_the_hold_out_and_every_job_holds_out_the_same_rows():
    sites = cut(bundled("diabetes"))
    training = pd.concat(sites)[folds(sites) != 0]
    for features in (["age", "bmi"], ["s5", "bp", "sex"]):
        model = run(job("Ridge", "target", features=features, evaluate=True), sites)
        pooled = linear_model.Ridge().fit(training[features], training.target)
        np.testing.assert_allclose(model.coef_, pooled.coef_, rtol=1e-8)
        assert model.report_["n_rows"] == len(training)


CLASSIFIERS = [
    ("LogisticRegression", {}),
    ("LogisticRegression", {"C": 1e-12}),
    ("RidgeClassifier", {}),
    ("RidgeClassifier", {"alpha": 1e12}),
    ("GaussianNB", {}),
    ("NearestCentroid", {}),
    ("LinearDiscriminantAnalysis", {}),
    ("SGDClassifier", {"max_iter": 3}),
    ("MLPClassifier", {"max_iter": 2, "hidden_layer_sizes": [8]}),
]
TABLES = {
    "rare class": lambda: (public("ISLR", "Default"), "default"),
    "few rows": lambda: (public("MASS", "birthwt").drop(columns="bwt"), "low"),
    "many ties": lambda: (public("carData", "TitanicSurvival").drop(columns="age"), "survived"),
    "three classes": lambda: (public("carData", "Womenlf"), "partic"),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("name", "params"), CLASSIFIERS)
def test_classification_scores_are_those_of_the_pooled_hold_out(name, params, table):
    rows, target = TABLES[table]()
    sites = cut(rows, (2, 1))
    model = run(job(name, target, params, evaluate=True, rounds=3), sites)
    check_classification(model.report_["evaluation"], model, held_out(sites), target)


def test_a_model_with_class_weights_is_scored():
    sites = cut(public("ISLR", "Default"))
    model = run(job("LogisticRegression", "default", {"class_weight": {"Yes": 5}}, evaluate=True), sites)
    check_classification(model.report_["evaluation"], model, held_out(sites), "default")


def test_a_saved_model_is_scored_on_other_sites(tmp_path, capfd):
    table = public("ISLR", "Wage")[["age", "education", "jobclass", "year", "wage"]]
    first, others = cut(table[table.year < 2007]), cut(table[table.year >= 2007])
    others[0] = others[0].assign(jobclass="3. Unseen").iloc[:, ::-1]
    model = run(job("Ridge", "wage"), first, out=tmp_path / "model.json")
    check_regression(feltalgo.evaluate(model, others, progress=None), model, pd.concat(others), "wage")
    for i, site in enumerate(others):
        site.to_csv(tmp_path / f"{i}.csv", index=False)
    paths = [str(tmp_path / name) for name in ("model.json", "0.csv", "1.csv", "2.csv")]
    assert main(["evaluate", *paths]) == 0
    check_regression(json.loads(capfd.readouterr().out), model, pd.concat(others), "wage")
    assert "r2" not in feltalgo.evaluate(model, others, metrics=["mae"], progress=None)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_the_histogram_of_errors_keeps_the_floor_and_hides_the_extremes(unit):
    table = public("ISLR", "Wage")[["age", "education", "wage"]]
    table.loc[7, "wage"] = 5000
    table["wage"] *= unit
    model = run(job("Ridge", "wage"), cut(table))
    edges, counts = feltalgo.evaluate(model, cut(table), progress=None)["errors"].values()
    errors = np.sort(model.predict(table) - table.wage)
    assert sum(counts) == len(table) and min(filter(None, counts)) >= 3
    assert edges[0] > errors[0] / 10
    assert np.abs(np.cumsum(counts) - np.searchsorted(errors, edges[1:])).max() < 0.015 * len(table)


def test_a_class_with_no_scored_row_has_no_auc():
    table = bundled("iris")
    model = run(job("GaussianNB", "target"), cut(table))
    found = feltalgo.evaluate(model, cut(table[table.target > 0]), progress=None)
    assert "auc" not in found and "a class has no row" in found["warnings"][0]


def test_the_command_prints_its_warnings(tmp_path, capfd):
    table = bundled("iris")
    run(job("GaussianNB", "target"), cut(table), out=tmp_path / "model.json")
    for i, site in enumerate(cut(table[table.target > 0], (1, 1))):
        site.to_csv(tmp_path / f"{i}.csv", index=False)
    assert main(["evaluate", *(str(tmp_path / name) for name in ("model.json", "0.csv", "1.csv"))]) == 0
    out, err = capfd.readouterr()
    assert "Note: There is no AUC" in err and json.loads(out)["n_rows"] == 100


@pytest.mark.parametrize("name", ["LogisticRegression", "RidgeClassifier", "GaussianNB"])
@pytest.mark.parametrize("positive", ["no", "yes"])
def test_the_roc_curve_is_that_of_the_positive_class(name, positive, tmp_path):
    table = public("carData", "TitanicSurvival")
    sites = cut(table)
    model = run(
        job(name, "survived", evaluate=True, positive_class=positive), sites, out=tmp_path / "model.json"
    )
    assert model.classes_.tolist() == ["no", "yes"]
    anew = feltalgo.evaluate(tmp_path / "model.json", sites, progress=None)
    for found, rows in ((model.report_["evaluation"], held_out(sites)), (anew, table)):
        for_yes = model.predict_proba(rows)[:, 1] if name == "GaussianNB" else model.decision_function(rows)
        scores, (curve,) = for_yes if positive == "yes" else -for_yes, found["roc"]
        assert curve["class"] == positive
        assert found["auc"] == pytest.approx(
            metrics.roc_auc_score(rows.survived == positive, scores), abs=0.005
        )
        corners = metrics.roc_curve(rows.survived == positive, scores, drop_intermediate=False)[:2]
        drawn = np.array([curve["false_positive_rate"], curve["true_positive_rate"]])
        assert np.abs(drawn[:, :, None] - np.array(corners)[:, None]).max(axis=0).min(axis=1).max() < 1e-9


@pytest.mark.parametrize(
    ("name", "alphas"),
    [("Ridge", [0.01, 1, 30, 300, 1e4]), ("Lasso", [0.1, 3, 30, 300]), ("ElasticNet", [0.01, 0.3, 10])],
)
def test_alpha_is_that_of_a_pooled_search_over_the_same_folds(name, alphas):
    sites = cut(public("ISLR", "Hitters").select_dtypes("number").dropna(), (1, 1))
    params = {} if name == "Ridge" else {"tol": 1e-10, "max_iter": 100_000}
    model = run(job(name, "Salary", params, cross_validate=alphas), sites)
    X, y = pd.concat(sites).drop(columns="Salary"), pd.concat(sites).Salary
    search = GridSearchCV(
        getattr(linear_model, name)(**params),
        {"alpha": alphas},
        cv=PredefinedSplit(folds(sites)),
        scoring={"r2": "r2", "rmse": "neg_root_mean_squared_error"},
        refit="r2",
    ).fit(X, y)
    found = pd.DataFrame(model.report_["cross_validation"]["search"])
    assert model.alpha == search.best_params_["alpha"] and model.report_["rounds"] == 1
    np.testing.assert_allclose(found.r2, search.cv_results_["mean_test_r2"], rtol=1e-6)
    np.testing.assert_allclose(found.rmse, -search.cv_results_["mean_test_rmse"], rtol=1e-6)
    np.testing.assert_allclose(model.predict(X), search.predict(X), rtol=1e-6)


def test_cross_validation_beside_a_hold_out_uses_the_other_four_folds():
    sites = cut(bundled("diabetes"))
    model = run(job("LinearRegression", "target", cross_validate=True, evaluate=True), sites)
    table, fold = pd.concat(sites), folds(sites)
    X, y = table.drop(columns="target"), table.target
    for k, found in zip(range(1, 5), model.report_["cross_validation"]["folds"], strict=True):
        fitted = linear_model.LinearRegression().fit(
            X[(fold != k) & (fold != 0)], y[(fold != k) & (fold != 0)]
        )
        assert found["r2"] == pytest.approx(fitted.score(X[fold == k], y[fold == k]))


@pytest.mark.parametrize(("option", "why"), [("evaluate", "hold-out"), ("cross_validate", "fold")])
def test_a_hold_out_or_fold_below_the_owners_floor_is_refused(option, why, tmp_path):
    sites, policy = cut(bundled("diabetes"), (10, 1)), local_policy(weights=True, min_rows=10)
    with pytest.raises(feltalgo.FeltError, match=f"{why}, a fifth of the table, is too small"):
        run(job("Ridge", "target", **{option: True}), sites, policy=policy, out=tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["evaluate", "cross_validate"])
def test_fixed_sums_refuse_scoring_and_folds(option):
    with pytest.raises(feltalgo.FeltError, match=r"only fixed sums.*--weights"):
        run(job("Ridge", "target", **{option: True}), cut(bundled("diabetes")), policy=local_policy())


def test_sites_with_no_held_out_row_do_not_stop_the_scoring():
    table = bundled("diabetes")
    sites = [table[:1], table[1:3], table[3:7], table[7:]]
    model = run(job("Ridge", "target", evaluate=True, cross_validate=True), sites)
    check_regression(model.report_["evaluation"], model, held_out(sites), "target")


def test_rare_events_are_scored_as_they_are():
    table = bundled("diabetes")[["bmi", "bp"]].assign(event=np.arange(442) % 22 == 0)
    sites = [table[start : start + 44] for start in range(0, 440, 44)]
    model = run(job("GaussianNB", "event"), sites)
    check_classification(feltalgo.evaluate(model, sites, progress=None), model, table[:440], "event")


@pytest.mark.parametrize(
    ("name", "options", "why"),
    [
        ("Ridge", {"evaluate": ["auc"]}, "'auc' does not fit Ridge"),
        ("LogisticRegression", {"evaluate": ["r2"]}, "'r2' does not fit LogisticRegression"),
        ("RidgeClassifier", {"evaluate": ["log_loss"]}, "'log_loss' does not fit RidgeClassifier"),
        ("SGDClassifier", {"evaluate": ["log_loss"]}, "'log_loss' does not fit SGDClassifier"),
        ("PCA", {"evaluate": True}, "PCA predicts no target"),
        ("GaussianNB", {"cross_validate": True}, "solved from moments"),
        ("LinearRegression", {"cross_validate": [1, 2]}, "no alpha"),
        ("Ridge", {"evaluate": {"rows": [1, 2]}}, "needs 'evaluate' to be"),
        ("Ridge", {"folds": [0, 1]}, "unknown key 'folds'"),
    ],
)
def test_what_does_not_fit_the_model_is_refused(name, options, why):
    with pytest.raises(JobError, match=why):
        run(job(name, "target", **options), cut(bundled("iris")))
