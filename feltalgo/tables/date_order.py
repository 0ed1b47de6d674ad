"""Which of the day, the month and the year stands first in a column of dates."""

from collections.abc import Callable, Iterable
from datetime import date

import polars as pl

from feltalgo.tables import faults
from feltalgo.tables.dates import with_year_first
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.values import DAY_AND_MONTH

_SHORT_FIRST_PART = r"^\s*[0-9]{1,2}[-/.][0-9]"


def settle(
    name: str,
    sample: pl.Series,
    blocks: Callable[[], Iterable[pl.Series]],
    options: ReadOptions,
    is_version_1: bool,
) -> bool | None:
    """Whether the day is first, or None if the column needs no order. An order that is in doubt is refused."""
    if options.day_first is not None or not sample.str.contains(DAY_AND_MONTH).any():
        return options.day_first
    if not is_version_1 and _may_be_year_first(blocks()):
        raise faults.year_may_be_first(name, _flags_that_fit(sample), options)
    day_first = _is_day_first(blocks())
    if day_first is None:
        raise faults.no_order(name, options)
    return day_first


def _may_be_year_first(blocks: Iterable[pl.Series]) -> bool:
    """Whether every date that starts with one or two digits could start with its year."""
    for block in blocks:
        cells = block.filter(block.str.contains(_SHORT_FIRST_PART))
        days = with_year_first(cells)
        if days.has_nulls():
            return False
        # With slashes or points the year is seldom first, so a year still to come rules that out.
        is_to_come = days.dt.year() > date.today().year
        if (is_to_come & cells.str.contains(r"^\s*[0-9]+[/.]")).any():
            return False
    return True


def _flags_that_fit(sample: pl.Series) -> list[str]:
    """The orders with the year last in which these dates could be read."""
    first, _ = _first_two_parts(sample.filter(sample.str.contains(_SHORT_FIRST_PART)))
    if first.has_nulls():
        return []
    return ["--day-first"] if (first > 12).any() else ["--day-first", "--month-first"]


def _first_two_parts(cells: pl.Series) -> list[pl.Series]:
    return cells.str.extract_groups(DAY_AND_MONTH).struct.unnest().cast(pl.Int8).get_columns()


def _is_day_first(blocks: Iterable[pl.Series]) -> bool | None:
    """The order that a column's first telling date shows. None if its dates can be read both ways."""
    order_matters = False
    for cells in blocks:
        first, second = _first_two_parts(cells)
        if (first > 12).any():
            return True
        if (second > 12).any():
            return False
        order_matters = order_matters or (first != second).any()
    return None if order_matters else True
