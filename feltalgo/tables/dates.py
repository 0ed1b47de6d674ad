"""Dates and times, as days since 1970-01-01 UTC. A time with no zone is taken as UTC."""

import re

import polars as pl

_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTHS = [name[:3] for name in _NAMES]
_MONTH = "|".join(_NAMES + MONTHS)
_YEAR = "(?:[0-9]{4}|[0-9]{2})"
# Each group is named for the field that it holds. Of `first` and `second`, one is the day and one the month.
PATTERN = (
    "(?i)^(?:"
    f"(?P<Y>[0-9]{{4}})[-/.](?P<m>0?[1-9]|1[0-2])[-/.](?P<d>{_DAY})"
    f"|(?:(?P<first>{_DAY})[-/.](?P<second>{_DAY})[-/.]"
    f"|(?P<d_>{_DAY})[-/. ]+(?P<B>{_MONTH})[-/., ]+"
    f"|(?P<B_>{_MONTH})[-/. ]+(?P<d__>{_DAY})[-/., ]+)(?P<year>{_YEAR}))"
    "(?:(?:T|,? +)(?P<hour>[0-9]{1,2}):(?P<M>[0-9]{2})(?::(?P<seconds>[0-9]{2}(?:[.][0-9]+)?))?"
    "(?: ?(?P<p>[AP]M))?(?: ?(?:UTC|GMT|(?P<zone>Z|[-+][0-9]{2}(?::?[0-9]{2})?)))?)?$"
)
_DAY_AND_MONTH = rf"^\s*({_DAY})[-/.]({_DAY})[-/.]"
_YEAR_1000 = -354_285


def days(moments: pl.Series) -> pl.Series:
    # numpy divides exactly; polars multiplies by the reciprocal, so that midnight may miss the whole number.
    microseconds = moments.dt.epoch("us").to_numpy()
    return pl.Series(moments.name, microseconds / 86_400e6, nan_to_null=True)


def parse_like_first(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """The cells that are written like the first one, as days. The others are null."""
    match = re.match(PATTERN, cells[0])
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
    parsed = days(cells.str.to_datetime(layout, time_unit="us", strict=False))
    return parsed.set((parsed < _YEAR_1000).fill_null(False), None)  # %Y also takes "24", as the year 24.


def needs_order(cells: pl.Series) -> bool:
    return cells.str.contains(_DAY_AND_MONTH).any()


def orders(cells: pl.Series) -> set[bool | None]:
    """What the cells show: True for day first, False for month first, None if one can be read both ways."""
    parts = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int8)
    first, second = parts.get_columns()
    shown = {True: first > 12, False: second > 12, None: first != second}
    return {order for order, found in shown.items() if found.any()}
