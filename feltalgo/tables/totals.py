"""Finds rows of totals, by their label or by their arithmetic. It never decides to leave one out."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from feltalgo.tables import screen, values, written
from feltalgo.tables.values import Reading

_ONLY = r"(?i)\W*(?:{})\s*(?:[(].*[)])?\W*"
_ONLY_TOTAL = re.compile(_ONLY.format(screen.TOTAL_WORDS))
_ONLY_SUMMARY = re.compile(_ONLY.format(screen.SUMMARY_WORDS))
_TOLERANCE = 1e-3  # A sheet shows rounded numbers, and adds the exact ones.


def find(
    cells: pl.DataFrame, edges: list[int], usual_mark: str, whole_table: Callable[[], Iterator[pl.DataFrame]]
) -> list[int]:
    """The rows of totals among `cells`, which are text and have no blank row.

    `edges` are the rows of `cells` that start or end the table. `whole_table` gives the cells of every block,
    and is called only for a row that looks like their sum.
    """
    readings = [_reading(column, usual_mark) for column in cells]
    numbers = _numbers(cells, readings)
    is_labelled = cells.select(pl.any_horizontal(pl.all().str.contains(screen.TOTAL_LABEL))).to_series()
    labelled = is_labelled.arg_true().to_list()
    found = set(_subtotals(numbers, labelled))
    for edge in edges:
        # Totals, means and the like may follow one another.
        step = 1 if edge == 0 else -1
        row = edge
        while 0 <= row < cells.height and (row in found or _has_lone_label(cells, row)):
            found.add(row)
            row += step
        if edge not in found and _may_be_sum(numbers, edge):
            sums = sum(np.nansum(_numbers(block, readings), axis=0) for block in whole_table())
            if _is_sum_of_all(numbers, edge, sums - numbers[edge], is_labelled=edge in labelled):
                found.add(edge)
    return sorted(found)


def _reading(column: pl.Series, usual_mark: str) -> Reading | None:
    """How a column of numbers is read, well enough to add it. None for any other column."""
    sample = values.first_values(column, 200)
    if values.kind_of_column(sample) != "number":
        return None
    proved = written.proved_marks(sample)
    return Reading("number", proved if len(proved) == 1 else usual_mark, written.currency(sample))


def _numbers(cells: pl.DataFrame, readings: list[Reading | None]) -> np.ndarray:
    """The cells as a matrix, with NaN for all that is no number."""
    numbers = np.full(cells.shape, np.nan)
    for position, reading in enumerate(readings):
        if reading is not None:
            numbers[:, position] = values.as_floats(cells.to_series(position), reading)[0].to_numpy()
    return np.where(np.abs(numbers) < 1e300, numbers, np.nan)


def _has_lone_label(cells: pl.DataFrame, row: int) -> bool:
    """Whether a cell says just "Total" or the like, and that is no level of its column."""
    for column in cells:
        cell = column[row]
        if not cell or len(column) < 3 or (column == cell).sum() > 1:
            continue
        if _ONLY_TOTAL.fullmatch(cell):
            return True
        # Among other levels, "Average" may be a rare rating. Among ids or numbers it is not.
        if _ONLY_SUMMARY.fullmatch(cell) and (column.is_unique().all() or _reading(column, ".")):
            return True
    return False


def _subtotals(numbers: np.ndarray, labelled: list[int]) -> list[int]:
    """The labelled rows that add up the group above, the group below, or all rows without a label."""
    plain = np.delete(numbers, labelled, axis=0)
    plain_sums, plain_counts = np.nansum(plain, axis=0), _count_addends(plain)
    groups = [numbers[start + 1 : end] for start, end in pairwise([-1, *labelled, len(numbers)])]
    found = []
    for row, (above, below) in zip(labelled, pairwise(groups), strict=True):
        candidates = [(np.nansum(group, axis=0), _count_addends(group)) for group in (above, below)]
        for sums, counts in [*candidates, (plain_sums, plain_counts)]:
            if screen.holds_for_half(_equal(numbers[row], sums) & (counts >= 2), numbers[row]):
                found.append(row)
                break
    # Where "total" is a common word, such as a kind of surgery, a few rows add up by chance.
    return found if 2 * len(found) >= len(labelled) else []


def _may_be_sum(numbers: np.ndarray, row: int) -> bool:
    return screen.holds_for_half(
        screen.outweighs(numbers[row], np.delete(numbers, row, axis=0)), numbers[row]
    )


def _is_sum_of_all(numbers: np.ndarray, row: int, sums: np.ndarray, *, is_labelled: bool) -> bool:
    """With no label, it takes more than chance would give: two sums of four numbers, or one of eight."""
    others = np.delete(numbers, row, axis=0)
    counts = _count_addends(others)
    is_sum = _equal(numbers[row], sums) & screen.outweighs(numbers[row], others)
    if not screen.holds_for_half(is_sum, numbers[row]):
        return False
    telling = counts[is_sum & ~_keeps_doubling(numbers[row], others)]
    return bool(is_labelled or np.count_nonzero(telling >= 4) >= 2 or (telling >= 8).any())


def _keeps_doubling(row: np.ndarray, others: np.ndarray) -> np.ndarray:
    """In which columns `row` ends a series such as 1, 1, 2, 4, 8, where each number is the sum of the smaller."""
    holds_fraction = [_equal(others, row / divisor).any(axis=0) for divisor in (2, 4, 8)]
    return np.all(holds_fraction, axis=0)


def _count_addends(numbers: np.ndarray) -> np.ndarray:
    return np.count_nonzero(np.nan_to_num(numbers), axis=0)


def _equal(row: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return np.isclose(row, sums, rtol=_TOLERANCE, atol=0) & (row != 0)
