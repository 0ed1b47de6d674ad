import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feltalgo.learners import histograms as pooled
from feltalgo.sums import histograms
from tests.support import bundled, cut, job, local_policy, public, run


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
        near = slack * n / len(values)
        for share, found in columns[name]["quantiles"].items():
            low, high = (np.searchsorted(values, found, side) / len(values) for side in ("left", "right"))
            assert low - near <= float(share) <= high + near, (name, share)
        assert np.abs(np.cumsum(counts) - np.searchsorted(values, edges[1:])).max() <= 2 * slack * n, name
        assert min(filter(None, counts)) >= 3 and len(counts) <= 34
    assert columns["constant"]["std"] == 0 and set(columns["constant"]["quantiles"].values()) == {0.1}
    assert set(columns["flag"]["quantiles"].values()) == {0, 1}
    assert all(value % 1 == 0 for value in columns["count"]["quantiles"].values())


def test_a_table_beyond_the_sample_keeps_exact_counts(monkeypatch):
    monkeypatch.setattr("feltalgo.queries.summary.SAMPLE_CELLS", 60_000)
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
    st.integers(2, 10),
)
def test_groups_keep_the_floor_and_ignore_the_outermost_rows(values, floor):
    points, values = histograms.ladder(2.0**21, 40), np.sort(values)
    counts = histograms.counts_at(points, values, len(values), 0, floor)
    assert counts.sum() == len(values) and counts[counts > 0].min() >= floor
    values[: floor - 1], values[1 - floor :] = -1e9, 1e9
    np.testing.assert_array_equal(histograms.counts_at(points, values, len(values), 0, floor), counts)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40).filter(lambda counts: sum(counts) >= 3))
def test_no_pooled_bin_has_under_three_rows(counts):
    found = pooled.histogram(np.arange(len(counts)) ** 2.0, np.array(counts, float))["counts"]
    assert found.sum() == sum(counts) and found[found > 0].min() >= 3


LEVELS = {"fixed sums": local_policy(), "trusted": None}
COLUMNS = {
    "temperature": (lambda random, n: random.normal(37, 0.5, n).round(1), [999_999_999_999, -1e15, -999]),
    "visits": (lambda random, n: random.poisson(3, n), [1e12]),
    "dose": (lambda random, n: random.lognormal(-14, 1, n), [9999]),
    "Unix time": (lambda random, n: 1.7e9 + random.integers(0, 86400, n), [0, 1.7e12]),
    "date": (lambda random, n: 19_000 + random.integers(0, 200, n), [-25_567, 2_932_896]),
}
WILD = [(name, code) for name, (_, codes) in COLUMNS.items() for code in codes]


def wild_sites(name, code, sizes, shares):
    """Sites whose column "wild" has a code in these shares of its cells, and all their rows as numbers."""
    random, sites = np.random.default_rng(0), []
    for size, share in zip(sizes, shares, strict=True):
        wild = COLUMNS[name][0](random, size).astype(float)
        wild[: round(share * size)] = code
        age = random.normal(50, 9, size)
        sites.append(pd.DataFrame({"wild": wild, "age": age, "weight": age + random.normal(20, 9, size)}))
    table = pd.concat(sites, ignore_index=True)
    if name == "date":
        sites = [site.assign(wild=site.wild.to_numpy(int).astype("datetime64[D]")) for site in sites]
    return sites, table


def check_wild(sites, table, code, slack, policy):
    columns, correlation = summary(sites, policy=policy)
    usual = table.wild[table.wild != code]
    for share, found in columns["wild"]["quantiles"].items():
        ranks = np.clip([float(share) - slack, float(share) + slack], 0, 1)
        low, high = np.quantile(table.wild, ranks, method="inverted_cdf")
        # The grid keeps a usual value to a tenth of the spread, and a code to 1.6%.
        low, high = (
            end + side * (0.016 * abs(code) + 1e-3 * usual.median() if end == code else 0.1 * usual.std())
            for end, side in ((low, -1), (high, 1))
        )
        assert low <= found <= high, share
    if columns["age"]["count"] < len(table):  # Fixed sums leave out a row that stands alone.
        assert policy and (table.wild == code).sum() == 1
        table = table[table.wild != code]
    for name in ("wild", "age", "weight"):
        assert columns[name]["mean"] == pytest.approx(table[name].mean(), rel=1e-9)
        assert columns[name]["std"] == pytest.approx(table[name].std(), rel=1e-9)
        assert min(filter(None, columns[name]["histogram"]["counts"])) >= 3
    np.testing.assert_allclose(correlation["matrix"], table.corr(), atol=1e-9)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("name", "code"), WILD)
def test_wild_cells_move_no_quantile_and_no_other_column(name, code, level):
    for shares in [(1 / 200, 0, 0), (0.3, 0.3, 0.3), (0.9, 0, 0), (1, 0, 0), (0.6, 0.6, 0.6)]:
        check_wild(*wild_sites(name, code, [200] * 3, shares), code, 0.015, LEVELS[level])


@pytest.mark.parametrize(
    ("level", "size", "slack"), [("trusted", 2, 0.03), ("trusted", 4, 0.02), ("fixed sums", 14, 0.15)]
)
@pytest.mark.parametrize(("name", "code"), [("temperature", 1e12), ("Unix time", 0), ("date", 2_932_896)])
def test_a_wild_cell_among_tiny_sites(name, code, level, size, slack):
    sites, table = wild_sites(name, code, [size] * 20, [1 / size] + [0] * 19)
    check_wild(sites, table, code, slack, LEVELS[level])


def test_a_flag_beside_a_huge_cell_keeps_its_ones():
    table = pd.DataFrame({"flag": [1e12, *[0] * 19, *[1] * 40]})
    columns, _ = summary([table[:20], table[20:]])
    assert list(columns["flag"]["quantiles"].values()) == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("level", LEVELS)
def test_no_level_or_number_of_under_three_rows_in_all_is_shown(level):
    table = shapes(90)[["normal"]].assign(town=["a", "b"] * 45, lab=np.nan)
    table.loc[[0, 40], ["town", "lab"]] = "RARE", 123.0
    table.loc[[1, 41, 81], "town"] = "spread"
    model = run(job("Summary"), [table[:30], table[30:60], table[60:]], policy=LEVELS[level])
    columns = {column["name"]: column for column in model.predict(None)["columns"]}
    assert "RARE" not in json.dumps([model.report_, model._feltalgo]) and "mean" not in columns["lab"]
    counts = {one["level"]: one["count"] for one in columns["town"]["levels"]}
    assert min(counts.values()) >= 3 and "'town'" in " ".join(model.report_["warnings"])
    if level == "trusted":
        assert counts == {"a": 43, "b": 42, "spread": 3}


def test_the_owners_floor_holds_without_weights_and_a_rare_pair_is_withheld():
    table = shapes(300)[["normal", "skewed"]]
    place = np.arange(300) % 100
    table = table.assign(normal=table.normal.mask(place > 52), skewed=table.skewed.mask(place < 48))
    policy = local_policy(min_count=10)
    columns, correlation = summary([table[i : i + 100] for i in (0, 100, 200)], policy=policy)
    assert all(min(filter(None, column["histogram"]["counts"])) >= 10 for column in columns.values())
    assert correlation["matrix"][0][1] is None


def test_a_table_of_text_alone(birds):
    columns, correlation = summary(cut(birds[["species", "island"]]))
    assert columns["island"]["levels"][0] == {"level": "Biscoe", "count": 167} and not correlation["matrix"]
