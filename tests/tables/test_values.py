import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feltalgo.errors import TableError
from feltalgo.tables import ReadOptions, open_table
from tests.tables.reading import columns


def table_of(cells, separator=","):
    return f"n{separator}v\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))


def days(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp() / 86400


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", " 2 ", "+3.", ".5", "1e3", "0", "0.5"], "number", [1, 2, 3, 0.5, 1000, 0, 0.5]),
        (["1", "?", "-", "none", "NAN", "#DIV/0!", "N/A"], "number", [1, *[None] * 6]),
        (["1,234.5", "2,000", "1 000", "1'000"], "number", [1234.5, 2000, 1000, 1000]),
        (["1.234,5", "2.000", "0,125"], "number", [1234.5, 2000, 0.125]),
        (["$5", "-$1,200.50", "($3)", "\u22124"], "number", [5, -1200.5, -3, -4]),
        (["$900", "$1,037"], "number", [900, 1037]),
        (["£1,037", "(£2,000)"], "number", [1037, -2000]),
        (["1", "0", "1.0", "Yes", "n"], "number", [1, 0, 1, 1, 0]),
        (["True", "None", "False"], "boolean", [1, None, 0]),
        (["None", "", "NA"], "text", ["None", None, None]),
        (["None", "2020-01-02"], "date", [None, days(2020, 1, 2)]),
        (["10001", "02134", "NA"], "text", ["10001", "02134", None]),
        (["401.9", "038.9"], "text", ["401.9", "038.9"]),
        (
            ["03JAN2023", "3jan2023", "03JAN23", "03MAY2023"],
            "date",
            [days(2023, 1, 3)] * 3 + [days(2023, 5, 3)],
        ),
        (
            ["03JAN2023:06:00:00", "03JAN23:06:00:00.000", "03jan2023 06:00:00"],
            "date",
            [days(2023, 1, 3, 6)] * 3,
        ),
        (["1,200.50", "12.50-", "3", "\uff11\uff12\uff0e\uff15"], "number", [1200.5, -12.5, 3, 12.5]),
        (["12.5%", "7 %"], "number", [0.125, 0.07]),
        (["True", "FALSE", "", "true"], "boolean", [1, 0, None, 1]),
        (["yes", "no"], "text", ["yes", "no"]),
        (["true", "false", "unsure"], "text", ["true", "false", "unsure"]),
        (["a", "None", " NA ", "none", "-", "e\u0301"], "text", ["a", "None", None, "none", "-", "é"]),
        (["1.2.3", "10.0.0.1", "x"], "text", ["1.2.3", "10.0.0.1", "x"]),
        (["", "NA", "?"], "empty", [None] * 3),
        (["2020-01-02", "2020/1/3 12:00", ""], "date", [days(2020, 1, 2), days(2020, 1, 3, 12), None]),
        (["1970-01-02T06:00:00.0Z", "1970-01-02 08:00:00+02:00", "1970-01-02 06:00 UTC"], "date", [1.25] * 3),
        (["01/02/2020", "13/02/2020", "1/2/20"], "date", [days(2020, 2, d) for d in (1, 13, 1)]),
        (["01/02/2020", "1/13/2020 3:00 PM"], "date", [days(2020, 1, 2), days(2020, 1, 13, 15)]),
        (["5 March 2021", "Mar 5, 2021", "05-MAR-21"], "date", [days(2021, 3, 5)] * 3),
        (["01.01.2020", "02.02.2020"], "date", [days(2020, 1, 1), days(2020, 2, 2)]),
    ],
)
def test_what_cells_mean(saved, cells, kind, values):
    path = saved(table_of(cells))
    assert open_table(path, ReadOptions(header=True)).kind("v") == kind
    assert columns(path, header=True)["v"] == values


def test_the_owner_settles_the_decimal_mark(read, refusal):
    for content in (table_of(["1,234", "2"]), table_of(["1.234", "2"], ";")):
        assert "--decimal" in refusal(content)
    assert read(table_of(["1,234"]), decimal=",")["v"] == [1.234]
    assert read(table_of(["1,234"]), decimal=".")["v"] == [1234]
    assert read(table_of(["1.234"], ";"), decimal=",")["v"] == [1234]
    assert read(table_of(["1.234"]))["v"] == [1.234]


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b;c\n1,234;2,5;1.234\n") == {"a": [1.234], "b": [2.5], "c": [1234]}
    assert read('a,b\n"1,234",2.5\n') == {"a": [1234], "b": [2.5]}
    assert read('a,b\n1.234,"2,5"\n') == {"a": [1.234], "b": [2.5]}


@pytest.mark.parametrize(("late", "separator"), [("1.6", ","), ("1,6", ";"), ("1.6", ";")])
def test_a_late_decimal_in_whole_numbers(read, small_blocks, late, separator):
    assert read(table_of(["1"] * 3000 + [late], separator))["v"][-1] == 1.6


def test_a_late_thousands_point_among_decimal_commas(read, small_blocks):
    assert read(table_of(["1,5"] * 3000 + ["1.234"], ";"))["v"][-2:] == [1.5, 1234]


