"""The public half of an X25519 key, which is all that a site has, and libsodium's sealed box."""

from dataclasses import dataclass

from nacl import bindings
from nacl.exceptions import CryptoError

from feltalgo.documents import HEX32
from feltalgo.errors import ProtocolError


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @classmethod
    def parse(cls, text: str, what: str) -> "PublicKey":
        if not HEX32.holds(text):
            raise ProtocolError(
                f"{what} must be a public key: the 64 hex digits that `feltalgo keygen` prints."
            )
        return cls(bytes.fromhex(text))

    @property
    def hex(self) -> str:
        return self.raw.hex()

    def seal(self, message: bytes) -> bytes:
        """Only the private key opens the result. It does not prove who sent it."""
        try:
            return bindings.crypto_box_seal(message, self.raw)
        except CryptoError:
            raise ProtocolError("A public key is not usable. Make one with `feltalgo keygen`.") from None
