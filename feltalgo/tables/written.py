"""Numbers as a spreadsheet shows them, such as 1.234,50, 12%, $5 and (5)."""

from collections.abc import Callable

import polars as pl

from feltalgo.tables.values import CURRENCY, GROUPING, WRITTEN, Reading

_WIDE_SIGNS = [chr(ord(sign) + 0xFEE0) for sign in "0123456789.,-"]  # As East Asian keyboards type them.


def proved_marks(sample: pl.Series) -> str:
    """The decimal marks that the cells prove: 1,5 and 1.234,5 prove the comma, and 1,234 proves nothing."""
    point, comma = (sample.str.contains(WRITTEN[mark]) for mark in ".,")
    proofs = {".": point & ~comma, ",": comma & ~point}
    return "".join(mark for mark, cells in proofs.items() if cells.any())


def table_marks(samples: list[pl.Series], separator: str) -> str:
    """What a table's columns prove together. Where commas separate, one column's comma says nothing of others."""
    proved = proved_marks(pl.concat([sample.alias("") for sample in samples if sample.dtype == pl.String]))
    return "" if proved == "," == separator else proved


def column_marks(sample: pl.Series, separator: str, of_table: Callable[[], str]) -> str:
    """The decimal mark that the column proves, or else the table; or else both, the likelier first."""
    proved = proved_marks(sample) or of_table()
    if len(proved) == 1:
        return proved
    if separator == ";":
        return ",."
    if not proved and sample.str.contains(f"^[-+(\u2212]?{CURRENCY}").any():
        return "."  # With its sign in front, $1,037 is written the English way.
    return ".,"


def currency(sample: pl.Series) -> str:
    return str(sample.str.extract(f"({CURRENCY})").drop_nulls().first() or "")


def parse(cells: pl.Series, reading: Reading) -> pl.Series:
    """The cells as Float64. One that is no number, or depends on the choice of decimal mark, is null."""
    cells = cells.str.replace_many(_WIDE_SIGNS, list("0123456789.,-"))
    # Ledgers write 12.50-. With no decimals, 2- may be a grade or the start of a range.
    cells = cells.str.replace(r"^([0-9][0-9.,]*[.,][0-9]+)-$", "-$1")
    cell = pl.first()
    bare = cell.str.replace("^[(\u2212]", "-").str.replace_all(f"[)%{reading.currency}]", "")
    choices = [
        pl.when(cell.str.contains(WRITTEN[mark])).then(
            bare.str.replace_all(GROUPING[mark], "").str.replace(",", ".", literal=True)
        )
        for mark in reading.marks
    ]
    digits = pl.when((choices[0] == choices[-1]).fill_null(True)).then(pl.coalesce(choices))
    scaled = pl.when(cell.str.ends_with("%")).then(digits + "e-2").otherwise(digits)
    return cells.to_frame().select(scaled.cast(pl.Float64, strict=False)).to_series()
