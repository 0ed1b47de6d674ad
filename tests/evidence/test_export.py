import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skops.io

import feltalgo
from feltalgo.cli import main
from feltalgo.jobs.catalogue import MODELS, STATISTICS
from tests.learners.test_plugin import installed  # noqa: F401 - a fixture
from tests.support import bundled, cut, job, run

pytestmark = pytest.mark.filterwarnings("error:X has feature names", "error:X does not have")

REGRESSORS = [
    "LinearRegression",
    "Ridge",
    "Lasso",
    "ElasticNet",
    "LassoLars",
    "PoissonRegressor",
    "MLPRegressor",
]
SMALL = {"hidden_layer_sizes": [6, 4], "max_iter": 3}
MODELS = [
    (name, SMALL if "MLP" in name else {}) for name in MODELS if name not in (*STATISTICS, "Summary")
] + [
    ("SGDClassifier", {"loss": "log_loss"}),
    ("SGDClassifier", {"loss": "modified_huber"}),
    ("NearestCentroid", {"priors": "empirical"}),
    ("MLPClassifier", SMALL | {"activation": "tanh"}),
    ("MLPClassifier", SMALL | {"activation": "logistic"}),
    ("MLPRegressor", SMALL | {"activation": "identity"}),
    ("PCA", {"whiten": True, "n_components": 3}),
]


@pytest.fixture
def export(tmp_path):
    def call(model, name, *flags):
        feltalgo.save_model(model, tmp_path / "model.json")
        code = main(["export", str(tmp_path / "model.json"), "--out", str(tmp_path / name), *flags])
        assert (tmp_path / name).exists() == (code == 0)
        return tmp_path / name

    return call


def in_days(rows):
    return rows.assign(seen=(rows.seen - pd.Timestamp(0)).dt.days) if "seen" in rows else rows


def by_onnx(path, rows):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    feed = {
        one.name: rows.to_numpy(float)
        if one.name == "X"
        else rows[one.name].astype(object).fillna("").to_numpy(object)
        if one.type == "tensor(string)"
        else rows[one.name].to_numpy(float)
        for one in session.get_inputs()
    }
    return session.run(None, feed)


def answers(model, rows):
    methods = ("predict", "predict_proba") if hasattr(model, "predict") else ("transform",)
    return [getattr(model, method)(rows) for method in methods if hasattr(model, method)]


def check(model, rows, export):
    expected = answers(model, rows)
    loaded = skops.io.load(export(model, "model.skops"))
    for found in (answers(loaded, in_days(rows)), by_onnx(export(model, "model.onnx"), in_days(rows))):
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.shape == theirs.shape and type(ours.item(0)) is type(theirs.item(0))
            if theirs.dtype == float:
                np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-6)
            else:
                np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("name", "params"), MODELS)
def test_a_pipeline_predicts_as_the_original(name, params, birds, export):
    target = "body_mass_g" if name in REGRESSORS else "species"
    model = run(job(name, target, params, categories={"year": None}, scale=True, rounds=3), cut(birds))
    strange = birds.head(3).assign(island="Atlantis", year=1999).reindex([-1, 0, 1, 2])
    check(model, pd.concat([birds, strange]).drop(columns=target), export)


@pytest.mark.parametrize(("name", "params"), MODELS)
def test_a_bare_model_beside_unix_time_predicts_as_the_original(name, params, export):
    table = bundled("wine").assign(target=lambda t: t.target == 1)
    # In single precision all these times are one or two values.
    table["time"] = 1.7e9 + 40 * table.target + np.random.default_rng(0).normal(0, 20, len(table))
    if name == "NearestCentroid":  # scikit-learn's own distances lose their digits further out.
        table["time"] -= 1.7e9 - 1e5
    model = run(job(name, "target", params, scale=name == "MLPRegressor", rounds=2), cut(table))
    check(model, table.drop(columns="target"), export)


