import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from feltalgo.cli import main
from feltalgo.errors import JobError, PolicyError
from tests.support import bundled, cut, job, local_policy, public, run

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


def with_gaps(family):
    """A family's table, in which the first two features and the target have gaps."""
    *_, source, target, features = FAMILIES[family]
    table, random = public(*source)[[*features, target]], np.random.default_rng(0)
    for name in (*features[:2], target):
        table[name] = table[name].mask(random.random(len(table)) < 0.2)
    return table


def check_terms(model, expected):
    found = pd.DataFrame(model.report_["inference"]).set_index("term")
    assert sorted(found.index) == sorted(expected.index)
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, rtol=1e-6, atol=1e-12)


def shown(path, capfd):
    capfd.readouterr()
    assert main(["show", str(path), "--html", str(path.with_suffix(".html"))]) == 0
    return capfd.readouterr().out


@pytest.mark.parametrize("family", FAMILIES)
def test_inference_takes_complete_rows_and_says_so(family, tmp_path, capfd):
    name, params, _, target, features = FAMILIES[family]
    table = with_gaps(family)
    sites = cut(table.assign(unused=np.nan), (6, 3, 1))
    model = run(job(name, target, params, inference=True, features=features), sites, out=tmp_path / "m.json")
    check_terms(model, by_statsmodels(family, table.dropna(), target))
    report, gappy = model.report_, [*features[:2], target]
    assert report["n_rows"] == len(table.dropna())
    assert sorted(report["gaps_dropped"]) == sorted(gappy) and not report["gaps_filled"]
    (note,) = [line for line in shown(tmp_path / "m.json", capfd).splitlines() if "with a gap in" in line]
    assert all(repr(column) in note for column in gappy) and f"{len(table) - report['n_rows']:,} in" in note
    assert "with a gap in" in (tmp_path / "m.html").read_text()


@pytest.mark.parametrize("family", FAMILIES)
def test_filled_gaps_are_taken_as_asked_with_a_note(family, tmp_path, capfd):
    name, params, _, target, features = FAMILIES[family]
    table = with_gaps(family)
    model = run(job(name, target, params, inference=True, gaps="fill"), cut(table), out=tmp_path / "m.json")
    table = table.dropna(subset=target)
    numbers = table[features[:2]].select_dtypes("number")
    # A category's gap is a level of its own, which comes last.
    table = table.fillna(numbers.mean()).fillna("~")
    expected = by_statsmodels(family, table, target).rename(lambda term: term.replace("~", "(gap)"))
    check_terms(model, expected)
    assert model.report_["gaps_filled"] == list(numbers)
    text = shown(tmp_path / "m.json", capfd)
    assert f"Gaps in {', '.join(map(repr, numbers))} are filled" in text and "far too small" in text


def test_fixed_sums_give_complete_rows_only_where_the_owner_has_chosen_them():
    table = with_gaps("OLS")
    asked = job("LinearRegression", "wage", inference=True)
    with pytest.raises(PolicyError, match="--complete"):
        run(asked, cut(table), policy=local_policy())
    model = run(asked, cut(table), policy=local_policy(complete=("age", "year", "wage")))
    check_terms(model, by_statsmodels("OLS", table.dropna(), "wage"))
    assert sorted(model.report_["gaps_dropped"]) == ["age", "wage", "year"]


@pytest.mark.parametrize(("positive", "named"), [("No", "no"), ("Yes", "Yes"), (0, False), (1, "1")])
def test_inference_speaks_for_the_positive_class(positive, named, tmp_path, capfd):
    table = public("ISLR", "Default")
    if not isinstance(positive, str):
        table["default"] = (table.default == "Yes").astype(int)
    asked = job("LogisticRegression", "default", {"penalty": None}, inference=True, positive_class=named)
    model = run(asked, cut(table), out=tmp_path / "m.json")
    check_terms(model, by_statsmodels("Logit", table.assign(default=table.default == positive), "default"))
    assert model.classes_.tolist() == sorted(set(table.default))
    assert model.report_["positive_class"] == positive
    assert f"speaks for {positive}," in shown(tmp_path / "m.json", capfd)


@pytest.mark.parametrize("family", ["OLS", "Poisson"])
def test_the_first_declared_level_is_the_reference(family, tmp_path, capfd):
    name, params, source, target, features = FAMILIES[family]
    table = public(*source)[[*features, target]]
    levels = sorted(set(table.health), reverse=True)
    asked = job(name, target, params, inference=True, categories={"health": levels})
    model = run(asked, cut(table), out=tmp_path / "m.json")
    check_terms(
        model, by_statsmodels(family, table.assign(health=pd.Categorical(table.health, levels)), target)
    )
    assert f"health={levels[0]}" in shown(tmp_path / "m.json", capfd).partition("Reference levels: ")[2]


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
    with pytest.raises(JobError, match="needs an unpenalised"):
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
