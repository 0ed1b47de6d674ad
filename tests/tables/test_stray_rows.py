import gzip
import io
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feltalgo.errors import TableError
from feltalgo.tables import open_table, source
from tests.tables.reading import columns

HEADER = "id,x,y\n"


def body(count, start=0):
    return "".join(f"P{n},{n % 5 + 1},{n % 7 + 1}\n" for n in range(start, start + count))


def sums(count, start=0):
    rows = range(start, start + count)
    return f"{sum(n % 5 + 1 for n in rows)},{sum(n % 7 + 1 for n in rows)}"


@pytest.mark.parametrize("count", [12, 2000])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("footer", "skip"),
    [
        ("Total,{sums}\n", 1),
        ("\nGrand total:,,3.5\n,,\n", 1),
        (",{sums}\n", 1),
        ("Everyone,{sums}\n", 1),
        ("Sum,{sums}\nMean,3,4\n\nSource: us\n", 3),
        (",,\nSECRET registry,,\nExported:,,\n", 2),
        ("Source: SECRET,,\n", 1),
        ("(12 rows)\n", 1),
        ("\nSECRET\n", 1),
        ("\nMade by us, for you, with care, in haste\n", 1),
    ],
)
def test_a_footer_is_refused_with_the_flag_that_skips_it(
    read, refusal, small_blocks, count, pack, footer, skip
):
    content = pack((HEADER + body(count) + footer.format(sums=sums(count))).encode())
    message = refusal(content)
    assert f"--skip-footer {skip} " in message
    assert re.search(rf"(?i)line ({count + 2}|{count + 3})\b", message)
    assert read(content, skip_footer=skip) == read(HEADER + body(count))


@pytest.mark.parametrize("count", [3, 2000])
def test_prose_below_a_blank_line_is_skipped(read, small_blocks, count):
    table = HEADER + body(count)
    assert read(table + "\nSource: registry export\n* Under 5 not shown\n") == read(table)


@pytest.mark.parametrize("method", ["to_parquet", "to_excel", None])
def test_totals_in_other_formats(saved, small_blocks, method):
    table = pd.read_csv(io.StringIO(HEADER + body(300) + f",{sums(300)}\n"))
    if method:
        buffer = io.BytesIO()
        getattr(table, method)(buffer, index=False)
        table = saved(buffer.getvalue())
    with pytest.raises(TableError, match=r"totals.*--skip-footer 1"):
        columns(table)
    assert len(columns(table, skip_footer=1)["x"]) == 300
    assert len(columns(table, keep_rows=True)["x"]) == 301


def test_totals_on_top_and_between_groups(read, refusal):
    plain = read(HEADER + body(12))
    on_top = HEADER + f"World,{sums(12)}\n" + body(12)
    assert "--drop-line 2 " in refusal(on_top)
    assert read(on_top, drop_lines=[2]) == plain
    grouped = (
        HEADER + body(6) + f"A Total,{sums(6)}\n" + body(6, 6) + f"B Total,{sums(6, 6)}\nTotal,{sums(12)}\n"
    )
    assert "--drop-line 8 --drop-line 15 --drop-line 16 " in refusal(grouped)
    assert read(grouped, drop_lines=[8, 15, 16]) == plain


def test_a_label_among_numbers_is_a_fault_of_the_row_and_not_of_the_column(saved, small_blocks):
    table = open_table(saved("x,y\n" + "1,2\n" * 2000 + "Total,4000\n"))
    for name in table.names:
        with pytest.raises(TableError, match="Line 2002 looks like a row of totals"):
            list(table.frames([name]))


@pytest.mark.parametrize(
    "content",
    [
        "kind,x\n" + "Partial,3\nTotal,5\n" * 10,
        "rating,x\n" + "Good,3\nPoor,5\n" * 10 + "Average,4\n",
        HEADER + body(12) + "Total recall,2,3\n",
        HEADER + body(12) + "P12,9999,9999\n",
        HEADER + body(12) + "Mary Smith,,\n",
        "x,y\n1,1\n2,2\n3,3\n",
    ],
)
def test_rows_that_only_resemble_totals_or_notes_are_data(read, content):
    assert len(read(content)["x"]) == content.count("\n") - 1


def test_prediction_answers_for_a_row_of_totals(saved):
    table = open_table(saved(HEADER + body(12) + f"Total,{sums(12)}\n"), keep_empty_rows=True)
    assert next(table.frames(["x"])).height == 13


@pytest.mark.parametrize("count", [5, 2000])
@pytest.mark.parametrize("name", ["id", "y"])
def test_a_repeated_header(saved, read, refusal, small_blocks, count, name):
    content = HEADER + body(count) + "\ufeff" + HEADER + body(5, count)
    with pytest.raises(TableError, match=f"Line {count + 2} repeats the header.*--skip-repeated-headers"):
        list(open_table(saved(content)).frames([name]))
    assert read(content, skip_repeated_headers=True) == read(HEADER + body(count + 5))


def test_a_header_that_is_repeated_in_another_order(refusal):
    content = HEADER + body(300) + "id,y,x\n" + body(5)
    assert "another order" in refusal(content, skip_repeated_headers=True)


def test_a_repeated_first_row_of_data_is_no_header(saved):
    assert not open_table(saved("red,small\nblue,large\nred,small\ngreen,tiny\n")).has_header


def test_the_owner_drops_a_short_row(read, refusal):
    content = HEADER + body(4) + "P9,SECRET\n" + body(4, 4)
    assert "--drop-line 6 " in refusal(content)
    assert read(content, drop_lines=[6]) == read(HEADER + body(8))
    assert "too long" in refusal(content, skip_footer=9)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 10_000),
    height=st.integers(8, 400),
    width=st.integers(1, 4),
    block_bytes=st.sampled_from([2048, 1 << 20]),
)
def test_random_rows_are_all_read_and_their_sum_never_is(seed, height, width, block_bytes):
    numbers = np.random.default_rng(seed).lognormal(size=(height, width)).round(2) + 0.01
    with mock.patch.object(source, "BLOCK_BYTES", block_bytes):
        assert columns(numbers)["x0"] == numbers[:, 0].tolist()
        with pytest.raises(TableError, match=f"Row {height + 1} looks like a row of totals"):
            columns(np.vstack([numbers, numbers.sum(axis=0)]))
