"""Gaps, words and codes, which must be the same in every format."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from feltalgo.errors import TableError
from feltalgo.tables import ColumnError, open_table
from tests.tables.reading import columns


@pytest.fixture(params=["to_csv", "to_parquet", "to_excel", "frame"])
def stored(request, saved):
    def store(**cells):
        frame = pd.DataFrame(cells).assign(n=1.5)
        if request.param == "frame":
            return frame
        buffer = io.BytesIO()
        getattr(frame, request.param)(buffer, index=False)
        return saved(buffer.getvalue())

    return store


def test_none_among_words_is_a_level(stored):
    found = columns(stored(pain=["None", "Mild", None], dose=["1", "None", "2"]))
    assert (found["pain"], found["dose"]) == (["None", "Mild", None], [1, None, 2])


def test_a_model_says_which_words_are_levels(read):
    content = "n,land\n1,NA\n2,None\n3,DE\n4,\n"
    assert read(content)["land"] == [None, "None", "DE", None]
    assert read(content, force={"words": {"Land": ["NA", ""]}})["land"] == ["NA", "None", "DE", None]
    assert read(content, force={"is_version_1": True})["land"] == [None, None, "DE", None]


def test_an_owner_says_which_words_are_levels(read, small_blocks):
    found = read("n,land,other\n" + "NA,NA,NA\n1,DE,x\n" * 500, not_gaps_in={"land": ["NA"]})
    assert found == {"n": [None, 1] * 500, "land": ["NA", "DE"] * 500, "other": [None, "x"] * 500}
    assert read("n,land\n1,NA\n2,NA\n", not_gaps=["NA"])["land"] == ["NA", "NA"]


def test_an_owner_says_which_values_are_gaps(stored):
    table = stored(a=[-999, 5, 9], b=[-999.0, 0.5, 9], c=["-999.0", "x", "9a"], d=["missing", "missing", "1"])
    found = columns(table, gaps=[-999, "missing"], gaps_in={"A": [9]}, header=True)
    expected = [[None, 5, None], [None, 0.5, 9], [None, "x", "9a"], [None, None, 1]]
    assert [found[name] for name in "abcd"] == expected
    with pytest.raises(TableError, match="no column 'typo'"):
        columns(table, gaps_in={"typo": [9]}, header=True)


@pytest.mark.parametrize(
    ("cells", "gap", "expected"),
    [
        (["-999,000", "1,5"], "-999", [None, 1.5]),
        (["-99,9", "1,5"], "-99,9", [None, 1.5]),
        (["-99,9", "1,5"], "-99.9", [None, 1.5]),
        (["1,000", "1,000.5", "1"], "1", [1000, 1000.5, None]),
        (["1900-01-01", "1970-01-02"], "1900-01-01", [None, 1]),
    ],
)
def test_a_gap_however_it_is_written(read, small_blocks, cells, gap, expected):
    content = "n;v\n" + "".join(f"1;{cell}\n" for cell in cells * 300)
    assert read(content, gaps_in={"v": [gap]}, header=True)["v"] == expected * 300


def test_a_gap_in_narrow_floats_and_stored_dates():
    frame = pl.DataFrame({"a": np.float32([-99.9, 1]), "b": np.array(["1970-01-02", "1900-01-01"], "M8[us]")})
    assert columns(frame, gaps=[-99.9, "1900-01-01"]) == {"a": [None, 1], "b": [1, None]}


def test_a_leading_zero_makes_a_code_even_if_it_comes_late(stored):
    cells = ["10001"] * 1200 + ["02134"]
    assert columns(stored(zip=cells))["zip"] == cells


def test_the_owner_says_that_padded_numbers_are_numbers(stored):
    assert columns(stored(hour=["09", "10"]), numbers=["hour"])["hour"] == [9, 10]


def test_a_code_far_down_is_never_a_number_in_silence(read, refusal, small_blocks):
    cells = ["10001"] * 3000 + ["02134"]
    assert columns(pl.DataFrame({"zip": cells}))["zip"] == cells
    content = "zip\n" + "\n".join(cells)
    assert "line 3002" in refusal(content)
    assert read(content, text=["zip"])["zip"] == cells
    assert read(content, numbers=["zip"])["zip"][-1] == 2134
    assert read(content.replace("02134", "2134"))["zip"][-1] == 2134


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("250.1 250.10 401.9", True), ("250 250.0 401.9", True), ("1 1.0 0", False), ("2.5 2.5 3.10", False)],
)
def test_two_spellings_of_a_number(saved, cells, expected):
    assert open_table(saved("\n".join(["v", *cells.split()]))).spells_a_number_twice("v") is expected


@pytest.mark.parametrize(
    "rows", ["Bad\n1,1\n2,2\n3,SECRET", "Bad\n1,01/02/2020", "Bad\n1,13/02/67", "Bad,bad\n1,2,3"]
)
def test_a_fault_of_one_column_names_it_and_spares_the_others(saved, rows):
    table = open_table(saved("a," + rows))
    assert table.names == ("a", "Bad")
    assert next(table.frames(["a"]))["a"][0] == 1
    with pytest.raises(ColumnError) as caught:
        list(table.frames(["a", "BAD"]))
    assert caught.value.column == "Bad"
    assert str(type(caught.value)("again")) == "again"
