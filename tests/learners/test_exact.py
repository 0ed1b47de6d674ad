"""The learners that equal the pooled answer after one pass."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Lasso, LinearRegression

import feltalgo
from feltalgo.estimators.build import blank
from feltalgo.jobs.catalogue import MODELS
from feltalgo.jobs.job import Job
from feltalgo.rows.schema import Schema
from tests.pooled import ESTIMATORS
from tests.support import bundled, cut, job, public, run

SPLITS = {
    "even": lambda table: cut(table),
    "90/8/2": lambda table: cut(table, (90, 8, 2)),
    "sorted": lambda table: cut(table, by="target"),
}
REGRESSORS = [
    ("LinearRegression", {}),
    ("LinearRegression", {"fit_intercept": False}),
    ("LinearRegression", {"positive": True}),
    ("Ridge", {"alpha": 30}),
    ("Ridge", {"fit_intercept": False}),
    ("Lasso", {}),
    ("Lasso", {"alpha": 0.2, "positive": True, "tol": 1e-12}),
    ("Lasso", {"selection": "random", "random_state": 3, "fit_intercept": False}),
    ("ElasticNet", {"alpha": 0.5, "l1_ratio": 0.3}),
    ("LassoLars", {"alpha": 0.3}),
    ("LassoLars", {"fit_intercept": False}),
]
CLASSIFIERS = [
    ("NearestCentroid", {}),
    ("NearestCentroid", {"shrink_threshold": 0.5, "priors": "empirical"}),
    ("GaussianNB", {}),
    ("GaussianNB", {"var_smoothing": 1e-3}),
    ("RidgeClassifier", {"alpha": 3}),
    ("RidgeClassifier", {"fit_intercept": False}),
    ("LinearDiscriminantAnalysis", {}),
    ("LinearDiscriminantAnalysis", {"n_components": 1, "store_covariance": True}),
    ("LinearDiscriminantAnalysis", {"solver": "lsqr", "shrinkage": 0.2}),
    ("LinearDiscriminantAnalysis", {"solver": "eigen", "shrinkage": 0.1}),
]


def assert_same_fit(model, reference, skip=()):
    """Every fitted array that we set, to 1e-8 of its size."""
    names = [name for name in vars(model) if name.endswith("_") and name not in ("report_", *skip)]
    assert len(names) > 3
    for name in names:
        found, expected = np.asarray(getattr(model, name)), np.asarray(getattr(reference, name))
        assert found.shape == expected.shape or not expected.any(), name
        if expected.dtype.kind == "f":
            assert np.abs(found - expected).max() <= 1e-8 * np.abs(expected).max(), name
        else:
            assert found.tolist() == expected.tolist(), name


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(("name", "params"), REGRESSORS)
def test_regressors_equal_pooled(name, params, split):
    table = bundled("diabetes").drop(columns=["age", "s4", "s6"])  # The smallest site has 9 rows.
    X, y = table.drop(columns="target"), table.target
    model = run(job(name, "target", params), SPLITS[split](table))
    reference = ESTIMATORS[name](**params).fit(X, y)
    assert type(model) is type(reference) and model.get_params() == reference.get_params()
    assert_same_fit(model, reference)
    assert model.score(X, y) == pytest.approx(model.report_["training"]["r2"], rel=1e-9)
    assert (model.report_["rounds"], model.report_["n_sites"], model.report_["n_rows"]) == (1, 3, 442)


@pytest.mark.parametrize(
    ("table", "split"), [("wine", "even"), ("wine", "sorted"), ("breast_cancer", "90/8/2")]
)
@pytest.mark.parametrize(("name", "params"), CLASSIFIERS)
def test_classifiers_equal_pooled(name, params, table, split):
    table = bundled(table).iloc[:, -9:]
    X, y = table.drop(columns="target"), table.target
    model = run(job(name, "target", params, classes=sorted(set(y))), SPLITS[split](table))
    reference = ESTIMATORS[name](**params).fit(X, y)
    assert_same_fit(model, reference, skip=["scalings_"])
    assert (model.predict(X) == reference.predict(X)).all()
    assert model.report_["rounds"] == 1
    if hasattr(reference, "scalings_"):  # A direction has no sign of its own.
        assert np.abs(model.transform(X)) == pytest.approx(np.abs(reference.transform(X)), abs=1e-7)


@pytest.mark.parametrize("params", [{}, {"n_components": 3, "whiten": True}, {"n_components": 0.9999}])
def test_pca_equals_pooled(params):
    X = bundled("wine").drop(columns="target")
    model = run(job("PCA", "target", params), cut(bundled("wine"), by="target"))
    reference = ESTIMATORS["PCA"](svd_solver="full", **params).fit(X)
    assert_same_fit(model, reference)
    assert model.transform(X) == pytest.approx(reference.transform(X), abs=1e-7)


@pytest.mark.parametrize("split", SPLITS)
def test_statistics_equal_numpy(split):
    table = bundled("diabetes")
    expected = {"Sum": np.sum, "Mean": np.mean, "Variance": np.var, "Std": np.std}
    listed = {
        "model_definition": [job(name)["model_definition"] for name in expected],
        "target_column": "bmi",
    }
    values = [statistic(table.bmi.to_numpy()) for statistic in expected.values()]
    assert run(listed, SPLITS[split](table)).predict(None) == pytest.approx(values, rel=1e-13)
    assert run(job("Std", 2, {"ddof": 1}), cut(table)).predict(None) == pytest.approx(
        table.bmi.std(), rel=1e-13
    )


def test_a_small_spread_beside_a_large_offset(by_hand):
    values = 1.7e9 + np.random.default_rng(0).normal(size=3000)
    found = by_hand.model(job("Std", 0), cut(pd.DataFrame({"time": values}), by="time")).predict(None)
    assert found == pytest.approx((values - 1.7e9).std(), rel=1e-12)


def test_very_large_and_very_small_columns_in_one_update(by_hand):
    table = bundled("diabetes")
    units = 10.0 ** np.array([-15, 0, 18, -6, 0, 5, 12, -9, 0, 3])
    X = table.drop(columns="target")
    model = by_hand.model(job("LinearRegression", -1), cut((X * units).assign(target=table.target)))
    assert model.coef_ * units == pytest.approx(LinearRegression().fit(X, table.target).coef_, rel=1e-9)


def test_coefficients_of_very_different_sizes_come_back_from_an_average(by_hand):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)) * [1e6, 1, 1e-5], columns=list("abc"))
    sites = cut(X.assign(y=X @ [1e-6, 9, 2.5e5]))
    assert by_hand.model(
        job("LinearRegression", "y", method="average"), sites, *by_hand.trusted
    ).coef_ == pytest.approx([1e-6, 9, 2.5e5], rel=1e-9)


def test_longley_matches_its_certified_values_beside_an_offset():
    table = public("datasets", "longley")
    table = (table * [1, 1000, 10, 10, 1000, 1, 1000]).round(1).assign(Year=table.Year + 1.7e9)
    certified = [
        15.0618722713733,
        -0.358191792925910e-1,
        -2.02022980381683,
        -1.03322686717359,
        -0.511041056535807e-1,
        1829.15146461355,
    ]
    assert run(job("LinearRegression", "Employed"), cut(table, (1, 1))).coef_ == pytest.approx(
        certified, rel=1e-9
    )


@pytest.mark.parametrize(("name", "params"), [("LinearRegression", {}), ("Ridge", {"alpha": 0})])
def test_repeated_and_constant_columns_get_the_shortest_coefficients(name, params):
    table = bundled("diabetes")
    X = table.drop(columns="target").assign(again=lambda t: 3 * t.bmi, constant=0.1)
    model = run(job(name, "y", params), cut(X.assign(y=table.target)))
    assert model.coef_ == pytest.approx(LinearRegression().fit(X, table.target).coef_, abs=1e-8)


def test_a_unix_time_column_does_not_hide_the_others():
    table = bundled("diabetes").assign(time=1.7e9 + np.random.default_rng(0).uniform(0, 3e8, 442))
    assert (
        run(job("LinearRegression", "target"), cut(table)).score(table.drop(columns="target"), table.target)
        > 0.517
    )


def test_a_constant_column_has_no_weight_in_a_discriminant():
    table = bundled("wine")
    model = run(job("LinearDiscriminantAnalysis", "target"), cut(table.assign(constant=0.1), by="target"))
    reference = ESTIMATORS["LinearDiscriminantAnalysis"]().fit(table.drop(columns="target"), table.target)
    assert model.coef_ == pytest.approx(np.pad(reference.coef_, ((0, 0), (0, 1))), abs=1e-7)


def test_lasso_lars_on_collinear_columns_reaches_the_lasso_optimum():
    table = bundled("diabetes").assign(both=lambda t: t.bmi + t.bp)
    X = table.drop(columns="target")
    expected = Lasso(tol=1e-13, max_iter=10**6).fit(X, table.target).predict(X)
    assert run(job("LassoLars", "target"), cut(table)).predict(X) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("labels", [["setosa", "Versicolor", "=1+1"], [-7, 0, 1000], [True, False, False]])
def test_labels_may_be_text_negative_or_sparse(by_hand, labels):
    table = bundled("iris").assign(target=lambda t: t.target.map(dict(enumerate(labels))))
    X = table.drop(columns="target")
    model = by_hand.model(job("NearestCentroidClassifier", -1), cut(table))
    assert (
        model.predict(X).tolist() == ESTIMATORS["NearestCentroid"]().fit(X, table.target).predict(X).tolist()
    )
    assert [type(label) for label in model.classes_.tolist()] == [type(labels[0])] * len(set(labels))


def test_a_listed_class_that_no_site_has_is_left_out():
    model = run(job("GaussianNB", "target", classes=[0, 1, 2, 9]), cut(bundled("iris")))
    assert model.classes_.tolist() == [0, 1, 2] and model.class_count_.tolist() == [50, 50, 50]


@pytest.mark.parametrize(
    "name", ["Lasso", "LinearDiscriminantAnalysis", "MLPClassifier", "LogisticRegression"]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_stand_alone_file_needs_no_key_and_holds_no_secret(by_hand, tmp_path, name):
    table = bundled("iris")
    X = table.drop(columns="target")
    model = by_hand.model(job(name, -1), cut(table), *by_hand.trusted)
    feltalgo.save_model(model, tmp_path / "model.json")
    loaded = feltalgo.load_model(tmp_path / "model.json")
    assert (loaded.predict(X) == model.predict(X)).all()
    assert (loaded.report_, loaded.get_params()) == (model.report_, model.get_params())
    assert not any(word in (tmp_path / "model.json").read_text() for word in ("seed", "key", "salt"))
    assert clone(loaded).fit(X, table.target).n_features_in_ == 4


@pytest.mark.parametrize("name", sorted(set(MODELS) & set(ESTIMATORS)))
def test_scikit_learns_own_defaults_are_accepted(name):
    defaults = ESTIMATORS[name]().get_params()
    assert blank(Job.parse(job(name, -1, defaults)), Schema(())).get_params() == defaults


@pytest.mark.parametrize(
    "spellings",
    [
        [{"C": 0.5, "penalty": "l2", "n_jobs": None}, {"alpha": 2, "C": "deprecated", "solver": "auto"}],
        [{"penalty": None}, {"alpha": 0, "dual": "deprecated", "intercept_scaling": "deprecated"}],
    ],
)
def test_a_logistic_job_for_either_scikit_learn_gives_the_same_model(spellings):
    table = bundled("breast_cancer").iloc[:, [0, 1, 4, -1]]
    older, newer = (run(job("LogisticRegression", -1, params), cut(table)) for params in spellings)
    assert older.coef_ == pytest.approx(newer.coef_, rel=1e-9)
    for model in (older, newer):
        refitted = (
            clone(model).set_params(solver="newton-cholesky", tol=1e-10).fit(table.iloc[:, :-1], table.target)
        )
        assert model.coef_ == pytest.approx(refitted.coef_, rel=1e-3)
