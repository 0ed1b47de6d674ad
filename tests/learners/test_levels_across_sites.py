"""Which levels and classes a model has, and in what order, when sites spell or hold them differently."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import feltalgo
from feltalgo import FeltError, ReadOptions
from feltalgo.analyst.levels import merged, spelt_to_sort
from feltalgo.rows.labels import Lookup
from tests.pooled import TO_THE_OPTIMUM, pooled
from tests.support import job, local_policy, run

DISAGREE = "share no level of 'f'"


def tables(*columns):
    """A table for each list of cells, which repeat in `f`. The target rises with a cell's place in its list."""
    random, found = np.random.default_rng(0), []
    for cells in columns:
        places = np.arange(60) % len(cells)
        x = random.normal(size=60)
        y = x + places + random.normal(size=60)
        found.append(pd.DataFrame({"x": x, "f": [cells[k] for k in places], "y": y}))
    return found


def saved(folder, sites):
    paths = [folder / f"{number}.csv" for number in range(len(sites))]
    for site, path in zip(sites, paths, strict=True):
        site.to_csv(path, index=False)
    return paths


def notes(model):
    return " ".join(model.report_["warnings"])


def check_inference(model, expected, terms):
    found = pd.DataFrame(model.report_["inference"])
    assert found.estimate.tolist() == pytest.approx(expected.params[terms].tolist(), rel=1e-5)
    assert found.std_error.tolist() == pytest.approx(expected.bse[terms].tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "read"), [({}, ReadOptions(text=["f"])), ({"categories": {"f": None}}, None)]
)
def test_codes_that_lost_their_leading_zeros_are_noted_and_the_advice_works(tmp_path, options, read):
    sites = tables(["01", "02", "10"], ["1", "2", "10"])
    paths = saved(tmp_path, sites)
    assert DISAGREE in notes(run(job("Ridge", "y", **options), paths, read=read))

    same = {"01": "1", "02": "2"}
    model = run(job("Ridge", "y", same_levels={"f": same}, **options), paths, read=read)
    expected, _, _ = pooled("Ridge", "y", [site.replace({"f": same}) for site in sites])
    assert model[-1].coef_ == pytest.approx(expected[-1].coef_) and not notes(model)


def test_classes_that_lost_their_leading_zeros_are_noted():
    assert DISAGREE in notes(run(job("GaussianNB", "f"), tables(["01"], ["1"], ["01", "10"])))


def test_codes_that_one_site_tells_apart_by_zeros_are_not_noted():
    sites = tables(["01", "1", "10"], ["1", "10"])
    assert not notes(run(job("Ridge", "y"), sites, read=ReadOptions(text=["f"])))


@pytest.mark.parametrize(
    "declared", [["q", "v", "u"], ["v", "q", "u"], ["v", "u", None], [None, "q", "v", "u"]]
)
def test_a_declared_level_that_no_row_has_is_left_out(by_hand, declared):
    sites = tables(["u", "v"], ["u", "v"])
    expected = smf.ols("y ~ x + f", pd.concat(sites).replace({"f": {"v": "first"}})).fit()
    asked = job("LinearRegression", "y", inference=True, categories={"f": declared})
    for model in (run(asked, sites), run(asked, sites, policy=local_policy()), by_hand.model(asked, sites)):
        assert model.report_["features"] == ["x", "f=u"] and model.report_["rounds"] == 1
        assert "lists a level of 'f'" in notes(model)
        check_inference(model, expected, ["x", "f[T.u]", "Intercept"])
        assert model.predict(sites[0]) == pytest.approx(expected.fittedvalues[:60].tolist())


@pytest.mark.parametrize(
    ("name", "params", "family"),
    [("LogisticRegression", {"penalty": None}, smf.logit), ("PoissonRegressor", {"alpha": 0}, smf.poisson)],
)
def test_complete_rows_empty_the_declared_gap(name, params, family):
    sites = [site.assign(y=(site.y > 0.5).astype(int)) for site in tables(["u", "v", None], ["u", "v"])]
    model = run(job(name, "y", params, inference=True, categories={"f": ["q", "u", "v", None]}), sites)
    expected = family("y ~ x + f", pd.concat(sites).dropna()).fit(disp=False)
    check_inference(model, expected, ["x", "f[T.v]", "Intercept"])


def test_inference_without_an_intercept_leaves_out_an_unused_level():
    sites = tables(["u", "v"], ["u", "v"])
    options = {"inference": True, "categories": {"f": ["q", "u", "v"]}}
    model = run(job("LinearRegression", "y", {"fit_intercept": False}, **options), sites)
    check_inference(model, smf.ols("y ~ 0 + x + f", pd.concat(sites)).fit(), ["x", "f[u]", "f[v]"])


def test_a_level_or_gap_that_one_site_has_stays(by_hand):
    sites = tables(["U", "v", None], ["v", "other"])
    options = {"categories": {"f": ["u", "v", "w", None]}, "same_levels": {"f": {"other": "w"}}}
    asked = job("LinearRegression", "y", **options)
    expected, _, _ = pooled(
        "LinearRegression", "y", [site.replace("other", "w") for site in sites], drop="first"
    )
    for model in (run(asked, sites), by_hand.model(asked, sites)):
        assert model[-1].coef_ == pytest.approx(expected[-1].coef_) and not notes(model)


