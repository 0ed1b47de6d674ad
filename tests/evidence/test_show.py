import json
import os
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import feltalgo
from feltalgo.cli import main
from feltalgo.jobs.catalogue import MODELS
from feltalgo.report import plots
from tests.support import bundled, command, cut, job, local_policy, run

TAGS = (
    "html head meta title style body header div p h1 h2 h3 dl dt dd main section figure span i table tr th td"
)
HOSTILE = '<script>"\x1b[2J\u202e</td>'


class Page(HTMLParser):
    """Reading a page checks that it can neither run nor fetch anything."""

    def __init__(self, source):
        super().__init__()
        self.texts = []
        self.feed(source)
        assert not re.search(r"url\(|@import|https?:|\bnan\b|\binf\b", source)

    def handle_starttag(self, tag, attributes):
        assert tag in (*TAGS.split(), "svg", "g", "path", "text")
        assert not [name for name, _ in attributes if name.startswith("on") or name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def show(tmp_path, capfd):
    def call(model):
        feltalgo.save_model(model, tmp_path / "model.json")
        assert main(["show", str(tmp_path / "model.json"), "--html", str(tmp_path / "report.html")]) == 0
        return capfd.readouterr().out, Page((tmp_path / "report.html").read_text("utf-8")).texts

    return call


def figures(text, name):
    (line,) = [line for line in text.splitlines() if line.startswith(f"  {name} ")]
    return [float(word.replace(",", "")) for word in line.removeprefix(f"  {name}").split() if word != "-"]


def test_a_model_is_shown_with_its_coefficients_scores_sites_and_rounds(show):
    table = bundled("diabetes")
    model = run(job("LinearRegression", "target", inference=True, evaluate=True), cut(table))
    text, page = show(model)
    assert "Sites: 3" in text and "Rounds: 2" in text
    for name, coef, term in zip(table, model.coef_, model.report_["inference"], strict=False):
        expected = [coef, *(term[key] for key in ("std_error", "ci_low", "ci_high", "p_value"))]
        assert figures(text, name) == pytest.approx(expected, rel=1e-4)
        assert float(page[page.index(name) + 1]) == pytest.approx(coef, rel=1e-4)
    held = model.report_["evaluation"]
    assert figures(text, "Held-out rows") == pytest.approx([held["r2"], held["rmse"], held["mae"]], rel=1e-4)
    assert "Held-out rows by their error" in page


def test_each_class_has_its_own_coefficients(show):
    model = run(job("LogisticRegression", "target", evaluate=True), cut(bundled("iris")))
    text, page = show(model)
    assert figures(text, "petal width (cm)") == pytest.approx(model.coef_[:, 3], rel=1e-4)
    assert figures(text, "(intercept)") == pytest.approx(model.intercept_, rel=1e-4)
    assert {"ROC: true positive rate", "Confusion matrix", "Objective, per row"} <= {*page}


@pytest.mark.parametrize("name", ["LogisticRegression", "RidgeClassifier", "LinearDiscriminantAnalysis"])
def test_coefficients_speak_for_the_positive_class(name, show):
    table = bundled("diabetes")[["bmi", "bp", "target"]]
    table["target"] = np.where(table.target > 140, "ill", "well")
    model = run(job(name, "target", positive_class="ill", evaluate=True), cut(table))
    # Here "ill" is the second class, as True.
    mirror = run(job(name, "target", evaluate=True), cut(table.assign(target=table.target == "ill")))
    text, page = show(model)
    assert "speaks for ill, against well" in text and any(one.startswith("ill (AUC") for one in page)
    assert figures(text, "bmi") == pytest.approx([np.ravel(mirror.coef_)[0]], rel=1e-3)
    assert figures(text, "(intercept)") == pytest.approx(mirror.intercept_, rel=1e-3)
    model.fit(table[["bmi", "bp"]], table.target)
    assert "speaks for ill, against well" in show(model)[0]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_shown_and_names_stay_text(name, birds, show):
    table = birds.replace({"Adelie": HOSTILE}).rename(
        columns={"bill_depth_mm": HOSTILE, "species": "<script>"}
    )
    table = table.assign(constant=1.0, empty=np.nan)
    classifies = re.search("Classifier|Centroid|NB|Discriminant|Logistic", name)
    scored = classifies or re.search("Regress|Ridge|Lasso|Net", name)
    options = {"evaluate": True, "rounds": 4} if scored else {}
    if name in ("Ridge", "Lasso"):
        options["cross_validate"] = [0, 0.1, 10] if name == "Ridge" else True
    params = {"max_iter": 2} if "MLP" in name else {}
    text, page = show(run(job(name, "<script>" if classifies else HOSTILE, params, **options), cut(table)))
    assert name in text and text.replace("\n", "").isprintable()
    for shown in (text, " ".join(page)):
        assert '<script>"\\x1b[2J\\u202e</td>' in shown


def test_a_policy_is_explained(tmp_path, capfd):
    policy = local_policy(min_rows=77, drop=(HOSTILE,))
    (tmp_path / "policy").write_bytes(policy.dumps())
    assert main(["show", str(tmp_path / "policy")]) == 0
    text = capfd.readouterr().out
    assert "77" in text and text.replace("\n", "").isprintable()
    assert main(["show", str(tmp_path / "policy"), "--html", str(tmp_path / "page.html")]) == 1


def test_a_global_model_is_shown_with_its_key(by_hand, capfd):
    table = bundled("diabetes")
    _, summed = by_hand.aggregate(by_hand.updates(job("Mean", "bmi"), cut(table)))
    assert main(["show", str(summed), "--key", str(by_hand.analyst_file)]) == 0
    assert figures(capfd.readouterr().out, "Mean") == pytest.approx([table.bmi.mean()], rel=1e-4)


@pytest.mark.parametrize("report", [{}, {"model": "Ridge", "inference": [1]}, {"model": 1, "summary": "x"}])
def test_a_damaged_report_gets_one_line_and_no_page(report, tmp_path, capfd):
    path = tmp_path / "model.json"
    run(job("Ridge", "target"), cut(bundled("iris")), out=path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"report": report}))
    assert main(["show", str(path), "--html", str(tmp_path / "page.html")]) == 1
    out, err = capfd.readouterr()
    assert not out and err.count("\n") == 1 and not (tmp_path / "page.html").exists()


def test_a_terminal_that_lacks_a_letter_gets_its_code(tmp_path):
    run(
        job("Ridge", "target"),
        cut(bundled("iris").add_prefix("\u82b1").rename(columns={"\u82b1target": "target"})),
        out=tmp_path / "m",
    )
    assert (
        "\\u82b1petal"
        in command("show", tmp_path / "m", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    )


def test_an_interval_is_drawn_where_its_values_are():
    _, strip, _ = plots.forest([(1.0, -1.0, 2.0), (3.0, 2.0, 4.0)])
    assert "M20.0 12H176.0" in strip and "M124.0 12h0" in strip and "M72.0 0v24" in strip
