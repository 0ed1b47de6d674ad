"""Some columns of a table as blocks of one float matrix: text as codes, and every gap as NaN."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from feltalgo.errors import TableError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import MAX_LABEL_BYTES, MAX_LEVELS, Label

if TYPE_CHECKING:
    import polars as pl

    from feltalgo.tables import Table


def free_text(name: str) -> TableError:
    return TableError(
        f"Column {quoted(name)} is an id, free text or a measurement, not a category: it has over {MAX_LEVELS:,} "
        'values, very long ones, or hardly any that repeat. List it under "exclude" in the job.'
    )


class Cells:
    """`kinds` overrides what the table takes a column for. Prediction is not `limited` in its levels."""

    def __init__(
        self,
        table: "Table",
        names: Sequence[str],
        kinds: Mapping[str, str] | None = None,
        *,
        limited: bool = True,
    ) -> None:
        self._table, self._forced, self._limited = table, kinds or {}, limited
        self.names = list(names)
        self.kinds = [self._forced.get(name) or table.kind(name) for name in names]
        self._levels: dict[str, list[str]] = {
            n: [] for n, k in zip(names, self.kinds, strict=True) if k == "text"
        }

    def __iter__(self) -> Iterator[Floats]:
        text, numbers, dates = (
            [n for n, k in self._forced.items() if k == kind] for kind in ("text", "number", "date")
        )
        for frame in self._table.frames(self.names, text=text, numbers=numbers, dates=dates):
            if frame.height:
                coded = (
                    frame.with_columns(self._codes(frame[name]) for name in self._levels)
                    if self._levels
                    else frame
                )
                yield coded.to_numpy(order="fortran", writable=True)

    def label(self, column: int, value: float) -> Label:
        """What a value of the matrix stands for."""
        if value != value:
            return None
        if self.kinds[column] == "text":
            return self._levels[self.names[column]][int(value)]
        if self.kinds[column] == "boolean":
            return bool(value)
        if abs(value) >= 2**53:
            raise TableError(
                f"Column {quoted(self.names[column])} has codes too long for numbers to tell apart. Its owner "
                "must have it read as text, with --text."
            )
        return int(value) if value == int(value) else float(value)

    def _codes(self, text: "pl.Series") -> "pl.Series":
        import polars as pl  # The analyst's side imports this module, and reads no table.

        levels = self._levels[text.name]
        codes = text.cast(pl.Enum(levels), strict=False)
        if codes.null_count() > text.null_count():
            new = text.filter(codes.is_null()).drop_nulls().unique(maintain_order=True)
            if self._limited and (
                len(levels) + len(new) > MAX_LEVELS or (new.str.len_bytes() > MAX_LABEL_BYTES).any()
            ):
                raise free_text(text.name)
            levels += new.to_list()
            codes = text.cast(pl.Enum(levels))
        return codes.to_physical().cast(pl.Float64)
