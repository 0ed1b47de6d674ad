"""All that is derived from the link key, which the sites share and the analyst and aggregator lack."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import dumps
from feltalgo.protocol.mask import Seed
from feltalgo.vertical.blocks import Block

HASH = np.dtype("S16")


@dataclass(frozen=True)
class LinkKey:
    raw: bytes = field(repr=False)

    def derive(self, *purpose: Any) -> bytes:
        return hashlib.blake2b(dumps(purpose), key=self.raw, digest_size=32, person=b"feltalgo/link").digest()

    def hashes(self, ids: Iterable[str]) -> NDArray[np.bytes_]:
        """The same in every job, so that no job can ask for other rows by asking again."""
        keyed, found = hashlib.blake2b(key=self.derive("ids"), digest_size=HASH.itemsize), bytearray()
        for one in ids:
            hashed = keyed.copy()
            hashed.update(one.encode())
            found += hashed.digest()
        return np.frombuffer(found, HASH)

    def pad(self, salt: str, site: int, rows: slice, width: int) -> Block:
        """`salt` covers the job and the list, and the list each site's table, policy and release: all that
        decides a block. So a pad that is used again hides the very same block."""
        n_rows = rows.stop - rows.start
        return self.words(2 * n_rows * width, "pad", salt, site, rows.start).reshape(n_rows, width, 2)

    def words(self, n_words: int, *purpose: Any) -> NDArray[np.uint64]:
        return Seed(self.derive(*purpose)).mask("", n_words)
