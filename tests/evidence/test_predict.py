import io
import json
import pickle
import tarfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import feltalgo
from feltalgo.cli import main
from feltalgo.errors import TableError
from tests.support import bundled, cut, job, run


@pytest.fixture(scope="module")
def mass(birds):
    return run(job("Ridge", "body_mass_g", categories={"year": None}), cut(birds))


def by_pandas(birds, rows):
    """The features of `rows`, with the means and levels of `birds`."""
    columns = []
    for name in birds.columns.drop("body_mass_g"):
        if name in ("species", "island", "sex", "year"):
            columns += [rows[name] == level for level in sorted(birds[name].dropna().unique())]
            if birds[name].isna().any():
                columns.append(rows[name].isna())
        else:
            new, old = (
                (t[name] - pd.Timestamp(0)).dt.days if name == "seen" else t[name].astype(float)
                for t in (rows, birds)
            )
            columns.append(new.fillna(old.mean()))
    return np.column_stack(columns).astype(float)


@pytest.fixture
def predict(tmp_path, capfd):
    def call(model, table, *flags, **saving):
        feltalgo.save_model(model, tmp_path / "model.json")
        paths = [tmp_path / "model.json"]
        if table is not None:
            paths.append(tmp_path / "rows.csv")
            table.to_csv(paths[-1], index=False, **saving)
        code = main(["predict", *map(str, [*paths, *flags])])
        out, err = capfd.readouterr()
        if code:
            assert not out and err.count("\n") == 1
        return err if code else out and pd.read_csv(io.StringIO(out))

    return call


def test_the_encoder_takes_any_shape_of_the_same_rows(birds, mass):
    expected, X = by_pandas(birds, birds), birds.drop(columns="body_mass_g")
    shouting = birds.rename(columns=str.upper).iloc[:, ::-1].assign(SPECIES=birds.species.str.upper())
    shapes = [X, birds, shouting, X.to_numpy(), X.to_numpy().tolist(), X.convert_dtypes(), pl.from_pandas(X)]
    for shape in [*shapes, X.astype({"island": "category"}), X.assign(seen=X.seen.dt.strftime("%d %b %Y"))]:
        np.testing.assert_allclose(mass[0].transform(shape), expected)


def test_one_row_gives_what_it_gives_among_others(birds, mass):
    expected, X = by_pandas(birds, birds), birds.drop(columns="body_mass_g")
    for i in range(12):
        for row in (X.iloc[[i]], X.iloc[[i]].to_numpy(), pd.DataFrame([X.iloc[i].to_dict()])):
            np.testing.assert_allclose(mass[0].transform(row), expected[[i]])


def test_empty_rows_and_unseen_categories_get_a_prediction(birds, mass, predict):
    rows = birds.head(3).assign(island="Atlantis", year=1999).reindex([-1, 0, -2, 1, 2, -3])
    expected = by_pandas(birds, rows) @ mass[-1].coef_ + mass[-1].intercept_
    np.testing.assert_allclose(mass.predict(rows), expected)
    np.testing.assert_allclose(predict(mass, rows).prediction, expected)
    np.testing.assert_allclose(predict(mass, rows.head(1)).prediction, expected[:1])
    for gap in (None, np.nan, pd.NA):
        np.testing.assert_allclose(mass.predict(pd.DataFrame([dict.fromkeys(birds, gap)])), expected[:1])


def test_a_pipeline_clones_and_pickles(birds, mass):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(mass)).predict(birds), mass.predict(birds))
    np.testing.assert_allclose(clone(mass).fit(birds, birds.body_mass_g).predict(birds), mass.predict(birds))


@pytest.mark.parametrize("target", [0, 4, 10])
def test_a_table_without_a_header_may_keep_its_target_anywhere(target, predict):
    table = pd.DataFrame(bundled("diabetes").to_numpy())
    model, X = run(job("Ridge", target), cut(table)), table.drop(columns=target)
    for rows in (table, X):
        np.testing.assert_allclose(predict(model, rows, header=False).prediction, model.predict(X.to_numpy()))
    assert "10 features in order" in predict(model, X.iloc[:, 1:], header=False)


def test_some_columns_of_a_table_without_a_header(predict):
    table = pd.DataFrame(bundled("diabetes").to_numpy())
    model = run(job("Ridge", 10, features=[2, 8]), cut(table))
    expected = model.predict(table[[2, 8]].to_numpy())
    for rows in (table, table.iloc[:, :10], table[[2, 8]]):
        np.testing.assert_allclose(predict(model, rows, header=False).prediction, expected)
    early = run(job("Ridge", 0, features=[2, 8]), cut(table))
    assert "2 features in order" in predict(early, table.iloc[:, 1:], header=False)


