"""Logistic and Poisson regression reach the pooled optimum, and say so only when they have."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import feltalgo
from tests import optimum, splits
from tests.pooled import TO_THE_OPTIMUM, objective, pooled
from tests.support import bundled, cut, job, run


def excess(model, name, params, sites, target, **options):
    reference, X, y = pooled(name, target, sites, params | TO_THE_OPTIMUM, **options)
    return objective(model, X, y) / objective(reference, X, y) - 1


@pytest.mark.parametrize("split", [name for name in splits.NEWTON if name not in splits.SLOWER])
def test_within_a_thousandth_in_four_rounds_after_the_profile(split, tmp_path):
    name, params, make = splits.NEWTON[split]
    sites, target = make()
    model = run(job(name, target, params), sites, folder=tmp_path)
    assert model.report_["converged"]
    assert excess(model, name, params, sites, target) < 1e-6
    fourth = model.report_["rounds"] - max(len(model.report_["progress"]) + 1 - 4, 0)
    # Any round's global model loads by itself.
    earlier = feltalgo.load_model(tmp_path / f"round-{fourth}" / "global-model")
    assert excess(earlier, name, params, sites, target) < 1e-3


@pytest.mark.parametrize(
    "params", [{"class_weight": "balanced"}, {"class_weight": {0: 5}}, {"fit_intercept": False}, {"C": 1e-3}]
)
def test_parameters_are_honoured(params):
    sites = cut(bundled("wine").iloc[:, -6:], by="proline")
    model = run(job("LogisticRegression", "target", params | {"tol": 1e-12}), sites)
    reference, X, _ = pooled("LogisticRegression", "target", sites, params | TO_THE_OPTIMUM)
    assert model.predict_proba(X) == pytest.approx(reference.predict_proba(X), abs=1e-6)


def test_an_offset_changes_only_the_intercept():
    table = bundled("breast_cancer").iloc[:, [0, 1, 4, -1]]
    moved = table.assign(**{"mean texture": table["mean texture"] + 1.7e9})
    plain, offset = (run(job("LogisticRegression", "target"), cut(t, by="target")) for t in (table, moved))
    assert offset.coef_ == pytest.approx(plain.coef_, rel=1e-4)


@pytest.mark.parametrize("name", ["LogisticRegression", "PoissonRegressor"])
def test_one_pass_is_close_and_is_called_an_approximation(by_hand, name):
    table = splits.public("AER", "NMES1988")[["hospital", "chronic", "age", "school", "visits"]]
    if name == "LogisticRegression":
        table["visits"] = (table.visits > 4).astype(int)
    sites = cut(table)
    model = by_hand.model(job(name, "visits"), sites)
    assert not model.report_["converged"] and "approximation" in " ".join(model.report_["warnings"])
    assert excess(model, name, {}, sites, "visits") < 5e-3


def test_running_out_of_rounds_is_said_plainly():
    lines = []
    model = run(
        job("LogisticRegression", "target", rounds=3), splits.by_label("wine")[0], progress=lines.append
    )
    assert lines[0] == "This run may spend 3 rounds on 3 sites."
    assert (model.report_["rounds"], model.report_["converged"]) == (3, False)
    assert "ran out of rounds" in "".join(lines) and "ran out of rounds" in model.report_["warnings"][0]


def test_separable_classes_without_a_penalty_are_said_to_have_no_optimum():
    table = bundled("iris").query("target < 2")
    model = run(job("LogisticRegression", "target", {"penalty": None}), cut(table))
    assert model.score(table.drop(columns="target"), table.target) == 1
    # From release 1.10, scikit-learn has alpha in the place of C.
    assert model.alpha == 0 if hasattr(model, "alpha") else np.isinf(model.C)
    assert "separable" in model.report_["warnings"][0] and not model.report_["converged"]


UNPENALISED = {"LogisticRegression": {"penalty": None}, "PoissonRegressor": {"alpha": 0}}


def made_up(name, n_rows=300):
    """A table in which y rises with the marker. Its first row has the least y."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(60, 10, n_rows), "marker": random.normal(size=n_rows)})
    score = 0.02 * (table.age - 60) + 0.8 * table.marker
    is_count = name == "PoissonRegressor"
    table["y"] = random.poisson(np.exp(score)) if is_count else random.binomial(1, 1 / (1 + np.exp(-score)))
    table.loc[0, "y"] = 0
    return table


