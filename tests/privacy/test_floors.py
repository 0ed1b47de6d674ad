"""The floors, against the rule written out plainly in pandas."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from feltalgo.errors import PolicyError
from feltalgo.site.floors import recoding_of
from feltalgo.sums.census import Census
from feltalgo.tables import source
from tests.privacy.canonical import canonical
from tests.privacy.tools import people, sums, two_sites
from tests.support import job, local_policy, run


def recoded(column, category, floor=3):
    counts = column.value_counts().sort_index()
    most = max(counts, default=0)
    by_value = category or counts.sum() - most < floor  # A category, or a flag.
    if by_value and most >= floor:
        usual = counts.idxmax()
    else:
        usual = np.nan if category or counts.sum() < floor else column.mean()
    rare = column.isin(counts.index[counts < floor]) & by_value
    return column.mask(rare | (column.isna() & (column.isna().sum() < floor)), usual)


CELL = st.sampled_from([0.0] * 6 + [1.0, 1.0, 2.0, 3.5, -4.0, np.nan])


@given(
    st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=40),
    st.lists(st.booleans(), min_size=3, max_size=3),
    st.integers(1, 5),
    st.integers(1, 12),
)
def test_any_table_is_recoded_by_the_rule_whatever_the_blocks(rows, categorical, floor, size):
    table = np.array(rows)
    census, found = Census([64] * 3), table.copy()
    for start in range(0, len(table), size):
        census.add(table[start : start + size])
    for i, is_category in enumerate(categorical):
        if recoding := recoding_of(census, i, floor, is_category, lambda _, value: value):
            recoding.apply(found)
    expected = np.transpose([recoded(pd.Series(table[:, i]), categorical[i], floor) for i in range(3)])
    np.testing.assert_allclose(found, expected, atol=1e-12)


def with_rare_values(seed):
    table = people(seed).assign(town=["city", "city", "village", "port"] * 50, flag=0.0)
    table.loc[[3, 150], "town"] = "hamlet"
    table.loc[[4, 100, 199], "town"] = "island"  # Rare until the last row.
    table.loc[5, "town"] = np.nan
    table.loc[[0, 198], "flag"] = [1, 7]
    table.loc[[8, 9], "age"] = np.nan
    table["cost"] += table.index % 7 * 10  # Or a filled age would be far off the line of age and cost.
    return table


def cleaned(sites, *, fixed_sums=True):
    """Under fixed sums, the ages that stand for gaps are the nearest to the mean that the site holds."""
    tables = [site.apply(lambda column: recoded(column, column.name == "town")) for site in sites]
    if fixed_sums:
        for table, site in zip(tables, sites, strict=True):
            table["age"] = site.age.fillna(site.age[(site.age - site.age.mean()).abs().idxmin()])
    return pd.concat(tables)


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("block_bytes", [200, 1500, 1 << 20])
def test_a_model_is_that_of_the_recoded_tables(tmp_path, monkeypatch, block_bytes, weights):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    sites, paths = [with_rare_values(0), with_rare_values(1)], [tmp_path / "a", tmp_path / "b"]
    for site, path in zip(sites, paths, strict=True):
        site.to_csv(path, index=False)
    model = run(job("Ridge", "cost"), paths, policy=local_policy(weights=weights, min_count=3))
    rows = cleaned(sites, fixed_sums=not weights)
    features = pd.get_dummies(rows.drop(columns="cost"))
    assert model.predict(rows) == pytest.approx(Ridge().fit(features, rows.cost).predict(features))
    assert [name for name in model.report_["features"] if "=" in name] == [
        f"town={name}" for name in ("city", "island", "port", "village")
    ]
    assert model.report_["columns_recoded"] == ["age", "flag", "town"]


def test_a_rare_class_joins_the_commonest(by_hand):
    sites = [site.assign(grade=["a"] * 120 + ["b"] * 78 + ["c"] * 2) for site in two_sites()]
    found = sums(by_hand, job("GaussianNB", "grade", classes=["a", "b", "c"]), sites)
    assert [found[f"class/{k}"].count for k in range(3)] == [244, 156, 0]


@pytest.mark.parametrize("column", ["age", "flag"])
def test_every_job_sees_the_same_recoding_so_no_two_can_be_subtracted(by_hand, column):
    sites = [with_rare_values(0), with_rare_values(1)]
    expected = cleaned(sites)[column]
    jobs = [
        (job("Mean", column), "target", 0),
        (job("Ridge", "dose", features=[column, "ill"]), "rows/0", 0),
        (job("Ridge", "dose", features=[column], fill={column: 1e6}), "rows/0", 0),
        (job("PCA", features=[column]), "rows", 0),
        (job("LinearDiscriminantAnalysis", "ill", features=[column]), "rows", 0),
    ]
    for asked, name, at in jobs:
        found = sums(by_hand, asked, sites)[name]
        assert (found.count, found.mean[at], found.squares[at]) == pytest.approx(
            (400, expected.mean(), 399 * expected.var())
        )


def test_naming_a_rare_category_shows_nothing_of_it(by_hand):
    sites, levels = [with_rare_values(0), with_rare_values(1)], ["city", "island", "port", "village"]
    asked = job("PCA", features=["town"], categories={"town": [*levels, "hamlet", None]})
    counts = 400 * sums(by_hand, asked, sites)["rows"].mean
    assert counts[[4, 5]].tolist() == [0, 0] and counts[1] == pytest.approx(6)
    # Nor is leaving it out an error, which would tell that it is there.
    assert by_hand.train(asked | {"categories": {"town": levels}}, sites[0])[0] == 0


def test_an_owner_can_raise_the_floors(by_hand, refused, policy):
    pinned = policy("--min-count", 4, "--min-rows", 200)
    model = by_hand.model(job("PCA", features=["town"]), [with_rare_values(0), with_rare_values(1)], *pinned)
    assert model.report_["features"] == ["town=city", "town=port", "town=village"]
    assert "at least 200 rows" in refused(by_hand.train(job("Mean", "cost"), people(n=199), *pinned))


@pytest.mark.parametrize("flags", [(), ("--weights", "--min-rows", 10)])
def test_a_job_needs_ten_rows_with_a_target_and_more_rows_than_columns(by_hand, refused, policy, flags):
    pinned = policy("--complete", "cost", *flags)
    assert by_hand.train(job("Ridge", "cost"), people(n=10), *pinned)[0] == 0
    assert "too few rows" in refused(by_hand.train(job("Ridge", "cost"), people(n=9), *pinned))
    gappy = people(n=12).assign(cost=[np.nan] * 3 + list(range(9)))
    assert "too few rows" in refused(by_hand.train(job("Mean", "cost"), gappy, *pinned))
    wide = pd.DataFrame(np.random.default_rng(0).random((12, 12))).add_prefix("c")
    assert "12 " in refused(by_hand.train(job("Ridge"), wide, *policy(*flags)))


def test_a_wide_table_does_not_pass_the_floor_a_few_columns_at_a_time(by_hand, refused, policy):
    wide = pd.DataFrame(np.random.default_rng(0).random((20, 19))).add_prefix("c")
    asked = job("Ridge", "c0", features=["c1"])
    assert "offer fewer with --columns" in refused(by_hand.train(asked, wide))
    assert by_hand.train(asked, wide, *policy("--columns", "c0", "c1"))[0] == 0


def test_each_fold_and_the_hold_out_keep_the_floor(by_hand, refused, policy):
    pinned = policy("--weights", "--min-rows", 10)
    for option in ("cross_validate", "evaluate"):
        assert "too small" in refused(
            by_hand.train(job("Ridge", "cost", **{option: True}), people(n=45), *pinned)
        )
        assert by_hand.train(job("Ridge", "cost", **{option: True}), people(n=50), *pinned)[0] == 0


def alone_by_svd(table):
    """The rows with a leverage above 0.9, and those of each pair that a combination of columns isolates."""
    basis = scipy.linalg.orth(np.column_stack([table, np.ones(len(table))]), rcond=1e-9)
    hat = basis @ basis.T
    groups = [([i], 0.9001) for i in range(len(hat))]
    groups += [(list(pair), 1 - 1e-9) for pair in combinations(range(len(hat)), 2)]
    return [rows for rows, limit in groups if np.linalg.eigvalsh(hat[np.ix_(rows, rows)])[-1] > limit]


@pytest.mark.parametrize("seed", range(25))
def test_no_row_or_pair_of_a_canonical_table_stands_alone(monkeypatch, tmp_path, seed):
    monkeypatch.setattr(source, "BLOCK_BYTES", 300)
    random = np.random.default_rng(seed)
    n_rows = random.integers(14, 40)
    table = pd.DataFrame(random.standard_t(1.5, (n_rows, 2)).round(3), columns=["a", "b"])
    table["flag"] = random.integers(0, 2, n_rows)
    table["twin"] = table.flag ^ (random.permutation(n_rows) < seed % 4)
    table["town"] = random.choice(["city", "port", "farm"], n_rows, p=[0.6, 0.3, 0.1])
    table.loc[random.random(n_rows) < 0.15, "b"] = np.nan
    table.to_csv(tmp_path / "table.csv", index=False)
    try:
        rows = canonical(tmp_path / "table.csv", local_policy())
    except PolicyError:
        assert n_rows < 25
        return
    assert not alone_by_svd(pd.get_dummies(rows.fillna(0).assign(gap=rows.b.isna())).to_numpy(float))


def test_an_id_is_no_category(by_hand, refused):
    named = people().assign(name=[f"person {i}" for i in range(200)])
    assert "'name' is an id" in refused(by_hand.train(job("Ridge", "cost"), named))
    assert "'age' is a number with rare or many values" in refused(
        by_hand.train(job("Ridge", "cost", categories={"age": None}), people())
    )
    assert by_hand.train(job("Ridge", "cost", exclude=["name"]), named)[0] == 0


def test_no_bin_of_a_summary_holds_a_lone_row():
    sites = two_sites()
    sites[0].loc[0, ["age", "cost"]] = [400, 1200]
    (age,) = run(job("Summary", features=["age"]), sites, policy=local_policy()).predict(None)["columns"]
    counts, edges = age["histogram"]["counts"], age["histogram"]["edges"]
    assert sum(counts) == 400 and min(filter(None, counts)) >= 3 and edges[-1] < 100
