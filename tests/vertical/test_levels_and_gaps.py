"""Rare values, gaps and declared levels: exact in a local run, and never falsified under an owner's floors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

import feltalgo
from tests.support import run
from tests.vertical.tables import assert_matches, job, joined, policies, pooled

CLASSIFIERS = [GaussianNB(), LinearDiscriminantAnalysis(), RidgeClassifier(), NearestCentroid()]


@pytest.fixture
def sites():
    """People 10 to 289 are at both."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 2)), columns=["x", "z"]).assign(id=range(300))
    table["plan"] = random.choice(["basic", "gold", "silver"], 300)
    table["y"] = table.x - table.z + np.where(table.plan == "gold", 1, 0) + random.normal(size=300)
    return [table.loc[:289, ["id", "x", "plan"]], table.loc[10:, ["id", "z", "y"]]]


@pytest.fixture
def classes(sites):
    sites[1]["y"] = pd.cut(sites[1].y, [-99, -1, 1, 99], labels=["low", "middle", "high"]).astype(str)
    return sites


def notes(model):
    return " ".join(model.report_["warnings"])


def assert_same_classifier(model, estimator, rows):
    expected, X = pooled(estimator, rows, "y"), rows.drop(columns="y")
    scores = "predict_joint_log_proba" if isinstance(estimator, GaussianNB) else "decision_function"
    found = getattr(model[-1], scores)(model[0].transform(X))
    np.testing.assert_allclose(found, getattr(expected[-1], scores)(expected[0].transform(X)), 1e-6, 1e-6)
    assert list(model.classes_) == list(expected.classes_) and model.report_["n_rows"] == len(rows)


def assert_same_inference(model, rows):
    expected = smf.ols("y ~ x + z + plan", rows).fit()
    found = {term["term"]: term["std_error"] for term in model.report_["inference"]}
    terms = {"x": "x", "z": "z", "plan=gold": "plan[T.gold]"}
    assert [found[term] for term in terms] == pytest.approx(list(expected.bse[list(terms.values())]))
    assert model.report_["n_rows"] == expected.nobs


def test_a_local_run_recodes_no_rare_flag_gap_or_event(sites):
    sites[0]["flag"] = np.where(sites[0].id == 50, 1, 0)
    sites[1]["y"] = np.where(sites[1].id.isin([50, 60]), 1.0, 0.0)
    sites[0].loc[70, "plan"] = None
    rows, model = joined(sites), run(job("Ridge", "y"), sites)
    assert_matches(model, pooled(Ridge(), rows, "y"), rows, "y")
    assert model.report_["n_recoded"] == 0 and not notes(model)


def test_a_level_of_two_matched_rows_is_not_named_unless_the_job_lists_it(sites, tmp_path):
    sites[0].loc[[0, 1, 2, 50, 60], "plan"] = "platinum"
    rows, model = joined(sites), run(job("Ridge", "y"), sites, out=tmp_path / "model.json")
    X = pd.get_dummies(rows.drop(columns="y"), dtype=float).drop(columns="plan_platinum")
    assert "platinum" not in (tmp_path / "model.json").read_text() and "A level of 'plan'" in notes(model)
    with pytest.warns(UserWarning, match="2 cells"):
        np.testing.assert_allclose(model.predict(rows), Ridge().fit(X, rows.y).predict(X))
    listed = job("Ridge", "y", categories={"plan": ["basic", "gold", "platinum", "silver"]})
    assert_matches(run(listed, [tmp_path / "model.json.joint"]), pooled(Ridge(), rows, "y"), rows, "y")


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_the_rows_of_a_rare_class_are_left_out_unless_the_job_lists_it(classes, estimator):
    classes[1].loc[[50, 60, 290, 291, 292], "y"] = "odd"  # Only two of them are matched.
    task, rows = job(type(estimator).__name__, "y"), joined(classes)
    model = run(task, classes)
    assert_same_classifier(model, estimator, rows[rows.y != "odd"])
    assert model.report_["rounds"] == 4 and "those rows are left out" in notes(model)
    listed = task | {"classes": ["low", "middle", "high", "odd", "absent"]}
    assert_same_classifier(run(listed, classes), estimator, rows)
    with pytest.raises(feltalgo.FeltError, match="Run the job on the sites"):
        run(listed, [feltalgo.join(task, classes, progress=None)])
    with pytest.raises(feltalgo.FeltError, match='list the "classes"'):
        run(task | {"rounds": 2}, classes)


