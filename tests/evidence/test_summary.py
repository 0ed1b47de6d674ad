import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feltalgo
from feltalgo.protocol.keys import PublicKey
from feltalgo.sums import histograms
from tests.support import bundled, cut, job, public, run


def summary(sites, **options):
    found = run(job("Summary"), sites, **options).predict(None)
    return {column["name"]: column for column in found["columns"]}, found["correlation"]


def numbers(table):
    dates = table.select_dtypes("datetime")
    days = {name: (dates[name] - pd.Timestamp(0)) / pd.Timedelta(days=1) for name in dates}
    return table.assign(**days).drop(columns=["species", "island", "sex"], errors="ignore").astype(float)


def shapes(n):
    random = np.random.default_rng(n)
    return pd.DataFrame(
        {
            "normal": random.normal(170, 9, n),
            "skewed": random.lognormal(3, 2.5, n),
            "debts": -random.pareto(1.2, n),
            "count": random.poisson(2, n),
            "flag": random.random(n) < 0.4,
            "constant": 0.1,
            "tiny": random.normal(0, 1e-12, n),
            "time": 1.7e9 + random.normal(0, 1, n),
            "slip": np.append(1e7, random.normal(5, 1, n - 1)),
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
            "sparse": np.where(np.arange(n) % 2, 2000 + random.normal(0, 3, n), np.nan),
        }
    )


@pytest.mark.parametrize("source", ["birds", "air", "wine", "shapes"])
def test_counts_moments_and_correlations_are_those_of_pandas(source, birds):
    air = public("datasets", "airquality").assign(none=np.nan)
    table = {"birds": birds, "air": air, "wine": bundled("wine"), "shapes": shapes(300)}[source]
    columns, correlation = summary(cut(table, (5, 3, 2), by=table.columns[3]))
    for name, column in columns.items():
        assert (column["count"], column["gaps"]) == (table[name].count(), table[name].isna().sum())
        if column["kind"] == "category":
            assert {one["level"]: one["count"] for one in column["levels"]} == dict(
                table[name].value_counts()
            )
        elif column["count"]:
            values = numbers(table)[name]
            assert column["mean"] == pytest.approx(values.mean(), rel=1e-9, abs=0)
            assert column["std"] == pytest.approx((values - values.median()).std(), rel=1e-9, abs=0)
            assert sum(column["histogram"]["counts"]) == column["count"]
    expected = (numbers(table) - numbers(table).median())[correlation["columns"]].corr()
    # One pair leaves out the row that holds nearly all of a column's spread.
    slack = 1e-5 if source == "shapes" else 1e-9
    np.testing.assert_allclose(np.array(correlation["matrix"], float), expected, atol=slack)


@pytest.mark.parametrize(("n", "slack"), [(60, 0.12), (600, 0.02), (60_000, 0.015)])
@pytest.mark.parametrize("by", [None, "skewed"])
def test_quantiles_and_histograms_are_near_in_rank(n, slack, by):
    table = shapes(n)
    columns, _ = summary(cut(table, by=by))
    for name, values in numbers(table).items():
        values, (edges, counts) = np.sort(values.dropna()), columns[name]["histogram"].values()
        # Beside one huge value the others are placed to within 1.6% of their size, and no closer.
        near = slack * n / len(values) + 0.025 * (name == "slip")
        for share, found in columns[name]["quantiles"].items():
            low, high = (np.searchsorted(values, found, side) / len(values) for side in ("left", "right"))
            assert low - near <= float(share) <= high + near, (name, share)
        assert np.abs(np.cumsum(counts) - np.searchsorted(values, edges[1:])).max() <= 2 * slack * n, name
        assert min(filter(None, counts)) >= 3 and len(counts) <= 34
    assert columns["constant"]["std"] == 0 and set(columns["constant"]["quantiles"].values()) == {0.1}
    assert set(columns["flag"]["quantiles"].values()) == {0, 1}
    assert all(value % 1 == 0 for value in columns["count"]["quantiles"].values())


def test_a_table_beyond_the_sample_keeps_exact_counts(monkeypatch):
    monkeypatch.setattr(histograms, "SAMPLE_CELLS", 60_000)
    table = shapes(30_000).sort_values("skewed")
    column = summary(cut(table, (1, 1), by="skewed"))[0]["skewed"]
    assert sum(column["histogram"]["counts"]) == len(table)
    for share, found in column["quantiles"].items():
        assert (table.skewed < found).mean() == pytest.approx(float(share), abs=0.02)


def test_no_extreme_comes_out_nor_moves_a_histogram():
    table = shapes(90)[["normal", "skewed", "debts", "time", "slip"]]
    columns, _ = summary(cut(table))
    figures = []
    json.loads(json.dumps(columns), parse_float=lambda text: figures.append(float(text)))
    assert not {*figures} & {*table.min(), *table.max()}
    assert columns["slip"]["histogram"]["edges"][-1] < 10


@given(
    st.lists(
        st.floats(-1e6, 1e6, allow_subnormal=False).map(lambda v: round(v, 6)), min_size=20, max_size=99
    ),
    st.integers(1, 10),
)
def test_groups_keep_the_floor_and_ignore_the_outermost_rows(values, floor):
    points, values = histograms.ladder(2.0**21, 40), np.sort(values)
    counts = histograms.counts_at(points, values, len(values), 0, floor)
    assert counts.sum() == len(values) and counts[counts > 0].min() >= max(floor, 3)
    values[: max(floor, 3) - 1], values[1 - max(floor, 3) :] = -1e9, 1e9
    np.testing.assert_array_equal(histograms.counts_at(points, values, len(values), 0, floor), counts)


def test_the_owners_floor_holds_without_weights_and_a_rare_pair_is_withheld():
    table = shapes(300)[["normal", "skewed"]]
    place = np.arange(300) % 100
    table = table.assign(normal=table.normal.mask(place > 52), skewed=table.skewed.mask(place < 48))
    policy = feltalgo.Policy(aggregation_key=PublicKey(bytes(32)), min_count=10)
    columns, correlation = summary([table[i : i + 100] for i in (0, 100, 200)], policy=policy)
    assert all(min(filter(None, column["histogram"]["counts"])) >= 10 for column in columns.values())
    assert correlation["matrix"][0][1] is None


def test_a_table_of_text_alone(birds):
    columns, correlation = summary(cut(birds[["species", "island"]]))
    assert columns["island"]["levels"][0] == {"level": "Biscoe", "count": 167} and not correlation["matrix"]
