"""The private X25519 keys of the analyst and the aggregator, and their files."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nacl import bindings
from nacl.exceptions import CryptoError

from feltalgo import files
from feltalgo.documents import HEX32, read_small
from feltalgo.errors import FeltError, ProtocolError
from feltalgo.protocol.public_key import PublicKey

FORMAT = "feltalgo/key/v1"
AGGREGATION_VARIABLE = "FELTALGO_AGGREGATION_KEY"


@dataclass(frozen=True)
class PrivateKey:
    raw: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "PrivateKey":
        return cls(os.urandom(32))

    @classmethod
    def parse(cls, text: bytes, what: str) -> "PrivateKey":
        match = re.fullmatch(rb"feltalgo/key/v(\d{1,6}):(\S*)", text.removeprefix(b"\xef\xbb\xbf").strip())
        if match and match[1] != b"1":
            raise ProtocolError(
                f"{what} has format version {int(match[1])}; this release reads 1. Upgrade feltalgo."
            )
        if not match or not HEX32.holds(match[2].decode("latin-1")):
            raise ProtocolError(f"{what} is not a private key. Give the file that `feltalgo keygen` wrote.")
        return cls(bytes.fromhex(match[2].decode()))

    @classmethod
    def load(cls, path: files.PathLike) -> "PrivateKey":
        try:
            return cls.parse(read_small(path, ProtocolError), "The key file")
        except FileNotFoundError:
            # The path is not shown, in case it is the key itself, pasted by mistake.
            raise ProtocolError(
                "The key file does not exist. Give the path that `feltalgo keygen` wrote."
            ) from None

    def dumps(self) -> str:
        return f"{FORMAT}:{self.raw.hex()}\n"

    def save(self, path: files.PathLike) -> None:
        try:
            files.write(path, self.dumps().encode(), private=True, replace=False)
        except FileExistsError:
            raise FeltError(f"{path} exists, and a key is never overwritten. Name a new file.") from None

    @cached_property
    def public(self) -> PublicKey:
        return PublicKey(bindings.crypto_scalarmult_base(self.raw))

    def open(self, sealed: bytes) -> bytes | None:
        """The message, or None if it was altered or sealed to another key."""
        try:
            return bindings.crypto_box_seal_open(sealed, self.public.raw, self.raw)
        except CryptoError:
            return None


def analyst_key(path: files.PathLike | None, *, create: bool = False) -> PrivateKey:
    """The key in `path`, or else the user's own, which `create` makes on first use."""
    if path is not None:
        return PrivateKey.load(path)
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "feltalgo" / "analyst.key"
    if not own.exists():
        if not create:
            raise ProtocolError(
                f"There is no analyst's key at {own}. Name the key file of the job's public_key."
            )
        try:
            PrivateKey.generate().save(own)
        except FeltError:  # Another run made it just now.
            return PrivateKey.load(own)
    return PrivateKey.load(own)
