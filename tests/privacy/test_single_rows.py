"""Ways to read one row out of sums: those that are stopped, and those that the threat model lists as open."""

import numpy as np
import pytest

import feltalgo
from feltalgo.sums.layout import from_ring
from tests.privacy.tools import people, schema, sums, two_sites, unmasked, with_state
from tests.support import job


def total(moments, column=0):
    return moments.count * moments.mean[column]


def test_a_chosen_centre_does_not_round_a_column_into_a_test_for_one_row(by_hand):
    # In floats, age + 2**60 is the same for everyone but the person above 128.
    sites = two_sites()
    sites[0].loc[7, "age"] = 140
    asked = schema({"name": "age", "centre": -(2.0**60)}, target="dose")
    found = sums(by_hand, with_state(job("Ridge", "dose"), step="fit", schema=asked), sites)["rows/0"]
    pooled = np.vstack([site[["age", "dose"]] for site in sites])
    assert found.scatter == pytest.approx(np.cov(pooled.T) * (len(pooled) - 1))


@pytest.mark.parametrize("model", ["Ridge", "GaussianNB"])
def test_a_huge_fill_does_not_leave_the_first_cell_in_the_mean(by_hand, refused, model):
    # Beside 2**70 every other cell is rounded away, but for the first, from which moments are measured.
    site = people()
    site.loc[5:20, "age"] = np.nan
    asked = job(model, "ill", features=["age"], fill={"age": 2.0**70})
    assert "'age'" in refused(by_hand.train(asked, site, "--single-dataset"))


def test_a_chosen_centre_does_not_spell_out_a_columns_minimum(by_hand, refused):
    def train(lowest, spread):
        # Beside this centre each term of a sum is rounded to a whole number.
        asked = schema({"name": "age", "centre": -1.5 * 2.0**52, "spread": spread}, target=None)
        ages = np.r_[lowest, np.linspace(-1, 1, 63) + (64 * 10.3 - lowest) / 63]  # The mean stays 10.3.
        site = people(n=64).assign(age=ages)
        return by_hand.train(with_state(job("Summary"), step="fit", schema=asked), site, "--single-dataset")

    assert "too large to fit the ring" in refused(train(0.4, 1))
    a, b = (from_ring(unmasked(by_hand, train(lowest, 2.0**41)[1]).parts[0]) for lowest in (0.4, 0.6))
    assert np.array_equal(a["sums"].values, b["sums"].values)


def test_folds_do_not_part_the_gaps_of_a_target(by_hand, refused):
    site = people()
    site.loc[[0, 1, 2], "cost"] = np.nan
    asked = job("Ridge", "cost", features=["dose"], cross_validate=True)
    assert "In one fold, too few rows hold a value or gap of column 'cost'" in refused(
        by_hand.train(asked, site)
    )
    assert by_hand.train(asked, people())[0] == 0


def test_folds_do_not_part_a_small_category(by_hand, refused, policy):
    site = people().assign(town=["hamlet"] * 4 + ["city"] * 196)
    asked = job("Ridge", "cost", cross_validate=True)
    assert "column 'town'" in refused(by_hand.train(asked, site))
    assert by_hand.train(asked, site, *policy("--weights"))[0] == 0


@pytest.mark.parametrize(
    "steps",
    [{"learning_rate": "invscaling", "eta0": 1, "power_t": 100}, {"alpha": 1e12}],
    ids=["falling rate", "huge alpha"],
)
def test_steps_that_keep_only_the_first_row_count_as_weights(by_hand, refused, policy, steps):
    site = people()
    asked = job("SGDClassifier", "ill", steps | {"penalty": None, "max_iter": 1, "shuffle": False})
    assert "accepts no weights" in refused(by_hand.train(asked, site, "--single-dataset"))
    _, path = by_hand.train(asked, site, *policy("--single-dataset", "--weights"))
    (coef,) = feltalgo.load_model(path, by_hand.analyst_file).coef_
    assert coef[1] / coef[0] == pytest.approx(site.dose[0] / site.age[0], rel=1e-3)


@pytest.mark.parametrize("steps", [{"solver": "sgd"}, {"epsilon": 1e6}])
def test_a_plain_gradient_of_a_network_counts_as_weights(by_hand, refused, steps):
    assert "accepts no weights" in refused(by_hand.train(job("MLPRegressor", "cost", steps), people()))


def test_open_a_local_fit_can_be_one_row(by_hand, refused, policy):
    site = people().assign(ill=1)
    steps = {"loss": "perceptron", "penalty": None, "max_iter": 1, "shuffle": False}
    asked = job("SGDClassifier", "ill", steps, classes=[0, 1], features=["age", "cost"])
    model = feltalgo.load_model(by_hand.train(asked, site, "--single-dataset")[1], by_hand.analyst_file)
    assert model.coef_[0] / model.intercept_ == pytest.approx([site.age[0], site.cost[0]])
    assert "does not allow" in refused(by_hand.train(asked, site, *policy("--learners", "Ridge")))


def test_open_a_number_less_the_same_column_as_a_category_shows_a_rare_row(by_hand):
    sites = [site.assign(children=np.arange(200) % 2) for site in two_sites()]
    sites[0].loc[7, "children"] = 9
    asked = job("Ridge", "dose", features=["children"])
    number = sums(by_hand, asked, sites)["rows/0"]
    category = sums(by_hand, asked | {"categories": {"children": [0, 1]}}, sites)["rows/0"]
    products = number.scatter[0, 1] + total(number) * number.mean[1]
    products -= category.scatter[1, 2] + total(category, 1) * category.mean[2]
    assert products / 9 == pytest.approx(sites[0].dose[7])


def test_open_a_category_can_be_left_with_one_row_that_has_a_target(by_hand):
    sites = [site.assign(town="city") for site in two_sites()]
    sites[0].loc[[0, 1, 2], "town"] = "hamlet"
    sites[0].loc[[1, 2, 3], "cost"] = np.nan
    found = sums(
        by_hand, job("Ridge", "cost", features=["town"], categories={"town": ["city", "hamlet"]}), sites
    )
    moments = found["rows/0"]
    assert moments.scatter[1, 2] + total(moments, 1) * moments.mean[2] == pytest.approx(sites[0].cost[0])


def test_open_two_groups_that_differ_by_one_row_show_it(by_hand):
    sites = two_sites()
    sites[0].loc[:4, "cost"] = np.nan
    sites[0].loc[:5, "age"] = np.nan
    more, fewer = (
        sums(by_hand, job("Ridge", y, features=["dose"]), sites)["rows/0"] for y in ("cost", "age")
    )
    assert total(more) - total(fewer) == pytest.approx(sites[0].dose[5])
