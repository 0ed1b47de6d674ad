"""The errors for a column or a text that cannot be read. None of them quotes a cell."""

import math
import re
import shlex
from datetime import date

import polars as pl

from feltalgo.errors import TableError, quoted
from feltalgo.tables import codes, dates, values, written
from feltalgo.tables.names import ColumnError, column_key
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.source import Block
from feltalgo.tables.values import Reading

_IF_YEAR_IS_FIRST = "If the year is first, save the dates with four-digit years."


def flag(name: str, value: str) -> str:
    """A flag with the name of a column or a sheet, as it is typed in a shell."""
    value = " ".join(value.split())  # Names match whatever their spaces and line breaks.
    typed = shlex.quote(value if value.isprintable() else repr(value)[1:-1])
    return f"{name}={typed}" if value.startswith("-") else f"{name} {typed}"


def no_text(encoding: str, options: ReadOptions, *, has_zeros: bool) -> TableError:
    if has_zeros:
        remedy = "since it holds zero bytes as UTF-16 does, " + options.advice("--encoding utf-16-le")
    else:
        advice = options.advice("--encoding cp1252")
        remedy = f"to name its encoding (cp1252 is that of Windows in western Europe), {advice}"
    return TableError(
        f"The table is not Parquet, xlsx or text in {encoding}. Save it as one of these; or, {remedy}"
    )


def bad_name(column: str, name: str, longest: int, options: ReadOptions) -> TableError:
    fault = f"a name of more than {longest:,} characters" if column_key(name) else "no name"
    return TableError(
        f"Column {int(column) + 1} has {fault}. Name it in the header; or, if that row is no header, "
        + options.advice("--no-header", "--skip-lines N")
    )


def bad_cell(
    name: str, cell: object, block: Block, row: int, reading: Reading, options: ReadOptions
) -> ColumnError:
    text, place = str(cell).strip(), block.place(row)
    choices = [flag("--text", name)]
    if row == 0 and values.kind_of_cell(text) == "text":  # Such as a row of units below the header.
        choices.append(f"--drop-line {block.lines()[row]}")
    if reading.kind == "date":
        if _needs_century(text, reading):
            return _no_century(name, text, place, options)
        fault = "not a valid date in the order of the others"
        if re.match(values.DAY_AND_MONTH, text):
            choices = [*_other_orders(reading, options), *choices]
    elif reading.doubts_point and written.may_be_thousands(pl.Series([text])).all():
        return _money_in_doubt(name, place, options)
    elif math.isinf(pl.Series([text]).cast(pl.Float64, strict=False)[0] or 0):
        fault = "infinite"
    elif values.kind_of_cell(text) == "number":
        fault = "a number whose decimal mark or currency is in doubt"
        choices = ["--decimal .", "--decimal ,", *choices]
    elif reading.kind == "boolean":
        fault = "neither true nor false"
    else:
        fault = "not a number"
        if not name.startswith("-"):  # It would be taken for a flag.
            choices.append(flag("--gap-in", name) + " VALUE")
    return ColumnError(
        f"Column {quoted(name)}, {place}: the cell is {fault}. Fix or empty it; or {options.advice(*choices)}",
        name,
    )


def _money_in_doubt(name: str, place: str, options: ReadOptions) -> ColumnError:
    return ColumnError(
        f"Column {quoted(name)}, {place}: the cell is money with three digits after its point, which could mark "
        "decimals or thousands. To name the table's decimal mark (the comma, if points mark thousands), "
        + options.advice("--decimal .", "--decimal ,"),
        name,
    )


def _other_orders(reading: Reading, options: ReadOptions) -> list[str]:
    """The flags that could help. None can where the column's own dates have proved an order."""
    if options.day_first is not None:
        return ["--month-first" if options.day_first else "--day-first"]
    return ["--day-first", "--month-first"] if reading.day_first is None else []


def _needs_century(cell: str, reading: Reading) -> bool:
    return not dates.parse_like_first(pl.Series([cell]), reading.day_first, latest_year=2068).has_nulls()


def _no_century(name: str, cell: str, place: str, options: ReadOptions) -> ColumnError:
    year = date.today().year
    advice = options.advice(f"--latest-year {year}", f"--latest-year {year + 50}")
    fault = "the year has two digits, and its century is in doubt."
    if not dates.with_year_first(pl.Series([cell])).has_nulls():
        fault += f" The last part is taken as the year. {_IF_YEAR_IS_FIRST}"
    return ColumnError(
        f"Column {quoted(name)}, {place}: {fault} To name the latest year that a date may have (this one, for "
        f"dates of birth), {advice}",
        name,
    )


def year_may_be_first(name: str, flags: list[str], options: ReadOptions) -> ColumnError:
    """`flags` name the orders with the year last that fit the column too."""
    message = (
        f"The dates in column {quoted(name)} could start with a two-digit year, but their last part would be "
        f"taken as the year. {_IF_YEAR_IS_FIRST}"
    )
    if flags:
        message += f" Only if it is last, {options.advice(*flags)}"
    return ColumnError(message, name)


def no_order(name: str, options: ReadOptions) -> ColumnError:
    return ColumnError(
        f"The dates in column {quoted(name)} could have the day or the month first. To settle it, "
        + options.advice("--day-first", "--month-first"),
        name,
    )


def refuse_late_code(name: str, column: str, block: Block, options: ReadOptions) -> None:
    """Raise if a column that was taken for numbers has a leading zero in `block`, which holds it as text."""
    row = codes.first_code(block.cells[column])
    if row is None:
        return
    place = block.place(row)
    raise ColumnError(
        f"Column {quoted(name)}, {place}: the cell has a leading zero, as a code has, but the cells far above it "
        "look like numbers. To settle it, " + options.advice(flag("--text", name), flag("--number", name)),
        name,
    )


def not_numbers(name: str, sample: pl.Series, options: ReadOptions) -> TableError:
    """For a column of text whose first values are `sample`. A flag is named only where it can help."""
    fault = f"Column {quoted(name)} is text, where the job needs numbers."
    kind = values.kind_of_column(sample)
    if column_key(name) in map(column_key, options.text):
        remedy = "Choose another, or have it read without --text."
    elif kind == "number":
        remedy = "Its cells look like codes, as numbers padded with zeros do. To read them as numbers, "
        remedy += options.advice(flag("--number", name))
    elif kind == "empty":
        remedy = "It holds only words that may stand for gaps. To read them so in this column, or in all, "
        remedy += options.advice(flag("--number", name), "--gap None")
    else:
        remedy = "Choose another, or for a target use a classifier."
    return TableError(f"{fault} {remedy}")


def opaque(name: str) -> ColumnError:
    return ColumnError(
        f"Column {quoted(name)} holds lists, records or bytes. Leave it out of the features.", name
    )


def repeated_name(name: str, first: str, second: str) -> ColumnError:
    return ColumnError(
        f"Columns {int(first) + 1} and {int(second) + 1} are both named {quoted(name)} "
        "(letter case and spaces do not count). Rename one.",
        name,
    )
