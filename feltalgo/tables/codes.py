"""Columns of digits that are codes, such as postcodes and diagnoses, and no numbers.

A sample is looked at in plain Python, which for so few cells is much quicker than polars.
"""

import re
from collections.abc import Iterable

import polars as pl

_LEADING_ZERO = r"(?m)^ *0[0-9][0-9.]* *$"


def shows_code(sample: list[str]) -> bool:
    """Whether a cell has a leading zero, which no number is written with."""
    return re.search(_LEADING_ZERO, "\n".join(sample)) is not None


def first_code(cells: pl.Series) -> int | None:
    """The first row that has a leading zero."""
    rows = cells.cast(pl.String).str.contains(_LEADING_ZERO).arg_true()
    return rows[0] if len(rows) else None


def fixed_width(sample: list[str]) -> int:
    """How many digits each cell has, if all have equally many, from 2 to 18. Otherwise 0."""
    width = len(sample[0]) if sample else 0
    return (
        width if 2 <= width <= 18 and all(len(cell) == width and cell.isdecimal() for cell in sample) else 0
    )


def has_fewer_digits(numbers: pl.Series, width: int) -> bool:
    return (numbers < 10.0 ** (width - 1)).any()


def spell_a_number_twice(sample: Iterable[str]) -> bool:
    """Whether two cells differ only in trailing zeros. Among whole numbers, 1 and 1.0 are one value."""
    spellings = {cell for cell in sample if re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell)}
    numbers = set(map(float, spellings))
    return len(numbers) < len(spellings) and not all(number.is_integer() for number in numbers)
