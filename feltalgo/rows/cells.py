"""Some columns of a table as blocks of one float matrix: text as codes, and every gap as NaN."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from feltalgo.errors import TableError, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import MAX_LABEL_BYTES, MAX_LEVELS, Label
from feltalgo.tables import ColumnError

if TYPE_CHECKING:
    import polars as pl

    from feltalgo.tables import Table


class NoCategory(ColumnError):
    """A column has too many values to be a category."""


def no_category(name: str) -> NoCategory:
    return NoCategory(
        f"Column {quoted(name)} is an id, free text or a measurement, not a category: it has over {MAX_LEVELS:,} "
        'values, very long ones, or hardly any that repeat. List it under "exclude" in the job.',
        name,
    )


class Cells:
    """`kinds` overrides what the table takes a column for, and `words` are levels that are then no gaps.

    Prediction is not `limited` in its levels. `version` is that of the schema that the cells are read for.
    """

    def __init__(
        self,
        table: "Table",
        names: Sequence[str],
        kinds: Mapping[str, str] | None = None,
        *,
        words: Mapping[str, Collection[str]] | None = None,
        limited: bool = True,
        version: int = 2,
    ) -> None:
        self._table, self._forced, self._words = table, kinds or {}, words or {}
        self._limited, self._version = limited, version
        self.names = list(names)
        self.kinds = [self._forced.get(name) or table.kind(name) for name in names]
        self._levels: dict[int, list[str]] = {i: [] for i, kind in enumerate(self.kinds) if kind == "text"}

    def __iter__(self) -> Iterator[Floats]:
        text, numbers, dates = (
            [name for name, forced in self._forced.items() if forced == kind]
            for kind in ("text", "number", "date")
        )
        frames = self._table.frames(
            self.names,
            text=text,
            numbers=numbers,
            dates=dates,
            words=self._words,
            is_version_1=self._version == 1,
        )
        for frame in frames:
            # By position, since polars takes some names for patterns.
            frame.columns = [str(i) for i in range(frame.width)]
            if self._levels:
                frame = frame.with_columns(self._codes(i, frame.to_series(i)) for i in self._levels)
            yield frame.to_numpy(order="fortran", writable=True)

    def label(self, column: int, value: float) -> Label:
        """What a value of the matrix stands for."""
        if value != value:
            return None
        if self.kinds[column] == "text":
            return self._levels[column][int(value)]
        if self.kinds[column] == "boolean":
            return bool(value)
        if abs(value) >= 2**53:
            raise TableError(
                f"Column {quoted(self.names[column])} has codes too long for numbers to tell apart. Its owner "
                "must have it read as text, with --text."
            )
        return int(value) if value == int(value) else float(value)

    def _codes(self, column: int, text: "pl.Series") -> "pl.Series":
        import polars as pl  # The analyst's side imports this module, and reads no table.

        levels = self._levels[column]
        codes = text.cast(pl.Enum(levels), strict=False)
        if codes.null_count() > text.null_count():
            new = text.filter(codes.is_null()).drop_nulls().unique(maintain_order=True)
            too_many = len(levels) + len(new) > MAX_LEVELS
            if self._limited and (too_many or (new.str.len_bytes() > MAX_LABEL_BYTES).any()):
                raise no_category(self.names[column])
            levels += new.to_list()
            codes = text.cast(pl.Enum(levels))
        return codes.to_physical().cast(pl.Float64)
