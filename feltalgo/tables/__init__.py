"""Tables as people save them, read in bounded blocks.

polars is imported with the first table. A module for one format, option or fault is imported when a table
needs it, so that the owner of a plain CSV file has less code to audit.
"""

from typing import TYPE_CHECKING, Any

from feltalgo.tables.names import ColumnError, column_key
from feltalgo.tables.options import ReadOptions

if TYPE_CHECKING:
    from feltalgo.tables.table import Table, open_table

__all__ = ["ColumnError", "ReadOptions", "Table", "column_key", "open_table"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from feltalgo.tables import table

    return getattr(table, name)