def test_money_is_in_doubt_where_it_may_be_continental(refusal):
    assert "--decimal" in refusal(table_of(["1,037 €"]))
    assert "--decimal" in refusal(table_of(["$1,037"], ";"))


def test_yes_and_no_are_numbers_only_where_those_are_1_and_0(read, refusal):
    assert read(table_of(["Yes", "N", "", "y"]), force={"numbers": ["v"]})["v"] == [1, 0, None, 1]
    assert "line 4" in refusal(table_of(["5.2", "7", "N"]))


def test_a_two_digit_year_still_to_come_is_in_doubt(read, refusal):
    content = table_of(["20/03/89", "20/03/67", "20/03/05"])
    assert re.search("line 3.*century.*--latest-year", refusal(content))
    assert read(content, latest_year=2020)["v"] == [days(year, 3, 20) for year in (1989, 1967, 2005)]
    assert read(content, latest_year=2090)["v"] == [days(year, 3, 20) for year in (2089, 2067, 2005)]
    assert read(table_of(["31/12/20 23:00 -01:00"]), latest_year=2020, day_first=True)["v"] == [
        days(2021, 1, 1)
    ]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    latest=st.integers(1950, 2150),
    ages=st.lists(st.integers(0, 99), min_size=1, max_size=5),
    layout=st.sampled_from(["%d/%m/%y", "%d%b%y", "%d%b%y:%H:%M:%S", "%b %d, %y"]),
)
def test_two_digit_years_fall_in_the_century_up_to_the_latest(latest, ages, layout):
    rows = [[datetime(latest - age, 3, 1).strftime(layout)] for age in ages]
    expected = [days(latest - age, 3, 1) for age in ages]
    assert columns(rows, day_first=True, latest_year=latest)["x0"] == expected


def test_two_currencies_are_refused(refusal):
    assert "line 3" in refusal(table_of(["$5", "€5"]))


def test_the_owner_or_a_late_date_settles_day_and_month(read, refusal, small_blocks):
    cells = ["01/02/2020"] * 1500
    assert "--day-first or --month-first" in refusal(table_of(cells))
    assert read(table_of(cells), day_first=False)["v"][0] == days(2020, 1, 2)
    assert read(table_of([*cells, "13/02/2020"]))["v"][0] == days(2020, 2, 1)
    assert "line 3" in refusal(table_of(["13/02/2020", "02/13/2020"]))
    assert "line 3" in refusal(table_of(["2020-02-13", "2020-02-30"]))


def test_a_late_date_in_another_layout_is_not_guessed(refusal, small_blocks):
    assert "line 1502" in refusal(table_of(["2020-01-02"] * 1500 + ["01/02/2020"]))


def test_a_column_is_empty_only_if_all_of_it_is(saved, small_blocks):
    table = open_table(saved("a,b,c\n" + "1,,\n" * 3000 + "1,x,\n"))
    assert [table.kind(name) for name in "abc"] == ["number", "text", "empty"]


def test_a_dirty_column_does_no_harm_until_it_is_read(saved):
    table = open_table(saved("a,b,c\n1,2,01/02/2020\n2,SECRET,03/04/2020\n3,4,\n"))
    assert (table.kind("b"), table.kind("c")) == ("number", "date")
    assert next(table.frames(["a"]))["a"].to_list() == [1, 2, 3]
    with pytest.raises(TableError, match=r"'b', line 3.*--text"):
        list(table.frames(["b"]))


def test_kinds_can_be_forced(read, refusal):
    content = "id,flag,when\n00123456789012345678901,true,\n2,false,\n"
    ids = ["00123456789012345678901", "2"]
    assert read(content, text=(" ID",))["id"] == ids
    forced = read(content, force={"text": ["id"], "numbers": ["flag"], "dates": ["when"]})
    assert forced == {"id": ids, "flag": [1, 0], "when": [None, None]}
    assert "line 2" in refusal("a,b\n1,SECRET\n", force={"numbers": ["b"]})
    assert "no column 'typo'" in refusal(content, text=("typo",))


def test_columns_come_as_asked_and_every_time(saved, small_blocks):
    table = open_table(saved("a,B\n" + "".join(f"{n},x\n" for n in range(3000))))
    for _ in range(2):
        frames = list(table.frames(["b", "a"]))
        assert len(frames) > 1
        assert [row for frame in frames for row in frame.rows()] == [("x", n) for n in range(3000)]
        assert frames[0].columns == ["b", "a"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    moments=st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=5),
    layouts=st.lists(
        st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M", "%d.%m.%Y", "%B %d, %Y %I:%M:%S %p"]),
        min_size=5,
        max_size=5,
    ),
)
def test_dates_in_mixed_layouts_are_read_as_python_reads_them(moments, layouts):
    cells = [moment.strftime(layout) for moment, layout in zip(moments, layouts, strict=False)]
    expected = [
        datetime.strptime(cell, layout).replace(tzinfo=UTC).timestamp() / 86400
        for cell, layout in zip(cells, layouts, strict=False)
    ]
    assert columns([[cell] for cell in cells], day_first=True)["x0"] == pytest.approx(expected, abs=1e-9)
