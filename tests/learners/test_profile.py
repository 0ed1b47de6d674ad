"""Text, gaps and sites that differ: the pooled pipeline in at most two rounds."""

import gzip

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import Pipeline

from feltalgo import FeltError
from tests import splits
from tests.pooled import pooled
from tests.support import bundled, cut, job, local_policy, run

CONVERGED = {"tol": 1e-13, "max_iter": 10**6}


def output(model, X):
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    return getattr(model, method)(X)


@pytest.mark.parametrize("split", [splits.penguins, splits.flights, splits.ames])
@pytest.mark.parametrize(
    ("name", "params"),
    [("Ridge", {}), ("Lasso", CONVERGED), ("ElasticNet", CONVERGED), ("LinearRegression", {"tol": 1e-12})],
)
def test_regressors_equal_the_pooled_pipeline(name, params, split):
    sites, target = split()
    model = run(job(name, target, params), sites)
    reference, X, y = pooled(
        name, target, sites, params, drop="first" if name == "LinearRegression" else None
    )
    assert isinstance(model, Pipeline) and model.report_["rounds"] <= 2
    assert len(model[-1].coef_) == len(reference[-1].coef_)
    assert model.predict(X) == pytest.approx(reference.predict(X), abs=1e-6 * y.std())
    assert (model.report_["n_rows"], model.report_["n_rows_without_target"]) == (
        len(y),
        sum(map(len, sites)) - len(y),
    )


@pytest.mark.parametrize("split", [lambda: splits.penguins("species"), splits.titanic, splits.credit])
@pytest.mark.parametrize(
    "name", ["NearestCentroid", "GaussianNB", "LinearDiscriminantAnalysis", "RidgeClassifier"]
)
@pytest.mark.parametrize("scale", [False, True])
def test_classifiers_equal_the_pooled_pipeline(name, split, scale):
    sites, target = split()
    model = run(job(name, target, scale=scale), sites)
    reference, X, _ = pooled(name, target, sites, scale=scale)
    assert model.report_["rounds"] <= 2
    assert output(model, X) == pytest.approx(output(reference, X), abs=1e-6)
    assert (model.predict(X) == reference.predict(X)).all()


def test_pca_equals_the_pooled_pipeline():
    sites, _ = splits.penguins()
    model = run(job("PCA", params={"n_components": 4}, scale=True), sites)
    reference, X, _ = pooled("PCA", None, sites, {"n_components": 4}, scale=True)
    assert model.transform(X) == pytest.approx(reference.transform(X), abs=1e-6)


def test_a_messy_copy_of_each_file_gives_the_same_model(tmp_path):
    sites, target = splits.penguins()
    sites[0].to_csv(
        tmp_path / "a", sep=";", decimal=",", na_rep="N/A", lineterminator="\r\n", encoding="utf-8-sig"
    )
    shuffled = sites[1].iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")
    shuffled[" SEX "] = shuffled[" SEX "].str.upper()
    text = "Penguins of Dream island\n\n" + shuffled.to_csv(sep="\t", index=False).replace("\n", "\n\n", 5)
    (tmp_path / "b").write_bytes(gzip.compress(text.encode()))
    sites[2].to_parquet(tmp_path / "c")
    clean, messy = (
        run(job("Ridge", target), tables) for tables in (sites, [tmp_path / name for name in "abc"])
    )
    assert messy.report_["features"] == clean.report_["features"]
    assert messy[-1].coef_ == pytest.approx(clean[-1].coef_, rel=1e-10)


@pytest.mark.parametrize(
    "name", ["Lasso", "GaussianNB", "LogisticRegression", "SGDClassifier", "MLPClassifier"]
)
def test_by_hand_too_columns_are_matched_by_name(by_hand, name):
    sites = cut(bundled("iris"))
    other = [sites[0].iloc[:, ::-1].rename(columns=str.upper), *sites[1:]]
    first, second = (
        by_hand.model(job(name, "target"), tables, *by_hand.trusted) for tables in (sites, other)
    )
    X = bundled("iris").drop(columns="target")
    assert output(second, X) == pytest.approx(output(first, X), rel=1e-9)


def test_the_model_follows_the_first_sites_columns():
    first, second = cut(bundled("diabetes"), (1, 1))
    for sites in ([first, second.iloc[:, ::-1]], [first.iloc[:, ::-1], second]):
        assert list(run(job("Ridge", "target"), sites).feature_names_in_) == list(
            sites[0].drop(columns="target")
        )


