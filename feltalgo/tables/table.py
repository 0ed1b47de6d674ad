"""A table of any format: its names, the kind of each column, and its rows in blocks."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from feltalgo.errors import TableError, quoted
from feltalgo.tables import codes, delimited, screen, values
from feltalgo.tables.names import column_key
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.source import Block, File, Loader, Source, ahead, positions, refusing
from feltalgo.tables.values import Kind, Reading

if TYPE_CHECKING:
    from feltalgo.tables.marks import DecimalMarks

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
        from feltalgo.tables import typed

        content, digest = typed.open_object(source)
        return Table(content, options, digest, keep_empty_rows)
    file = File(source, offset)
    if file.start.startswith(b"PAR1\x15"):
        from feltalgo.tables import typed

        content = typed.parquet(file)
    elif file.start.startswith(b"PK\x03\x04"):
        from feltalgo.tables import workbook

        content = workbook.read(file, options)
    else:
        content = delimited.read(file, options)
    return Table(content, options, file.digest, keep_empty_rows)


class Table:
    """Made by `open_table`. A column is looked at only when it is asked for."""

    def __init__(
        self, source: Source, options: ReadOptions, digest: Callable[[], bytes], keep_empty_rows: bool
    ) -> None:
        self._source, self._options, self._keep_empty_rows = source, options, keep_empty_rows
        self.digest = digest
        self.has_header = source.header is not None
        self._first: Block | None = None
        self._gaps: dict[str, list[str]] = {}
        self._not_gaps: dict[str, list[str]] = {}
        if options.gaps or options.gaps_in or options.not_gaps or options.not_gaps_in:
            from feltalgo.tables import owner_gaps

            self._gaps = owner_gaps.by_column(source, options.gaps, options.gaps_in)
            self._not_gaps = owner_gaps.by_column(source, options.not_gaps, options.not_gaps_in)
        self._samples: dict[str, pl.Series] = {}
        self._has_words: set[str] = set()  # Columns with a cell that is a value only if the column is text.
        self._unsampled = (load({}) for load in self._loaders())
        self._readings: dict[tuple[str, Kind, bool], Reading] = {}
        self._wordy: dict[str, bool] = {}
        self._names = self._named_columns()
        if not self._names or not self._has_rows():
            raise TableError("The table has no rows. Give a table with data below its header.")
        self._columns: dict[str, list[str]] = {}
        for column, name in self._names.items():
            self._columns.setdefault(column_key(name), []).append(column)
        self.names = tuple(self._names[columns[0]] for columns in self._columns.values())
        self.names_by_position = tuple(self._names.values())  # Unlike `names`, this keeps a repeated name.
        self._kinds: dict[str, Kind] = {self._named(name)[0]: "number" for name in options.numbers}
        self._kinds |= {self._named(name)[0]: "text" for name in options.text}
        self._settled = set(self._kinds)  # Columns whose kind the owner has given.

    def kind(self, name: str) -> Kind:
        column = self._column(name)
        if column not in self._kinds:
            kind = values.kind_of_column(self._sample(column))
            if kind == "empty":
                is_text = column in self._has_words
            else:
                is_category = self._source.declared.get(column) == "category"
                is_text = is_category or (kind == "number" and self._holds_codes(column))
            self._kinds[column] = "text" if is_text else kind
        return self._kinds[column]

    def spells_a_number_twice(self, name: str, levels: Iterable[str] = ()) -> bool:
        """Whether a column of numbers, or the `levels` named for it, has two codes such as 250.1 and 250.10."""
        sample = self._sample(self._column(name))
        if self.kind(name) != "number" or sample.dtype != pl.String:
            return False
        return codes.spell_a_number_twice(sample.to_list()) or codes.spell_a_number_twice(levels)

    def is_stored_as_text(self, name: str) -> bool:
        """Whether a frame or Parquet has the column as strings, whatever they look like."""
        return self._column(name) in self._source.declared

    def is_stored_as_floats(self, name: str) -> bool:
        return self._sample(self._column(name)).dtype.is_float()

    def not_numbers(self, name: str) -> TableError:
        """The error for a column of text where a job needs numbers."""
        from feltalgo.tables import faults

        return faults.not_numbers(name, self._sample(self._column(name)), self._options)

    def frames(
        self,
        names: Iterable[str],
        *,
        text: Collection[str] = (),
        numbers: Collection[str] = (),
        dates: Collection[str] = (),
        words: Mapping[str, Collection[str]] = {},
        is_version_1: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """All rows of the columns `names`: text as String, all else as Float64, and gaps as null.

        `text`, `numbers` and `dates` override a column's kind. `words` are levels, such as "NA", that are no
        gaps in their column of text. To a model that `is_version_1` the word "None" is a gap,
        and neither the point in money nor the place of a two-digit year is in doubt.
        """
        kinds: dict[Kind, Collection[str]] = {"text": text, "number": numbers, "date": dates}
        forced = {column_key(name): kind for kind, listed in kinds.items() for name in listed}
        levels = {column_key(name): listed for name, listed in words.items()}
        plan = {}
        for name in names:
            column, key = self._column(name), column_key(name)
            kind = forced.get(key) or self.kind(name)
            if (column, kind, is_version_1) not in self._readings:
                self._readings[column, kind, is_version_1] = self._reading(column, kind, is_version_1)
            reading = self._readings[column, kind, is_version_1]
            if kind == "text":
                reading = replace(reading, gaps=self._text_gaps(column, levels.get(key, ()), is_version_1))
            elif key in forced or column in self._settled:
                reading = replace(reading, code_width=0)
            plan[column] = (name, reading)
        tasks = (partial(self._convert, load, plan) for load in self._loaders())
        return (frame for frame in ahead(tasks) if frame.height)

    def _named(self, name: str) -> list[str]:
        if column_key(name) not in self._columns:
            hint = "" if self.has_header else " It has no header, so its columns are x0, x1 and so on."
            raise TableError(f"The table has no column {quoted(name)}. Check the name.{hint}")
        return self._columns[column_key(name)]

    def _column(self, name: str) -> str:
        column, *others = self._named(name)
        if others:
            from feltalgo.tables import faults

            raise faults.repeated_name(self._names[column], column, others[0])
        return column

    def _text_gaps(self, column: str, levels: Collection[str] = (), is_version_1: bool = False) -> set[str]:
        if column in self._source.declared:  # The format has nulls of its own, so each word is a word.
            return {""}
        usual = values.GAPS if is_version_1 else values.TEXT_GAPS
        return usual.difference(levels, self._not_gaps.get(column, ())) | {""}

    def _loaders(self) -> Iterator[Loader]:
        """The first block, which is all of a small table, is parsed once and kept."""
        loaders = self._source.loaders()
        load_first = next(loaders, None)
        if load_first is None:
            return
        first = self._first = self._first or self._load(load_first, {}, is_first=True)
        yield lambda _numbers: first
        for load in loaders:
            yield partial(self._load, load)

    def _load(self, load: Loader, numbers: Mapping[str, str], *, is_first: bool = False) -> Block:
        """A block without stray rows, and with null for the owner's gaps."""
        options, header = self._options, self._source.header
        # A gap such as -99,9 is known by its spelling, so its column must come as text.
        block = load({c: marks for c, marks in numbers.items() if "," not in "".join(self._gaps.get(c, ()))})
        is_strict = not options.keep_rows and not self._keep_empty_rows
        if (
            block.misfits
            or options.skip_footer
            or options.drop_lines
            or (header and screen.may_repeat_header(block, header))
            or (is_strict and screen.may_hold_totals_or_notes(block, is_first=is_first))
        ):
            from feltalgo.tables import stray_rows

            block = stray_rows.remove(block, self._source, options, is_first=is_first, is_strict=is_strict)
        if self._gaps:
            from feltalgo.tables import owner_gaps

            block = replace(block, cells=owner_gaps.blank_columns(block.cells, self._gaps))
        return block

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
                self._add_to_sample(cells)
        return self._samples.get(column, pl.Series(dtype=pl.String))

    def _add_to_sample(self, cells: pl.Series) -> None:
        held = self._samples.setdefault(cells.name, cells.clear())
        if len(held) < SAMPLE:
            held.append(values.first_values(cells, SAMPLE - len(held)))
        if held.is_empty() and cells.dtype == pl.String:
            words = ["None", "none", "NONE", *self._not_gaps.get(cells.name, ())]
            if cells.str.strip_chars().is_in(words).any():
                self._has_words.add(cells.name)

    def _has_rows(self) -> bool:
        if any(len(self._sample(column, 1)) for column in self._names) or self._has_words:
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
                from feltalgo.tables import faults

                raise faults.bad_name(column, name, MAX_NAME, self._options)
            names[column] = name
        return names

    def _holds_codes(self, column: str) -> bool:
        """Whether a cell has a leading zero. A text file is searched to the end of its first block."""
        sample = self._sample(column)
        if sample.dtype != pl.String or self._first is None:
            return False
        cells = sample.to_list()
        if codes.shows_code(cells):
            return True
        if len(cells) < SAMPLE or not all(map(str.isdecimal, cells)):
            return False
        if self._first.unit != "line" and codes.fixed_width(cells):
            return any(codes.first_code(load({}).cells[column]) is not None for load in self._loaders())
        return codes.first_code(self._first.cells[column]) is not None

    def _reading(self, column: str, kind: Kind, is_version_1: bool) -> Reading:
        sample = self._sample(column, 0 if kind == "text" else SAMPLE)
        if values.is_opaque(sample):
            from feltalgo.tables import faults

            raise faults.opaque(self._names[column])
        if kind == "text" or sample.dtype != pl.String:
            return Reading(kind)
        if kind == "boolean":
            return Reading(kind, is_flag=True)
        if kind == "date":
            from feltalgo.tables import date_order

            def blocks() -> Iterator[pl.Series]:
                return (load({}).cells[column] for load in self._loaders())

            day_first = date_order.settle(self._names[column], sample, blocks, self._options, is_version_1)
            return Reading(kind, day_first=day_first, latest_year=self._options.latest_year)
        cells = sample.to_list()
        reading = Reading(kind, is_flag=values.is_flag(cells), code_width=codes.fixed_width(cells))
        decimal, separator = self._options.decimal, self._source.separator
        if separator == "," and decimal != "," and not sample.cast(pl.Float64, strict=False).has_nulls():
            # Where commas separate, a point is decimal unless its own column shows otherwise.
            return replace(reading, marks=decimal or ".,")
        return self._marks.added_to(reading, sample, is_version_1)

    @cached_property
    def _marks(self) -> "DecimalMarks":
        from feltalgo.tables.marks import DecimalMarks

        return DecimalMarks(self._sample, list(self._names), self._source.separator, self._options.decimal)

    def _convert(self, load: Loader, plan: dict[str, tuple[str, Reading]]) -> pl.DataFrame:
        block = load({c: reading.marks for c, (_, reading) in plan.items() if reading.kind == "number"})
        with refusing("A column has a type that cannot be read. Save it as numbers, dates or text."):
            stored = dict(zip(block.cells.columns, block.cells.get_columns(), strict=True))
            columns = []
            for column, (_, reading) in plan.items():
                converted = self._converted(stored[column], reading, block)
                if reading.code_width and codes.has_fewer_digits(converted, reading.code_width):
                    from feltalgo.tables import faults

                    faults.refuse_late_code(self._names[column], column, load({}), self._options)
                columns.append(converted)
            frame = self._without_empty_rows(pl.DataFrame(columns, height=block.cells.height), block.cells)
            # The names come last, as polars takes some, such as * and ^a$, for patterns.
            frame.columns = [name for name, _ in plan.values()]
            return frame

    def _converted(self, cells: pl.Series, reading: Reading, block: Block) -> pl.Series:
        if reading.kind == "text":
            return values.as_text(cells, reading.gaps)
        if reading.kind == "date":
            from feltalgo.tables import dates

            converted, row = dates.as_days(cells, reading)
        else:
            converted, row = values.as_floats(cells, reading)
        if row is not None:
            from feltalgo.tables import faults

            name = self._names[cells.name]
            raise faults.bad_cell(name, cells[row], block, row, reading, self._options)
        if reading.kind == "number" and cells.dtype == pl.String and cells.name in self._gaps:
            from feltalgo.tables import owner_gaps

            return owner_gaps.blank(converted, self._gaps[cells.name])
        return converted

    def _without_empty_rows(self, frame: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
        if self._keep_empty_rows or len(self._names) == 1:  # In one column, an empty line is a gap.
            return frame
        if any(column.dtype != pl.String and not column.has_nulls() for column in frame):
            return frame
        empty = pl.Series(np.arange(cells.height))
        for column in self._names:
            gaps = self._text_gaps(column) if self._is_wordy(column) else None
            empty = empty.filter(values.is_gap(cells[column].gather(empty), gaps))
            if empty.is_empty():
                return frame
        return frame[np.delete(np.arange(cells.height), empty.to_numpy())]

    def _is_wordy(self, column: str) -> bool:
        """Whether "-" may be a value. Unlike `kind`, this scans nothing, so any thread may ask."""
        if column not in self._wordy and self._first:
            kind = values.kind_of_column(values.first_values(self._first.cells[column], SAMPLE))
            self._wordy[column] = kind in ("text", "empty")
        return self._wordy[column]
