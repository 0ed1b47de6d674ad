"""A table of any format: its names, the kind of each column, and its rows in blocks."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from feltalgo.errors import TableError, quoted
from feltalgo.tables import dates, delimited, typed, values, workbook
from feltalgo.tables.names import column_key
from feltalgo.tables.options import ReadOptions, owner
from feltalgo.tables.source import Block, File, Loader, Source, ahead, positions, refusing
from feltalgo.tables.values import Kind, Reading

SAMPLE = 1000  # A column's kind is that of its first so many values, whatever the format and its blocks.
MAX_NAME = 1000
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


def open_table(
    source: Any,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    *,
    offset: int = 0,
    keep_empty_rows: bool = False,
) -> "Table":
    """Open a file, known by its content after `offset` bytes, or a frame, a 2-D array or a list of rows.

    `keep_empty_rows` is for prediction, where each row needs an answer.
    """
    if not isinstance(source, str | os.PathLike):
        names, cells = typed.from_object(source)
        digest = partial(typed.digest, names, cells)
        frame = replace(typed.in_memory(names, cells), declared=typed.declared(source))
        return Table(frame, options, digest, keep_empty_rows)
    file = File(source, offset)
    start = next(file.chunks(1 << 12), b"")
    if start.startswith(b"PAR1\x15"):
        return Table(typed.parquet(file), options, file.digest, keep_empty_rows)
    read = workbook.read if start.startswith(b"PK\x03\x04") else delimited.read
    return Table(read(file, options), options, file.digest, keep_empty_rows)


class Table:
    """Made by `open_table`. A column is looked at only when it is asked for."""

    def __init__(
        self, source: Source, options: ReadOptions, digest: Callable[[], bytes], keep_empty_rows: bool
    ) -> None:
        self._source, self._options, self._keep_empty_rows = source, options, keep_empty_rows
        self.digest = digest
        self.has_header = source.header is not None
        self._first: Block | None = None
        self._samples: dict[str, pl.Series] = {}
        self._unsampled = (load({}) for load in self._loaders())
        self._readings: dict[tuple[str, Kind], Reading] = {}
        self._wordy: dict[str, bool] = {}
        self._names = self._named_columns()
        if not self._names or not self._has_rows():
            raise TableError("The table has no rows. Give a table with data below its header.")
        self.names = tuple(self._names.values())
        self._columns = _by_key(self._names)
        self._kinds: dict[str, Kind] = {self._column(name): "text" for name in options.text}

    def kind(self, name: str) -> Kind:
        column = self._column(name)
        if column not in self._kinds:
            sample, declared = self._sample(column), self._source.declared.get(column)
            is_code = (
                declared == "string" and sample.dtype == pl.String and sample.str.contains(r"^0\d+$").any()
            )
            is_text = len(sample) and (is_code or declared == "category")
            self._kinds[column] = "text" if is_text else values.kind_of_column(sample)
        return self._kinds[column]

    def is_stored_as_text(self, name: str) -> bool:
        """Whether a frame or Parquet has the column as strings, whatever they look like."""
        return self._column(name) in self._source.declared

    def frames(
        self,
        names: Iterable[str],
        *,
        text: Collection[str] = (),
        numbers: Collection[str] = (),
        dates: Collection[str] = (),
    ) -> Iterator[pl.DataFrame]:
        """All rows of the columns `names`: text as String, all else as Float64, and gaps as null."""
        kinds: dict[Kind, Collection[str]] = {"text": text, "number": numbers, "date": dates}
        forced = {column_key(name): kind for kind, listed in kinds.items() for name in listed}
        plan = {}
        for name in names:
            column, kind = self._column(name), forced.get(column_key(name)) or self.kind(name)
            if (column, kind) not in self._readings:
                self._readings[column, kind] = self._reading(column, kind)
            plan[column] = (name, self._readings[column, kind])
        tasks = (partial(self._convert, load, plan) for load in self._loaders())
        return (frame for frame in ahead(tasks) if frame.height)

    def _column(self, name: str) -> str:
        if column_key(name) not in self._columns:
            hint = "" if self.has_header else " It has no header, so its columns are x0, x1 and so on."
            raise TableError(f"The table has no column {quoted(name)}. Check the name.{hint}")
        return self._columns[column_key(name)]

    def _loaders(self) -> Iterator[Loader]:
        """The first block, which is all of a small table, is parsed once and kept."""
        loaders = self._source.loaders()
        for load in islice(loaders, 1):
            first = self._first = self._first or load({})
            yield partial(lambda block, _numbers: block, first)
        yield from loaders

    def _sample(self, column: str, size: int = SAMPLE) -> pl.Series:
        """The column's first values, without gaps. One scan, no longer than needed, serves all columns."""
        while len(self._samples.get(column, ())) < size:
            try:
                block = next(self._unsampled, None)
            except TableError:  # The next caller must meet the same error, not the end of the table.
                self._samples, self._unsampled = {}, (load({}) for load in self._loaders())
                raise
            if block is None:
                break
            for cells in block.cells:
                held = self._samples.get(cells.name, cells.clear())
                if len(held) < SAMPLE:
                    self._samples[cells.name] = held.append(values.first_values(cells, SAMPLE - len(held)))
        return self._samples.get(column, pl.Series(dtype=pl.String))

    def _has_rows(self) -> bool:
        if any(len(self._sample(column, 1)) for column in self._names):
            return True
        return self._keep_empty_rows and self._first is not None

    def _named_columns(self) -> dict[str, str]:
        """Each column's name by its position, without a saved index or columns with no name and no value."""
        columns = positions(self._source.width)
        if self._source.header is None:
            for _ in range(self._source.unfilled):
                if not len(self._sample(columns[-1], 1)):
                    columns.pop()
            return {column: f"x{column}" for column in columns}
        names = {}
        for column, name in zip(columns, map(str.strip, self._source.header), strict=True):
            if _SAVED_INDEX.fullmatch(name) or (
                _UNNAMED.fullmatch(name) and not len(self._sample(column, 1))
            ):
                continue
            if not name and column == "0":
                # Rows are labelled by counts, names or dates. Fractions are data that has lost its name.
                labels = self._sample(column).cast(pl.Float64, strict=False)
                if (labels == labels.floor()).all():
                    continue
            if not 0 < len(column_key(name)) <= MAX_NAME:
                fault = f"a name of more than {MAX_NAME:,} characters" if column_key(name) else "no name"
                raise TableError(
                    f"Column {int(column) + 1} has {fault}. Name it in the header; or, if that row is no "
                    "header, " + owner("--no-header or --skip-lines")
                )
            names[column] = name
        return names

    def _reading(self, column: str, kind: Kind) -> Reading:
        sample = self._sample(column, 0 if kind == "text" else SAMPLE)
        if values.is_opaque(sample):
            name = quoted(self._names[column])
            raise TableError(f"Column {name} holds lists, records or bytes. Leave it out of the features.")
        if kind == "text" or sample.dtype != pl.String:
            return Reading(kind)
        if kind == "date":
            return Reading(kind, day_first=self._is_day_first(column))
        is_plain = not sample.cast(pl.Float64, strict=False).has_nulls()
        return Reading(kind, self._marks(sample, is_plain), "" if is_plain else values.currency(sample))

    def _marks(self, sample: pl.Series, is_plain: bool) -> str:
        """The owner's decimal mark, or the one that the column proves, or else the table, or else both."""
        if self._options.decimal:
            return self._options.decimal
        # Where commas separate, a point is decimal unless its own column shows otherwise.
        both = ",." if self._source.separator == ";" else ".,"
        if is_plain and self._source.separator == ",":
            return both
        proved = values.decimal_marks(sample) or self._table_marks
        return proved if len(proved) == 1 else both

    @cached_property
    def _table_marks(self) -> str:
        samples = [self._sample(column, 100).head(100) for column in self._names]
        proved = values.decimal_marks(pl.concat([s.alias("") for s in samples if s.dtype == pl.String]))
        return "" if proved == "," == self._source.separator else proved

    def _is_day_first(self, column: str) -> bool | None:
        if self._options.day_first is not None or not dates.needs_order(self._sample(column)):
            return self._options.day_first
        shown: set[bool | None] = set()
        for load in self._loaders():
            shown |= dates.orders(load({}).cells[column])
            if shown - {None}:
                break
        if shown == {None}:
            raise TableError(
                f"The dates in column {quoted(self._names[column])} could have the day or the month first. "
                "To settle it, " + owner("--day-first or --month-first")
            )
        return True in shown or not shown

    def _convert(self, load: Loader, plan: dict[str, tuple[str, Reading]]) -> pl.DataFrame:
        block = load({c: reading.marks for c, (_, reading) in plan.items() if reading.kind == "number"})
        with refusing("A column has a type that cannot be read. Save it as numbers, dates or text."):
            stored = dict(zip(block.cells.columns, block.cells.get_columns(), strict=True))
            columns = []
            for column, (name, reading) in plan.items():
                if reading.kind == "text":
                    converted = values.as_text(stored[column], has_nulls=column in self._source.declared)
                else:
                    converted, row = values.as_floats(stored[column], reading)
                    if row is not None:
                        raise _bad_cell(name, block.place(row), stored[column][row], reading)
                columns.append(converted)
            frame = pl.DataFrame(columns, height=block.cells.height)
            frame.columns = [name for name, _ in plan.values()]
            return self._without_empty_rows(frame, block.cells)

    def _without_empty_rows(self, frame: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
        if self._keep_empty_rows or len(self._names) == 1:  # In one column, an empty line is a gap.
            return frame
        if any(column.dtype != pl.String and not column.has_nulls() for column in frame):
            return frame
        empty = pl.Series(np.arange(cells.height))
        for column in self._names:
            empty = empty.filter(values.is_gap(cells[column].gather(empty), in_text=self._is_wordy(column)))
            if empty.is_empty():
                return frame
        return frame[np.delete(np.arange(cells.height), empty.to_numpy())]

    def _is_wordy(self, column: str) -> bool:
        """Whether "-" may be a value. Unlike `kind`, this scans nothing, so any thread may ask."""
        if column not in self._wordy and self._first:
            kind = values.kind_of_column(values.first_values(self._first.cells[column], SAMPLE))
            self._wordy[column] = kind in ("text", "empty")
        return self._wordy[column]


def _by_key(names: dict[str, str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for column, name in names.items():
        if (other := columns.setdefault(column_key(name), column)) != column:
            raise TableError(
                f"Columns {int(other) + 1} and {int(column) + 1} are both named {quoted(name)} "
                "(letter case and spaces do not count). Rename one."
            )
    return columns


def _bad_cell(name: str, place: str, cell: object, reading: Reading) -> TableError:
    where = f"Column {quoted(name)}, {place}:"
    text = str(cell).strip()
    if reading.kind == "date":
        fault, flags = "not a valid date in the order of the others", "--day-first, --month-first or --text"
    elif math.isinf(pl.Series([text]).cast(pl.Float64, strict=False)[0] or 0):
        fault, flags = "infinite", "--text"
    elif values.kind_of_cell(text) == "number":
        fault, flags = "a number whose decimal mark or currency is in doubt", "--decimal or --text"
    else:
        fault = "neither true nor false" if reading.kind == "boolean" else "not a number"
        flags = "--text"
    return TableError(f"{where} the cell is {fault}. Fix or empty it; or " + owner(f"{flags} {quoted(name)}"))
