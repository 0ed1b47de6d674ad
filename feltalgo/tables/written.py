"""Numbers as a spreadsheet shows them, such as 1.234,50, 12%, $5 and (5)."""

import polars as pl

from feltalgo.tables.values import CURRENCY, GROUPING, WRITTEN, Reading

_WIDE_SIGNS = [chr(ord(sign) + 0xFEE0) for sign in "0123456789.,-"]  # As East Asian keyboards type them.
_MAYBE_THOUSANDS = r"^[^0-9]*[1-9][0-9]{0,2}[.][0-9]{3}[^0-9]*$"


def proved_marks(sample: pl.Series) -> str:
    """The decimal marks that the cells prove: 1,5 and 1.234,5 prove the comma, and 1,234 proves nothing."""
    point, comma = (sample.str.contains(WRITTEN[mark]) for mark in ".,")
    proofs = {".": point & ~comma, ",": comma & ~point}
    return "".join(mark for mark, cells in proofs.items() if cells.any())


def currency(sample: pl.Series) -> str:
    return str(sample.str.extract(f"({CURRENCY})").drop_nulls().first() or "")


def may_be_thousands(cells: pl.Series) -> pl.Series:
    """Which cells are money whose one point may mark thousands, such as €1.253."""
    return cells.str.contains(CURRENCY) & cells.str.contains(_MAYBE_THOUSANDS)


def parse(cells: pl.Series, reading: Reading) -> pl.Series:
    """The cells as Float64. One that is no number, or depends on the choice of decimal mark, is null."""
    cells = cells.str.replace_many(_WIDE_SIGNS, list("0123456789.,-"))
    # Ledgers write 12.50-. With no decimals, 2- may be a grade or the start of a range.
    cells = cells.str.replace(r"^([0-9][0-9.,]*[.,][0-9]+)-$", "-$1")
    if reading.doubts_point:
        cells = cells.set(may_be_thousands(cells).fill_null(False), None)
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
