"""Ways to read one row out of sums: those that are stopped, and those that the threat model lists as open."""

import numpy as np
import pytest

import feltalgo
from feltalgo.analyst.profile import parts_of
from feltalgo.sums.reading import from_ring
from tests.privacy.tools import people, products, schema, sums, two_sites, unmasked, with_state
from tests.support import job


def total(moments, column=0):
    return moments.count * moments.mean[column]


def same_sums(ours, theirs):
    return products(ours) == pytest.approx(products(theirs), rel=1e-10)


def test_a_chosen_centre_does_not_round_a_column_into_a_test_for_one_row(by_hand):
    # In floats, age + 2**60 is the same for everyone but the person above 128.
    sites = two_sites()
    sites[0].loc[7, ["age", "cost"]] = [140, 420 + 10 * sites[0].dose[7]]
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
        site = people(n=64)[["dose"]].assign(age=ages)
        return by_hand.train(with_state(job("Summary"), step="fit", schema=asked), site, "--single-dataset")

    assert "too large to fit the ring" in refused(train(0.4, 1))
    results = (unmasked(by_hand, train(lowest, 2.0**41)[1]) for lowest in (0.4, 0.6))
    a, b = (from_ring(parts_of(result, "fit")[0]) for result in results)
    assert np.array_equal(a["sums"].values, b["sums"].values)


@pytest.mark.parametrize("model", ["Mean", "Ridge"])
def test_the_last_bits_of_a_mean_do_not_tell_the_first_row(by_hand, model):
    # Measured from a first row of 0, the mean of a rare flag would have more bits than measured from one of 1.
    def mean(first):
        site = people(n=997).assign(ill=(np.arange(997) % 100 == first).astype(int))
        _, path = by_hand.train(job(model, "ill"), site, "--single-dataset")
        fit = from_ring(parts_of(unmasked(by_hand, path), "fit")[0])
        moments = fit["target" if model == "Mean" else "rows/0"]
        return moments.origin[-1], moments.offset[-1]

    assert mean(0) == mean(1)


def test_folds_do_not_part_a_small_category(by_hand, refused, policy):
    site = people().assign(town=["hamlet"] * 4 + ["city"] * 196)
    asked = job("Ridge", "cost", cross_validate=True)
    assert "parts the rows into folds" in refused(by_hand.train(asked, site))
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


PERCEPTRON = job(
    "SGDClassifier",
    "ill",
    {"loss": "perceptron", "penalty": None, "max_iter": 1, "shuffle": False},
    classes=[0, 1],
    features=["age", "cost"],
)


def test_no_local_fit_can_be_one_row(by_hand, refused):
    assert "--weights" in refused(by_hand.train(PERCEPTRON, people(), "--single-dataset"))


def test_open_under_weights_a_local_fit_can_be_one_row(by_hand):
    site = people().assign(ill=1)
    _, path = by_hand.train(PERCEPTRON, site, "--single-dataset", "--weights")
    fit = from_ring(parts_of(unmasked(by_hand, path), "fit")[0])
    assert fit["tensor/0"].values.ravel() / fit["tensor/1"].values == pytest.approx(
        [site.age[0], site.cost[0]]
    )


def with_a_large_family():
    sites = [site.assign(children=np.arange(200) % 2) for site in two_sites()]
    sites[0].loc[7, "children"] = 9
    return sites


def test_a_number_with_a_rare_value_is_not_also_given_as_a_category(by_hand, refused):
    site, _ = with_a_large_family()
    asked = job("Ridge", "dose", features=["children"])
    assert by_hand.train(asked, site)[0] == 0
    for as_labels in (
        asked | {"categories": {"children": [0, 1]}},
        asked | {"same_levels": {"children": {"9": 1}}},
        with_state(
            asked,
            step="fit",
            schema=schema({"name": "children", "kind": "category", "levels": [0, 1]}, target="dose"),
        ),
        job("GaussianNB", "children"),
    ):
        assert "a number with rare or many values" in refused(by_hand.train(as_labels, site))


def test_no_category_is_left_with_one_row_that_has_a_target(by_hand, refused, policy):
    sites = [site.assign(town="city") for site in two_sites()]
    sites[0].loc[[0, 1, 2], "town"] = "hamlet"
    sites[0].loc[[1, 2, 3], "cost"] = np.nan
    asked = job("Ridge", "cost", features=["town"], categories={"town": ["city", "hamlet"]})
    assert "--complete 'cost'" in refused(by_hand.train(asked, sites[0]))
    moments = sums(by_hand, asked, sites, *policy("--complete", "cost"))["rows/0"]
    assert moments.count == 397 and not products(moments)[1].any()


