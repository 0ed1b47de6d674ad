"""What the tests of the table reader share."""

import polars as pl

from feltalgo.tables import ReadOptions, open_table


def columns(source, *, offset=0, force=None, **options):
    """The whole table, as a list of values for each name."""
    table = open_table(source, ReadOptions(**options), offset=offset)
    return pl.concat(table.frames(table.names, **force or {})).to_dict(as_series=False)