def test_awkward_columns_and_labels(birds, export):
    table = birds.rename(columns={"island": "prediction", "bill_depth_mm": "<b> 0/é"})
    table = table.assign(
        species=table.species.map({"Adelie": -1, "Gentoo": 2**40, "Chinstrap": 0}),
        lone="same",
        year=table.year.mask(table.index % 7 == 0),
    )
    levels = {"year": None, "ringed": None}
    model = run(
        job("LogisticRegression", "species", {"penalty": None}, categories=levels, rounds=2), cut(table)
    )
    check(model, table, export)
    check(model, table.astype({"sex": object}).replace({"sex": {np.nan: None}}), export)
    check(model, table.iloc[[0]].assign(sex=np.nan), export)
    with pytest.raises(TypeError):
        skops.io.load(export(model, "model.skops")).predict(table)


def test_a_pipeline_without_a_header_takes_an_array(birds, export):
    table = birds.drop(columns="seen")
    model = run(job("Ridge", 5), [site.to_numpy() for site in cut(table)])
    X = table.drop(columns="body_mass_g").to_numpy()
    np.testing.assert_allclose(skops.io.load(export(model, "m.skops")).predict(X), model.predict(X))


def test_skops_loads_where_feltalgo_cannot_be_imported(birds, export, tmp_path):
    model = run(job("Ridge", "body_mass_g"), cut(birds))
    in_days(birds).to_csv(tmp_path / "rows.csv", index=False)
    script = (
        "import sys; sys.modules['feltalgo'] = None; import pandas, skops.io;"
        "print(*skops.io.load(sys.argv[1]).predict(pandas.read_csv(sys.argv[2])))"
    )
    paths = [export(model, "model", "--format", "skops"), tmp_path / "rows.csv"]
    printed = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    np.testing.assert_allclose(np.array(printed.split(), float), model.predict(birds))


@pytest.mark.parametrize("name", ["Mean", "Summary"])
@pytest.mark.parametrize("form", ["onnx", "skops"])
def test_what_scores_no_rows_is_refused_by_name(name, form, birds, export, capfd):
    assert not export(run(job(name, "body_mass_g"), cut(birds)), f"model.{form}").exists()
    assert f"{name} scores no rows" in capfd.readouterr().err


def test_a_missing_extra_is_named(birds, export, capfd, monkeypatch):
    monkeypatch.delitem(sys.modules, "feltalgo.export.to_onnx", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert not export(run(job("Ridge", "body_mass_g"), cut(birds)), "model.onnx").exists()
    assert '".[export]"' in capfd.readouterr().err


@pytest.mark.parametrize("name", ["Ridge", "PoissonRegressor", "LogisticRegression", "RidgeClassifier"])
@pytest.mark.parametrize("options", [{"method": "average"}, {"features": ["island"]}])
def test_an_average_and_a_lone_column_predict_as_the_original(name, options, birds, export):
    table = birds.dropna(subset="sex")
    model = run(job(name, "body_mass_g" if name in REGRESSORS else "sex", **options), cut(table))
    check(model, table, export)
    check(model, table.head(1), export)


@pytest.mark.parametrize("name", ["Ridge", "LinearRegression"])
@pytest.mark.parametrize("shift", [1, 2])
def test_levels_in_any_order_predict_as_the_original(name, shift, birds, export, tmp_path):
    table = birds.assign(year=birds.year.mask(birds.index % 7 == 0))
    asked = job(name, "body_mass_g", features=["year", "sex", "island"], categories={"year": None})
    run(asked, cut(table), out=tmp_path / "sorted.json")
    stored = json.loads((tmp_path / "sorted.json").read_text())
    for column in stored["schema"]["columns"]:
        column["levels"] = column["levels"][shift:] + column["levels"][:shift]
    (tmp_path / "rotated.json").write_text(json.dumps(stored))
    check(feltalgo.load_model(tmp_path / "rotated.json"), table, export)


@pytest.mark.usefixtures("installed")
def test_the_manuals_own_learner_predicts_as_the_original(export):
    table = bundled("wine")
    check(run(job("MultinomialNB", "target"), cut(table)), table.drop(columns="target"), export)


@pytest.mark.usefixtures("installed")
def test_an_estimator_with_no_onnx_form_is_refused_by_name(export, capfd, monkeypatch):
    monkeypatch.setattr("my_learners.MultinomialNB.estimator", "sklearn.naive_bayes.ComplementNB")
    model = run(job("MultinomialNB", "target"), cut(bundled("wine")))
    assert not export(model, "model.onnx").exists()
    assert "ComplementNB has no ONNX form" in capfd.readouterr().err
    assert export(model, "model.skops").exists()
