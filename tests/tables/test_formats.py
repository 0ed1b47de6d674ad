import gzip
import io
import os
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from feltalgo.errors import TableError
from feltalgo.tables import open_table, typed
from tests.tables.reading import columns

EXPECTED = {
    "count": [1, None, 3],
    "size": [0.1234567890123, 1e-12, None],
    "town": ["Oslo", None, "São Paulo"],
    "paid": [1, 0, None],
    "day": [1, None, 18262.5],
    "none": [None] * 3,
}
KINDS = ["number", "number", "text", "boolean", "date", "empty"]


def frame():
    return pd.DataFrame(
        {
            "count": pd.array([1, None, 3], dtype="Int64"),
            "size": EXPECTED["size"],
            "town": pd.Categorical([" Oslo", None, "São Paulo"]),
            "paid": pd.array([True, False, None]),
            "day": pd.to_datetime(["1970-01-02 00:00", None, "2020-01-01 12:00"]),
            "none": [None] * 3,
        },
        index=[7, 3, 5],
    )


def written(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


@pytest.mark.parametrize("before", [b"", b"someone else's header"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("method", ["to_csv", "to_parquet", "to_excel"])
def test_every_format_gives_the_same_values(saved, method, pack, before):
    path = saved(before + pack(written(getattr(frame(), method))))
    table = open_table(path, offset=len(before))
    assert [table.kind(name) for name in table.names] == KINDS
    assert columns(path, offset=len(before)) == EXPECTED


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f,
        lambda f: f.astype(object),
        lambda f: f.astype("string"),
        lambda f: f.astype({name: "category" for name, kind in zip(f, KINDS, strict=True) if kind == "text"}),
        lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.assign(day=f["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda f: f.assign(day=f["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").astype(object)),
        pl.from_pandas,
        lambda f: pl.from_pandas(f).lazy(),
    ],
)
def test_every_frame_gives_the_same_values(change):
    table = open_table(change(frame()))
    assert [table.kind(name) for name in table.names] == KINDS
    assert columns(change(frame())) == EXPECTED


def test_pandas_needs_no_pyarrow_and_names_need_no_polars():
    program = """
import sys
sys.modules["pyarrow"] = None
from feltalgo.tables import ReadOptions, column_key
import feltalgo.cli.reading
assert "polars" not in sys.modules and "numpy" not in sys.modules
import pandas as pd
from feltalgo.tables import open_table
frame = pd.DataFrame({"a": pd.array([1, None]), "b": ["x", "y"], "c": pd.Categorical(["u", None])})
frame["d"] = pd.to_datetime(["1970-01-02T01:00+01:00", None])
print(next(open_table(frame).frames("abcd")).rows())
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert run.stdout == "[(1.0, 'x', 'u', 1.0), (None, 'y', None, None)]\n"


def test_arrays_and_rows_have_no_header():
    numbers = np.array([[1, 2], [3, np.nan]], dtype=np.float32)
    for source in (numbers, pd.DataFrame(numbers), numbers.tolist()):
        assert not open_table(source).has_header
        assert columns(source) == {"x0": [1, 3], "x1": [2, None]}
    rows = [[1, "a", date(1970, 1, 3), Decimal("1.5")], [2.5, pd.NA, pd.NaT, None]]
    assert columns(rows) == {"x0": [1, 2.5], "x1": ["a", None], "x2": [2, None], "x3": [1.5, None]}


@pytest.mark.parametrize("source", [[[1, 2], [3]], [1, 2], np.zeros((2, 2, 2)), None, [], np.zeros((0, 2))])
def test_what_is_no_table(source):
    with pytest.raises(TableError):
        open_table(source)


def test_ids_keep_their_digits():
    ids = pd.DataFrame({"a": pd.array([2**62 + 1, None]), "b": [7.0, 1e15], "c": [2**70, 1]})
    expected = {"a": [str(2**62 + 1), None], "b": ["7", "1000000000000000"], "c": [str(2**70), "1"]}
    assert columns(ids, text=("a", "b", "c")) == expected


def test_unusual_types(saved):
    cells = {"a": [Decimal("1.5")], "b": [datetime(1970, 1, 2) - datetime(1970, 1, 1)], "c": [["SECRET"]]}
    table = open_table(saved(written(pl.DataFrame(cells).write_parquet)))
    assert next(table.frames("ab")).row(0) == (1.5, 1)
    with pytest.raises(TableError, match="'c' holds lists"):
        table.frames("c")


def test_names_that_polars_takes_for_patterns(saved):
    cells = pd.DataFrame({"*": [1.0], "^a.*$": ["x"], "0": [2.0]})
    for source in (cells, saved(written(cells.to_parquet)), saved(cells.to_csv(index=False))):
        assert columns(source, header=True) == {"*": [1], "^a.*$": ["x"], "0": [2]}


def test_such_names_with_an_empty_row(read):
    assert read("*,^a$\n1,x\n,\n2,\n,x\n", header=True) == {"*": [1, 2, None], "^a$": ["x", None, "x"]}


def test_a_plain_csv_file_imports_no_other_format(saved):
    program = """
import sys
from feltalgo.tables import open_table
table = open_table(sys.argv[1])
list(table.frames(table.names))
print(*sys.modules)
"""
    path = saved("a,b,c\n" + "".join(f"{n % 7},x,{n % 3}.5\n" for n in range(50)))
    run = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, check=True)
    imported = {name.split(".")[2] for name in run.stdout.split() if name.startswith("feltalgo.tables.")}
    assert imported == {
        "codes",
        "delimited",
        "header",
        "names",
        "options",
        "screen",
        "source",
        "table",
        "values",
    }


def test_a_long_parquet_file_comes_in_order(saved, small_blocks, monkeypatch):
    monkeypatch.setattr(typed, "SLICE_BYTES", 10_000)
    numbers = np.arange(5000.0)
    assert columns(saved(written(pl.DataFrame({"a": numbers}).write_parquet)))["a"] == numbers.tolist()
    numbers[4000] = np.inf
    with pytest.raises(TableError, match="row 4001: the cell is infinite"):
        columns(saved(written(pl.DataFrame({"a": numbers}).write_parquet, row_group_size=700)))


def test_the_digest_of_a_frame_is_of_its_content():
    assert open_table(frame()).digest() == open_table(frame().copy()).digest()
    others = [frame().assign(size=1.0), frame().assign(town="x"), frame().rename(columns={"day": "d"})]
    assert len({open_table(other).digest() for other in [frame(), *others]}) == 4


def test_files_cut_short(refusal):
    assert "Parquet" in refusal(written(frame().to_parquet)[:-20])
    assert "xlsx" in refusal(written(frame().to_excel)[:-20])


def test_a_sheet_with_a_title_and_a_margin(read, refusal):
    rows = [[], [None, "Results"], [], [None, "a", "id"], [None, 1.234, "007"], [], [None, "2", "x"]]
    assert read(workbook(data=rows), text=("id",), decimal=",") == {"a": [1.234, 2], "id": ["007", "x"]}
    assert "'a', row 8" in refusal(workbook(data=[*rows, [None, "SECRET", "x"]]))
    assert read(workbook(data=[[1, 5], [2, 7]])) == {"x0": [1, 2], "x1": [5, 7]}


def test_the_owner_chooses_among_sheets(read, refusal):
    first, second = [["a", "b"], [1, 2]], [["a", "b"], [3, 4]]
    assert read(workbook(notes=[["About"], ["us"]], data=first, blank=[])) == {"a": [1], "b": [2]}
    assert "--sheet" in refusal(workbook(SECRET=first, other=second))
    assert read(workbook(one=first, two=second), sheet="Two") == {"a": [3], "b": [4]}
    assert "no sheet 'three'" in refusal(workbook(one=first), sheet="three")


def test_a_sheet_with_a_far_cell_is_refused(refusal):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    assert "20,000,000 cells" in refusal(written(book.save))


def test_xlsx_names_its_extra(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    assert ".[xlsx]" in refusal(workbook(data=[[1]]))


def test_prediction_keeps_empty_rows():
    for rows in ([[1, 2], [None, None], [3, 4]], [[None, None]]):
        table = open_table(rows, keep_empty_rows=True)
        assert [list(row) for row in next(table.frames(table.names)).rows()] == rows


def test_masked_cells_are_gaps():
    assert columns(np.ma.masked_equal([[1, -9], [3, 4]], -9)) == {"x0": [1, 3], "x1": [None, 4]}


def test_a_panic_in_a_library_shows_no_cell(refusal, monkeypatch, capfd):
    def panic(*_, **__):
        os.write(2, b"SECRET")
        raise pl.exceptions.PanicException("SECRET")

    monkeypatch.setattr(pl, "scan_parquet", panic)
    assert "damaged" in refusal(written(frame().to_parquet))
    os.write(2, b"later")
    assert capfd.readouterr().err == "later"
