"""A model's features from a table of raw columns, by the very schema that the sites trained on."""

from collections.abc import Iterator, Mapping

from feltalgo.errors import TableError, counted, quoted
from feltalgo.protocol.ring import Floats
from feltalgo.rows.cells import Cells
from feltalgo.rows.encoding import Encoding
from feltalgo.rows.labels import words_of
from feltalgo.rows.one_hot import batches
from feltalgo.rows.schema import Column, Schema, find_columns
from feltalgo.tables import Table


class Features:
    """Batches of features, with a row for each of the table's. Other columns are ignored."""

    def __init__(self, table: Table, schema: Schema, *, keep_gaps: bool = False) -> None:
        columns = dict(zip(_names(table, schema), schema.columns, strict=True))
        kinds, words = reading_for(columns, schema.version)
        self._cells = Cells(table, list(columns), kinds, words=words, limited=False, version=schema.version)
        self._encoding = Encoding(
            schema, self._cells.label, unseen=True, keep_gaps=keep_gaps, gap_error=_trained_on_no_gaps
        )
        self._width = schema.n_features

    def __iter__(self) -> Iterator[Floats]:
        for block in self._cells:
            for rows in batches(len(block), self._width):
                yield self._encoding.dense(block[rows])

    def notes(self) -> list[str]:
        """After the last batch: by column, how many cells held a level that the model does not know."""
        return unknown_level_notes(self._encoding.n_unknown)


def reading_for(columns: Mapping[str, Column], version: int) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The `kinds` and `words` with which `Cells` reads a model's columns, by the table's names for them."""
    # A few rows cannot be trusted to show a column's kind.
    kinds = {name: column.kind for name, column in columns.items() if column.kind != "category"}
    kinds |= {name: "text" for name, column in columns.items() if is_text(column)}
    if version == 1:
        return kinds, {}
    return kinds, {name: words_of(column.levels, column.same) for name, column in columns.items()}


def unknown_level_notes(n_unknown: Mapping[str, int]) -> list[str]:
    return [
        f"Column {quoted(name)} has {counted(n_cells, 'cell')} with a level that the model does not know, which "
        "sets no feature."
        for name, n_cells in n_unknown.items()
    ]


def _trained_on_no_gaps(name: str) -> TableError:
    return TableError(f"Column {quoted(name)} has gaps, and this model was trained on none. Fill them first.")


def _names(table: Table, schema: Schema) -> list[str]:
    """The table's column for each of the model's: by name where both have names, and otherwise by position."""
    if table.has_header and (schema.named or {*schema.names} <= {*table.names}):
        return find_columns(schema.names, table.names)
    if len(table.names) == len(schema.columns):
        return list(table.names)
    if not schema.named and not table.has_header:
        # A wider table is laid out as in training. If it might lack a target that stood before a feature,
        # that feature's place is in doubt.
        places = [table.names.index(name) for name in schema.names if name in table.names]
        target_is_early = schema.target in table.names[: max(places, default=0)]
        is_in_doubt = target_is_early and len(table.names) != len(places) + 1
        if len(places) == len(schema.columns) and not is_in_doubt:
            return schema.names
    raise TableError(
        f"Without {'a header' if schema.named else 'names'} the model takes its {len(schema.columns)} features "
        f"in order, and the table has {len(table.names)} columns. Give just those."
    )


def is_text(column: Column) -> bool:
    return any(isinstance(level, str) for level in column.levels)