def test_two_groups_that_differ_by_one_row_do_not_show_it(by_hand, refused, policy):
    sites = two_sites()
    sites[0].loc[:4, "cost"] = np.nan
    sites[0].loc[:5, "age"] = np.nan
    jobs = [job("Ridge", target, features=["dose"]) for target in ("cost", "age")]
    for asked in jobs:
        assert "no job may leave out rows" in refused(by_hand.train(asked, sites[0]))
    more, fewer = (
        sums(by_hand, asked, sites, *policy("--complete", "cost", "age"))["rows/0"] for asked in jobs
    )
    assert total(more) == pytest.approx(total(fewer))
    # Nor do fills, which give the sum of each column over another's gaps.
    asked = job("PCA", fill={"cost": 1, "age": 2})
    without_it = [sites[0].drop(5), sites[1]]
    assert same_sums(sums(by_hand, asked, sites)["rows"], sums(by_hand, asked, without_it)["rows"])


@pytest.mark.parametrize("pair", ["one each way", "both one way", "entered twice"])
def test_two_groups_that_differ_by_two_rows_do_not_show_them(by_hand, pair):
    # With one each way, the difference of the flags times a level is 1 for one row's level and -1 for the other's.
    site, other = (
        site.assign(town=["city", "port", "farm", "camp"] * 50, cough=site.ill) for site in two_sites()
    )
    ill, well = site.index[site.ill == 1], site.index[site.ill == 0]
    rows = [ill[0], well[0]] if pair == "one each way" else ill[:2]
    site.loc[rows, "cough"] = 1 - site.ill[rows]
    if pair == "entered twice":
        site.loc[rows[1]] = site.loc[rows[0]]
    ours, theirs = (sums(by_hand, job("PCA"), [one, other])["rows"] for one in (site, site.drop(rows)))
    assert same_sums(ours, theirs)


def test_a_recoded_gap_leaves_no_digits_that_mark_its_row(by_hand):
    # Filled with the mean, the gap would make the sum of ages a fraction in this row's town and no other.
    sites = [site.round().assign(town=["city", "port"] * 100) for site in two_sites()]
    sites[0].loc[7, ["age", "ill"]] = np.nan
    found = products(sums(by_hand, job("PCA"), sites)["rows"])
    assert found == pytest.approx(found.round(), abs=1e-6) and found[-1, -1] == 400


@pytest.mark.parametrize(("n_coded", "flags", "n_sites"), [(1, (), 0), (2, (), 1), (1, ("--weights",), 1)])
def test_no_note_tells_of_a_code_that_one_row_holds(by_hand, policy, n_coded, flags, n_sites):
    sites = [site[["dose"]].assign(visits=np.arange(200) % 40) for site in two_sites()]
    sites[0].loc[range(n_coded), "visits"] = 99
    notes = sums(by_hand, job("Mean", "visits"), sites, *policy(*flags), part="notes")
    assert not notes["n_left_out"] and notes["sentinel"].values.tolist() == [n_sites]


def test_no_note_tells_the_class_of_a_row_that_is_left_out(by_hand):
    def notes(ill):
        site, other = two_sites()
        site.loc[7, ["dose", "ill"]] = [1e4, ill]
        found = sums(by_hand, job("GaussianNB", "ill"), [site, other], part="notes")
        return {name: getattr(value, "values", value) for name, value in found.items()}

    assert notes(0)["n_left_out"] == 1
    np.testing.assert_equal(notes(0), notes(1))


def test_open_a_product_that_one_row_fills_gives_a_count_of_1_or_a_cell(by_hand):
    sites = [site.assign(hamlet=0, debt=np.arange(200) % 50 * 1.5) for site in two_sites()]
    sites[0].loc[[0, 50, 107], ["hamlet", "ill"]] = [[1, 0], [1, 0], [1, 1]]
    debt, hamlet, ill = range(3)
    found = products(sums(by_hand, job("PCA", features=["debt", "hamlet", "ill"]), sites)["rows"])
    assert (found[hamlet, ill], found[hamlet, debt]) == pytest.approx((1, sites[0].debt[107]))


def test_open_so_does_a_column_times_itself_if_it_is_a_flag_but_for_one_row(by_hand):
    found = products(sums(by_hand, job("PCA", features=["children"]), with_a_large_family())["rows"])
    assert found[0, 0] - found[0, 1] == pytest.approx(9 * (9 - 1))


def test_open_the_mean_and_variance_of_two_cells_give_both(by_hand):
    sites = [site.assign(town="city") for site in two_sites()]
    sites[0].loc[:2, "town"] = "hamlet"
    sites[0].loc[2:9, "age"] = np.nan
    asked = job("GaussianNB", "town", features=["age"], classes=["city", "hamlet"], fill={"age": 0})
    hamlet = sums(by_hand, asked, sites)["class/1"]
    both, squares = total(hamlet), hamlet.squares[0] + total(hamlet) * hamlet.mean[0]
    assert sorted(np.roots([1, -both, (both**2 - squares) / 2])) == pytest.approx(sorted(sites[0].age[:2]))
