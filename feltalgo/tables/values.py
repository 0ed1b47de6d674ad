"""What a cell means: a gap, a number, a boolean, a date or text."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import polars as pl

from feltalgo.tables import dates

Kind = Literal["number", "boolean", "date", "text", "empty"]

# Gaps in any column: the spellings that pandas.read_csv knows.
GAPS = {
    *("", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}
# Gaps, in any letter case, except in text, where "-" or "none" may be a category.
MARKS = {
    *map(str.lower, GAPS),
    *("?", ".", "-", "--", "\u2013", "\u2014", "n.a.", "nat", r"\n"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # In xlsx, these cells are empty too.
}

_SPACES = " \u00a0\u202f"
_CURRENCY = "[$€£¥₹]"
_GROUPING = {".": f"[,'\u2019{_SPACES}]", ",": f"[.'\u2019{_SPACES}]"}
_DIGITS = {
    mark: f"(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    "(?:[eE][-+]?[0-9]+)?"
    for mark, group in _GROUPING.items()
}
_SIGNS = f"[-+\u2212]?(?:{_CURRENCY}[{_SPACES}]?-?)?"
_WRITTEN = {
    mark: f"^(?:{_SIGNS}{digits}(?:[{_SPACES}]?(?:%|{_CURRENCY}))?|[(]{_CURRENCY}?{digits}[)])$"
    for mark, digits in _DIGITS.items()
}
_PATTERNS: dict[Kind, str] = {
    "number": f"{_WRITTEN['.']}|{_WRITTEN[',']}|^[-+]?(?i:inf|infinity)$",
    "boolean": "(?i)^(?:true|false)$",
    "date": dates.PATTERN,
}


@dataclass(frozen=True)
class Reading:
    """How one column's cells are read."""

    kind: Kind
    marks: str = "."  # The decimal marks that it may have. With two, a cell must not depend on the choice.
    currency: str = ""
    day_first: bool | None = None


def kind_of_cell(cell: str) -> Kind:
    lower = cell.lower()
    if lower in MARKS:
        return "empty"
    # The next two tests spare most tables the time that the patterns take to compile.
    if lower.removeprefix("-").replace(".", "", 1).isdecimal():
        return "number"
    if lower[0].isalpha() and not lower.startswith(("true", "false", *dates.MONTHS)):
        return "text"
    return next((kind for kind, pattern in _PATTERNS.items() if re.match(pattern, cell)), "text")


def kind_of_column(sample: pl.Series) -> Kind:
    """The kind of at least half of `sample`, which has no gaps."""
    if sample.is_empty():
        return "empty"
    if is_opaque(sample):
        return "text"
    if sample.dtype != pl.String:
        return "boolean" if sample.dtype == pl.Boolean else "date" if is_dated(sample) else "number"
    if not sample.cast(pl.Float64, strict=False).has_nulls():
        return "number"
    for kind, pattern in _PATTERNS.items():
        matches = sample.str.contains(pattern)
        # Next to "true" and "false", "unsure" is a third answer and no slip.
        if matches.all() if kind == "boolean" else 2 * matches.sum() >= len(sample):
            return kind
    return "text"


def is_dated(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.Date | pl.Datetime)


def is_opaque(cells: pl.Series) -> bool:
    return cells.dtype.is_nested() or cells.dtype == pl.Binary


def decimal_marks(sample: pl.Series) -> str:
    """The decimal marks that the cells prove: 1,5 and 1.234,5 prove the comma, and 1,234 proves nothing."""
    point, comma = (sample.str.contains(_WRITTEN[mark]) for mark in ".,")
    return "." * (point & ~comma).any() + "," * (comma & ~point).any()


def currency(sample: pl.Series) -> str:
    return str(sample.str.extract(f"({_CURRENCY})").drop_nulls().first() or "")


def is_gap(cells: pl.Series, *, in_text: bool = False) -> pl.Series:
    if cells.dtype == pl.String:
        cell = pl.first().str.strip_chars()
        is_listed = cell.is_in([*GAPS]) if in_text else cell.str.to_lowercase().is_in([*MARKS])
        return cells.to_frame().select(is_listed.fill_null(True)).to_series()
    return cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()


