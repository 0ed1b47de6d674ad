"""The one-time pad."""

import hashlib
import os
from dataclasses import dataclass, field

import numpy as np
from nacl.utils import randombytes_deterministic
from numpy.typing import NDArray

# Pieces stay in the cache, which makes a long mask twice as quick.
_PIECE_WORDS = 1 << 15


@dataclass(frozen=True)
class Seed:
    """One training job's secret. It leaves the site only sealed to the analyst."""

    raw: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "Seed":
        return cls(os.urandom(32))

    def mask(self, label: str, n_words: int) -> NDArray[np.uint64]:
        """Uniform words from libsodium's ChaCha20. Each piece of each label's mask has its own key."""
        words = np.empty(n_words, "<u8")
        for number, start in enumerate(range(0, n_words, _PIECE_WORDS)):
            piece, salt = words[start : start + _PIECE_WORDS], number.to_bytes(16, "little")
            key = hashlib.blake2b(
                bytes.fromhex(label), key=self.raw, salt=salt, person=b"feltalgo/mask", digest_size=32
            )
            piece[:] = np.frombuffer(randombytes_deterministic(piece.nbytes, key.digest()), "<u8")
        return words
