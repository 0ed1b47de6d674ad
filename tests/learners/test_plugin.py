"""The worked example of docs/learners.md, installed as a package would install it."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import MultinomialNB

import feltalgo
from feltalgo.jobs import plugins
from feltalgo.learners import Fit, Learner, Request
from tests.support import bundled, cut, job, run

PAGE = (Path(__file__).parents[2] / "docs" / "learners.md").read_text()


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (tmp_path / "my_learners.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    group, offer = re.search(r'```toml\n\[project.entry-points."(.*)"\]\n(.*)\n', PAGE).groups()
    metadata = tmp_path / "my_learners-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: my-learners\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n" + offer.replace('"', ""))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_learners", None)


@pytest.mark.parametrize("reversed_columns", [False, True])
def test_the_example_equals_pooled(installed, tmp_path, reversed_columns):
    table = bundled("wine")
    sites, X = cut(table, by="target"), table.drop(columns="target")
    sites[1] = sites[1].iloc[:, ::-1] if reversed_columns else sites[1]
    run(job("MultinomialNB", "target", {"alpha": 2}), sites, out=tmp_path / "model")
    expected = MultinomialNB(alpha=2).fit(X, table.target).predict_proba(X)
    assert feltalgo.load_model(tmp_path / "model").predict_proba(X) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["my_learners:MultinomialNB", "my_learners.MultinomialNB"])
def test_a_job_cannot_name_code_to_import(installed, name):
    with pytest.raises(feltalgo.FeltError, match=r"is unknown\. Use one of .*, MultinomialNB"):
        run(job(name, "target"), cut(bundled("wine")))
    assert "my_learners" not in sys.modules


def test_a_plug_in_needs_the_trusted_level(installed, by_hand, refused):
    asked, sites = job("MultinomialNB", "target"), cut(bundled("wine"))
    assert "--weights" in refused(by_hand.train(asked, sites[0]))
    expected = MultinomialNB().fit(bundled("wine").iloc[:, :-1], bundled("wine").target)
    model = by_hand.model(asked, sites, *by_hand.trusted)
    assert model.feature_log_prob_ == pytest.approx(expected.feature_log_prob_)


class WeightedRate(Learner):
    """Two rounds: a weighted rate among the rows of one group, and then the squares about it."""

    estimator = "sklearn.linear_model.LinearRegression"
    task = "regression"
    roles = frozenset(["weight", "offset", "time", "group"])
    rounds = 2

    def contribute(self, rows, step):
        sums = np.zeros(3)
        for batch in rows:
            _, y, _ = batch
            weight = batch.roles["weight"] * (batch.roles["group"] == "a")
            rate = (y - batch.roles["offset"]) / batch.roles["time"]
            about = step.request.weights[0] if step.request else 0
            sums += [weight.sum(), weight @ rate, weight @ (rate - about) ** 2]
        return {"sums": sums}

    def finish(self, total, step):
        weight, rates, squares = total["sums"]
        attributes = {"coef_": np.zeros(step.schema.n_features), "intercept_": rates / weight}
        report = {"variance": squares / weight, "first": step.memo}
        return Fit(attributes, report, Request({}, np.array([rates / weight])), memo="remembered")


def test_columns_have_roles(monkeypatch):
    monkeypatch.setattr(plugins, "learner_class", lambda name: WeightedRate)
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(1, 2, (60, 5)), columns=["x", "w", "o", "t", "y"]).assign(
        g=["a", "b"] * 30
    )
    table.loc[0, "w"] = np.nan
    roles = {"sample_weight": "w", "offset": "o", "time_column": "t", "by": "g"}
    model = run(job("WeightedRate", "y", **roles), cut(table))
    rows = table.dropna().query("g == 'a'")
    rate = (rows.y - rows.o) / rows.t
    assert model.report_["features"] == ["x"] and model.report_["gaps_dropped"] == ["w"]
    assert model.intercept_ == pytest.approx(np.average(rate, weights=rows.w))
    assert model.report_["variance"] == pytest.approx(np.cov(rate, aweights=rows.w, ddof=0))
    assert model.report_["first"] == "remembered"
    with pytest.raises(feltalgo.FeltError, match='Ridge takes no "sample_weight"'):
        run(job("Ridge", "y", sample_weight="w"), cut(table))
