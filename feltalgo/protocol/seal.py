"""The sealed file that a site sends to the aggregator: a JSON header, and a body of any size.

The header is in a sealed box, and holds the key of the body, which is a libsodium secretstream. So a
reader checks the header before it touches the body, and never needs the whole file in memory.
"""

import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from nacl import bindings as sodium
from nacl.signing import SigningKey
from numpy.typing import NDArray

from feltalgo.documents import dumps
from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing
from feltalgo.protocol.public_key import PublicKey

CHUNK_BYTES = 1 << 18
MAX_BODY_BYTES = 1 << 30
SIGNED_AS = b"feltalgo/update/v1\n"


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
    signature = signer.sign(SIGNED_AS + to.raw + text).signature if signer else bytes(64)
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
