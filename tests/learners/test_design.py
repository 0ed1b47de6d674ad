"""Moments that follow from a table's own sums equal those of its rows, filled and encoded first."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feltalgo.jobs.job import Job
from feltalgo.sums.census import Census
from feltalgo.sums.design import Design, DesignSums, Feature, combined
from tests.pooled import pooled
from tests.support import bundled, cut, job, local_policy, run


@given(st.integers(0, 9999), st.sampled_from([0, 1.7e9]), st.booleans(), st.integers(1, 5))
def test_fills_and_merged_levels_can_be_applied_afterwards(seed, offset, products, n_blocks):
    random = np.random.default_rng(seed)
    x, level, y = (
        offset + random.normal(size=50),
        random.integers(0, 4, 50).astype(float),
        random.integers(0, 2, 50),
    )
    x[random.random(50) < 0.3], level[:3], level[3:7], x[0] = np.nan, np.nan, range(4), np.nan
    table, census = np.asfortranarray(np.column_stack([x, level, y])), Census([0, 9, 9])
    census.add(table)
    design = Design(census, [0], [1, 2])
    sums = DesignSums(design, products=products, class_column=2)
    for block in np.array_split(table, n_blocks):
        sums.add(block)

    fill, first = offset + random.normal(), design.starts[1]
    features = [design.number(0, fill), Feature(first, [first + 2]), Feature(None), Feature(first + 4)]
    X = np.column_stack(
        [np.where(np.isnan(x), fill, x) - offset, np.isin(level, [0, 2]), 0 * y, np.isnan(level)]
    )
    for moments, rows in [(sums.overall, X), (sums.by_class[1], X[y == 1])]:
        found, scatter = combined(moments, features), np.cov(rows.T, ddof=0) * len(rows)
        assert found.mean_from(np.array([offset, 0, 0, 0])) == pytest.approx(rows.mean(axis=0), abs=1e-12)
        assert found.scatter == pytest.approx(scatter.diagonal() if found.diagonal else scatter, abs=1e-10)
    present = sums.present(0)
    assert present.count == np.count_nonzero(~np.isnan(x))
    assert present.squares[0] == pytest.approx(np.nanvar(x - offset) * present.count, rel=1e-10)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=8))
def test_a_census_samples_at_even_steps_whatever_the_blocks(sizes):
    census = Census([0])
    for block in np.split(np.arange(float(sum(sizes)))[:, None], np.cumsum(sizes)[:-1]):
        census.add(block)
    steps = np.diff(census.sampled(0), append=sum(sizes))
    assert census.sampled(0)[0] == 0 and len(set(steps[:-1])) <= 1 and steps[-1] <= steps[0]
    assert min(sum(sizes), 512) <= len(census.sample) <= 1024


@settings(max_examples=12)
@given(st.integers(0, 9999), st.sampled_from(["Ridge", "GaussianNB", "LinearDiscriminantAnalysis"]))
def test_fixed_sums_of_a_table_with_nothing_rare_equal_pooled(seed, name):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    table["colour"] = random.choice(["red", "green", "blue", None], 600)
    table["y"] = np.digitize(table.a + random.normal(size=600), [-0.5, 0.5])
    table.loc[random.random(600) < 0.2, "b"] = np.nan
    table["colour"] = table.colour.fillna(np.nan)
    model = run(job(name, "y"), cut(table), policy=local_policy())
    reference, X, _ = pooled(name, "y", [table])
    method = "predict" if name == "Ridge" else "predict_proba"
    assert getattr(model, method)(X) == pytest.approx(getattr(reference, method)(X), abs=1e-8)


def test_a_run_parses_its_job_once(monkeypatch):
    calls, parse = [], Job.parse
    monkeypatch.setattr(Job, "parse", lambda source: calls.append(source) or parse(source))
    run(job("Ridge", "target"), cut(bundled("diabetes")))
    # The finished model reads its own definition, as it does when it is loaded.
    assert [list(source) for source in calls] == [["model_definition", "target_column"], ["model_definition"]]
