"""Tables as people save them, read in bounded blocks. polars is imported with the first table."""

from typing import TYPE_CHECKING, Any

from feltalgo.tables.names import column_key
from feltalgo.tables.options import ReadOptions

if TYPE_CHECKING:
    from feltalgo.tables.table import Table, open_table

__all__ = ["ReadOptions", "Table", "column_key", "open_table"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from feltalgo.tables import table

    return getattr(table, name)
