"""Federated averaging: of exact local fits in one pass, and of networks over many rounds."""

import numpy as np
import pytest

from feltalgo.queries import local_training
from feltalgo.tables import source
from tests.pooled import ESTIMATORS, TO_THE_OPTIMUM, pooled
from tests.support import bundled, cut, job, public, run

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("weighting", ["rows", "equal"])
@pytest.mark.parametrize(
    ("name", "table"),
    [
        *((name, "diabetes") for name in ("LinearRegression", "Ridge", "LassoLars", "PoissonRegressor")),
        *((name, "iris") for name in ("LogisticRegression", "RidgeClassifier", "LinearDiscriminantAnalysis")),
    ],
)
def test_an_average_is_that_of_the_sites_own_fits(by_hand, name, table, weighting):
    sites = cut(bundled(table), (5, 3, 2))
    model = by_hand.model(job(name, -1, method="average", weighting=weighting), sites, *by_hand.trusted)
    params = TO_THE_OPTIMUM if name in ("LogisticRegression", "PoissonRegressor") else {}
    fits = [ESTIMATORS[name](**params).fit(site.iloc[:, :-1], site.target) for site in sites]
    weights = [len(site) if weighting == "rows" else 1 for site in sites]
    for attribute in ("coef_", "intercept_"):
        expected = np.average([getattr(fit, attribute) for fit in fits], axis=0, weights=weights)
        assert getattr(model, attribute) == pytest.approx(expected, rel=1e-6, abs=1e-8)


def held_out(table):
    train, test = cut(table, (3, 1))
    return train, test.iloc[:, :-1], test.iloc[:, -1]


@pytest.mark.parametrize("name", ["LogisticRegression", "SGDClassifier", "MLPClassifier"])
def test_one_pass_gives_a_usable_classifier(by_hand, name):
    train, X, y = held_out(bundled("digits"))
    assert by_hand.model(job(name, -1), cut(train), *by_hand.trusted).score(X, y) > 0.92


def test_one_pass_gives_a_usable_regressor(by_hand):
    table = bundled("diabetes")
    train, X, y = held_out((table - table.mean()) / table.std())
    model = by_hand.model(job("MLPRegressor", -1, {"hidden_layer_sizes": [20]}), cut(train), *by_hand.trusted)
    assert model.hidden_layer_sizes == (20,)
    assert model.score(X, y) > ESTIMATORS["Ridge"]().fit(train.iloc[:, :-1], train.target).score(X, y) - 0.1


@pytest.mark.parametrize("name", ["MLPClassifier", "SGDClassifier"])
def test_label_sorted_digits_come_within_two_points_of_pooled_in_three_rounds(name):
    train, X, y = held_out(bundled("digits"))
    model = run(job(name, "target", rounds=3), cut(train, (1, 1, 1, 1), by="target"))
    assert (model.report_["rounds"], len(model.report_["measurements"])) == (3, 1)
    assert (
        model.score(X, y)
        > pooled(name, "target", [train], {"random_state": 0}, scale=True)[0].score(X, y) - 0.02
    )


def test_more_rounds_take_a_network_beyond_its_linear_start():
    train, X, y = held_out(public("modeldata", "concrete"))
    start, trained = (
        run(job("MLPRegressor", -1, rounds=rounds), cut(train)).score(X, y) for rounds in (2, 8)
    )
    assert (
        trained > start + 0.05 > ESTIMATORS["Ridge"]().fit(train.iloc[:, :-1], train.iloc[:, -1]).score(X, y)
    )


def test_a_sorted_table_larger_than_memory_is_trained_on_every_row(monkeypatch):
    monkeypatch.setattr(local_training, "_CELLS_IN_MEMORY", 30_000)
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 15)
    train, X, y = held_out(bundled("digits"))
    sites = [site.sort_values("target") for site in cut(train, (1, 1))]
    model = run(job("SGDClassifier", "target", {"max_iter": 3}, rounds=1), sites)
    assert 3 * len(train) < model.t_ < 5 * len(train) and model.score(X, y) > 0.88


@pytest.mark.parametrize("listed", [[0, 1, 2, 9], [-1, 0, 1, 2]])
@pytest.mark.parametrize("n_held", [2, 3])
@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("LogisticRegression", {}),
        ("SGDClassifier", {}),
        ("MLPClassifier", {}),
        ("RidgeClassifier", {"method": "average"}),
    ],
)
def test_a_listed_class_that_no_site_has_is_not_in_the_model(by_hand, name, more, n_held, listed):
    table = bundled("iris").query(f"target < {n_held}")
    table.iloc[:, :-1] -= table.iloc[:, :-1].mean()
    asked, sites = job(name, "target", classes=listed, **more), cut(table)
    for model in (run(asked, sites), by_hand.model(asked, sites, *by_hand.trusted)):
        assert model.classes_.tolist() == list(range(n_held))
        assert model.score(table.iloc[:, :-1], table.target) > 0.75


def test_a_site_without_a_target_adds_nothing_to_a_network():
    train, X, y = held_out(bundled("wine"))
    sites = [*cut(train), train[:30].assign(target=np.nan)]
    model = run(job("MLPClassifier", "target", rounds=3), sites)
    assert model.report_["n_rows"] == len(train) and model.score(X, y) > 0.9


def test_a_network_of_a_million_weights_is_sealed_in_8_1_bytes_each(by_hand):
    asked = job("MLPClassifier", -1, {"hidden_layer_sizes": [1000, 930], "max_iter": 1})
    (update,) = by_hand.updates(asked, [bundled("digits")[:200]], *by_hand.trusted)
    assert update.stat().st_size < 8.1 * (65 * 1000 + 1001 * 930 + 931 * 10)


def test_a_network_scales_a_large_target_even_with_one_round_of_training():
    train, X, y = held_out(public("AER", "HousePrices").iloc[:, ::-1])
    sites = cut(train.assign(lotsize=train.lotsize.mask(train.index % 9 == 0)))
    assert run(job("MLPRegressor", "price", rounds=2), sites).score(X, y) > 0.5
