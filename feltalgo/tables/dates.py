"""Dates and times, as days since 1970-01-01 UTC. A time with no zone is taken as UTC."""

import re
from datetime import date

import polars as pl

from feltalgo.tables.values import DATE, Reading, is_dated, is_gap

MAX_LAYOUTS = 32
_YEAR_1000 = -354_285


def as_days(cells: pl.Series, reading: Reading) -> tuple[pl.Series, int | None]:
    """The cells as Float64, and the first row, if any, that is neither a gap nor a date."""
    if is_dated(cells):
        return _days(cells), None
    cells = cells.cast(pl.String).str.strip_chars()
    days = cells.clear(len(cells)).cast(pl.Float64)
    rows = (~is_gap(cells)).arg_true()
    for _ in range(MAX_LAYOUTS):
        if rows.is_empty():
            break
        found = parse_like_first(cells.gather(rows), reading.day_first, reading.latest_year)
        if found[0] is None:
            break
        days.scatter(rows, found)
        rows = rows.filter(found.is_null())
    return days, rows[0] if len(rows) else None


def _days(moments: pl.Series) -> pl.Series:
    # numpy divides exactly; polars multiplies by the reciprocal, so that midnight may miss the whole number.
    microseconds = moments.dt.epoch("us").to_numpy()
    return pl.Series(moments.name, microseconds / 86_400e6, nan_to_null=True)


def parse_like_first(cells: pl.Series, day_first: bool | None, latest_year: int | None) -> pl.Series:
    """The cells that are written like the first one, as days. The others are null."""
    match = re.match(DATE, cells[0])
    if not match or (match["first"] and day_first is None):
        return cells.clear(len(cells)).cast(pl.Float64)
    codes = {
        "first": "%d" if day_first else "%m",
        "second": "%m" if day_first else "%d",
        "year": "%y" if len(match["year"] or "") == 2 else "%Y",
        "hour": "%I" if match["p"] else "%H",
        "seconds": "%S%.f",
        "zone": "%#z",
    }
    layout = match.string
    for field in sorted((f for f, text in match.groupdict().items() if text), key=match.start, reverse=True):
        layout = layout[: match.start(field)] + codes.get(field, f"%{field[0]}") + layout[match.end(field) :]
    moments = cells.str.to_datetime(layout, time_unit="us", strict=False)
    if codes["year"] == "%y":
        years = moments.dt.year()
        if match["zone"]:  # Near New Year, the year in UTC is not the one that is written.
            written = cells.str.extract(DATE, match.re.groupindex["year"]).cast(pl.Int32)
            years += (written - years + 50) % 100 - 50
        moments = _in_century(moments, years, latest_year)
    days = _days(moments)
    return days.set((days < _YEAR_1000).fill_null(False), None)  # %Y also takes "24", as the year 24.


def _in_century(moments: pl.Series, years: pl.Series, latest_year: int | None) -> pl.Series:
    """%y gives 1969 to 2068. Unless the owner has settled it, a year still to come is in doubt, and null."""
    if latest_year is None:
        return moments.set((years > date.today().year).fill_null(False), None)
    shift = (latest_year - years) // 100 * 100
    return moments.dt.offset_by(shift.cast(pl.String) + "y")


def with_year_first(cells: pl.Series) -> pl.Series:
    """The dates that cells such as 14-06-30 are if they start with the year. The others are null."""
    parts = cells.str.extract(r"^\s*([0-9]{2}[-/.][0-9]{1,2}[-/.][0-9]{1,2})(?:[^0-9]|$)")
    return parts.str.replace_all("[/.]", "-").str.to_date("%y-%m-%d", strict=False)
