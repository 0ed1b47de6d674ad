"""Logistic and Poisson regression reach the pooled optimum."""

import numpy as np
import pytest

import feltalgo
from feltalgo.learners import glm
from tests import splits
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
    assert excess(model, name, params, sites, target) < 1e-4
    fourth = model.report_["rounds"] - max(len(model.report_["progress"]) + 1 - 4, 0)
    # Any round's global model loads by itself.
    assert (
        excess(
            feltalgo.load_model(tmp_path / f"round-{fourth}" / "global-model"), name, params, sites, target
        )
        < 1e-3
    )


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
def test_one_pass_is_close_even_where_a_site_fits_only_a_sample(by_hand, monkeypatch, name):
    monkeypatch.setattr(glm, "_LOCAL_CELLS", 3000)
    table = splits.public("AER", "NMES1988")[["hospital", "chronic", "age", "school", "visits"]]
    sites = cut(table.assign(visits=table.visits > 4).astype({"visits": int}) if name[0] == "L" else table)
    model = by_hand.model(job(name, "visits"), sites)
    assert model.report_["n_rows"] == len(table) and not model.report_["converged"]
    assert excess(model, name, {}, sites, "visits") < 2e-3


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
    assert model.score(table.drop(columns="target"), table.target) == 1 and np.isinf(model.C)
    assert "separable" in model.report_["warnings"][0]