def as_text(cells: pl.Series, *, has_nulls: bool = False) -> pl.Series:
    """Where the format `has_nulls` of its own, a word such as "None" is a word and no gap."""
    text = cells.cast(pl.String)
    if cells.dtype.is_float():  # A gap turns a frame's whole numbers into floats.
        text = text.str.strip_suffix(".0")
    elif is_dated(cells):
        text = text.str.replace(r"( 00:00:00)?[.]0+$", "")
    # Most text is a few categories, so each is tidied once.
    gaps, found = {""} if has_nulls else GAPS, text.drop_nulls().unique().to_list()
    changes = {cell: tidy for cell in found if (tidy := _tidy(cell, gaps)) != cell}
    return text.replace([*changes], pl.Series([*changes.values()], dtype=pl.String)) if changes else text


def _tidy(cell: str, gaps: set[str]) -> str | None:
    cell = unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\r\n", "\n").strip()
    return None if cell in gaps else cell


def as_floats(cells: pl.Series, reading: Reading) -> tuple[pl.Series, int | None]:
    """The cells as Float64, and the first row, if any, that is neither a gap nor of the column's kind."""
    if reading.kind != "date" and cells.dtype == pl.Float64 and math.isfinite(cells.sum()):
        return cells, None
    if reading.kind == "date" and is_dated(cells):
        return dates.days(cells), None
    if is_dated(cells) or reading.kind == "date":
        cells = cells.cast(pl.String)
    steps: list[Callable[[pl.Series], pl.Series]]
    if reading.kind == "date":  # Each step takes the dates of one layout.
        values = cells.clear(len(cells)).cast(pl.Float64)
        steps = [lambda rest: dates.parse_like_first(rest, reading.day_first)] * 32
    elif reading.kind == "boolean" and cells.dtype == pl.String:
        values, steps = _booleans(cells), [_booleans]
    else:
        values = _plain_numbers(cells, reading.marks)
        if not math.isfinite(values.sum()):
            values = values.set(~values.is_finite().fill_null(True), None)
        steps = [partial(_plain_numbers, marks=reading.marks), _booleans, partial(_written_numbers, reading)]
    if values.null_count() == cells.null_count():
        return values, None
    rows = values.is_null().arg_true()
    unread = cells.gather(rows).unique()
    if len(unread) < 8 and {*unread} <= {None, *GAPS}:  # Far quicker than the steps, and as common as gaps.
        return values, None
    rows = rows.filter(~is_gap(cells.gather(rows)))
    for step in steps:
        if rows.is_empty():
            break
        found = step(cells.gather(rows).cast(pl.String).str.strip_chars())
        values.scatter(rows, found)
        rows = rows.filter(~found.is_finite().fill_null(False))
    return values, rows[0] if len(rows) else None


def _plain_numbers(cells: pl.Series, marks: str) -> pl.Series:
    """The cells that hold a bare number with the first of `marks`, as nearly all do. The others are null."""
    if cells.dtype == pl.String and marks[0] == ",":
        cell = pl.first().str.replace(".", "x", literal=True)
        cells = (
            cells.to_frame()
            .select(cell.str.replace(",", ".", literal=True) if marks == "," else cell)
            .to_series()
        )
    return cells.cast(pl.Float64, strict=False)


def _booleans(cells: pl.Series) -> pl.Series:
    meanings = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
    return cells.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Float64)


def _written_numbers(reading: Reading, cells: pl.Series) -> pl.Series:
    """Numbers as a spreadsheet shows them: 1,234.50, 12%, $5, (5)."""
    cell = pl.first()
    bare = cell.str.replace("^[(\u2212]", "-").str.replace_all(f"[)%{reading.currency}]", "")
    choices = [
        pl.when(cell.str.contains(_WRITTEN[mark])).then(
            bare.str.replace_all(_GROUPING[mark], "").str.replace(",", ".", literal=True)
        )
        for mark in reading.marks
    ]
    digits = pl.when((choices[0] == choices[-1]).fill_null(True)).then(pl.coalesce(choices))
    scaled = pl.when(cell.str.ends_with("%")).then(digits + "e-2").otherwise(digits)
    return cells.to_frame().select(scaled.cast(pl.Float64, strict=False)).to_series()


def first_values(cells: pl.Series, count: int) -> pl.Series:
    """The first `count` cells that are not gaps, trimmed."""
    cells = cells.drop_nulls()
    head = cells.head(count)
    if cells.dtype == pl.String:
        numbers = head.cast(pl.Float64, strict=False)
        if not numbers.has_nulls() and math.isfinite(numbers.sum()):
            return head
        cells = cells.str.strip_chars()
    return cells.filter(~is_gap(cells)).head(count)
