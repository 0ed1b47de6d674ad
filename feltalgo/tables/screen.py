"""Quick tests for rows that may be no data. A block that passes them all is taken as it is."""

import numpy as np
import polars as pl

from feltalgo.tables.source import Block

TOTAL_WORDS = (
    "(?:grand |sub[- ]?)?total(?:s|e|es|i)?|totaa?l|totaux|totalt|sum|summ[ae]|suma|somm?[ae]|gesamt(?:summe)?"
    "|insgesamt|celkem|razem|итого|всего|合計|合计|总计"
)
SUMMARY_WORDS = "overall|all|average|avg|mean|median"
TOTAL_LABEL = rf"(?i)^\W*(?:{TOTAL_WORDS}|{SUMMARY_WORDS})\b|\btotal\W*$"
MAX_COLUMNS = 50  # A row of totals shows itself in its first columns.
EDGE_ROWS = 30


def may_repeat_header(block: Block, header: list[str]) -> bool:
    named = [(name, dtype) for name, dtype in zip(header, block.cells.dtypes, strict=True) if name]
    if len(named) < 2 or any(dtype != pl.String and name[0].isalpha() for name, dtype in named):
        return False
    last = block.cells.to_series(header.index(named[-1][0])).cast(pl.String, strict=False)
    return last.str.strip_chars().str.to_lowercase().is_in([name.lower() for name, _ in named]).any()


def as_strings(cells: pl.DataFrame) -> pl.DataFrame:
    """The first columns, other than lists and bytes, as text."""
    first = cells[:, :MAX_COLUMNS].get_columns()
    plain = [column for column in first if not column.dtype.is_nested() and column.dtype != pl.Binary]
    return pl.DataFrame([column.cast(pl.String) for column in plain])


def may_hold_totals_or_notes(block: Block, *, is_first: bool) -> bool:
    """Looks at a table's first rows and at its last."""
    edges = []
    if is_first:
        edges.append(as_strings(block.cells.head(2000)))
    if block.is_last:
        edges.append(as_strings(block.cells.tail(EDGE_ROWS)).reverse())
    for edge in edges:
        if edge.is_empty():
            continue
        if pl.concat(edge.get_columns()).str.contains(TOTAL_LABEL).any():
            return True
        rows = edge.head(EDGE_ROWS).to_numpy()
        filled = np.count_nonzero(rows.astype(bool), axis=1)
        if filled.min() == 0 or filled[0] == 1 < edge.width:
            return True
        digits = pl.Series(rows.ravel().tolist(), dtype=pl.String).str.replace_all("[,'$€£¥₹ ]", "")
        numbers = digits.cast(pl.Float64, strict=False).to_numpy().reshape(rows.shape)
        if holds_for_half(outweighs(numbers[0], numbers[1:]), numbers[0]):
            return True
    return False


def holds_for_half(holds: np.ndarray, row: np.ndarray) -> bool:
    """Whether something holds for at least half of the numbers in `row` that are not zero."""
    return bool(holds.any() and 2 * np.count_nonzero(holds) >= np.count_nonzero(np.nan_to_num(row)))


def outweighs(row: np.ndarray, others: np.ndarray) -> np.ndarray:
    """In which columns `row` is large enough to be a sum that includes `others`."""
    others = np.where(np.isfinite(others), others, 0)
    largest = np.abs(others).max(axis=0, initial=0)
    with np.errstate(over="ignore", invalid="ignore"):
        return (largest > 0) & (np.abs(row) > largest) & (np.abs(row) >= 0.99 * np.abs(others.sum(axis=0)))
