"""A global model: the sum, still masked, with the sealed seeds of its masks."""

import base64
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import HEX32, OBJECT, TEXT, Document, dumps, list_of
from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.mask import Seed
from feltalgo.protocol.opening import read_parts
from feltalgo.protocol.ring import MAX_SITES, ONE, Exact, Floats
from feltalgo.protocol.seal import MAX_BODY_BYTES
from feltalgo.protocol.update import Part

_REMEDY = "Fetch it again."


def write(
    file: BinaryIO, parts: Sequence[Part], envelopes: Sequence[str], version: int, reply: str | None = None
) -> None:
    """Write the sum. Its `version` is the highest among its updates, and a `reply` is sealed to the analyst."""
    # Everything is sorted, so that the file is the same in whatever order the sites came.
    parts = sorted(parts, key=lambda part: part.label)
    listed = {"parts": [part.header() for part in parts], "envelopes": sorted(envelopes)}
    header = dumps(listed if reply is None else listed | {"reply": reply})
    checksum = hashlib.sha256()
    start = framing.start("global", header, version)
    for piece in [memoryview(start), *(part.vector.words.data for part in parts)]:
        checksum.update(piece)
        file.write(piece)
    file.write(checksum.digest())


@dataclass(frozen=True)
class Summed:
    legend: Document
    wide: Exact
    narrow: Floats
    names: list[str]
    """Sorted, and each as often as there are sites that sent it."""


@dataclass(frozen=True)
class Unmasked:
    parts: list[Summed]
    contexts: list[Document]
    """One for each site, in an order that says nothing of the sites."""
    reply: bytes | None = None
    """What the aggregator has to say beside the sum, in a scheme where it finds something out."""


def unmask(file: BinaryIO, key: PrivateKey, name: str) -> Unmasked:
    """Take every site's mask off the sum. Only the key of the job's `public_key` can."""
    version, text = framing.read_start(file, "global", name)
    rest = io.BytesIO()
    while (piece := file.read(1 << 20)) and rest.tell() <= MAX_BODY_BYTES + 32:
        rest.write(piece)
    body, checksum = rest.getbuffer()[:-32], rest.getbuffer()[-32:]
    found = hashlib.sha256(framing.start("global", text, version))
    found.update(body)
    if found.digest() != checksum:
        raise framing.damaged(name)
    header = Document.parse(text, name, ProtocolError, _REMEDY)

    def opened(sealed: str) -> bytes:
        try:
            message = key.open(base64.b64decode(sealed))
        except ValueError:
            raise framing.damaged(name) from None
        if message is None:
            raise ProtocolError(
                f"{name} does not open: this is the wrong key. Use the key of the job's public_key."
            )
        return message

    sealed_envelopes = header.get("envelopes", list_of(TEXT, least=1, most=MAX_SITES))
    envelopes = [Document.parse(opened(sealed), name, ProtocolError, _REMEDY) for sealed in sealed_envelopes]
    seeds = [Seed(bytes.fromhex(envelope.get("seed", HEX32))) for envelope in envelopes]

    def read(n_words: int) -> NDArray[np.uint64]:
        nonlocal body
        words, body = np.frombuffer(body, "<u8", n_words), body[8 * n_words :]
        return words

    parts = []
    for part in read_parts(header, len(body), read):
        for seed in seeds:
            part.vector.add(seed.mask(part.label, len(part.vector.words)), negated=True)
        wide = part.vector.wide()
        if wide[0] != len(seeds) * ONE:
            raise ProtocolError(
                f"The noise does not come off {name}: a seed is wrong or missing. Aggregate again."
            )
        legend = Document.parse(opened(part.legend), name, ProtocolError, _REMEDY)
        names = (opened(sealed).rstrip(b"\xff").decode(errors="replace") for sealed in part.names)
        parts.append(Summed(legend, wide[1:], part.vector.narrow(), sorted(filter(None, names))))
    contexts = [envelope.inner(envelope.get("context", OBJECT)) for envelope in envelopes]
    reply = header.get("reply", TEXT, None)
    return Unmasked(parts, contexts, None if reply is None else opened(reply))
