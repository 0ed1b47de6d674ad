"""What a cell means: a gap, a number, a boolean, a date or text."""

import math
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import polars as pl

Kind = Literal["number", "boolean", "date", "text", "empty"]

# The spellings of a gap that pandas.read_csv knows.
GAPS = {
    *("", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}
TEXT_GAPS = GAPS - {"None"}  # Among words, "None" is an answer.
# Gaps, in any letter case, except in text, where "-" or "none" may be a category.
MARKS = {
    *map(str.lower, GAPS),
    *("?", ".", "-", "--", "\u2013", "\u2014", "n.a.", "nat", r"\n"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # In xlsx, these cells are empty too.
}

_MANY_TEXTS = 1000
_SPACES = " \u00a0\u202f"
CURRENCY = "[$€£¥₹]"
GROUPING = {".": f"[,'\u2019{_SPACES}]", ",": f"[.'\u2019{_SPACES}]"}
_DIGITS = {
    mark: f"(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    "(?:[eE][-+]?[0-9]+)?"
    for mark, group in GROUPING.items()
}
_SIGNS = f"[-+\u2212]?(?:{CURRENCY}[{_SPACES}]?-?)?"
WRITTEN = {
    mark: f"^(?:{_SIGNS}{digits}(?:[{_SPACES}]?(?:%|{CURRENCY}))?|[(]{CURRENCY}?{digits}[)])$"
    for mark, digits in _DIGITS.items()
}
_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_SHORT_MONTHS = [name[:3] for name in _MONTHS]
_MONTH = "|".join(_MONTHS + _SHORT_MONTHS)
# Each group is named for the field that it holds. Of `first` and `second`, one is the day and one the month.
DATE = (
    "(?i)^(?:"
    f"(?P<Y>[0-9]{{4}})[-/.](?P<m>0?[1-9]|1[0-2])[-/.](?P<d>{_DAY})"
    f"|(?:(?P<first>{_DAY})[-/.](?P<second>{_DAY})[-/.]"
    f"|(?P<d_>{_DAY})[-/. ]*(?P<B>{_MONTH})[-/., ]*"
    f"|(?P<B_>{_MONTH})[-/. ]+(?P<d__>{_DAY})[-/., ]+)(?P<year>[0-9]{{4}}|[0-9]{{2}}))"
    "(?:(?:[T:]|,? +)(?P<hour>[0-9]{1,2}):(?P<M>[0-9]{2})(?::(?P<seconds>[0-9]{2}(?:[.][0-9]+)?))?"
    "(?: ?(?P<p>[AP]M))?(?: ?(?:UTC|GMT|(?P<zone>Z|[-+][0-9]{2}(?::?[0-9]{2})?)))?)?$"
)
DAY_AND_MONTH = rf"^\s*({_DAY})[-/.]({_DAY})[-/.]"
_PATTERNS: dict[Kind, str] = {
    "number": f"{WRITTEN['.']}|{WRITTEN[',']}|^[-+]?(?i:inf|infinity)$",
    "boolean": "(?i)^(?:true|false)$",
    "date": DATE,
}
_TRUTHS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
_ANSWERS = _TRUTHS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0}


@dataclass(frozen=True)
class Reading:
    """How one column's cells are read."""

    kind: Kind
    marks: str = "."  # The decimal marks that it may have. With two, a cell must not depend on the choice.
    currency: str = ""
    doubts_point: bool = False  # Whether the point in money such as €1.253 may mark thousands.
    day_first: bool | None = None
    latest_year: int | None = None
    is_flag: bool = False  # Whether yes and no mean 1 and 0. Among measurements, "N" could mean anything.
    code_width: int = 0  # How many digits its first cells all have, if a later one may show them to be codes.
    gaps: Collection[str] = ()  # In text.


def kind_of_cell(cell: str) -> Kind:
    lower = cell.lower()
    if lower in MARKS:
        return "empty"
    # The next two tests spare most tables the time that the patterns take to compile.
    if lower.removeprefix("-").replace(".", "", 1).isdecimal():
        return "number"
    if lower[0].isalpha() and not lower.startswith(("true", "false", *_SHORT_MONTHS)):
        return "text"
    return next((kind for kind, pattern in _PATTERNS.items() if re.match(pattern, cell)), "text")


def kind_of_column(sample: pl.Series) -> Kind:
    """The kind of at least half of `sample`, which has no gaps."""
    if sample.is_empty():
        return "empty"
    if is_opaque(sample):
        return "text"
    if sample.dtype == pl.Boolean:
        return "boolean"
    if sample.dtype != pl.String:
        return "date" if is_dated(sample) else "number"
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


def is_flag(sample: list[str]) -> bool:
    """Whether a column has no number but 0 and 1."""
    return all(cell in _ANSWERS or re.fullmatch(r"[01][.,]0*|\D*", cell) for cell in sample)


def is_gap(cells: pl.Series, text_gaps: Collection[str] | None = None) -> pl.Series:
    """A column of text has just its `text_gaps`. Any other has all the MARKS."""
    if cells.dtype == pl.String:
        cell = pl.first().str.strip_chars()
        is_listed = cell.is_in([*text_gaps]) if text_gaps else cell.str.to_lowercase().is_in([*MARKS])
        return cells.to_frame().select(is_listed.fill_null(True)).to_series()
    return cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()


def as_text(cells: pl.Series, gaps: Collection[str]) -> pl.Series:
    text = cells.cast(pl.String)
    if cells.dtype.is_float():  # A gap turns a frame's whole numbers into floats.
        text = text.str.strip_suffix(".0")
    elif is_dated(cells):
        text = text.str.replace(r"( 00:00:00)?[.]0+$", "")
    # Most text is a few categories, so each is tidied once.
    found = text.drop_nulls().unique()
    if len(found) > _MANY_TEXTS:  # Such as ids. Visible ASCII is tidy already, and is quickly passed over.
        found = found.filter(found.str.contains("[^!-~]") | found.is_in([*gaps]))
    changes = {cell: tidy for cell in found.to_list() if (tidy := _tidy(cell, gaps)) != cell}
    return text.replace([*changes], pl.Series([*changes.values()], dtype=pl.String)) if changes else text


def _tidy(cell: str, gaps: Collection[str]) -> str | None:
    cell = unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\r\n", "\n").strip()
    return None if cell in gaps else cell


def as_floats(cells: pl.Series, reading: Reading) -> tuple[pl.Series, int | None]:
    """The cells as Float64, and the first row, if any, that is neither a gap nor of the column's kind."""
    if cells.dtype == pl.Float64 and math.isfinite(cells.sum()):
        return cells, None
    if is_dated(cells):
        cells = cells.cast(pl.String)
    if reading.kind == "boolean" and cells.dtype == pl.String:
        values, steps = _booleans(cells, reading), [_booleans]
    else:
        values, steps = _plain_numbers(cells, reading), [_plain_numbers, _booleans, _written_numbers]
        if not math.isfinite(values.sum()):
            values = values.set(~values.is_finite().fill_null(True), None)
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
        found = step(cells.gather(rows).cast(pl.String).str.strip_chars(), reading)
        values.scatter(rows, found)
        rows = rows.filter(~found.is_finite().fill_null(False))
    return values, rows[0] if len(rows) else None


def _plain_numbers(cells: pl.Series, reading: Reading) -> pl.Series:
    """The cells that hold a bare number with the first decimal mark, as nearly all do. The others are null."""
    if cells.dtype == pl.String and reading.marks[0] == ",":
        cells = cells.str.replace(".", "x", literal=True)  # A point may mark thousands, so it must not parse.
        if reading.marks == ",":
            cells = cells.str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _booleans(cells: pl.Series, reading: Reading) -> pl.Series:
    meanings = _ANSWERS if reading.is_flag else _TRUTHS
    return cells.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Float64)


def _written_numbers(cells: pl.Series, reading: Reading) -> pl.Series:
    from feltalgo.tables import written

    return written.parse(cells, reading)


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
