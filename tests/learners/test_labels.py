"""Levels and classes as people spell them, and sites that disagree."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import feltalgo
from feltalgo import FeltError, ReadOptions
from feltalgo.analyst.levels import merged
from feltalgo.cli import main
from feltalgo.rows.labels import Lookup
from tests.support import job, local_policy, run

LEVELS = [None, local_policy()]
CODINGS = [("no", "yes"), ("N", "Y"), ("FALSE", "TRUE"), (0, 1), ("No", "Yes"), (0.0, 1.0)]


def sites(tmp_path, *columns, name="f"):
    """One CSV file for each column of cells. y is 2x, and 10 more for each step through the distinct cells."""
    paths, random = [], np.random.default_rng(0)
    for number, cells in enumerate(columns):
        cells = list(cells) * (60 // len(cells))
        x = random.normal(size=len(cells)).round(3)
        y = 2 * x + 10 * np.array([cells.index(cell) for cell in cells])
        paths.append(tmp_path / f"{number}.csv")
        pd.DataFrame({"x": x, name: cells, "y": y}).to_csv(paths[-1], index=False)
    return paths


def notes(model):
    return " ".join(model.report_["warnings"])


@pytest.mark.parametrize("policy", LEVELS)
@pytest.mark.parametrize("other", CODINGS[1:])
def test_yes_and_no_are_one_coding_across_sites(tmp_path, other, policy):
    paths = sites(tmp_path, CODINGS[0], other, CODINGS[3])
    model = run(job("LinearRegression", "y"), paths, policy=policy)
    assert model[-1].coef_ == pytest.approx([2, 10]) and not notes(model)
    classifier = run(job("GaussianNB", "f"), paths, policy=policy)
    assert classifier.class_count_.tolist() == [90, 90]
    assert classifier.theta_[:, 1] == pytest.approx([0, 10], abs=0.6)


@pytest.mark.parametrize(
    ("first", "second"), [(["N", "S"], ["0", "x", "z"]), (["no", "yes"], ["1", "2", "x", "w", "z"])]
)
def test_n_beside_s_and_1_beside_2_are_no_answers(tmp_path, first, second):
    model = run(job("Ridge", "y"), sites(tmp_path, first, second))
    assert len(model.report_["features"]) == 1 + len(first) + len(second)
    assert "share no level of 'f'" in notes(model)


@pytest.mark.parametrize("policy", LEVELS)
@pytest.mark.parametrize("second", [["F", "M"], [2, 1]])
def test_a_job_can_say_which_levels_are_the_same(tmp_path, second, policy):
    paths = sites(tmp_path, ["female", "male"], second)
    same = {"same_levels": {"F": {str(second[0]): "female", str(second[1]): "male"}}}
    model = run(job("LinearRegression", "y", **same), paths, policy=policy)
    assert model.report_["features"] == ["x", "f=male"] and not notes(model)
    assert model.predict(pd.DataFrame({"x": 0, "f": second})) == pytest.approx([0, 10], abs=1e-9)
    assert run(job("GaussianNB", "f", **same), paths, policy=policy).class_count_.tolist() == [60, 60]


@pytest.mark.parametrize("extra", [[], ["unknown"]])
def test_the_advice_on_sites_that_spell_levels_differently_works(tmp_path, capfd, extra):
    paths = sites(tmp_path, ["female", "male", *extra], ["F", "M", *extra])
    command = [
        "run",
        "--model",
        "Ridge",
        "--target",
        "y",
        "--out",
        str(tmp_path / "m.json"),
        *map(str, paths),
    ]
    assert main(command) == 0 and "--same-level COLUMN LEVEL AS" in capfd.readouterr().err
    assert main([*command, "--same-level", "f", "F", "female", "--same-level", "f", "M", "male"]) == 0
    assert "Note" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "codes", [["250.1", "250.10", "401.9"], ["007", "7", "070"], ["1e3", "1000", "1000.0"]]
)
def test_codes_stay_text(tmp_path, codes):
    model = run(
        job("Ridge", "y", {"alpha": 1e-9}), sites(tmp_path, codes, codes), read=ReadOptions(text=["f"])
    )
    assert model.report_["features"][1:] == [f"f={code}" for code in sorted(codes)]
    assert model.predict(pd.DataFrame({"x": 0, "f": codes})) == pytest.approx([0, 10, 20], abs=1e-6)


def test_codes_that_a_job_declares_a_category_stay_apart(tmp_path):
    codes = ["250.1", "250.10", "401.9"]
    model = run(job("Ridge", "y", categories={"f": None}), sites(tmp_path, codes, codes))
    assert model.report_["features"][1:] == [f"f={code}" for code in codes]


def test_none_is_a_level_and_na_only_if_it_is_named(tmp_path):
    paths = sites(tmp_path, *[["Mild", "None", "NA"]] * 2)
    assert run(job("GaussianNB", "f"), paths).classes_.tolist() == ["Mild", "None"]
    assert (
        run(job("GaussianNB", "f", classes=["Mild", "None", "NA"]), paths).class_count_.tolist() == [40] * 3
    )
    assert run(job("Ridge", "y"), paths).report_["features"][1:] == ["f=Mild", "f=None", "f=(gap)"]
    declared = job("Ridge", "y", categories={"f": ["NA", "None", "Mild"]})
    assert run(declared, paths).report_["features"][1:] == ["f=NA", "f=None", "f=Mild"]


@pytest.mark.parametrize("policy", LEVELS)
def test_the_first_declared_level_is_the_reference(tmp_path, by_hand, policy):
    paths = sites(tmp_path, *[["low", "mid", "high"]] * 2)
    asked = job("LinearRegression", "y", categories={"f": ["mid", "low", "high"]})
    for model in (run(asked, paths, policy=policy), by_hand.model(asked, paths)):
        assert model.report_["features"] == ["x", "f=low", "f=high"]
        assert model[-1].coef_ == pytest.approx([2, -10, 10])


@given(
    st.lists(
        st.sampled_from(["a", "A", "yes", "Y", "n", "1", 1, 0, "2", 2, 2.5, "2.50", "02", "S"]),
        min_size=1,
    )
)
def test_every_sites_label_is_found_among_the_merged_levels(labels):
    for case_matters in (False, True):
        lookup = Lookup(merged(labels, (), 2, case_matters=case_matters))
        assert min(map(lookup.find, labels)) >= 0


def numbers(seed, n=40):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"x": random.normal(size=n), "f": random.uniform(20, 80, n).round()})
    return table.assign(y=table.x + table.f + random.normal(size=n))


@pytest.mark.parametrize("policy", LEVELS)
@pytest.mark.parametrize("factor", [0.01, 1000, 1e-6])
@pytest.mark.parametrize("n_sites", [2, 12])
def test_sites_on_different_scales_are_named_by_column(factor, n_sites, policy):
    tables = [numbers(seed) for seed in range(n_sites)]
    assert not notes(run(job("Ridge", "y"), tables, policy=policy))
    tables[1]["f"] *= factor
    assert "hold 'f' on different scales" in notes(run(job("Ridge", "y"), tables, policy=policy))


@pytest.mark.parametrize("policy", LEVELS)
@pytest.mark.parametrize("code", [-999, 999, 9999, -99, 888, 99999.9, -1000])
def test_a_sentinel_is_named_by_column_and_its_owner_can_make_it_a_gap(code, policy):
    tables = [numbers(0), numbers(1)]
    tables[1].loc[:4, "f"] = code
    assert "a value of 'f' far from its others" in notes(run(job("Ridge", "y"), tables, policy=policy))
    model = run(job("Ridge", "y"), tables, policy=policy, read=[None, ReadOptions(gaps=[str(code)])])
    assert model.report_["gaps_filled"] == ["f"] and "far from" not in notes(model)


DAYS = list(pd.date_range("2020-01-01", periods=40).strftime("%Y-%m-%d"))


@pytest.mark.parametrize("policy", LEVELS)
@pytest.mark.parametrize(
    ("usual", "codes"),
    [
        ([0, 1] * 20, [-999] * 6),
        ([0, 1] * 20, [9] * 6),
        ([1, 2, 3, 4, 5] * 8, [98, 99] * 3),
        (range(20, 60), [-999, -888] * 3),
        (range(20, 60), [-999, -998] * 3),
        (range(20, 60), [-999] * 40),
        (DAYS, ["9999-12-31"] * 6),
        (DAYS, ["1900-01-01"] * 6),
    ],
)
def test_sentinels_are_found_in_flags_and_dates_and_beside_each_other(usual, codes, policy):
    tables = [numbers(0).assign(f=usual), numbers(1).assign(f=[*codes, *usual[len(codes) :]])]
    assert "a value of 'f' far from its others" in notes(run(job("Ridge", "y"), tables, policy=policy))


@pytest.mark.parametrize(
    "usual", [[*range(90, 100)] * 4, [97, 98, 99, 99] * 10, [4, 6, 8, 8] * 10, [0, 1] * 20]
)
def test_ordinary_values_are_no_sentinels(usual):
    assert not notes(run(job("Ridge", "y"), [numbers(seed).assign(f=usual) for seed in range(2)]))


def code_files(folder, *codes_by_site):
    """Each site holds just numbers, and no two spellings of one."""
    effects, paths = {"250.1": 0, "250.10": 20, "401.9": 50}, []
    for seed, codes in enumerate(codes_by_site):
        table = numbers(seed).assign(f=codes * 20)
        table["y"] = table.x + table.f.map(effects)
        paths.append(folder / f"site-{seed}.csv")
        table.to_csv(paths[-1], index=False)
    return paths


def test_codes_that_a_job_or_model_tells_apart_stay_apart_at_every_site(tmp_path):
    files = code_files(tmp_path, ["250.1", "401.9"], ["250.10", "401.9"])
    asked = job("LinearRegression", "y", categories={"f": ["250.1", "250.10", "401.9"]})
    model = run(asked, files)
    assert model[-1].coef_ == pytest.approx([1, 20, 50])
    assert feltalgo.evaluate(model, files, progress=None)["rmse"] < 1e-6
    with pytest.raises(feltalgo.FeltError, match="--text"):
        run(asked, files, policy=local_policy())
    fixed = run(asked, files, policy=local_policy(), read=ReadOptions(text=["f"]))
    assert fixed[-1].coef_ == pytest.approx([1, 20, 50])


def test_scores_name_a_column_with_levels_that_the_model_does_not_know():
    tables = [numbers(seed).assign(g=["male", "female"] * 20) for seed in range(2)]
    model = run(job("Ridge", "y"), tables)
    assert "warnings" not in feltalgo.evaluate(model, tables, progress=None)
    tables[1]["g"] = ["M", "F"] * 20
    assert "level of 'g'" in feltalgo.evaluate(model, tables, progress=None)["warnings"][0]


def test_a_rare_level_is_not_named_where_another_site_has_no_value():
    tables = [numbers(0).assign(g=["rare", *["a", "b", "b"] * 13]), numbers(1).assign(g=None)]
    assert "g=rare" not in run(job("Ridge", "y"), tables).report_["features"]


@pytest.mark.parametrize("policy", LEVELS)
def test_a_column_that_a_site_has_no_value_of(by_hand, policy):
    tables = [numbers(0), numbers(1).assign(f=np.nan), numbers(2)]
    assert "A whole site has no value of 'f'" in notes(run(job("Ridge", "y"), tables, policy=policy))
    asked, cells = job(["Mean", "Sum", "Std"], "f"), pd.concat(tables).f
    for model in (run(asked, tables, policy=policy), by_hand.model(asked, tables)):
        assert model.predict(None) == pytest.approx([cells.mean(), cells.sum(), cells.std(ddof=0)])
        assert model.report_["n_rows"] == 80 and "no value of 'f'" in notes(model)


def test_inference_takes_complete_rows_of_numbers_and_text(by_hand):
    tables = [numbers(seed, 90).assign(g=["a", "b", "c"] * 30) for seed in range(2)]
    tables[0].loc[:9, "f"], tables[1].loc[20:25, "g"] = np.nan, None
    expected = smf.ols("y ~ x + f + g", pd.concat(tables, ignore_index=True)).fit()
    asked = job("LinearRegression", "y", inference=True)
    owners = ("--aggregation-key", by_hand.aggregator.public.hex, "--complete", "f", "g")
    for model in (run(asked, tables), by_hand.model(asked, tables, *owners)):
        errors = [term["std_error"] for term in model.report_["inference"]]
        assert errors == pytest.approx(expected.bse[["x", "f", "g[T.b]", "g[T.c]", "Intercept"]].tolist())
        assert model.report_["gaps_dropped"] == ["f", "g"] and "16 in all" in notes(model)
    with pytest.raises(FeltError, match="--complete 'f'"):
        run(asked, tables, policy=local_policy())