def test_floors_never_relabel_a_class(classes):
    classes[1].loc[[50, 60], "y"] = "odd"
    task = job("GaussianNB", "y")
    with pytest.raises(feltalgo.FeltError, match=r"class or event of 'y'.*--min-count 1"):
        run(task, classes, policy=policies(classes, "y"))
    allowed = policies(classes, "y", rules={"min_count": 1})
    with pytest.raises(feltalgo.FeltError, match='list the "classes"'):
        run(task, classes, policy=allowed)
    model = run(task | {"classes": ["low", "middle", "high", "odd"]}, classes, policy=allowed)
    assert_same_classifier(model, GaussianNB(), joined(classes))
    without = [classes[0], classes[1].query("y != 'odd'")]
    assert_same_classifier(run(task, without, policy=policies(without, "y")), GaussianNB(), joined(without))


def test_floors_never_remove_a_targets_events(sites):
    sites[1]["y"] = np.where(sites[1].id.isin([50, 60]), 1.0, 0.0)
    with pytest.raises(feltalgo.FeltError, match="class or event of 'y'"):
        run(job("Ridge", "y"), sites, policy=policies(sites, "y"))
    model, rows = (
        run(job("Ridge", "y"), sites, policy=policies(sites, "y", rules={"min_count": 1})),
        joined(sites),
    )
    assert_matches(model, pooled(Ridge(), rows, "y"), rows, "y")


@pytest.mark.parametrize("has_policies", [False, True])
def test_the_report_names_the_columns_with_gaps(sites, has_policies):
    sites[0].loc[[50], "x"] = np.nan
    sites[1].loc[20:40, "z"] = np.nan
    sites[1].loc[100:102, "y"] = np.nan
    joint = feltalgo.join(job("Ridge", "y"), sites, policy=policies(sites, "y") if has_policies else None)
    model, rows = run(job("Ridge", "y"), [joint]), joined(sites).dropna(subset="y")
    assert_matches(model, pooled(Ridge(), rows, "y"), rows, "y")
    assert (model.report_["gaps_filled"], model.report_["gaps_dropped"]) == (["x", "z"], ["y"])
    assert "Gaps in 'x', 'z' are filled" in notes(model) and "gap in 'y' are left out" in notes(model)
    report = run(job("Ridge", "y", features=["z"]), [joint]).report_
    assert (report["gaps_filled"], report["columns_recoded"], report["n_recoded"]) == (["z"], [], 0)


def test_the_report_names_an_empty_column_and_a_code_for_a_gap(sites):
    sites[0]["empty"] = np.nan
    sites[1].loc[20:25, "z"] = -999
    said = notes(run(job("Ridge", "y"), sites))
    assert "no value of 'empty'" in said and "a value of 'z' far from its others" in said


def test_a_local_run_takes_complete_rows_for_inference_or_when_asked(sites):
    sites[0].loc[20:60, "x"], sites[0].loc[100:110, "plan"], sites[1].loc[50:90, "z"] = np.nan, None, np.nan
    sites[1]["unused"] = np.nan
    rows = joined(sites).drop(columns="unused").dropna()
    model = run(job("LinearRegression", "y", inference=True, exclude=["unused"]), sites)
    assert_same_inference(model, rows)
    assert sorted(model.report_["gaps_dropped"]) == ["plan", "x", "z"] and not model.report_["gaps_filled"]
    model = run(job("Ridge", "y", gaps="drop", exclude=["unused"]), sites)
    assert_matches(model, pooled(Ridge(), rows, "y"), rows, "y")