def test_reading_flags_and_many_blocks(birds, mass, predict, tmp_path):
    rows = pd.concat([birds] * 400).assign(bill_depth_mm=lambda t: np.arange(len(t)) / 8)
    saving = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "encoding": "utf-16"}
    assert not predict(
        mass, rows, "--encoding", "utf-16", "--day-first", "--out", tmp_path / "o.csv", **saving
    )
    expected = by_pandas(birds, rows) @ mass[-1].coef_ + mass[-1].intercept_
    np.testing.assert_allclose(pd.read_csv(tmp_path / "o.csv").prediction, expected)


def test_labels_stay_text_and_numbers_stay_numbers(predict):
    table = bundled("iris")
    for labels, written in [
        (["=1+1", "@SUM(A1)", "-2+3"], ["'=1+1", "'@SUM(A1)", "'-2+3"]),
        (["a\x1b[2J", 'b,"c"', "-1"], ["a\\x1b[2J", 'b,"c"', "-1"]),
        ([-5, -1, 7], [-5, -1, 7]),
    ]:
        model = run(
            job("GaussianNB", "target"), cut(table.assign(target=np.array(labels, object)[table.target]))
        )
        found, X = predict(model, table, "--probabilities"), table.drop(columns="target")
        assert found.prediction.tolist() == [written[labels.index(label)] for label in model.predict(X)]
        np.testing.assert_allclose(found.iloc[:, 1:], model.predict_proba(X))


def test_components_and_statistics(predict):
    table = bundled("wine").drop(columns="target")
    model = run(job("PCA", params={"n_components": 2}), cut(table))
    np.testing.assert_allclose(predict(model, table)[["component_1", "component_2"]], model.transform(table))
    found = predict(run(job(["Mean", "Sum"], "ash"), cut(table)), None)
    assert found.iloc[0].to_dict() == pytest.approx({"Mean": table.ash.mean(), "Sum": table.ash.sum()})


def test_bad_input_leaves_no_output(birds, mass, predict, tmp_path):
    late = pd.concat([birds] * 300).astype({"bill_depth_mm": object})
    late.iloc[-1, 3] = "secret"
    for flags in ([], ["--out", tmp_path / "o.csv"]):
        message = predict(mass, late, *flags)
        assert "bill_depth_mm" in message and "secret" not in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "rows.csv"]
    assert "no column 'island'" in predict(mass, birds.drop(columns="island"))
    assert "no probabilities" in predict(mass, birds, "--probabilities")
    assert "Name a table" in predict(mass, None)
    assert "would overwrite" in predict(mass, birds, "--out", tmp_path / "rows.csv")
    assert "predicts nothing" in predict(run(job("Summary"), cut(birds)), birds)
    with pytest.raises(TableError, match="features in order"):
        mass.predict(birds.to_numpy())


@pytest.mark.parametrize(
    "command", [["predict", "rows.csv", "--out", "out"], ["export", "--out", "out.skops"]]
)
def test_an_edited_model_gets_one_line_and_no_output(command, birds, mass, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    birds.to_csv("rows.csv", index=False)
    feltalgo.save_model(mass, "model.json")
    stored = json.loads((tmp_path / "model.json").read_text())
    stored["schema"]["columns"][0]["levels"] += ["Adelie"]
    (tmp_path / "model.json").write_text(json.dumps(stored))
    assert main([command[0], "model.json", *command[1:]]) == 1
    assert "not as feltalgo wrote it" in capfd.readouterr().err and not list(tmp_path.glob("out*"))


def test_export_makes_a_global_model_stand_alone(by_hand, tmp_path):
    table = bundled("diabetes")
    _, summed = by_hand.aggregate(by_hand.updates(job("Ridge", "target"), cut(table)))
    with tarfile.open(tmp_path / "outputs.tar", "w") as archive:
        archive.add(summed, "outputs/model")
    expected, out = feltalgo.load_model(summed, by_hand.analyst_file).coef_, tmp_path / "model.json"
    assert main(["export", str(summed), "--out", str(out), "--key", str(by_hand.aggregator_file)]) == 1
    assert not out.exists()
    for source in (summed, tmp_path / "outputs.tar"):
        assert main(["export", str(source), "--out", str(out), "--key", str(by_hand.analyst_file)]) == 0
        np.testing.assert_array_equal(feltalgo.load_model(out).coef_, expected)
