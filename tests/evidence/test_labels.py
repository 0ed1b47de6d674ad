"""A level means the same to `predict`, to the Pipeline and to both exports, however a cell spells it."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
import skops.io

import feltalgo
from feltalgo.cli import main
from tests.evidence.test_export import by_onnx
from tests.formats.stored import STORED
from tests.support import job, run

ANSWERS = [("yes", "no"), ("Y", "N"), ("TRUE", "FALSE"), ("true", "false"), ("1", "0")]


class Trained:
    """A model of y = x + the effect of f's level, from sites that each spell the levels in their own way."""

    def __init__(self, folder, capfd, spellings, effects, name="LinearRegression", read=None, **options):
        self._folder, self._capfd, self.path = folder, capfd, folder / "model.json"
        sites = [folder / f"site-{i}.csv" for i in range(len(spellings))]
        for i, (path, levels) in enumerate(zip(sites, spellings, strict=True)):
            x = np.arange(12.0 * len(effects)) + i
            rows = {"x": x, "f": list(levels) * 12, "y": x + np.tile(effects, 12)}
            pd.DataFrame(rows).to_csv(path, index=False)
        params = {"alpha": 1e-10} if name == "Ridge" else {}
        self.model = run(job(name, "y", params, **options), sites, out=self.path, read=read)

    def predict(self, cells):
        """The command's predictions at x = 0, and what it says on standard error."""
        pd.DataFrame({"x": 0.0, "f": cells}).to_csv(self._folder / "new.csv", index=False)
        self._capfd.readouterr()
        assert main(["predict", str(self.path), str(self._folder / "new.csv")]) == 0
        out, err = self._capfd.readouterr()
        return pd.read_csv(io.StringIO(out)).prediction.tolist(), err

    def check(self, cells, effects):
        """All four give these effects, and no cell is unknown."""
        assert self.predict(cells) == (pytest.approx(effects, abs=1e-6), "")
        rows = pd.DataFrame({"x": 0.0, "f": cells})
        with warnings.catch_warnings(action="error"):
            assert self.model.predict(rows) == pytest.approx(effects, abs=1e-6)
        for found in exported(self.path, rows, self._folder):
            assert found == pytest.approx(effects, abs=1e-6)


def exported(path, rows, folder):
    for form in ("onnx", "skops"):
        assert main(["export", str(path), "--out", str(folder / f"model.{form}")]) == 0
    return by_onnx(folder / "model.onnx", rows)[0], skops.io.load(folder / "model.skops").predict(rows)


@pytest.fixture
def trained(tmp_path, capfd):
    return lambda *args, **options: Trained(tmp_path, capfd, *args, **options)


@pytest.mark.parametrize("first", ANSWERS)
@pytest.mark.parametrize("second", [("Yes", "No"), ("1", "0")])
def test_all_spellings_of_yes_and_no_predict_alike(first, second, trained):
    model = trained([first, second], [10, 3])
    for cells in ANSWERS:
        assert model.predict(cells) == (pytest.approx([10, 3]), "")
        assert model.predict(cells[1:]) == (pytest.approx([3]), "")


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_the_exports_know_the_spellings_of_yes_and_no(name, trained, tmp_path):
    model = trained([("yes", "no"), ("1", "0")], [10, 3], name)
    model.check([cell for pair in ANSWERS for cell in pair], [10, 3] * len(ANSWERS))
    for cells in ([1, 0], [1.0, 0.0], [True, False]):
        rows = pd.DataFrame({"x": 0.0, "f": cells})
        for one in (model.model, skops.io.load(tmp_path / "model.skops")):
            assert one.predict(rows) == pytest.approx([10, 3])


def test_none_is_a_level_beside_a_gap(trained):
    model = trained([("Mild", "None", None)] * 2, [1, 20, 300])
    model.check(["None", None, "Mild", "MILD"], [20, 300, 1, 1])
    assert model.predict(["None"]) == (pytest.approx([20]), "")
    assert model.predict(["NA", "null"]) == (pytest.approx([300, 300]), "")


@pytest.mark.parametrize(
    "options",
    [
        {"categories": {"f": ["EU", "NA", None]}},
        {"same_levels": {"f": {"NA": "North America"}}},
        {"read": feltalgo.ReadOptions(not_gaps=["NA"])},
    ],
)
def test_na_is_a_level_where_the_model_names_it(options, trained):
    model = trained([("EU", "NA", None)] * 2, [1, 20, 300], **options)
    model.check(["NA", None, "EU"], [20, 300, 1])
    assert model.predict(["NA"]) == (pytest.approx([20]), "")


def test_codes_that_are_one_number_stay_apart(trained):
    codes = ["250.1", "250.10", "007", "7"]
    model = trained([codes] * 2, [1, 20, 300, 4000], read=feltalgo.ReadOptions(text=["f"]))
    model.check(codes, [1, 20, 300, 4000])
    assert model.predict(["250.10"]) == (pytest.approx([20]), "")
    assert "1 cell with a level" in model.predict(["250.100"])[1]


def test_aliases_of_text_and_the_declared_reference(trained):
    options = {"same_levels": {"f": {"M": "male", "F": "female"}}, "categories": {"f": ["male", "female"]}}
    model = trained([("male", "female"), ("M", "F")], [10, 3], **options)
    assert model.model.report_["features"] == ["x", "f=female"]
    model.check(["M", "F", "m", "Female", "male"], [10, 3, 10, 3, 10])


def test_aliases_of_numbers(trained):
    options = {"same_levels": {"f": {"9": 2}}, "categories": {"f": [3, 1, 2, None]}}
    model = trained([(1, 2, 3, None), (1, 9, 3, None)], [1, 20, 300, 4000], **options)
    model.check([9, 2, None, 1, 3], [20, 20, 4000, 1, 300])


def test_unknown_cells_are_counted_by_column(birds, tmp_path, capfd):
    run(job("Ridge", "body_mass_g"), [birds[::2], birds[1::2]], out=tmp_path / "model.json")
    rows = pd.concat([birds] * 300, ignore_index=True)
    rows.loc[::100, "island"], rows.loc[7, "species"] = "Atlantis", "Dodo"
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(tmp_path / "model.json"), str(tmp_path / "new.csv")]) == 0
    out, err = capfd.readouterr()
    assert out.count("\n") == 1 + len(rows) and err.count("\n") == 2
    assert "'island' has 1,026 cells" in err and "'species' has 1 cell " in err and "Dodo" not in err


@pytest.mark.parametrize(
    ("name", "cells", "for_onnx", "for_skops"),
    [
        ("yes-and-no", ["yes", "no", "Y", "1", "YES"], [1, 0, None, None, None], [1, 0, None, None, None]),
        ("none-is-a-gap", ["mild", None, "None", "NA"], [0, 2, 2, 2], [0, 2, None, None]),
    ],
)
def test_a_version_1_model_exports_as_it_did(name, cells, for_onnx, for_skops, tmp_path):
    """`for_onnx` and `for_skops` are the levels that the first release's exports took the cells for."""
    path = STORED / "cells" / f"{name}.json"
    model = feltalgo.load_model(path)
    rows = pd.DataFrame({"age": 0.0, model.feature_names_in_[1]: cells})
    for found, levels in zip(exported(path, rows, tmp_path), (for_onnx, for_skops), strict=True):
        effects = [0 if level is None else model[-1].coef_[1 + level] for level in levels]
        assert found == pytest.approx(model[-1].intercept_ + np.array(effects))
