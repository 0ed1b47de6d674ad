"""The one-time pad."""

import hashlib
import os
from dataclasses import dataclass, field

import numpy as np
from nacl.utils import randombytes_deterministic
from numpy.typing import NDArray


@dataclass(frozen=True)
class Seed:
    """One training job's secret. It leaves the site only sealed to the analyst."""

    raw: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "Seed":
        return cls(os.urandom(32))

    def mask(self, label: str, n_words: int) -> NDArray[np.uint64]:
        """Uniform words from libsodium's ChaCha20. Each label has a stream of its own."""
        key = hashlib.blake2b(
            bytes.fromhex(label), key=self.raw, digest_size=32, person=b"feltalgo/mask"
        ).digest()
        return np.frombuffer(randombytes_deterministic(8 * n_words, key), "<u8")
