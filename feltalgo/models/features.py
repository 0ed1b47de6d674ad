"""A model's features from a table of raw columns, by the very schema that the sites trained on."""

from collections.abc import Iterator

from feltalgo.errors import TableError
from feltalgo.protocol.ring import Floats
from feltalgo.rows.cells import Cells
from feltalgo.rows.schema import Column, Schema, Undeclared, find_columns
from feltalgo.tables import Table


def features(table: Table, schema: Schema) -> Iterator[Floats]:
    """Batches of features, with a row for each of the table's. Other columns are ignored."""
    names = _names(table, schema)
    # A few rows cannot be trusted to show a column's kind.
    kinds = {
        name: "text" if is_text(column) else column.kind
        for name, column in zip(names, schema.columns, strict=True)
        if column.kind != "category" or is_text(column)
    }
    cells = Cells(table, names, kinds, limited=False)
    for block in cells:
        for rows in schema.batches(len(block)):
            try:
                yield schema.encode(block[rows], cells.label, unseen=True)
            except Undeclared as gaps:
                column = str(gaps).partition(" has gaps")[0]
                raise TableError(
                    f"{column} has gaps, and this model was trained on none. Fill them first."
                ) from None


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
        early = schema.target in table.names[: max(places, default=0)]
        if len(places) == len(schema.columns) and (not early or len(table.names) == len(places) + 1):
            return schema.names
    raise TableError(
        f"Without {'a header' if schema.named else 'names'} the model takes its {len(schema.columns)} features "
        f"in order, and the table has {len(table.names)} columns. Give just those."
    )


def is_text(column: Column) -> bool:
    return any(isinstance(level, str) for level in column.levels)