def test_no_profile_round_is_spent_where_the_job_declares_enough(by_hand):
    sites, target = splits.penguins()
    sites = [
        site.dropna(subset=target).assign(year=lambda t: t.year.mask(t.bill_depth_mm > 19)) for site in sites
    ]
    declared = {
        "categories": {"species": ["Adelie", "Chinstrap", "Gentoo"], "SEX": ["female", "male", None]},
        "fill": {"year": 2008},
    }
    filled = [site.fillna({"year": 2008}) for site in sites]
    reference, X, _ = pooled("Ridge", target, filled)
    for model in (
        run(job("Ridge", target, **declared), sites),
        by_hand.model(job("Ridge", target, **declared), sites, *by_hand.trusted),
    ):
        assert model.report_["rounds"] == 1
        assert model.predict(X) == pytest.approx(reference.predict(X), rel=1e-9)


def test_no_profile_round_is_spent_where_the_sites_agree_or_only_the_scale_is_unknown(by_hand):
    sites = cut(bundled("diabetes").assign(sex=lambda t: t.sex.map({1: "yes", 2: "no"})))
    reference, X, _ = pooled("Ridge", "target", sites, {"alpha": 50}, scale=True)
    asked = job("Ridge", "target", {"alpha": 50}, scale=True)
    for model in (run(asked, sites), by_hand.model(asked, sites)):
        assert model.report_["rounds"] == 1
        assert model.predict(X) == pytest.approx(reference.predict(X), rel=1e-9)


