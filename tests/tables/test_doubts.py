"""Cells with two meanings are refused, and each piece of advice gives the right values."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feltalgo
from feltalgo.errors import FeltError, TableError
from feltalgo.protocol.public_key import PublicKey
from feltalgo.tables import ReadOptions
from tests.tables.reading import columns

VERSION_1 = {"is_version_1": True}


def beside_decimals(cells, separator=","):
    return f"x{separator}v\n" + "".join(f'2.5{separator}"{cell}"\n' for cell in cells)


def days(*dates):
    return [(one - date(1970, 1, 1)).days for one in dates]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("money", "sign"), [("€{}", 1), ("{} €", 1), ("$ {}", 1), ("-£{}", -1), ("(€{})", -1)]
)
def test_a_point_in_money_may_mark_thousands(read, refusal, separator, money, sign):
    content = beside_decimals([money.format("980"), money.format("1.253")], separator)
    message = refusal(content)
    assert "line 3: the cell is money" in message
    assert "--decimal . or --decimal ," in message
    assert read(content, decimal=",") == {"x": [2.5, 2.5], "v": [sign * 980, sign * 1253]}
    assert read(content, decimal=".") == {"x": [2.5, 2.5], "v": [sign * 980, sign * 1.253]}
    assert read(content, force=VERSION_1)["v"] == [sign * 980, sign * 1.253]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("€1.25", [1.253, 1.25]),
        ("€0.253", [1.253, 0.253]),
        ("€1000.253", [1.253, 1000.253]),
        ("€1,5", [1253, 1.5]),
    ],
)
def test_money_that_proves_its_mark(read, cell, expected):
    assert read(beside_decimals(["€1.253", cell]))["v"] == expected


def test_money_far_down_or_in_a_frame(read, refusal, small_blocks):
    assert "line 1502" in refusal(beside_decimals(["€980"] * 1500 + ["€1.253"]))
    assert read(beside_decimals(["$980"] * 1500 + ["$1,037"]))["v"][-1] == 1037
    assert read("x;v\n2,5;€1.253\n")["v"] == [1253]
    frame = pd.DataFrame({"v": ["€980", None, "€1.253"], "x": 2.5})
    with pytest.raises(TableError, match="money"):
        columns(frame)
    assert columns(frame, decimal=",")["v"] == [980, None, 1253]


def test_without_money_a_point_does_not_overrule_the_owner(refusal):
    assert "line 2" in refusal(beside_decimals(["1.253"]), decimal=",")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    dates=st.lists(st.dates(date(2001, 1, 1), date(2024, 12, 31)), min_size=1, max_size=5),
    layout=st.sampled_from(["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%y-%m-%d %H:%M"]),
    latest_year=st.sampled_from([None, 2060]),
)
def test_a_two_digit_year_in_front_is_never_taken_for_a_day(dates, layout, latest_year):
    with pytest.raises(TableError, match=r"last part would be taken as the year.*four-digit years"):
        columns([[one.strftime(layout)] for one in dates], latest_year=latest_year)
    saved_again = [[one.strftime(layout.replace("%y", "%Y"))] for one in dates]
    assert columns(saved_again)["x0"] == days(*dates)


def test_the_owner_says_that_the_year_is_last(read, refusal):
    content = beside_decimals(["14-06-15", "", "30-07-01"])
    expected = [*days(date(2015, 6, 14)), None, *days(date(2001, 7, 30))]
    assert "gives --day-first to" in refusal(content)
    assert read(content, day_first=True)["v"] == expected
    assert read(content, force=VERSION_1)["v"] == expected
    content = beside_decimals(["10-06-15"])
    assert "--day-first or --month-first" in refusal(content)
    assert read(content, day_first=False)["v"] == days(date(2015, 10, 6))
    assert "--day-first" not in refusal(beside_decimals(["14-06-15", "15-06-15", "99-06-15"]))


def test_one_date_can_show_that_the_year_is_last(read, small_blocks):
    for cell in ("14-06-99", "14-06-2015", "4-06-15"):
        assert read(beside_decimals(["14-06-15"] * 1500 + [cell]))["v"][:1] == days(date(2015, 6, 14))


def test_the_error_about_the_century_says_which_part_is_the_year(refusal, monkeypatch):
    class Earlier(date):
        @classmethod
        def today(cls):
            return date(2020, 1, 1)

    monkeypatch.setattr("feltalgo.tables.dates.date", Earlier)
    message = refusal(beside_decimals(["14-06-30"]), day_first=True)
    assert "century" in message
    assert "four-digit years" in message
    assert "four-digit" not in refusal(beside_decimals(["14-06-67"]))


def linear(target):
    return {
        "model_definition": {"model_type": "sklearn", "model_name": "LinearRegression"},
        "target_column": target,
    }


@pytest.fixture
def sites():
    months = np.random.default_rng(0).integers(1, 13, (2, 40))
    return [pd.DataFrame({"x": held / 2, "month": held}) for held in months]


def test_a_padded_target_names_the_flag(sites):
    padded = [site.assign(month=site.month.map("{:02d}".format)) for site in sites]
    with pytest.raises(TableError, match=r"padded.*numbers=\['month'\]"):
        feltalgo.run(linear("month"), padded, progress=None)
    model = feltalgo.run(linear("month"), padded, read=ReadOptions(numbers=["month"]), progress=None)
    assert model.predict(pd.DataFrame({"x": [3.5]})) == pytest.approx([7])
    with pytest.raises(TableError, match="without --text"):
        feltalgo.run(linear("month"), sites, read=ReadOptions(text=["month"]), progress=None)
    with pytest.raises(TableError, match="Choose another, or for a target"):
        feltalgo.run(linear("month"), [site.assign(month="May") for site in sites], progress=None)


@pytest.mark.parametrize("advice", [{"gaps": ["None"]}, {"gaps_in": {"x": ["None"]}}, {"numbers": ["x"]}])
def test_numbers_that_are_all_none_at_one_site(sites, saved, advice):
    def paths(word):
        return [saved(site.to_csv(index=False)) for site in (sites[0], sites[1].assign(x=word))]

    expected = feltalgo.run(linear("month"), paths(""), progress=None)
    model = feltalgo.run(linear("month"), paths("None"), read=ReadOptions(**advice), progress=None)
    assert model.predict(sites[0][["x"]]) == pytest.approx(expected.predict(sites[0][["x"]]))
    with pytest.raises(TableError, match=r"numbers=\['x'\].*gaps=\['None'\]"):
        feltalgo.evaluate(model, paths("None"), progress=None)
    scores = feltalgo.evaluate(model, paths("None"), read=ReadOptions(**advice), progress=None)
    assert scores["rmse"] == pytest.approx(feltalgo.evaluate(model, paths(""), progress=None)["rmse"])


def test_a_policy_takes_its_keys_as_hex():
    aggregator, analyst = PublicKey(b"a" * 32), PublicKey(b"b" * 32)
    policy = feltalgo.Policy(aggregation_key=aggregator.hex, analyst_key=analyst.hex)
    assert policy == feltalgo.Policy(aggregation_key=aggregator, analyst_key=analyst)
    with pytest.raises(FeltError, match="Use two keys"):
        feltalgo.Policy(aggregation_key=aggregator.hex, analyst_key=aggregator)
    for wrong in ("agg.pub", "", aggregator.raw, 5):
        with pytest.raises(FeltError, match=r"analyst_key must be .* 64 hex digits"):
            feltalgo.Policy(single_dataset=True, analyst_key=wrong)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("powers", [[1, 1, 2, 4, 8, 16], [2**n for n in range(14)]])
def test_a_series_that_doubles_has_no_row_of_totals(read, refusal, powers, step):
    content = "a,b\n" + "".join(f"{power},{3 * power}\n" for power in powers[::step])
    assert read(content)["a"] == powers[::step]
    labelled = "name,a\n" + "".join(f"row {n},{power}\n" for n, power in enumerate(powers))
    assert "totals" in refusal(labelled + f"All rows,{sum(powers)}\n")
