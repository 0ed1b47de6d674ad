"""Rows that are no data: notes, totals, repeated headers and rows of the wrong length.

Only the owner's word leaves out something that could be a row of the table. All else is an error that says so.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from feltalgo.errors import TableError
from feltalgo.tables import screen, totals, values
from feltalgo.tables.names import column_key
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.source import Block, Source

MAX_NOTES = 100
MAX_LISTED = 20
_NOTE = re.compile(
    r"(?i)[*#©†]|(?:sources?|notes?|quelle|fuente|exported|generated|created|printed)\b|\D+:\s"
)


def remove(block: Block, source: Source, options: ReadOptions, *, is_first: bool, is_strict: bool) -> Block:
    """The block without its stray rows. If `is_strict`, what looks like totals or notes is refused."""
    block = _without_listed(block, options)
    block = _without_repeated_headers(block, source, options)
    notes = _notes(block) if block.is_last else []
    body = _without(block, notes)
    if is_strict and (is_first or block.is_last):
        _refuse_totals(body, len(notes), source, options, is_first=is_first)
    if notes and _cannot_be_data(block, notes):
        block = _without(block, range(_filled_rows(body)[-1] + 1, block.cells.height))
    elif notes and (is_strict or notes[0] in block.misfits):
        raise _footer_error(block, notes, options)
    if block.misfits:
        raise _misfit_error(block, options)
    return block


def _without(block: Block, rows: list[int] | range) -> Block:
    if not rows:
        return block
    kept = np.delete(np.arange(block.cells.height), rows)
    dropped = set(rows)
    misfits = {int(kept.searchsorted(row)): n for row, n in block.misfits.items() if row not in dropped}
    return replace(block, cells=block.cells[kept], lines=lambda: block.lines()[kept], misfits=misfits)


def _filled_rows(block: Block) -> list[int]:
    """The rows that are not blank."""
    is_blank = np.ones(block.cells.height, bool)
    for column in block.cells:
        is_blank &= values.is_gap(column, {"", "NA"}).to_numpy()
        if not is_blank.any():
            break
    is_blank[list(block.misfits)] = False
    return np.flatnonzero(~is_blank).tolist()


def _without_listed(block: Block, options: ReadOptions) -> Block:
    """Without the footer and the lines that the owner has named."""
    if options.skip_footer and block.is_last:
        filled = _filled_rows(block)
        if options.skip_footer >= len(filled):
            raise TableError(
                f"The footer to skip, {options.skip_footer:,} rows, is too long for this table. Give a smaller "
                "number, or delete those rows."
            )
        block = _without(block, range(filled[-options.skip_footer - 1] + 1, block.cells.height))
    if options.drop_lines:
        block = _without(block, np.flatnonzero(np.isin(block.lines(), options.drop_lines)).tolist())
    return block


def _without_repeated_headers(block: Block, source: Source, options: ReadOptions) -> Block:
    if not source.header or not screen.may_repeat_header(block, source.header):
        return block
    names = [column_key(name) for name in source.header]
    last = max(position for position, name in enumerate(names) if name)
    spellings = [name.lower() for name in source.header if name]
    cells = block.cells.to_series(last).cast(pl.String).str.strip_chars().str.to_lowercase()
    repeats = []
    for row in cells.is_in(spellings).arg_true():
        keys = [_key(cell) for cell in block.cells.row(row)]
        if keys == names:
            repeats.append(row)
        elif sorted(keys) == sorted(names):
            raise TableError(
                f"{block.place(row).capitalize()} repeats the header in another order, so the rows below it do "
                "not fit those above. Save them all with one order of columns."
            )
    if repeats and not options.skip_repeated_headers:
        raise TableError(
            f"{block.place(repeats[0]).capitalize()} repeats the header. Delete it; or "
            + options.advice("--skip-repeated-headers")
        )
    return _without(block, repeats)


def _key(cell: object) -> str:
    """A cell as a column's name. A name such as 2020 may have been parsed as a number."""
    if cell is None:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else column_key(str(cell)).strip('"')


def _texts(block: Block, row: int) -> list[str]:
    """The row's cells that are not empty."""
    texts = [str(cell).strip() for cell in block.cells.row(row) if cell is not None]
    return [text for text in texts if text]


def _notes(block: Block) -> list[int]:
    """The rows at the table's end that look like remarks on it."""
    if block.cells.width == 1:
        return []
    filled = _filled_rows(block)
    start = len(filled)
    while start > max(1, len(filled) - MAX_NOTES) and _could_be_note(block, filled[start - 1]):
        start -= 1
    for index in range(start, len(filled)):
        if _stands_apart(filled, index):
            return filled[index:]
    for index in range(start, len(filled)):
        if _reads_as_note(block, filled[index]):
            return filled[index:]
    return []


