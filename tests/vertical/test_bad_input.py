"""Each mistake gets one line that names its cause, and quotes no id."""

import os
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import feltalgo
from feltalgo.vertical.offer import Offer
from tests.support import bundled, run
from tests.vertical.tables import Federation, assert_matches, by_columns, job, joined, policies, pooled


@pytest.fixture
def sites():
    return by_columns(bundled("diabetes"), "target")


def refusal(task, sites, **options):
    with pytest.raises(feltalgo.FeltError) as caught:
        run(task, sites, **options)
    assert "person" not in str(caught.value).replace("each person", "") and "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ids: ids.iloc[0], "repeated id"),
        (lambda ids: f" {ids.iloc[0]}  ", "repeated id"),
        (lambda ids: "", "empty id"),
        (lambda ids: "   ", "empty id"),
        (lambda ids: None, "empty id"),
    ],
)
def test_repeated_and_empty_ids(by_hand, refused, sites, spoil, message):
    sites[0].loc[sites[0].index[-1], "id"] = spoil(sites[0].id)
    assert message in refusal(job("Ridge", "target"), sites)
    line = refused(Federation(by_hand, sites, "target").train(0))
    assert message in line and "person-" not in line


def test_ids_match_despite_stray_spaces_and_the_way_a_number_is_stored(tmp_path, sites):
    rows = joined(sites)
    expected = pooled(Ridge(), rows, "target")
    spaced = sites[0].assign(
        id=[f"{' ' * (i % 3)}{one}{chr(160) * (i % 2)}\t" for i, one in enumerate(sites[0].id)]
    )
    spaced.to_csv(tmp_path / "spaced.csv", index=False)
    assert_matches(run(job("Ridge", "target"), [tmp_path / "spaced.csv", sites[1]]), expected, rows, "target")
    first, second = (site.assign(id=site.id.str[-5:].astype(int)) for site in sites)
    first.astype({"id": float}).rename(columns={"id": "Key"}).to_csv(tmp_path / "floats.csv", index=False)
    model = run(job("Ridge", "target", vertical={"id": ["key", "id"]}), [tmp_path / "floats.csv", second])
    assert_matches(model, expected, rows, "target")


def test_long_numeric_ids_are_not_rounded(tmp_path, sites):
    for number, site in enumerate(sites):
        site.assign(id="89014103211118" + site.id.str[-5:]).to_csv(tmp_path / f"{number}.csv", index=False)
    assert run(job("Ridge", "target"), sorted(tmp_path.iterdir())).report_["n_rows"] == len(joined(sites))


def test_no_overlap_and_too_little(sites):
    assert "no id in common" in refusal(
        job("Ridge", "target"), [sites[0].assign(id=sites[0].id + "x"), sites[1]]
    )
    for n_rows in (9, 11):  # Under the floor, and no more than the 11 columns.
        few = sites[0].assign(
            id=sites[0].id.where(sites[0].id.isin(joined(sites).index[:n_rows]), sites[0].id + "x")
        )
        pair = [few, sites[1]]
        assert "Too few rows are matched" in refusal(
            job("Ridge", "target"), pair, policy=policies(pair, "target")
        )
        rows = joined(pair)
        assert_matches(run(job("Ridge", "target"), pair), pooled(Ridge(), rows, "target"), rows, "target")
    assert "Too few rows" in refusal(
        job("Ridge", "target", vertical={"where": {"age": {"from": 200}}}), sites
    )
    assert "no id in common" in refusal(job("Ridge", "target"), [sites[0], sites[1].assign(target=np.nan)])


def test_different_link_keys_and_none(by_hand, refused, sites):
    federation = Federation(by_hand, sites, "target")
    federation.tables[1] = federation.pack(sites[1], os.urandom(32))
    assert "different link keys" in refused(by_hand.aggregate(federation.updates()))
    federation.tables[1] = sites[1]
    assert "no link key" in refused(federation.train(1))


def test_one_column_name_at_two_sites(sites):
    rows = joined(sites).drop(columns="age")
    both = [sites[0], sites[1].assign(AGE=1.0)]
    assert "'age' is at both Table 1 and Table 2" in refusal(job("Ridge", "target"), both)
    assert_matches(
        run(job("Ridge", "target", exclude=["age"]), both), pooled(Ridge(), rows, "target"), rows, "target"
    )
    assert "and 2 do" in refusal(job("Ridge", "target"), [sites[0].assign(target=1.0), sites[1]])


@pytest.mark.parametrize("change", ["cell", "order", "bytes", "policy"])
def test_a_table_that_changed_between_the_rounds(by_hand, refused, sites, change):
    federation = Federation(by_hand, sites, "target")
    state = federation.match()
    if change == "policy":
        federation.policies[0] = replace(federation.policies[0], min_count=5)
    elif change == "bytes":
        federation.tables[0].write_bytes(federation.tables[0].read_bytes()[:-2] + b"7\n")
    else:
        federation.tables[0] = federation.pack(
            sites[0][::-1] if change == "order" else sites[0].replace(59, 60)
        )
    line = refused(federation.train(0, **state))
    assert "has changed" in line and "person-" not in line


def test_a_sum_that_would_overflow(sites, monkeypatch):
    assert "do not fit the ring" in refusal(
        job("Ridge", "target"), [sites[0].assign(age=sites[0].age * 1e30), sites[1]]
    )
    huge = [sites[0].assign(age=sites[0].age * 1e22), sites[1].assign(target=sites[1].target * 1e21)]
    model, usual = run(job("LinearRegression", "target"), huge), run(job("LinearRegression", "target"), sites)
    assert model.coef_[0] * 10 == pytest.approx(usual.coef_[0])

    monkeypatch.setattr("feltalgo.vertical.layout.MAX_BODY_BYTES", 20_000)
    lines = []
    assert "would overflow an update" in refusal(job("Ridge", "target"), sites, progress=lines.append)
    assert not any(line.startswith("Round 2") for line in lines)


