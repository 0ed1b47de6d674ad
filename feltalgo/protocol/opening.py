"""The reading side of an update: its seal, its terms and its parts."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from nacl import bindings as sodium
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, HEX32, OBJECT, TEXT, Document, list_of, object_of, whole
from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.ring import LIMBS, MAX_SITES, Vector
from feltalgo.protocol.seal import CHUNK_BYTES, MAX_BODY_BYTES, SIGNED_AS
from feltalgo.protocol.update import Part, Terms

# Each rule is made once, since an aggregation may read many thousands of headers.
_BODY_SIZE, _N_SITES = whole(0, MAX_BODY_BYTES), whole(2, MAX_SITES)
_N_WIDE, _N_NARROW = whole(1, 1 << 30), whole(0, 1 << 30)
_DIGESTS, _KEYS, _OBJECTS, _TEXTS = object_of(HEX32), list_of(HEX32), list_of(OBJECT), list_of(TEXT)


class Opened:
    """A sealed file whose header is open and, if it is signed, verified."""

    def __init__(self, file: BinaryIO, key: PrivateKey, name: str) -> None:
        self.name = name
        self._file = file
        self.version, sealed = framing.read_start(file, "update", name)
        content = key.open(sealed)
        if content is None:
            raise ProtocolError(
                f"{name} does not open: this is the wrong key, or the update was altered. Use the private key "
                "of the aggregation key that the sites trained with."
            )
        signature, text = content[:64], content[64:]
        self.header = Document.parse(text, name, ProtocolError, "Train it again.")
        self.size: int = self.header.get("body_size", _BODY_SIZE)
        self.signer: str | None = self.header.get("signer", HEX32, None)
        self._stream = sodium.crypto_secretstream_xchacha20poly1305_state()
        self._left = self.size
        self._unread = memoryview(b"")
        nonce = framing.read_exactly(file, sodium.crypto_secretstream_xchacha20poly1305_HEADERBYTES, name)
        body_key = bytes.fromhex(self.header.get("body_key", HEX32))
        sodium.crypto_secretstream_xchacha20poly1305_init_pull(self._stream, nonce, body_key)
        if self.signer:
            try:
                VerifyKey(bytes.fromhex(self.signer)).verify(SIGNED_AS + key.public.raw + text, signature)
            except CryptoError:
                raise self.header.fault("has a signature that is not its site's") from None

    def read(self, n_words: int) -> NDArray[np.uint64]:
        """The body's next 64-bit words."""
        if 8 * n_words > self._left + len(self._unread):
            raise framing.damaged(self.name)
        words = np.empty(n_words, "<u8")
        room = words.view(np.uint8).data
        while room:
            self._unread = self._unread or memoryview(self._next_chunk())
            size = min(len(room), len(self._unread))
            room[:size] = self._unread[:size]
            room, self._unread = room[size:], self._unread[size:]
        return words

    def finish(self) -> None:
        """Check what is left of the body, and that nothing follows it."""
        while self._left:
            self._next_chunk()
        if self._file.read(1):
            raise framing.damaged(self.name)

    def _next_chunk(self) -> bytes:
        size = min(self._left, CHUNK_BYTES)
        self._left -= size
        raw = framing.read_exactly(
            self._file, size + sodium.crypto_secretstream_xchacha20poly1305_ABYTES, self.name
        )
        try:
            return sodium.crypto_secretstream_xchacha20poly1305_pull(self._stream, raw)[0]
        except CryptoError:
            raise framing.damaged(self.name) from None


def read_terms(header: Document) -> Terms:
    return Terms(
        header.get("agree", _DIGESTS),
        header.get("table", HEX32),
        header.get("min_sites", _N_SITES),
        sorted(header.get("roster", _KEYS)),
    )


def read_parts(header: Document, body_size: int, read: Callable[[int], NDArray[np.uint64]]) -> Iterator[Part]:
    """The parts that a header lists, one at a time. `read` gives the body's next words."""
    entries = [header.inner(entry) for entry in header.get("parts", _OBJECTS)]
    sizes = [LIMBS * entry.get("wide", _N_WIDE) + entry.get("narrow", _N_NARROW) for entry in entries]
    if 8 * sum(sizes) != body_size or len({entry.get("label", HEX32) for entry in entries}) < len(entries):
        raise header.fault("is truncated or altered")
    for entry, size in zip(entries, sizes, strict=True):
        yield Part(
            entry.values["label"],
            Vector(read(size), entry.values["wide"]),
            entry.get("optional", BOOLEAN),
            entry.get("legend", TEXT),
            entry.get("names", _TEXTS),
        )
