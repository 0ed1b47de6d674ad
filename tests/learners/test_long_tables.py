"""Tables of many blocks and many levels give what small ones do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feltalgo.rows.encoding import Encoding
from feltalgo.rows.one_hot import select
from feltalgo.rows.schema import Column, Schema
from feltalgo.sums.moments import Moments
from feltalgo.tables import source
from tests.pooled import TO_THE_OPTIMUM, pooled
from tests.support import cut, job, public, run


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_categories_that_are_not_written_out_have_the_same_moments(
    seed, weighted, diagonal, drop_first, numeric
):
    random = np.random.default_rng(seed)
    columns = [
        Column("a", "category", (0, 1, 2)),
        Column("x", centre=3, spread=2),
        Column("b", "category", (0, 1)),
    ]
    block = np.column_stack(
        [random.integers(0, 3, 20), random.normal(size=20), random.integers(0, 1 + seed % 2, 20)]
    )
    kept = [0, 1, 2] if numeric else [0, 2]
    schema = Schema(tuple(columns[i] for i in kept), drop_first=drop_first)
    compact = Encoding(schema, lambda column, value: int(value)).one_hot(block[:, kept])
    scaled = [(block[:, 1:2] - 3) / 2] * numeric
    dense = np.hstack(
        [block[:, :1] == [0, 1, 2][drop_first:], *scaled, block[:, 2:] == [0, 1][drop_first:]]
    ).astype(float)
    rows, right, y = random.random(20) < 0.7, random.normal(size=(dense.shape[1], 2)), random.normal(size=20)
    assert (np.asarray(select(compact, rows)) == dense[rows]).all()
    assert compact @ right == pytest.approx(dense @ right)
    for others in ([], [y]):
        options = {"weights": random.random(20) if weighted else None, "diagonal": diagonal}
        found, expected = Moments.of(compact, *others, **options), Moments.of(dense, *others, **options)
        assert found.mean == pytest.approx(expected.mean, abs=1e-12)
        assert found.scatter == pytest.approx(expected.scatter, abs=1e-12)


@pytest.mark.parametrize("order", [None, "dest", "late"])
@pytest.mark.parametrize("name", ["Ridge", "GaussianNB", "LinearDiscriminantAnalysis", "LogisticRegression"])
def test_levels_and_classes_that_come_late_in_a_table(monkeypatch, name, order):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 15)
    table = public("nycflights13", "flights").sample(8000, random_state=0).dropna(subset="arr_delay")
    table = table[["dest", "carrier", "hour", "dep_delay"]].assign(late=(table.arr_delay > 15).astype(int))
    sites = [site.sort_values(order) if order else site for site in cut(table, (1, 1))]
    params = TO_THE_OPTIMUM if name == "LogisticRegression" else {}
    # Declared levels are kept, however rare.
    levels = {name: sorted(table[name].unique()) for name in ("dest", "carrier")}
    model = run(job(name, "late", params, categories=levels), sites)
    reference, X, _ = pooled(name, "late", sites, params)
    method = "predict" if name == "Ridge" else "predict_proba"
    assert len(model.report_["features"]) > 80
    assert getattr(model, method)(X) == pytest.approx(getattr(reference, method)(X), abs=1e-6)


def test_by_hand_a_table_sorted_by_its_class_has_all_classes(by_hand, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 12)
    table = pd.DataFrame({"x": np.arange(6000.0), "y": np.repeat(list("abc"), 2000)})
    model = by_hand.model(job("GaussianNB", "y"), [table[::2], table[1::2]])
    assert model.theta_.ravel() == pytest.approx([999.5, 2999.5, 4999.5])


@pytest.mark.parametrize("more", [{"rounds": 1}, {}, {"method": "average"}])
def test_balanced_classes_are_balanced_over_a_whole_sorted_table(monkeypatch, more):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1 << 12)
    random = np.random.default_rng(0)
    y = np.repeat([0, 1], [9000, 1000])
    table = pd.DataFrame({"x": random.normal(size=len(y)) + 1.4 * y, "y": y})
    params, sites = {"class_weight": "balanced"}, [table[::2], table[1::2]]
    model = run(job("LogisticRegression", "y", params, **more), sites)
    reference, X, _ = pooled("LogisticRegression", "y", sites, params)
    assert model.predict(X)[y == 1].mean() == pytest.approx(reference.predict(X)[y == 1].mean(), abs=0.01)
