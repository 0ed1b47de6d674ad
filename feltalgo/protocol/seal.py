"""The sealed file that a site sends to the aggregator: a JSON header, and a body of any size.

The header is in a sealed box, and holds the key of the body, which is a libsodium secretstream. So a
reader checks the header before it touches the body, and never needs the whole file in memory.
"""

import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from nacl import bindings as sodium
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey
from numpy.typing import NDArray

from feltalgo.documents import HEX32, Document, dumps, whole
from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing
from feltalgo.protocol.keys import PrivateKey, PublicKey

CHUNK_BYTES = 1 << 18
MAX_BODY_BYTES = 1 << 30
_SIGNED_AS = b"feltalgo/update/v1\n"


def write(
    file: BinaryIO,
    header: dict[str, Any],
    body: Iterable[NDArray[Any]],
    size: int,
    *,
    to: PublicKey,
    signer: SigningKey | None = None,
) -> None:
    """Seal `header` and the `size` bytes of `body`. Without a signer, anyone could have sent them."""
    if size > MAX_BODY_BYTES:
        raise ProtocolError(
            f"The update would be over {MAX_BODY_BYTES >> 30} GiB. Use fewer columns or weights."
        )
    key = os.urandom(32)
    extra = {"body_key": key.hex(), "body_size": size, "signer": signer and bytes(signer.verify_key).hex()}
    text = dumps(header | extra)
    # The signature covers the body's key, and so the body.
    signature = signer.sign(_SIGNED_AS + to.raw + text).signature if signer else bytes(64)
    file.write(framing.start("update", to.seal(signature + text)))
    stream = sodium.crypto_secretstream_xchacha20poly1305_state()
    file.write(sodium.crypto_secretstream_xchacha20poly1305_init_push(stream, key))
    for chunk in _chunks(body):
        file.write(sodium.crypto_secretstream_xchacha20poly1305_push(stream, chunk))


def _chunks(arrays: Iterable[NDArray[Any]]) -> Iterator[bytes]:
    chunk = b""
    for array in arrays:
        rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        while rest:
            room = CHUNK_BYTES - len(chunk)
            chunk, rest = chunk + rest[:room], rest[room:]
            if len(chunk) == CHUNK_BYTES:
                yield chunk
                chunk = b""
    if chunk:
        yield chunk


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
        self.size: int = self.header.get("body_size", whole(0, MAX_BODY_BYTES))
        self.signer: str | None = self.header.get("signer", HEX32, None)
        self._stream = sodium.crypto_secretstream_xchacha20poly1305_state()
        self._left = self.size
        self._unread = memoryview(b"")
        nonce = framing.read_exactly(file, sodium.crypto_secretstream_xchacha20poly1305_HEADERBYTES, name)
        body_key = bytes.fromhex(self.header.get("body_key", HEX32))
        sodium.crypto_secretstream_xchacha20poly1305_init_pull(self._stream, nonce, body_key)
        if self.signer:
            try:
                VerifyKey(bytes.fromhex(self.signer)).verify(_SIGNED_AS + key.public.raw + text, signature)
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
