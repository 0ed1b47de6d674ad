"""How ids are spelt. They are compared as text, so each whole number must first get its one spelling.

R writes 100000 as 1e+05, and a frame with gaps writes 7 as 7.0: those are respelt. Where digits may be lost, the
job is refused. 007 is a code and not the number 7, so a site that has lost such zeros is refused too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import polars as pl

from feltalgo.documents import BOOLEAN, TEXT, Document, whole
from feltalgo.errors import TableError, quoted

_DIGITS = r"^[0-9]+$"
_WITH_THOUSANDS = r"^[1-9][0-9]{0,2}(,[0-9]{3})+(\.0+)?$"
_WITH_ZERO_FRACTION = r"^(-?[0-9]+)[.,]0+$"
_WITH_EXPONENT = r"^-?[1-9]([.,][0-9]+[eE]\+?|[eE]\+)[0-9]{1,3}$"
_WITH_BARE_EXPONENT = r"^[1-9][eE][0-9]{1,2}$"
"""Such as 1e5. It is a number among numbers, but may be a code among codes."""
_EXACT_DIGITS = 15
"""A float holds every whole number of this many digits."""
_ROUNDED_DIGITS = 5
"""Spreadsheets and printf round to six digits. With fewer than this many, the dropped digits were zeros."""


def respelt(ids: pl.Series, column: str) -> pl.Series:
    """The ids, with each whole number in plain digits."""
    is_odd = ids.str.contains(r"^-?[0-9][0-9,]*[.,eE]")
    odd = ids.filter(is_odd).to_frame("id")
    if odd.is_empty():
        return ids
    one = pl.col("id")
    ungrouped = pl.when(one.str.contains(_WITH_THOUSANDS)).then(one.str.replace_all(",", "")).otherwise(one)
    plain = odd.select(ungrouped.str.replace(_WITH_ZERO_FRACTION, "$1")).to_series()
    ids = ids.clone().scatter(is_odd.arg_true(), plain)

    has_exponent = ids.str.contains(_WITH_EXPONENT)
    has_bare_exponent = ids.str.contains(_WITH_BARE_EXPONENT)
    if (has_exponent | has_bare_exponent | ids.str.contains(_DIGITS)).all():
        has_exponent |= has_bare_exponent
    if not has_exponent.any():
        return ids
    return ids.scatter(has_exponent.arg_true(), _written_out(ids.filter(has_exponent).to_list(), column))


def respelt_by_first_release(ids: pl.Series) -> pl.Series:
    return ids.str.replace(r"^(\d+)\.0$", "$1")


def _written_out(ids: Sequence[str], column: str) -> list[str]:
    numbers = [Decimal(one.replace(",", ".")) for one in ids]
    most_given = max(len(number.as_tuple().digits) for number in numbers)
    most_needed = max(number.adjusted() + 1 for number in numbers)
    if most_needed > _EXACT_DIGITS or _ROUNDED_DIGITS <= most_given < most_needed:
        raise _lost_digits(column)
    return [f"{number.normalize():f}" for number in numbers]


def check_floats(ids: pl.Series, column: str) -> None:
    """Refuse ids that were floats, if they are too long for those.

    A double holds every whole number up to 2**53, and a single up to 2**24. Singles reach us widened to doubles
    or printed, which shows when many longer ids all happen to be what a single would give.
    """
    numbers = ids.cast(pl.Float64, strict=False).drop_nulls().abs()
    long = numbers.filter(numbers > 2**24)
    singles = long.cast(pl.Float32)
    as_widened, as_printed = singles.cast(pl.Float64), singles.cast(pl.String).cast(pl.Float64)
    were_singles = len(long) >= 10 and ((as_widened == long).all() or (as_printed == long).all())
    if were_singles or (long >= 2**53).any():
        raise _lost_digits(column)


def _lost_digits(column: str) -> TableError:
    return TableError(
        f"Column {quoted(column)} has ids in exponent form or as floats, which may have lost their last digits. "
        "Save them from their source as text, with every digit."
    )


@dataclass(frozen=True)
class Spelling:
    """What a site tells the analyst of its ids, so that sites which write them differently are found out."""

    column: str
    fewest_digits: int
    """Of the ids that are all digits, or 0 if none is."""
    padded_to: int
    """The fewest digits of an id that has a leading zero, or 0 if none has."""
    is_respelt: bool
    """Whether the first release would read some id otherwise."""

    @classmethod
    def of(cls, column: str, written: pl.Series, ids: pl.Series) -> "Spelling":
        numbers = ids.filter(ids.str.contains(_DIGITS))
        padded = numbers.filter(numbers.str.contains("^0."))
        is_respelt = not ids.equals(written) and not ids.equals(respelt_by_first_release(written))
        return cls(column, _shortest(numbers), _shortest(padded), is_respelt)

    @classmethod
    def read(cls, entry: Document) -> "Spelling":
        return cls(
            entry.get("column", TEXT),
            entry.get("fewest_digits", whole(0, 10**9)),
            entry.get("padded_to", whole(0, 10**9)),
            entry.get("respelt", BOOLEAN),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "fewest_digits": self.fewest_digits,
            "padded_to": self.padded_to,
            "respelt": self.is_respelt,
        }


def check_spellings(spellings: Sequence[Spelling], n_sites: int) -> None:
    """Refuse a match that misses people for how their ids are written. Sites of the first release tell nothing."""
    for site in spellings:
        if site.is_respelt and len(spellings) < n_sites:
            raise TableError(
                f"A site respelt ids such as 1e+05 in column {quoted(site.column)}, and a site of the first release "
                "does not. Run all sites with one image."
            )
        always_pads = site.padded_to == site.fewest_digits
        for other in spellings:
            if always_pads and 0 < other.fewest_digits < site.padded_to != other.padded_to:
                raise TableError(
                    f"One site fills the ids in column {quoted(site.column)} with zeros to {site.padded_to} digits, "
                    f"and another has shorter ones in {quoted(other.column)}, which cannot match. Write them alike, "
                    "all with their leading zeros or all without."
                )


def _shortest(ids: pl.Series) -> int:
    return 0 if ids.is_empty() else int(ids.str.len_bytes().to_numpy().min())