@pytest.mark.parametrize("cell", [9999, -9999, 1e6, -1e6, 1e12, -1e12])
@pytest.mark.parametrize("name", UNPENALISED)
def test_one_wild_cell_does_not_end_the_run_early(name, cell):
    table = made_up(name)
    table.loc[0, "marker"] = cell
    model = run(job(name, "y"), cut(table, (1, 1)))
    fit = optimum.poisson if name == "PoissonRegressor" else optimum.logistic
    expected = fit(table[["age", "marker"]].to_numpy(), table.y.to_numpy())
    assert model.report_["converged"] and "separable" not in " ".join(model.report_["warnings"])
    assert np.append(model.coef_, model.intercept_) == pytest.approx(expected.ravel(), rel=1e-3, abs=0)
    assert model.report_["rounds"] <= 11


@pytest.mark.parametrize("cell", [0, 9999, -9999, -1e6])
@pytest.mark.parametrize("name", UNPENALISED)
def test_inference_equals_statsmodels_and_a_wild_cell_is_no_separation(name, cell):
    table = made_up(name)
    table.loc[0, "marker"] = cell
    model = run(job(name, "y", UNPENALISED[name], inference=True), cut(table, (1, 1)))
    reference = (sm.Poisson if name == "PoissonRegressor" else sm.Logit)(
        table.y, table[["age", "marker"]].assign(intercept=1)
    )
    with np.errstate(over="ignore"):
        expected = reference.fit(np.zeros(3), method="newton", tol=1e-14, maxiter=200, disp=0)
    found = pd.DataFrame(model.report_["inference"])
    assert model.report_["converged"] and "separable" not in " ".join(model.report_["warnings"])
    assert found.estimate.tolist() == pytest.approx(expected.params.tolist(), rel=1e-6, abs=0)
    assert found.std_error.tolist() == pytest.approx(expected.bse.tolist(), rel=1e-6, abs=0)


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("name", UNPENALISED)
def test_a_level_with_only_zeros_has_no_optimum(name, inference):
    table = made_up(name)
    table["sign"] = ((table.y == 0) & (table.index < 40)).astype(int)
    model = run(job(name, "y", UNPENALISED[name], inference=inference), cut(table, (1, 1)))
    (note,) = model.report_["warnings"]
    assert "no optimum" in note and not model.report_["converged"] and "inference" not in model.report_
    assert model.report_["rounds"] <= 9
    # The note's advice works.
    assert run(job(name, "y"), cut(table, (1, 1))).report_["converged"]


def test_one_separable_class_of_three_has_no_optimum():
    model = run(job("LogisticRegression", "target", {"penalty": None}), cut(bundled("iris")))
    assert "no optimum" in model.report_["warnings"][0] and not model.report_["converged"]


def test_a_cell_too_wild_for_floats_is_named():
    table = made_up("LogisticRegression")
    table.loc[0, "marker"] = -1e18
    report = run(job("LogisticRegression", "y"), cut(table, (1, 1))).report_
    assert not report["converged"] and "'marker' has cells far beyond" in " ".join(report["warnings"])


def test_copies_of_a_column_share_its_coefficient():
    table = made_up("LogisticRegression")
    alone = run(job("LogisticRegression", "y", {"penalty": None}), cut(table))
    copied = table.assign(double=2 * table.marker, constant=7.1)
    model = run(job("LogisticRegression", "y", {"penalty": None}), cut(copied))
    age, marker = alone.coef_[0]
    assert model.report_["converged"]
    assert model.coef_[0] == pytest.approx([age, marker / 5, 2 * marker / 5, 0], rel=1e-3)


def test_counts_that_are_all_zero_are_refused():
    with pytest.raises(feltalgo.FeltError, match="Every count in 'y' is 0"):
        run(job("PoissonRegressor", "y"), cut(made_up("PoissonRegressor").assign(y=0)))


@pytest.mark.parametrize("count", [9999, 1e9])
def test_one_wild_count_is_fitted(count):
    table = made_up("PoissonRegressor").astype(float)
    table.loc[5, "y"] = count
    model = run(job("PoissonRegressor", "y"), cut(table))
    expected = optimum.poisson(table[["age", "marker"]].to_numpy(), table.y.to_numpy())
    assert model.report_["converged"]
    assert np.append(model.coef_, model.intercept_) == pytest.approx(expected.ravel(), rel=1e-3)


def test_one_pass_is_close_on_a_wide_table(by_hand):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 150))
    table = pd.DataFrame(X).add_prefix("x").assign(y=(X.sum(axis=1) / 8 + random.logistic(size=6000) > 0) * 1)
    model = by_hand.model(job("LogisticRegression", "y"), cut(table))
    assert excess(model, "LogisticRegression", {}, [table], "y") < 0.01
