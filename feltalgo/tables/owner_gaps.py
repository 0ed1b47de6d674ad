"""The values that a table's owner declares to be gaps, such as -999."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from feltalgo.errors import TableError, quoted
from feltalgo.tables import values
from feltalgo.tables.names import column_key
from feltalgo.tables.source import Source, positions


def by_column(
    source: Source, for_all: Sequence[Any], by_name: Mapping[str, Any] | None
) -> dict[str, list[str]]:
    """What the owner lists for each column, by its position. A column with nothing listed is left out."""
    columns = positions(source.width)
    keys = [column_key(name) for name in source.header or [f"x{column}" for column in columns]]
    found = {column: [*for_all] for column in columns if for_all}
    for name, listed in (by_name or {}).items():
        named = [column for column, key in zip(columns, keys, strict=True) if key == column_key(name)]
        if not named:
            raise TableError(
                f"The table has no column {quoted(name)}. Check the name in its reading options."
            )
        for column in named:
            found.setdefault(column, []).extend(listed)
    return found


def blank_columns(cells: pl.DataFrame, gaps: Mapping[str, Collection[str]]) -> pl.DataFrame:
    return pl.DataFrame([blank(one, gaps[one.name]) if gaps.get(one.name) else one for one in cells])


def blank(cells: pl.Series, gaps: Collection[str]) -> pl.Series:
    """`cells` with null for each of `gaps`. A number is the same gap with or without decimal zeros."""
    if values.is_opaque(cells):
        return cells
    if cells.dtype.is_numeric():
        # A Float32 holds -99.9 only roughly, so the gap is rounded in the same way.
        dtype = cells.dtype if cells.dtype.is_float() else pl.Float64
        numbers = pl.Series([*gaps]).str.strip_chars().cast(dtype, strict=False).drop_nulls()
        is_listed = cells.cast(dtype).is_in(numbers.implode())
    else:
        spellings = [spelling for gap in gaps for spelling in _spellings(gap)]
        text = values.as_text(cells, ()) if values.is_dated(cells) else cells.cast(pl.String)
        is_listed = text.str.strip_chars().is_in(spellings)
    return cells.to_frame().select(pl.when(~is_listed).then(pl.first())).to_series()


def _spellings(gap: str) -> list[str]:
    gap = gap.strip()
    whole = re.fullmatch(r"(-?\d+)(?:[.,]0{1,2})?", gap)
    if not whole:
        return [gap]
    # Three zeros may be thousands. Such a cell is compared once it has been read as a number.
    return [whole[1] + zeros for zeros in ("", ".0", ".00", ",0", ",00")]
