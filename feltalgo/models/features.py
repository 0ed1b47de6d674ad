"""A model's features from a table of raw columns, by the very schema that the sites trained on."""

from collections.abc import Iterator

from feltalgo.errors import TableError
from feltalgo.protocol.ring import Floats
from feltalgo.rows.cells import Cells
from feltalgo.rows.schema import Schema, Undeclared, find_columns
from feltalgo.tables import Table


def features(table: Table, schema: Schema) -> Iterator[Floats]:
    """Batches of features, with a row for each of the table's. Other columns are ignored."""
    if table.has_header and schema.named:
        names = find_columns(schema.names, table.names)
    elif len(table.names) == len(schema.columns):
        names = list(table.names)
    elif not schema.named and not table.has_header and len(table.names) == len(schema.columns) + 1:
        names = find_columns(schema.names, table.names)
    else:
        raise TableError(
            f"Without a header the model takes its {len(schema.columns)} features in order, and the table has "
            f"{len(table.names)} columns. Give just those."
        )
    kinds = {
        name: _kind(column.kind, column.levels) for name, column in zip(names, schema.columns, strict=True)
    }
    cells = Cells(table, names, {name: kind for name, kind in kinds.items() if kind}, limited=False)
    for block in cells:
        for rows in schema.batches(len(block)):
            try:
                yield schema.encode(block[rows], cells.label, unseen=True)
            except Undeclared as gaps:
                column = str(gaps).partition(" has gaps")[0]
                raise TableError(
                    f"{column} has gaps, and this model was trained on none. Fill them first."
                ) from None


def _kind(kind: str, levels: tuple[object, ...]) -> str | None:
    """How to read a column. A few rows cannot be trusted to show its kind."""
    if kind != "category":
        return kind
    return "text" if any(isinstance(level, str) for level in levels) else None