def test_a_damaged_or_repeated_update(by_hand, refused, sites):
    federation = Federation(by_hand, sites, "target")
    early, (first, second) = federation.updates(), federation.updates(**federation.match())
    assert "same table" in refused(by_hand.aggregate([first, first]))
    assert "different jobs or rounds" in refused(by_hand.aggregate([first, early[1]]))
    assert "truncated" in refused(by_hand.aggregate([first, second.read_bytes()[:-9]]))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (
            job("Ridge", "target", features=["age", "height", "shoe"]),
            "No site offers the feature 'height', 'shoe'",
        ),
        (job("Ridge", "target", features=["id"]), "No site offers the feature 'id'"),
        (job("Ridge", "target", features=["age", "Age"]), "twice"),
        (job("Ridge", "outcome"), "and 0 do"),
        (job("Ridge", -1), "by name"),
        (job("Ridge"), "target by name"),
        (job("LogisticRegression", "target"), "solved from moments"),
        (job("Ridge", "target", evaluate=True), '"evaluate" does not apply'),
        (job("Ridge", "target", fill={"age": 1}), '"fill" does not apply'),
        (job("Ridge", "target", same_levels={"town": {"a": "b"}}), "'town', which is no feature"),
        (job("Ridge", "target", rounds=1), "two rounds"),
        (job("Ridge", "target", vertical={"id": None}), "--id"),
        (job("Ridge", "target", vertical={"id": "key"}), "Table 1: The table has no column 'key'"),
        (job("Ridge", "target", vertical={"size": 3}), "unknown key 'size'"),
        (job("Ridge", "target", vertical={"where": {"town": {"values": ["a"]}}}), "selection on 'town'"),
        (job("Ridge", "target", vertical={"where": {"age": {"from": 50, "below": 40}}}), "rising"),
        (job("Ridge", "target", vertical={"where": {"age": {"from": "soon"}}}), "rising"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job_that_cannot_work_is_refused_before_any_round(sites, task, message):
    lines = []
    assert message in refusal(task, sites, progress=lines.append) and not lines


def test_a_target_of_the_wrong_kind(sites):
    assert "is text" in refusal(job("Ridge", "target"), [sites[0], sites[1].assign(target="a")])
    assert "does not hold classes" in refusal(
        job("GaussianNB", "target"), [sites[0], sites[1].assign(target="a")]
    )


def test_what_a_policy_does_not_offer(sites):
    task, (first, second) = job("Ridge", "target"), policies(sites, "target")
    assert "does not offer Ridge" in refusal(task, sites, policy=policies(sites, "target", models=["PCA"]))
    assert "does not offer Ridge" in refusal(task, sites, policy=[first, replace(second, learners=("PCA",))])
    assert "offers no vertical" in refusal(task, sites, policy=[first, replace(second, vertical=None)])
    assert "one policy for each" in refusal(task, sites, policy=first)
    three = replace(first, vertical=first.vertical | {"sites": 3})
    assert "join of 3 sites" in refusal(task, sites, policy=[three, second])
    assert "two or more sites" in refusal(task, sites[:1])
    model = run(task, sites, policy=[first, second])
    one_allows = [policies(sites, "target", predict=True)[0], second]
    with pytest.raises(feltalgo.FeltError, match="Table 2: The owner's policy allows no prediction"):
        feltalgo.predict_joined(model, sites, policy=one_allows)


@pytest.mark.parametrize(
    "values",
    [
        {"features": ["a"]},
        {"id": "a", "features": ["A"]},
        {"id": "a", "features": ["b"], "target": "b"},
        {"id": "a", "features": [], "where": {"a": {"values": [1]}}},
        {"id": "a", "features": [], "where": {"b": {"edges": [2, 1]}}},
        {"id": "a", "features": [], "where": {"b": {"from": 1}}},
        {"id": "a", "features": [], "models": ["MLPRegressor"]},
        {"id": "a", "features": [], "prediction": True},
    ],
)
def test_an_offer_that_makes_no_sense(values):
    with pytest.raises(feltalgo.FeltError, match='The policy\'s "vertical"'):
        Offer.parse(values)


def test_a_column_that_has_turned_into_text_is_not_predicted_from(sites):
    model = run(job("Ridge", "target"), sites)
    with pytest.raises(feltalgo.FeltError, match="'age', row 1: the cell is not a number"):
        feltalgo.predict_joined(model, [sites[0].assign(age="old"), sites[1]], progress=None)
    with pytest.raises(feltalgo.FeltError, match="No site offers the feature 'age'"):
        feltalgo.predict_joined(model, [sites[0].drop(columns="age"), sites[1]], progress=None)


def test_too_many_features_or_scores_are_refused_before_the_second_round(sites, monkeypatch):
    model, lines = run(job("Ridge", "target"), sites), []
    monkeypatch.setattr("feltalgo.vertical.scores.MAX_SCORES", 100)
    with pytest.raises(feltalgo.FeltError, match="at most 100 scores"):
        feltalgo.predict_joined(model, sites, progress=lines.append)
    monkeypatch.setattr("feltalgo.vertical.layout.MAX_WIDTH", 10)
    assert "takes 10 features" in refusal(job("Ridge", "target"), sites, progress=lines.append)
    assert not any(line.startswith("Round 2") for line in lines)
