"""Which decimal mark each column of a table has."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import polars as pl

from feltalgo.tables import written
from feltalgo.tables.values import CURRENCY, Reading

_SAMPLE = 100  # How many values of each other column are looked at.


class DecimalMarks:
    """`sample_of` gives at least so many of a column's first values. `owners` is the owner's mark, if any."""

    def __init__(
        self,
        sample_of: Callable[[str, int], pl.Series],
        columns: list[str],
        separator: str,
        owners: str | None,
    ) -> None:
        self._sample_of, self._columns = sample_of, columns
        self._separator, self._owners = separator, owners

    def added_to(self, reading: Reading, sample: pl.Series, is_version_1: bool) -> Reading:
        """`reading` with the marks and the currency of the column that starts with `sample`."""
        proved, currency = written.proved_marks(sample), written.currency(sample)
        if self._owners:
            # Money is often formatted for its country, while the bare numbers beside it keep their point.
            keeps_point = proved == "." and not currency and self._has_money
            return replace(reading, marks="." if keeps_point else self._owners, currency=currency)
        marks = self._likely_marks(sample, proved or self._proved_by_table)
        # For the same reason, a point that only other columns prove says nothing of money.
        doubts_point = bool(currency) and not proved and marks != "," and not is_version_1
        return replace(reading, marks=marks, currency=currency, doubts_point=doubts_point)

    def _likely_marks(self, sample: pl.Series, proved: str) -> str:
        """The mark that is proved; or else both, the likelier first."""
        if len(proved) == 1:
            return proved
        if self._separator == ";":
            return ",."
        if not proved and sample.str.contains(f"^[-+(\u2212]?{CURRENCY}").any():
            return "."  # With its sign in front, $1,037 is written the English way.
        return ".,"

    @cached_property
    def _texts(self) -> list[pl.Series]:
        samples = [self._sample_of(column, _SAMPLE).head(_SAMPLE) for column in self._columns]
        return [sample.alias("") for sample in samples if sample.dtype == pl.String]

    @cached_property
    def _proved_by_table(self) -> str:
        """Where commas separate, one column's comma says nothing of the others."""
        proved = written.proved_marks(pl.concat(self._texts))
        return "" if proved == "," == self._separator else proved

    @cached_property
    def _has_money(self) -> bool:
        return any(written.currency(sample) for sample in self._texts)
