"""Where a sheet of text cells starts, and whether its first row holds names or data.

Names leave the site and cells do not, so a row counts as names only where the rows below it say so.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from feltalgo.errors import TableError
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.values import kind_of_cell

HEAD_ROWS = 200
Row = list[str]  # Trimmed cells.


def usual_width(rows: Iterable[Row]) -> int:
    """The commonest length of a row that is not blank; of two as common, the earlier."""
    return Counter(len(row) for row in rows if any(row)).most_common(1)[0][0]


def find(rows: list[Row], options: ReadOptions) -> tuple[Row | None, int, int]:
    """From a table's first rows: its header, the index of the row where its data starts, and its width."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise TableError("The table is empty. Give a table with rows.")
    top = filled[0]
    if options.header is False:
        return None, top, usual_width(rows)
    if options.skip_lines is None:
        # Rows are passed over only on the way to a header: above data, they may be data.
        below = next((i for i, after in pairwise(filled) if not _is_title(rows, i, after)), top)
        if below != top and _is_header(rows[below], rows[below + 1 :]) is not False:
            top = below
    names, body = rows[top], [row for row in rows[top + 1 :] if any(row)]
    is_header = options.header or _is_header(names, body)
    if is_header is None:
        raise TableError(
            "The first row could be column names or data. To settle it, "
            + options.advice("--header", "--no-header")
        )
    if not is_header:
        return None, top, usual_width(rows)
    names = _fitted(names, body)
    return names, top + 1, len(names)


def unfilled(rows: list[Row], width: int) -> int:
    """How many of the last columns are blank in all `rows`."""
    return next((count for count in range(width) if _column(rows, width - 1 - count)), 0)


def _is_title(rows: list[Row], index: int, after: int) -> bool:
    row, following, width = rows[index], rows[after], usual_width(rows[index + 1 :])
    count, most = _count(row), max(map(_count, rows[index:]))
    is_sparse = 2 * count <= most and not (count == width - 1 and not row[0])  # An index has no name.
    if is_sparse or len(row) < width - 1 or (len(row) < width and len(following) != width):
        return True
    stands_apart = after > index + 1 or count < _count(following) or row[0].startswith("#")
    is_all_words = all(kind_of_cell(cell) == "text" for cell in following if cell)
    return stands_apart and is_all_words and _votes(following, rows[after + 1 :])[0] > 0


def _count(row: Row) -> int:
    return len(row) - row.count("")


def _is_header(row: Row, body: list[Row]) -> bool | None:
    """None where it could be either."""
    body = [below for below in body if any(below)]
    if body and len(row) == usual_width(body) - 1 and _has_row_names(body):
        body = [below[1:] for below in body]
    n_counted, n_years = _series(row)
    if not any(kind_of_cell(cell) in ("text", "date") for cell in row):
        return None if n_counted or n_years > 4 else False
    has_numbered_names = n_counted > 2 or n_years > 0
    names, data = _votes(row, body)
    if names:
        return True if names > 2 * data or has_numbered_names else None
    if data:
        return None if has_numbered_names else False
    if not body:
        return True  # Nothing will be read, and no name is shown.
    return True if len(body) > 1 and _chance_as_data(row, body) <= 0.05 else None


def _series(row: Row) -> tuple[int, int]:
    """How many numbers the row has if they count up by one, and how many if they are rising years; else 0."""
    cells = [cell for cell in row if kind_of_cell(cell) == "number"]
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return 0, 0
    steps = list(pairwise(map(int, cells)))
    is_count = all(after == before + 1 for before, after in steps)
    is_years = all(1900 <= before < after <= 2100 for before, after in steps)
    return len(cells) if is_count else 0, len(cells) if is_years else 0


def _chance_as_data(row: Row, body: list[Row]) -> float:
    """How often a row of data would have only words that do not recur, as this one has."""
    chance = 1.0
    for position, cell in enumerate(row):
        counts = Counter(_column(body, position))
        if cell and counts and cell not in counts:
            chance *= [*counts.values()].count(1) / counts.total()
    return chance


def _votes(row: Row, body: list[Row]) -> tuple[int, int]:
    """How many cells are unlike the values below them, and how many are like them."""
    names, data = _compare(row, body)
    # Files that were joined repeat their header. Rows of data repeat too, so the other rows must be clear.
    others = [below for below in body if below[1:] != row[1:] or below[0].strip('\ufeff"') != row[0]]
    if len(others) < len(body):
        names_alone, data_alone = _compare(row, others)
        if names_alone and not data_alone:
            return names_alone, 0
    return names, data


def _compare(row: Row, body: list[Row]) -> tuple[int, int]:
    names = data = 0
    for position, cell in enumerate(row):
        kind = kind_of_cell(cell)
        if kind == "empty":
            continue
        column = _column(body, position)
        kinds = [found for found in map(kind_of_cell, column[:15]) if found != "empty"]
        is_words = 2 * kinds.count("text") > len(kinds) or not kinds
        if kind == "text":
            if is_words and cell in column:
                data += 1
            elif not is_words and cell not in column:
                names += 1
        elif kind == "date" and not is_words and kind not in kinds:
            names += 1
        else:
            data += 1
    return names, data


def _column(rows: list[Row], position: int) -> Row:
    return [row[position] for row in rows if position < len(row) and row[position]]


def _has_row_names(body: list[Row]) -> bool:
    """Whether rows start as R writes them: with rising numbers, or with names that differ."""
    labels = [row[0] for row in body]
    if len({*labels}) < max(2, len(labels)) or not any(row[-1] for row in body):
        return False
    if all(label.isdecimal() and len(label) < 10 for label in labels):
        return labels == sorted(labels, key=int)
    return all(kind_of_cell(label) == "text" for label in labels)


def _fitted(names: Row, body: list[Row]) -> Row:
    """The header at the width of its rows, where the difference loses nothing."""
    width = usual_width(body) if body else len(names)
    if width <= len(names):
        return names if any(names[width:]) else names[:width]
    if all(len(row) == width for row in body):
        if not any(any(row[len(names) :]) for row in body):
            return names + [""] * (width - len(names))
        if width == len(names) + 1 and _has_row_names(body):
            return ["", *names]
    return names
