"""However a program writes its ids, the matched rows are those of a merge on the true ids, or there is a refusal."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feltalgo
from feltalgo.vertical.ids import Spelling, check_spellings, respelt
from tests.support import run
from tests.vertical.tables import job

NUMBERS = [*range(1, 31), *range(50_000, 1_550_000, 50_000), 1_234_567, 12_000_000]


def as_r_writes(number):
    mantissa, exponent = f"{number:.14e}".split("e")
    return min(str(number), f"{mantissa.rstrip('0').rstrip('.')}e{exponent}", key=len)


def as_single(number):
    return float(np.float32(number))


SPELLINGS = {
    "R": as_r_writes,
    "R with a decimal comma": lambda number: as_r_writes(number).replace(".", ","),
    "a float": lambda number: f"{number}.0",
    "two decimals": lambda number: f"{number}.00",
    "numpy": lambda number: f"{number:.18e}",
    "Java": lambda number: f"{number}.0" if number < 10**7 else "1.2E7",
    "thousands": lambda number: f"{number:,}",
    "a bare exponent": lambda number: "1e5" if number == 100_000 else str(number),
}


def stored(table, form, folder):
    if form == "frame":
        return table
    path = folder / f"{table.columns[1]}.{form}"
    getattr(pl.DataFrame(table.to_dict("list")), f"write_{form}")(path)
    return path


def pair(left_ids, right_ids, form="frame", folder=None):
    """The target is twice the feature, so the slope shows whether each row met its own."""
    x = np.random.default_rng(0).normal(size=len(left_ids))
    left, right = pd.DataFrame({"id": left_ids, "x": x}), pd.DataFrame({"id": right_ids, "y": 2 * x})
    return [stored(left, form, folder), stored(right[::-1], form, folder)]


def assert_all_match(sites, n_rows):
    model = run(job("LinearRegression", "y"), sites)
    assert model.report_["n_rows"] == n_rows and model.coef_ == pytest.approx([2])


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("spelling", [*SPELLINGS.values(), float], ids=[*SPELLINGS, "stored as floats"])
def test_a_whole_number_matches_in_any_spelling(spelling, form, tmp_path):
    assert_all_match(pair(list(map(spelling, NUMBERS)), NUMBERS, form, tmp_path), len(NUMBERS))


@given(st.lists(st.tuples(st.integers(1, 9999), st.integers(0, 10)), min_size=1, max_size=20), st.data())
def test_respelling_gives_the_plain_digits(factors, data):
    numbers = [digits * 10**zeros for digits, zeros in factors]
    spelling = SPELLINGS[data.draw(st.sampled_from(["R", "a float", "numpy", "thousands"]))]
    assert respelt(pl.Series(map(spelling, numbers)), "id").to_list() == list(map(str, numbers))


def test_codes_stay_as_they_are():
    codes = ["1e5", "3E10", "a7f", "007", "7", "250.1", "250.10", "1.2.0", "0e12"]
    assert respelt(pl.Series(codes), "id").to_list() == codes


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
@pytest.mark.parametrize(
    ("first", "spelling"),
    [
        (10**11, "{:.5E}".format),
        (10**6, "{:g}".format),
        (10**17, float),
        (7 * 10**15 + 1, float),
        (10**8, as_single),
    ],
    ids=["a spreadsheet", "printf", "floats", "floats of 16 digits", "singles"],
)
def test_ids_that_lost_digits_are_refused(first, spelling, form, tmp_path):
    numbers = [first + k * (first // 81) for k in range(40)]
    with pytest.raises(feltalgo.FeltError, match="'id' has ids in exponent form or as floats"):
        run(job("Ridge", "y"), pair(list(map(spelling, numbers)), numbers, form, tmp_path))
    assert_all_match(pair(list(map(str, numbers)), numbers, form, tmp_path), 40)


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("other", [int, float, "{:02}".format], ids=["numbers", "floats", "fewer zeros"])
def test_leading_zeros_that_one_site_lacks_are_refused(other, form, tmp_path):
    numbers = range(7, 300, 3)
    padded = [f"{number:03}" for number in numbers]
    with pytest.raises(feltalgo.FeltError, match="column 'id' with zeros to 3 digits"):
        run(job("Ridge", "y"), pair(padded, list(map(other, numbers)), form, tmp_path))
    assert_all_match(pair(padded, padded, form, tmp_path), len(padded))


def test_a_code_with_zeros_is_another_person_than_the_number():
    ids = [*map(str, range(1, 20)), "007", "012"]
    assert_all_match(pair(ids, ids), len(ids))


def test_a_site_of_the_first_release_is_not_matched_with_respelt_ids():
    written = pl.Series(["7.0", "1e+05"])
    check_spellings([Spelling.of("id", written[:1], respelt(written[:1], "id"))], n_sites=2)
    with pytest.raises(feltalgo.FeltError, match="one image"):
        check_spellings([Spelling.of("id", written, respelt(written, "id"))], n_sites=2)


def test_among_many_ids_spaces_accents_and_gaps_are_still_read(tmp_path):
    ids = [f"p{number}" for number in range(3000)]
    assert_all_match(pair([*ids, " a\u00a0", "e\u0301"], [*ids, "a", "\u00e9"], "csv", tmp_path), 3002)
    with pytest.raises(feltalgo.FeltError, match="empty id"):
        run(job("Ridge", "y"), pair([*ids, "NA"], [*ids, "a"], "csv", tmp_path))


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_long_ids_that_a_float_holds_exactly_match(form, tmp_path):
    numbers = [10**15 + 7 * k for k in range(40)]
    assert_all_match(pair(list(map(float, numbers)), numbers, form, tmp_path), 40)


def test_a_parquet_column_of_singles_is_refused_once_it_rounds(tmp_path):
    numbers = [10**8 + 1001 * k for k in range(40)]
    left, right = pair(numbers, numbers)
    pl.DataFrame(left.to_dict("list")).cast({"id": pl.Float32}).write_parquet(tmp_path / "left.parquet")
    with pytest.raises(feltalgo.FeltError, match="lost their last digits"):
        run(job("Ridge", "y"), [tmp_path / "left.parquet", right])
