"""Tables whose columns come with a type: Parquet files, data frames, arrays and lists of rows."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from feltalgo.tables import binary, source, values
from feltalgo.tables.source import Block, Declared, File, Loader, Source

SLICE_BYTES = 16 << 20
TAIL_ROWS = 128  # Fewer rows than this join the block before, so that a footer is seen with its table.
_BAD_PARQUET = "The Parquet file is damaged, cut short or encrypted. Save or copy it again."


def open_object(table: Any) -> tuple[Source, Callable[[], bytes]]:
    """A frame, an array or a list of rows, and what computes its digest."""
    names, cells = from_object(table)
    return replace(in_memory(names, cells), declared=declared(table)), partial(digest, names, cells)


def parquet(file: File) -> Source:
    with source.refusing(_BAD_PARQUET), binary.muted(), binary.whole(file) as content:
        scan = pl.scan_parquet(content)  # polars keeps a descriptor of its own.
        names, dtypes = scan.collect_schema().names(), scan.collect_schema().dtypes()
        height = scan.select(pl.len()).collect().item()
    columns = source.positions(len(names))
    scan = scan.rename(dict(zip(names, columns, strict=True)))
    # polars maps all the pages of the columns that it is reading, so it gets a few at a time.
    parts = [scan.select(part.tolist()) for part in np.array_split(columns, 6) if len(part)]

    def loaders() -> Iterator[Loader]:
        # A row group may not fit in memory, and polars' own batches hold several. Each slice reads its row
        # group's pages again, so slices are as large as memory allows, going by the one before.
        start, count, size = 0, 1024, SLICE_BYTES * min(1 + len(columns) // 128, 4)
        while start < height:
            is_last = start + count + TAIL_ROWS > height
            if is_last:
                count = height - start
            with source.refusing(_BAD_PARQUET), binary.muted():
                cells = pl.DataFrame(
                    [column for part in parts for column in part.slice(start, count).collect()]
                )
            yield from _loaders(cells, start + 1, ends_table=is_last)
            row_bytes = max(8 * cells.width, cells.estimated_size() / count)
            start, count = start + count, max(1, int(size / row_bytes))
            del cells

    return Source(names, len(names), loaders, declared=_declared(dtypes))


def in_memory(names: list[str] | None, cells: pl.DataFrame, first_row: int = 1) -> Source:
    return Source(names, cells.width, partial(_loaders, cells, first_row, ends_table=True))


def _loaders(cells: pl.DataFrame, first_row: int, *, ends_table: bool) -> Iterator[Loader]:
    count = 1 + source.block_bytes(cells.width) // (8 * cells.width)
    start = 0
    while start < cells.height:
        is_last = start + count + min(count, TAIL_ROWS) > cells.height
        end = cells.height if is_last else start + count
        yield partial(_block, cells[start:end], first_row + start, is_last and ends_table)
        start = end


def declared(table: Any) -> dict[str, Declared]:
    """Which columns of a frame are categories or strings by their type. An array or a list says nothing."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return _declared(table.collect_schema().dtypes())
    return _declared([_dtype(column) for _, column in table.items()]) if hasattr(table, "iloc") else {}


def _dtype(column: Any) -> Any:
    if column.dtype.name == "category":
        return pl.Categorical
    is_text = column.dtype.kind in "OU" and all(isinstance(cell, str) for cell in column.iloc[:1000].dropna())
    return pl.String if is_text else None


def _declared(dtypes: list[Any]) -> dict[str, Declared]:
    return {
        column: "string" if dtype == pl.String else "category"
        for column, dtype in zip(source.positions(len(dtypes)), dtypes, strict=True)
        if dtype in (pl.String, pl.Categorical, pl.Enum)
    }


def from_object(table: Any) -> tuple[list[str] | None, pl.DataFrame]:
    """The names, if any, and the cells of a frame, an array or a list of rows."""
    names = None
    with source.refusing("A table is a path, a pandas or polars frame, a 2-D array or rows of one length."):
        if isinstance(table, pl.LazyFrame):
            table = table.collect()
        if isinstance(table, pl.DataFrame):
            names, columns = table.columns, table.get_columns()
        elif hasattr(table, "iloc") and table.ndim == 2:
            if list(table.columns) != list(range(table.shape[1])):  # What pandas makes up for an array.
                names = [str(name) for name in table.columns]
            columns = [_from_pandas(column) for _, column in table.items()]
        else:
            table = table.tolist() if hasattr(table, "mask") else table  # Masked cells become None.
            array = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
            _, width = array.shape
            columns = [_from_numpy(array[:, position]) for position in range(width)]
        return names, pl.DataFrame(dict(zip(source.positions(len(columns)), columns, strict=True)))


def digest(names: list[str] | None, cells: pl.DataFrame) -> bytes:
    total = hashlib.sha256(repr((names, cells.shape)).encode())
    for column in map(_simple, cells):
        if column.dtype.is_float():
            total.update(np.ascontiguousarray(column.fill_nan(None).to_numpy()).data)
        elif not values.is_opaque(column):
            total.update(column.to_frame().write_csv().encode())
    return total.digest()


def _block(cells: pl.DataFrame, first_row: int, is_last: bool, _numbers: object) -> Block:
    if not all(dtype.is_numeric() for dtype in cells.dtypes):
        cells = pl.DataFrame([_simple(column) for column in cells])
    return Block(cells, "row", partial(np.arange, first_row, first_row + cells.height), is_last)


def _simple(column: pl.Series) -> pl.Series:
    """Categories, times of day and Python objects as text, and lengths of time as days."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum | pl.Time | pl.Null):
        return column.cast(pl.String)
    if isinstance(column.dtype, pl.Duration):
        return pl.Series(column.name, column.dt.total_microseconds().to_numpy() / 86_400e6)
    if column.dtype == pl.Object:
        return _from_numpy(column.to_numpy()).alias(column.name)
    return column


def _from_pandas(column: Any) -> pl.Series:
    """Through numpy, as polars' own conversion needs pyarrow."""
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_numpy(column.to_numpy())
    gaps = column.isna().to_numpy(dtype=bool)
    if column.dtype.kind in "iufb" and hasattr(column.dtype, "numpy_dtype"):
        cells = pl.Series(column.to_numpy(column.dtype.numpy_dtype, na_value=column.dtype.numpy_dtype.type()))
        return cells.scatter(np.flatnonzero(gaps), None)
    return _from_numpy(np.where(gaps, np.array(None), column.astype(object).to_numpy()))


def _from_numpy(column: np.ndarray) -> pl.Series:
    kind = column.dtype.kind
    if kind in "mM":
        return pl.Series(column.astype(f"{kind}8[us]"))
    if kind == "f":
        return pl.Series(column.astype(np.float64, copy=False), nan_to_null=True)
    if kind in "iub":
        return pl.Series(column.astype(column.dtype.newbyteorder("="), copy=False))
    # Mixed cells are read as the text that a CSV file would hold.
    cells = column.tolist()
    if all(cell is None or isinstance(cell, float) for cell in cells):
        return pl.Series(cells, dtype=pl.Float64)
    return pl.Series(
        [cell if cell is None or type(cell) is str else _written(cell) for cell in cells], dtype=pl.String
    )


def _written(cell: object) -> str:
    if isinstance(cell, datetime) and cell.tzinfo:
        cell = cell.astimezone(UTC)
    if isinstance(cell, bytes):
        return cell.decode()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
