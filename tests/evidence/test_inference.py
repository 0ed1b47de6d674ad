import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from feltalgo.errors import JobError
from tests.support import bundled, cut, job, public, run

NEWTON = {"method": "newton", "tol": 1e-12, "maxiter": 200, "disp": 0}
FAMILIES = {
    "OLS": ("LinearRegression", {}, ("ISLR", "Wage"), "wage", ["age", "year", "education", "health"]),
    "Logit": (
        "LogisticRegression",
        {"penalty": None},
        ("ISLR", "Default"),
        "default",
        ["student", "balance", "income"],
    ),
    "MNLogit": (
        "LogisticRegression",
        {"penalty": None},
        ("carData", "Womenlf"),
        "partic",
        ["hincome", "children"],
    ),
    "Poisson": (
        "PoissonRegressor",
        {"alpha": 0},
        ("AER", "NMES1988"),
        "visits",
        ["health", "chronic", "age"],
    ),
}


def by_statsmodels(family, table, target, *, intercept=True):
    """One row a term. Unix time is fitted in days from 1.7e9, which statsmodels needs, and then restated."""
    X = pd.get_dummies(table.drop(columns=target), prefix_sep="=", drop_first=intercept, dtype=float)
    X = X.assign(**{"(intercept)": 1.0}) if intercept else X
    restate = pd.DataFrame(np.eye(X.shape[1]), X.columns, X.columns)
    if "time" in X:
        X["time"] = (X.time - 1.7e9) / 86400
        restate.loc[["time", "(intercept)"], "time"] = 1 / 86400, -1.7e9 / 86400
    y, classes = pd.factorize(table[target], sort=True) if "Logit" in family else (table[target], [])
    fit = getattr(sm, family)(y, X).fit(**({} if family == "OLS" else NEWTON))
    terms = [f"{c}: {name}" for c in classes[1:] for name in X] if family == "MNLogit" else X.columns
    restate = np.kron(np.eye(len(terms) // X.shape[1]), restate)
    estimates = restate @ np.asarray(fit.params).T.ravel()
    errors = np.sqrt(np.diag(restate @ np.asarray(fit.cov_params()) @ restate.T))
    law = stats.t(fit.df_resid) if family == "OLS" else stats.norm
    low, high = estimates + np.outer(law.interval(0.95), errors)
    found = {"estimate": estimates, "std_error": errors, "statistic": estimates / errors}
    found |= {"p_value": 2 * law.sf(np.abs(estimates / errors)), "ci_low": low, "ci_high": high}
    if "time" not in X:
        found["std_error"], found["p_value"] = (np.asarray(v).T.ravel() for v in (fit.bse, fit.pvalues))
        found["ci_low"], found["ci_high"] = np.asarray(fit.conf_int()).reshape(-1, 2).T
    return pd.DataFrame(found, terms)


@pytest.mark.parametrize("variant", ["even", "sorted", "unix time", "no intercept"])
@pytest.mark.parametrize("family", FAMILIES)
def test_inference_matches_statsmodels(family, variant):
    name, params, source, target, features = FAMILIES[family]
    table, intercept = public(*source)[[*features, target]], variant != "no intercept"
    if variant == "unix time":
        table["time"] = 1.7e9 + np.random.default_rng(0).integers(0, 86400, len(table))
    sites = cut(table, (6, 3, 1), by=target if variant == "sorted" else None)
    table = table if intercept else table[[*table[features].select_dtypes("number"), target]]
    options = {"inference": True, "features": list(table.columns.drop(target))}
    model = run(job(name, target, params | {"fit_intercept": intercept}, **options), sites)
    found = pd.DataFrame(model.report_["inference"]).set_index("term")
    expected = by_statsmodels(family, table, target, intercept=intercept)
    assert sorted(found.index) == sorted(expected.index)
    for column in expected:
        tiny = 1e-12 * (column == "p_value")
        np.testing.assert_allclose(found.loc[expected.index, column], expected[column], rtol=1e-6, atol=tiny)


def test_scaled_columns_keep_their_p_values():
    table = bundled("diabetes")
    model = run(job("LinearRegression", "target", inference=True, scale=True), cut(table))
    expected = by_statsmodels("OLS", table, "target").p_value
    np.testing.assert_allclose(
        [term["p_value"] for term in model.report_["inference"]][:-1], expected[:-1], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Ridge", {}),
        ("Lasso", {}),
        ("LogisticRegression", {}),
        ("PoissonRegressor", {}),
        ("LinearRegression", {"positive": True}),
        ("LogisticRegression", {"penalty": None, "class_weight": "balanced"}),
        ("GaussianNB", {}),
    ],
)
def test_a_penalised_fit_is_refused(name, params):
    with pytest.raises(JobError, match="only for an unpenalised"):
        run(job(name, "target", params, inference=True), cut(bundled("iris")))


@pytest.mark.parametrize("extra", ["twice", "constant", "sum"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_singular_fit_says_why_and_has_no_figure(family, extra):
    name, params, source, target, features = FAMILIES[family]
    table = public(*source)[[*features, target]].assign(noise=lambda t: np.sin(np.arange(len(t))))
    numbers = table.drop(columns=target).select_dtypes("number")
    table["extra"] = {"twice": 2 * numbers.iloc[:, 0], "constant": 0.1, "sum": numbers.sum(axis=1)}[extra]
    report = run(job(name, target, params, inference=True), cut(table)).report_
    assert "inference" not in report and "singular" in report["warnings"][0]


@pytest.mark.parametrize(
    ("rule", "rounds", "why"),
    [
        (lambda t: t.target == 0, None, "separable"),
        (lambda t: t.target, None, "no standard errors"),
        (lambda t: t.target == 1, 2, "not reached its optimum"),
    ],
)
def test_a_fit_with_no_optimum_says_why_and_has_no_figure(rule, rounds, why):
    table = bundled("iris").assign(target=rule)
    asked = job("LogisticRegression", "target", {"penalty": None}, inference=True, rounds=rounds or 60)
    report = run(asked, cut(table)).report_
    assert "inference" not in report and why in " ".join(report["warnings"])


def test_a_level_with_one_outcome_has_no_figure():
    table = public("carData", "TitanicSurvival").drop(columns="age")
    table.loc[table.index[table.survived == "no"][:30], "passengerClass"] = "stowaway"
    asked = job("LogisticRegression", "survived", {"penalty": None}, inference=True, rounds=60)
    report = run(asked, cut(table)).report_
    assert "inference" not in report and "no standard errors" in report["warnings"][0]
