"""Whose rows a site can match."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feltalgo.errors import TableError, quoted
from feltalgo.tables import Table
from feltalgo.vertical import ids
from feltalgo.vertical.link import LinkKey

_IDS_AT_A_TIME = 1 << 16


class People:
    """The rows that can be matched, in the order of their keyed hashes, which says nothing of the table's.

    A row needs a value in each of the columns `complete`. `version` is 1 to read as the first release did.
    """

    def __init__(
        self,
        table: Table,
        id_column: str,
        complete: Sequence[str],
        link: LinkKey,
        *,
        version: int,
        keep_ids: bool,
    ) -> None:
        self.with_gaps: set[str] = set()
        """The columns for whose gaps some row is left out."""
        written, is_complete = self._read(table, id_column, complete, version)
        plain = ids.respelt(written, id_column) if version > 1 else ids.respelt_by_first_release(written)
        if version > 1 and (table.is_stored_as_floats(id_column) or written.str.ends_with(".0").all()):
            ids.check_floats(written, id_column)
        self.n_rows, self.spelling = len(plain), ids.Spelling.of(id_column, written, plain)
        self.ids = plain if keep_ids else plain.clear()
        """Of all rows, in the table's order. Only a prediction needs them kept."""

        starts = range(0, self.n_rows, _IDS_AT_A_TIME)
        hashes = np.concatenate([link.hashes(plain.slice(at, _IDS_AT_A_TIME).to_list()) for at in starts])
        order = np.argsort(hashes)
        hashes = hashes[order]
        if (hashes[1:] == hashes[:-1]).any():
            raise TableError(f"Column {quoted(id_column)} has a repeated id. Give each person one row.")
        self.hashes = hashes[is_complete[order]]
        self.positions = order[is_complete[order]]
        """Where the row of each hash stands in the table."""

    def leave_out(self, is_unwanted: NDArray[np.bool_]) -> None:
        """`is_unwanted` goes by the table's rows."""
        is_kept = ~is_unwanted[self.positions]
        self.hashes, self.positions = self.hashes[is_kept], self.positions[is_kept]

    def _read(
        self, table: Table, id_column: str, complete: Sequence[str], version: int
    ) -> tuple[pl.Series, NDArray[np.bool_]]:
        names = list(dict.fromkeys([id_column, *complete]))
        written, masks = [], []
        for frame in table.frames(names, text=[id_column], is_version_1=version == 1):
            own_ids, *others = frame.get_columns()
            if own_ids.has_nulls():
                raise TableError(
                    f"Column {quoted(id_column)} has an empty id. Fill it in, or remove its row."
                )
            is_complete = np.ones(frame.height, bool)
            for cells in others:
                if cells.has_nulls():
                    self.with_gaps.add(cells.name)
                    is_complete &= cells.is_not_null().to_numpy()
            written.append(own_ids)
            masks.append(is_complete)
        return pl.concat(written), np.concatenate(masks)
