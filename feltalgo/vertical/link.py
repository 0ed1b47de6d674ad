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
        """Keyed hashes of ids. They are the same in every job, so that asking again gives no other rows."""
        keyed = hashlib.blake2b(key=self.derive("ids"), digest_size=HASH.itemsize)
        digests = bytearray()
        for one in ids:
            hashed = keyed.copy()
            hashed.update(one.encode())
            digests += hashed.digest()
        return np.frombuffer(digests, HASH)

    def pad(self, salt: str, site: int, rows: range, width: int) -> Block:
        """The pad for some rows of a site's block.

        `salt` covers the job and the list of rows, and that list covers each site's table, policy and release.
        Those decide a block, so a pad that is used again hides the very same block.
        """
        words = self.words(2 * len(rows) * width, "pad", salt, site, rows.start)
        return words.reshape(len(rows), width, 2)

    def words(self, n_words: int, *purpose: Any) -> NDArray[np.uint64]:
        """Uniform words that every holder of the key can draw alike."""
        return Seed(self.derive(*purpose)).mask("", n_words)