def pets(*labels):
    return pd.DataFrame({"weight": np.arange(30.0) + len(labels), "pet": list(labels) * (30 // len(labels))})


def test_sites_with_different_classes_give_all_of_them():
    model = run(job("GaussianNB", "pet"), [pets("cat", "dog"), pets("cat", "cow", "dog")])
    assert (model.classes_.tolist(), model.class_count_.tolist()) == (["cat", "cow", "dog"], [25, 10, 25])


def test_letter_case_tells_labels_apart_only_if_one_site_does():
    assert run(
        job("GaussianNB", "pet"), [pets("Cat", "dog"), pets("cat", "DOG"), pets("dog", "cat")]
    ).classes_.tolist() == ["cat", "dog"]
    assert run(job("GaussianNB", "pet"), [pets("AA", "Aa"), pets("aa", "Aa")]).classes_.tolist() == [
        "AA",
        "Aa",
        "aa",
    ]


@pytest.mark.parametrize("column", ["bmi", "sex"])
def test_a_column_that_is_empty_at_one_site_trains(column):
    sites = cut(bundled("diabetes").assign(sex=lambda t: t.sex.map({1: "f", 2: "m"})))
    sites[1] = sites[1].assign(**{column: np.nan})
    reference, X, _ = pooled("Ridge", "target", sites)
    assert run(job("Ridge", "target"), sites).predict(X) == pytest.approx(reference.predict(X), rel=1e-9)


def test_a_table_has_the_same_rows_with_and_without_a_header(tmp_path):
    for header in (True, False):
        paths = [tmp_path / f"{header}-{i}" for i in range(3)]
        for path, site in zip(paths, cut(bundled("diabetes")), strict=True):
            site.to_csv(path, header=header, index=False)
        model = run(job("Ridge", -1), paths)
        assert model.report_["n_rows"] == 442 and hasattr(model, "feature_names_in_") == header


def test_the_pipeline_takes_gaps_dates_and_unseen_categories():
    days = np.arange(60)
    table = pd.DataFrame(
        {"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "shop": ["a", "b"] * 30}
    )
    model = run(job("Ridge", "y", {"alpha": 1e-9}), cut(table.assign(y=2.0 * days + 10 * (days % 2))))
    new = pd.DataFrame({"SHOP": ["b", "never seen", "a"], "day": ["2024-04-10", "2024-04-10", None]})
    assert model.predict(new) == pytest.approx([210, 205, 59])


def test_one_recoded_gap_still_gives_a_model_that_takes_gaps():
    table = bundled("diabetes")
    table.loc[5, "bmi"] = np.nan
    model = run(job("Ridge", "target"), cut(table), policy=local_policy())
    assert (model.report_["rounds"], model.report_["columns_recoded"]) == (1, ["bmi"])
    assert np.isfinite(model.predict(table)).all()


def test_a_column_that_a_site_lacks_is_left_out_and_named():
    first, second = cut(bundled("diabetes"), (1, 1))
    model = run(job("Ridge", "target"), [first, second.drop(columns="bmi")])
    assert "bmi" not in model.feature_names_in_ and model.report_["columns_left_out"] == ["bmi"]
    assert "'bmi'" in model.report_["warnings"][0]


def test_numeric_codes_can_be_declared_a_category():
    sites = cut(bundled("iris"), by="target")
    reference, X, _ = pooled("Ridge", "petal width (cm)", [site.astype({"target": str}) for site in sites])
    model = run(job("Ridge", "petal width (cm)", categories={"target": None}), sites)
    assert model.predict(X.astype({"target": int})) == pytest.approx(reference.predict(X), rel=1e-9)


@pytest.mark.parametrize(
    ("change", "more", "words"),
    [
        (lambda t: t.assign(bmi=[f"patient {i}" for i in t.index]), {}, "Table 2: Column 'bmi' is an id"),
        (
            lambda t: t.assign(sex=t.sex.map({1: "f", 2: "m"})),
            {},
            "'sex' is a number at some sites and a category",
        ),
        (lambda t: t, {"exclude": ["bmj"]}, "'bmj', which no site has"),
        (lambda t: t.iloc[:, ::-1], {"target_column": -1}, "Table 1 and Table 2 have different target"),
        (lambda t: t.assign(bmi=t.bmi.mask(t.bmi > 30)), {"rounds": 1}, "Table 2: Column 'bmi' has gaps"),
    ],
)
def test_differences_that_cannot_be_settled_are_refused_by_name(change, more, words):
    first, second = cut(bundled("diabetes"), (1, 1))
    with pytest.raises(FeltError, match=words):
        run(job("Ridge", "target") | more, [first, change(second)])


def test_limits_are_refused():
    many = pd.DataFrame({"code": [f"c{i % 1001}" for i in range(5005)], "y": np.arange(5005.0)})
    with pytest.raises(FeltError, match="over 1,000 values"):
        run(job("Ridge", "y"), [many, many[1:]])
    wide = pd.DataFrame(np.ones((3, 2002))).add_prefix("c")
    with pytest.raises(FeltError, match="1 to 2,000 features"):
        run(job("Ridge", -1), [wide, wide + 1])


@pytest.mark.parametrize(
    "as_codes", [lambda codes: codes.astype("category"), lambda codes: codes.map("{:05}".format)]
)
def test_a_frames_categories_and_codes_with_leading_zeros_are_text(as_codes):
    table = bundled("iris")
    reference, X, _ = pooled("Ridge", "petal width (cm)", [table.astype({"target": str})])
    table["target"] = as_codes(table.target)
    assert run(job("Ridge", "petal width (cm)"), cut(table)).predict(table) == pytest.approx(
        reference.predict(X), rel=1e-9
    )


@pytest.mark.parametrize("labels", [["0", "1", "2"], ["False", "True", "True"], ["Mild", "NA", "None"]])
def test_labels_that_a_frame_holds_as_strings_stay_those_strings(labels):
    table = bundled("iris").assign(target=lambda t: t.target.map(dict(enumerate(labels))))
    model = run(job("GaussianNB", "target"), cut(table))
    assert (model.classes_.tolist(), model.report_["n_rows"]) == (sorted(set(labels)), 150)
    assert model.score(table.drop(columns="target"), table.target) > 0.95


def test_rows_without_a_target_are_announced():
    table = pets("cat", "dog").assign(pet=["cow", "cow", None, None, None, *["cat", "dog"] * 12, "cat"])
    model = run(job("GaussianNB", "pet"), [table, table[::-1]])
    assert model.report_["warnings"] == ["6 rows have no target, and are not in the model."]
    assert model.class_count_.tolist() == [26, 4, 24]


@pytest.mark.parametrize("cells", [["<5", *range(220)], [f"patient {i}" for i in range(221)]])
def test_a_column_that_only_one_site_has_need_not_be_readable(tmp_path, cells):
    first, second = cut(bundled("diabetes"), (1, 1))
    second.assign(lab=cells).to_csv(tmp_path / "second.csv", index=False)
    model = run(job("Ridge", "target"), [first, tmp_path / "second.csv"])
    assert model.report_["columns_left_out"] == ["lab"]
    assert model.coef_ == pytest.approx(pooled("Ridge", "target", [first, second])[0][-1].coef_)
