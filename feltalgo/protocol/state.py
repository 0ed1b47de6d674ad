"""Round state: what the analyst has learnt so far, sent to the sites under a key that is used once."""

import hashlib
import io
import json
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from feltalgo.documents import HEX32, Document, dumps
from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing
from feltalgo.protocol.ring import Floats

KEY_VARIABLE = "FELTALGO_STATE_KEY"
_NAME = "The round state"


@dataclass(frozen=True)
class State:
    values: dict[str, Any]
    weights: Floats = field(default_factory=lambda: np.empty(0))
    version: int = 1
    """The lowest that holds these values, so that sites of the first release can take part where they may."""

    def dumps(self) -> bytes:
        text = dumps(self.values)
        return len(text).to_bytes(4, "little") + text + self.weights.astype("<f8").tobytes()

    def encrypt(self) -> tuple[bytes, str]:
        """The state as anyone may see it, and its new key in hex."""
        key = os.urandom(32)
        return framing.start("state", SecretBox(key).encrypt(self.dumps()), self.version), key.hex()

    @classmethod
    def decrypt(cls, encrypted: bytes, key: str | None) -> "State":
        version, box = framing.read_start(io.BytesIO(encrypted), "state", _NAME)
        remedy = f"Start the job with `feltalgo run`, which sets {KEY_VARIABLE}."
        if key is None or not HEX32.holds(key):
            raise ProtocolError(f"{_NAME} came without its key. {remedy}")
        try:
            plain = SecretBox(bytes.fromhex(key)).decrypt(box)
        except CryptoError:
            raise ProtocolError(f"{_NAME} does not open with its key. {remedy}") from None
        end = 4 + int.from_bytes(plain[:4], "little")
        if end > len(plain) or (len(plain) - end) % 8:
            raise framing.damaged(_NAME)
        values = Document.parse(plain[4:end], _NAME, ProtocolError, remedy).values
        return cls(values, np.frombuffer(plain, "<f8", offset=end), version)


def salt_of(job: dict[str, Any], state: State | None) -> str:
    """Stands for one round of one job. A state has a random nonce, so the aggregator cannot work it out."""
    # A job passes through Ocean Node's JavaScript, which has one kind of number and one zero.
    job = json.loads(dumps(job), parse_int=float, parse_float=lambda text: float(text) + 0.0)
    return hashlib.sha256(dumps(job) + (state.dumps() if state else b"")).hexdigest()
