"""The worked example of docs/learners.md, installed as a package would install it."""

import re
import sys
from pathlib import Path

import pytest
from sklearn.naive_bayes import MultinomialNB

import feltalgo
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
