"""One sheet of an xlsx workbook, as the text that a CSV file of it would hold. It is read whole."""

import math
import re
import zipfile
from typing import IO, Any

import polars as pl

from feltalgo.errors import TableError, quoted
from feltalgo.tables import binary, faults, header, source, typed
from feltalgo.tables.names import column_key
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.source import File, Source

MAX_UNPACKED_BYTES = 512 << 20
MAX_CELLS = 20_000_000
MAX_LISTED = 30


def read(file: File, options: ReadOptions) -> Source:
    try:
        import fastexcel
    except ImportError:
        raise TableError(
            "Reading xlsx needs the extra: `pip install '.[xlsx]'` in feltalgo's clone. Or save it as CSV."
        ) from None
    with (
        source.refusing("The file is a zip archive but no sound xlsx workbook. Unpack it, or save it again."),
        binary.muted(),
        binary.whole(file) as content,
    ):
        _check_size(content)
        content.seek(0)
        book = fastexcel.read_excel(content.read())
        sheet = _sheet(book, options)
        shown, exact = (
            book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float")
        )
    columns = source.positions(shown.width)
    skip = options.skip_lines or 0
    cells = pl.DataFrame(
        {c: _text(a, b, options.decimal) for c, a, b in zip(columns, shown, exact, strict=True)}
    ).slice(skip)
    head = cells.head(header.HEAD_ROWS).rows()
    names, first, _ = header.find([[(cell or "").strip() for cell in row] for row in head], options)
    return typed.in_memory(names, cells.slice(first), skip + first + 1)


def _check_size(content: IO[bytes]) -> None:
    """A sheet takes memory for the whole rectangle around its cells."""
    with zipfile.ZipFile(content) as archive:
        is_large = sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES
        for name in archive.namelist():
            if "worksheets/" in name:
                with archive.open(name) as member:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
                if corner:
                    width = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1]))
                    is_large |= width * int(corner[2]) > MAX_CELLS
    if is_large:
        raise TableError(
            f"The workbook unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB, or a sheet spans more than "
            f"{MAX_CELLS:,} cells. Save the table as CSV or Parquet."
        )


def _sheet(book: Any, options: ReadOptions) -> str:
    names: list[str] = book.sheet_names
    if options.sheet is not None:
        for name in names:
            if column_key(name) == column_key(options.sheet):
                return name
        raise _choose_sheet(f"The workbook has no sheet {quoted(options.sheet)}.", names, options)
    if len(names) == 1:
        return names[0]
    sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
    shapes = {sheet.name: (sheet.height, sheet.width) for sheet in sheets if sheet.visible == "visible"}
    largest = max(shapes, key=lambda name: math.prod(shapes[name]))
    # Beside the largest sheet, one that is a single row or column is notes.
    tables = [name for name, shape in shapes.items() if name == largest or min(shape) > 1]
    if len(tables) > 1:
        raise _choose_sheet("The workbook has several tables.", tables, options)
    return largest


def _choose_sheet(fault: str, names: list[str], options: ReadOptions) -> TableError:
    """A sheet may be named after a person, so a job's log lists none."""
    if not options.is_local:
        return TableError(f"{fault} To choose one, {options.advice('--sheet NAME')}")
    listed = ", ".join(map(quoted, names[:MAX_LISTED]))
    if len(names) > MAX_LISTED:
        listed += " and more"
    advice = options.advice(*(faults.flag("--sheet", name) for name in names[:3]))
    return TableError(f"{fault} Its sheets are {listed}. To choose one, {advice}")


def _text(shown: pl.Series, exact: pl.Series, decimal: str | None) -> pl.Series:
    """As text, fastexcel rounds numbers to nine decimals; as floats, it loses text and leading zeros."""
    rounded = shown.cast(pl.Float64, strict=False)
    text = exact.cast(pl.String).zip_with((rounded != exact).fill_null(False), shown)
    if decimal == ",":
        text = text.str.replace(".", ",", literal=True).zip_with(rounded.is_not_null(), text)
    # It also gives a time of day a date, and a date a time.
    return text.str.replace(r"^1899-12-31 |^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
