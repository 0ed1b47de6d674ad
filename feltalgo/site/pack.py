"""A site's table, plain or packed with its owner's reading options and secret keys."""

import os
from dataclasses import dataclass, field
from typing import Any

from nacl.signing import SigningKey

from feltalgo.errors import TableError
from feltalgo.protocol import framing
from feltalgo.tables import ReadOptions, Table, open_table


@dataclass(frozen=True)
class Dataset:
    """A site's table, and what its owner packed with it."""

    table: Table
    signing_key: SigningKey | None = field(default=None, repr=False)
    link_key: bytes | None = field(default=None, repr=False)
    table_hash: str | None = None
    unshared: frozenset[str] = frozenset()
    """In a local run, the keys of the columns that another site lacks. They need not be readable."""

    def signer(self) -> SigningKey | None:
        """The site's key, which signs for the table that it was packed with and no other."""
        if self.table_hash is not None and self.table_hash != self.table.digest().hex():
            raise TableError("The table has changed since it was packed. Its owner must pack it again.")
        return self.signing_key


def open_dataset(source: Any, options: ReadOptions | None = None) -> Dataset:
    """A file, packed or not, or a frame. A packed table is read as its owner said."""
    kind = framing.kind_of(source) if isinstance(source, str | os.PathLike) else None
    if kind is None:
        return Dataset(open_table(source, options or ReadOptions()))
    from feltalgo.site.packed import open_packed

    return Dataset(*open_packed(source))
