"""The floors, against the rule written out plainly in pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from feltalgo.site.floors import Recoder
from feltalgo.tables import source
from tests.privacy.tools import people, sums, two_sites
from tests.support import job, run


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
    blocks = (table[start : start + size].copy() for start in range(0, len(table), size))
    pieces = Recoder(["a", "b", "c"], categorical, floor, lambda _, value: value)(blocks)
    found, positions = map(np.concatenate, zip(*pieces, strict=True))
    expected = np.transpose([recoded(pd.Series(table[:, i]), categorical[i], floor) for i in range(3)])
    np.testing.assert_allclose(found[np.argsort(positions)], expected, atol=1e-12)


def with_rare_values(seed):
    table = people(seed).assign(town=["city", "city", "village", "port"] * 50, flag=0.0)
    table.loc[[3, 150], "town"] = "hamlet"
    table.loc[[4, 100, 199], "town"] = "island"  # Rare until the last row.
    table.loc[5, "town"] = np.nan
    table.loc[[0, 198], "flag"] = [1, 7]
    table.loc[[8, 9], "age"] = np.nan
    table.loc[10, "cost"] = np.nan
    return table


def cleaned(sites):
    return pd.concat(site.apply(lambda column: recoded(column, column.name == "town")) for site in sites)


@pytest.mark.parametrize("block_bytes", [200, 1500, 1 << 20])
def test_a_model_is_that_of_the_recoded_tables(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    sites, paths = [with_rare_values(0), with_rare_values(1)], [tmp_path / "a", tmp_path / "b"]
    for site, path in zip(sites, paths, strict=True):
        site.to_csv(path, index=False)
    model, rows = run(job("Ridge", "cost"), paths), cleaned(sites)
    features = pd.get_dummies(rows.drop(columns="cost"))
    assert model.predict(rows) == pytest.approx(Ridge().fit(features, rows.cost).predict(features))
    assert [name for name in model.report_["features"] if "=" in name] == [
        f"town={name}" for name in ("city", "island", "port", "village")
    ]
    assert model.report_["n_recoded"] == 2 * 8


def test_a_rare_class_joins_the_commonest(by_hand):
    sites = [site.assign(grade=["a"] * 120 + ["b"] * 78 + ["c"] * 2) for site in two_sites()]
    found = sums(by_hand, job("GaussianNB", "grade", classes=["a", "b", "c"]), sites)
    assert [found[f"class/{k}"].count for k in range(3)] == [244, 156, 0]


@pytest.mark.parametrize("column", ["age", "flag", "cost"])
def test_every_job_sees_the_same_recoding_so_no_two_can_be_subtracted(by_hand, column):
    sites = [with_rare_values(0), with_rare_values(1)]
    expected = cleaned(sites)[column]
    jobs = [
        (job("Mean", column), "target", 0),
        (job("Ridge", column, features=["dose"]), "rows/0", 1),
        (job("Ridge", "dose", features=[column], fill={column: 1e6}), "rows/0", 0),
        (job("PCA", features=[column]), "rows", 0),
        (job("LinearDiscriminantAnalysis", "town", features=[column]), "rows", 0),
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
    assert counts[[1, 5]].tolist() == [0, 0] and counts[2] == pytest.approx(6)
    # Nor is leaving it out an error, which would tell that it is there.
    assert by_hand.train(asked | {"categories": {"town": levels}}, sites[0])[0] == 0


def test_an_owner_can_raise_the_floors(by_hand, refused, policy):
    pinned = policy("--min-count", 4, "--min-rows", 200)
    model = by_hand.model(job("GaussianNB", "town"), [with_rare_values(0), with_rare_values(1)], *pinned)
    assert list(model.classes_) == ["city", "port", "village"]
    assert "at least 200 rows" in refused(by_hand.train(job("Mean", "cost"), people(n=199), *pinned))


def test_a_job_needs_ten_rows_with_a_target_and_more_rows_than_columns(by_hand, refused):
    assert by_hand.train(job("Ridge", "cost"), people(n=10))[0] == 0
    assert "too few rows" in refused(by_hand.train(job("Ridge", "cost"), people(n=9)))
    gappy = people(n=12).assign(cost=[np.nan] * 3 + list(range(9)))
    assert "too few rows" in refused(by_hand.train(job("Mean", "cost"), gappy))
    wide = pd.DataFrame(np.random.default_rng(0).random((12, 12))).add_prefix("c")
    assert "more rows than the job's 12 columns" in refused(by_hand.train(job("Ridge"), wide))
    assert by_hand.train(job("Ridge", exclude=["c0"]), wide)[0] == 0


def test_each_fold_and_the_hold_out_keep_the_floor(by_hand, refused, policy):
    pinned = policy("--weights")
    for option in ("cross_validate", "evaluate"):
        assert "too small" in refused(
            by_hand.train(job("Ridge", "cost", **{option: True}), people(n=45), *pinned)
        )
        assert by_hand.train(job("Ridge", "cost", **{option: True}), people(n=50), *pinned)[0] == 0


def test_an_id_is_no_category(by_hand, refused):
    named = people().assign(name=[f"person {i}" for i in range(200)])
    assert "'name' is an id" in refused(by_hand.train(job("Ridge", "cost"), named))
    assert "'age' is an id" in refused(
        by_hand.train(job("Ridge", "cost", categories={"age": None}), people())
    )


def test_no_bin_of_a_summary_holds_a_lone_row():
    sites = two_sites()
    sites[0].loc[0, "age"] = 400
    (age,) = run(job("Summary", features=["age"]), sites).predict(None)["columns"]
    counts, edges = age["histogram"]["counts"], age["histogram"]["edges"]
    assert sum(counts) == 400 and min(filter(None, counts)) >= 3 and edges[-1] < 100