def _could_be_note(block: Block, row: int) -> bool:
    texts = _texts(block, row)
    if not texts or values.kind_of_cell(texts[0]) != "text":
        return False
    return row in block.misfits or len(texts) <= max(1, block.cells.width // 2)


def _stands_apart(filled: list[int], index: int) -> bool:
    """Whether a blank row comes before this one, in a table that does not have one after each row."""
    is_double_spaced = index >= 2 and filled[index - 1] - filled[index - 2] > 1
    return filled[index] - filled[index - 1] > 1 and not is_double_spaced


def _reads_as_note(block: Block, row: int) -> bool:
    """Whether a row that follows the data directly is a remark, and not a row with many gaps."""
    texts = _texts(block, row)
    if row in block.misfits:
        return len(texts) == 1 or _NOTE.match(texts[0]) is not None
    first = block.cells.to_series(0)
    if len(texts) > 1 or first.dtype != pl.String or not first[row]:
        return False
    above = values.first_values(first.head(row), 200)
    if values.kind_of_column(above) in ("number", "date"):
        return " " in texts[0]
    return _NOTE.match(texts[0]) is not None and not any(_NOTE.match(cell) for cell in above)


def _cannot_be_data(block: Block, notes: list[int]) -> bool:
    """Prose below a blank line, in which no line has the table's number of cells."""
    filled = _filled_rows(block)
    if not _stands_apart(filled, filled.index(notes[0])):
        return False
    for row in notes:
        texts = _texts(block, row)
        is_prose = _NOTE.match(texts[0]) is not None or (len(texts) == 1 and len(texts[0].split()) >= 3)
        if row not in block.misfits or not is_prose:
            return False
    return True


def _refuse_totals(
    body: Block, n_notes: int, source: Source, options: ReadOptions, *, is_first: bool
) -> None:
    filled = _filled_rows(body)
    cells = screen.as_strings(body.cells[filled])
    if cells.is_empty():
        return

    def whole_table() -> Iterator[pl.DataFrame]:
        if is_first and body.is_last:
            yield cells
            return
        for load in source.loaders():
            yield screen.as_strings(_without_listed(load({}), options).cells)

    edges = []
    if is_first:
        edges.append(0)
    if body.is_last:
        edges.append(cells.height - 1)
    usual_mark = options.decimal or ("," if source.separator == ";" else ".")
    found = totals.find(cells, edges, usual_mark, whole_table)
    if not found:
        return
    if body.is_last and found[0] + len(found) == cells.height:
        choices = [f"--skip-footer {options.skip_footer + len(found) + n_notes}"]
    elif len(found) <= MAX_LISTED:
        lines = body.lines()
        choices = [" ".join(f"--drop-line {lines[filled[row]]}" for row in found)]
    else:
        choices = []
    place = body.place(filled[found[0]]).capitalize()
    others = f", as do {len(found) - 1:,} more" if len(found) > 1 else ""
    purpose = "to leave such rows out or to take them as data" if choices else "to take such rows as data"
    raise TableError(
        f"{place} looks like a row of totals{others}. Delete it; or, {purpose}, "
        + options.advice(*choices, "--keep-rows")
    )


def _footer_error(block: Block, notes: list[int], options: ReadOptions) -> TableError:
    skip = f"--skip-footer {options.skip_footer + len(notes)}"
    start = f"From {block.place(notes[0])} on, the rows look like notes below the table."
    if any(row in block.misfits for row in notes):
        return TableError(f"{start} Delete or complete them; or, to leave them out, {options.advice(skip)}")
    advice = options.advice(skip, "--keep-rows")
    return TableError(f"{start} Delete them; or, to leave them out or to take them as data, {advice}")


def _misfit_error(block: Block, options: ReadOptions) -> TableError:
    row = min(block.misfits)
    count = block.misfits[row]
    if len(block.misfits) <= MAX_LISTED and 2 * len(block.misfits) < block.cells.height:
        lines = block.lines()[sorted(block.misfits)]
        remedy = "to leave out such rows, " + options.advice(" ".join(f"--drop-line {n}" for n in lines))
    else:
        remedy = options.advice("--separator CHARACTER", "--skip-lines N")
    return TableError(
        f"The row on {block.place(row)} has {count} {'cell' if count == 1 else 'cells'} where the table has "
        f"{block.cells.width}. Fix it, and quote cells that hold the separator; or {remedy}"
    )