@pytest.mark.parametrize("n_gaps", [1, 40])
def test_under_policies_inference_needs_the_owner_to_leave_out_gaps(sites, n_gaps, tmp_path):
    sites[0].loc[20 : 19 + n_gaps, "x"] = np.nan
    task, (first, second) = job("LinearRegression", "y", inference=True), policies(sites, "y", predict=True)
    with pytest.raises(feltalgo.FeltError, match=r"gaps in 'x'.*--complete"):
        run(task, sites, policy=[first, second], out=tmp_path / "model.json")
    with pytest.raises(feltalgo.FeltError, match="--complete"):
        run(task | {"gaps": "drop"}, sites, policy=[first, second], progress=pytest.fail)
    joint = [tmp_path / "model.json.joint"]
    assert run(task | {"exclude": ["x"]}, joint).report_["n_rows"] == len(joined(sites))
    assert "take filled gaps for measured values" in notes(run(task | {"gaps": "fill"}, joint))

    complete, rows = [replace(first, complete=("x",)), second], joined(sites).dropna()
    model = run(task, sites, policy=complete)
    assert_same_inference(model, rows)
    assert run(job("Ridge", "y", features=["z"]), sites, policy=complete).report_["n_rows"] == len(rows)
    lines = []
    assert len(feltalgo.predict_joined(model, sites, policy=complete, progress=lines.append)) == len(rows)
    assert lines[-1] == "Note: Rows with a gap in 'x' are left out."


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_the_same_levels_and_classes_are_one(classes, estimator):
    rows = joined(classes)
    classes[0].loc[classes[0].id % 2 == 0, "plan"] = classes[0].plan.replace("gold", "G")
    classes[1].loc[classes[1].id % 3 == 0, "y"] = classes[1].y.replace("low", "L")
    same = {"plan": {"G": "gold"}, "y": {"L": "low"}}
    model = run(job(type(estimator).__name__, "y", same_levels=same), classes)
    assert_same_classifier(model, estimator, rows)
    predicted = feltalgo.predict_joined(model, classes, progress=None).to_pandas().astype({"id": int})
    assert list(predicted.sort_values("id").prediction) == list(model.predict(rows))


def test_the_first_listed_level_is_the_reference(sites):
    model = run(job("LinearRegression", "y", categories={"plan": ["silver", "gold", "basic"]}), sites)
    rows = joined(sites)
    X = np.column_stack([rows.x, rows.plan == "gold", rows.plan == "basic", rows.z])
    assert model[-1].coef_ == pytest.approx(LinearRegression().fit(X, rows.y).coef_)
    for categories, message in (({"plan": ["gold"]}, "does not list"), ({"x": None}, "'x'.*--text")):
        with pytest.raises(feltalgo.FeltError, match=message):
            run(job("Ridge", "y", categories=categories), sites)


def test_a_listed_level_that_no_row_has_is_no_reference(sites):
    levels = {"plan": ["trial", "basic", "gold", "silver", None]}
    model = run({**job("LinearRegression", "y"), "inference": True, "categories": levels}, sites)
    assert "lists a level of 'plan'" in notes(model)
    assert_same_inference(model, joined(sites))


def test_a_number_read_as_text_is_a_category(sites):
    sites[0]["plan"] = sites[0].plan.map({"basic": 1, "gold": 2, "silver": 3})
    task, read = job("Ridge", "y", categories={"plan": None}), [feltalgo.ReadOptions(text=["plan"]), None]
    rows = joined(sites).astype({"plan": str})
    assert_matches(run(task, sites, read=read), pooled(Ridge(), rows, "y"), rows, "y")


def test_the_positive_class(sites):
    sites[1]["y"] = np.where(sites[1].y > 0, "ill", "well")
    assert run(job("RidgeClassifier", "y", positive_class="ill"), sites).report_["positive_class"] == "ill"
    with pytest.raises(feltalgo.FeltError, match='"positive_class" must be'):
        run(job("RidgeClassifier", "y", positive_class="dead"), sites)


def test_prediction_keeps_codes_apart_and_counts_unknown_levels(sites, tmp_path):
    sites[0]["plan"] = sites[0].plan.map({"basic": "250.1", "gold": "250.10", "silver": "None"})
    read = [feltalgo.ReadOptions(text=["plan"]), None]
    rows, model = joined(sites), run(job("Ridge", "y"), sites, read=read)
    expected = pooled(Ridge(), rows, "y")
    assert_matches(model, expected, rows, "y")
    # What is left of the column looks like numbers.
    sites[0]["plan"] = sites[0].plan.replace("None", "9")
    sites[0].to_csv(tmp_path / "new.csv", index=False)
    lines, rows = [], joined(sites)
    predicted = feltalgo.predict_joined(model, [tmp_path / "new.csv", sites[1]], progress=lines.append)
    predicted = predicted.to_pandas().astype({"id": int}).set_index("id").prediction
    known = rows[rows.plan != "9"]
    np.testing.assert_allclose(predicted[known.index], expected.predict(known))
    assert f"'plan' has {len(rows) - len(known)} cells with a level that" in lines[-1]