def test_a_penalised_fit_keeps_its_declared_features():
    model = run(job("Ridge", "y", categories={"f": ["q", "u", "v", None]}), tables(["u", "v"], ["u", "v"]))
    assert model.report_["features"] == ["x", "f=q", "f=u", "f=v", "f=(gap)"] and not notes(model)


def test_an_average_needs_another_round_for_a_new_reference(by_hand):
    sites = tables(["u", "v"], ["u", "v"])
    fits = [LinearRegression().fit(site[["x"]].assign(v=site.f == "v"), site.y) for site in sites]
    expected = np.mean([fit.coef_ for fit in fits], axis=0)
    unused_first = job("LinearRegression", "y", method="average", categories={"f": ["q", "u", "v"]})
    assert run(unused_first, sites)[-1].coef_ == pytest.approx(expected)
    with pytest.raises(FeltError, match=r"level of 'f' that no row has.*Remove it from the list"):
        by_hand.model(unused_first, sites, *by_hand.trusted)
    for declared in (["u", "v"], ["u", "q", "v"]):
        model = by_hand.model(unused_first | {"categories": {"f": declared}}, sites, *by_hand.trusted)
        assert model[-1].coef_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "classes"),
    [
        ([["no", "yes"], ["No", "Yes"], ["no"]], ["no", "yes"]),
        ([["no", "yes"], ["No", "Yes"], ["No"]], ["No", "Yes"]),
        ([["no", "yes"], ["Y"], ["Y"]], ["no", "yes"]),
        ([["no"], ["Yes"]], ["no", "yes"]),
        ([["no"], [0, 1]], ["no", "yes"]),
        ([["control", "treated"], ["Control", "Treated"], ["control"]], ["control", "treated"]),
        ([["Control", "Treated"], ["control"], ["control"], ["Treated"]], ["Control", "Treated"]),
    ],
)
def test_the_second_class_and_the_reference_do_not_depend_on_spelling(tmp_path, columns, classes):
    sites = tables(*columns)
    second = ["yes", "y", "1", "treated"]
    alike = [site.assign(f=np.where(site.f.astype(str).str.lower().isin(second), "b", "a")) for site in sites]
    paths = saved(tmp_path, sites)

    model = run(job("LogisticRegression", "f"), paths)
    expected, _, _ = pooled("LogisticRegression", "f", alike, TO_THE_OPTIMUM)
    assert model.classes_.tolist() == classes
    assert model.coef_ == pytest.approx(expected[-1].coef_, abs=1e-4)

    expected, _, _ = pooled("LinearRegression", "y", alike, drop="first")
    assert run(job("LinearRegression", "y"), paths)[-1].coef_ == pytest.approx(expected[-1].coef_)


def test_sites_that_spell_alike_keep_the_pooled_order():
    sites = tables(["apple", "Pear"], ["apple", "Pear", "fig"])
    assert run(job("GaussianNB", "f"), sites).classes_.tolist() == sorted(set(pd.concat(sites).f))


@given(
    st.lists(st.sampled_from(["Apple", "APPLE", "Pear", "No", "N", "false", "YES", "Y", "true"]), min_size=1)
)
def test_classes_have_one_order_whichever_spelling_wins(others):
    words = ["apple", "no", "yes"]
    labels = [*words, "Apple", *others]
    classes = spelt_to_sort(merged(labels, (), 2, case_matters=False), labels)
    positions = list(map(Lookup(classes).find, words))
    assert list(classes) == sorted(classes) and positions == sorted(positions)
    assert min(map(Lookup(classes).find, labels)) >= 0


@pytest.mark.parametrize(("third", "disagree"), [(["u", "v"], False), (["left", "right"], True)])
def test_a_site_without_a_target_has_no_say_on_levels(third, disagree):
    sites = tables(["u", "v"], ["u", "v"], third)
    sites[0]["y"] = np.nan
    assert (DISAGREE in notes(run(job("Ridge", "y"), sites))) == disagree


@pytest.mark.parametrize(("last", "disagree"), [(["u", "v"], False), (["left", "right"], True)])
def test_sites_without_a_complete_row_have_no_say_on_levels(last, disagree):
    sites = [site.assign(z=site.x**2) for site in tables(["u", "v"], ["u", "v"], ["u", "v"], last)]
    sites[0][["x", "z"]] = np.nan
    sites[1]["y"] = np.nan
    assert (DISAGREE in notes(run(job("LinearRegression", "y", inference=True), sites))) == disagree


def test_a_site_with_only_gaps_has_no_say_on_levels():
    sites = tables(["u", "v"], ["u", "v"], [None])
    assert DISAGREE not in notes(run(job("Ridge", "y", categories={"f": None}), sites))


def test_a_site_that_loses_its_rows_to_several_columns_is_not_said_to_disagree():
    sites = [table.assign(z=table.x**2) for table in tables(["u", "v"], ["u", "v"], ["u", "v"])]
    sites[0].loc[:29, "x"] = sites[0].loc[30:, "z"] = np.nan
    assert DISAGREE not in notes(run(job("Ridge", "y", gaps="drop"), sites))


def test_the_advice_on_a_number_that_is_all_none_at_one_site_works():
    sites = tables([1.5, 2.5, 3.5], ["None"])
    with pytest.raises(feltalgo.FeltError, match="--gap None"):
        run(job("Ridge", "y"), sites)
    assert run(job("Ridge", "y"), sites, read=feltalgo.ReadOptions(gaps=["None"])).report_["gaps_filled"] == [
        "f"
    ]
