"""How each of our binary files starts: a line with its format and version, then a sized header."""

import re
from typing import BinaryIO

from feltalgo.errors import ProtocolError
from feltalgo.files import PathLike

VERSION = 2
MAX_HEADER_BYTES = 128 << 20
_FIRST_LINE = re.compile(rb"feltalgo/([a-z]+)/v(0|[1-9]\d{0,5})\n")
_WORDS = {
    "update": "an update",
    "global": "a global model",
    "state": "a round state",
    "pack": "a packed table",
    "joint": "joint moments",
}


def first_line(kind: str, version: int) -> bytes:
    return f"feltalgo/{kind}/v{version}\n".encode()


def start(kind: str, header: bytes, version: int = VERSION) -> bytes:
    if len(header) > MAX_HEADER_BYTES:
        raise ProtocolError(
            f"The header would be over {MAX_HEADER_BYTES >> 20} MiB. Use fewer columns or sites."
        )
    return first_line(kind, version) + len(header).to_bytes(4, "little") + header


def read_start(file: BinaryIO, kind: str, name: str) -> tuple[int, bytes]:
    """The version and header of a file that must be of this kind. An unknown version stops the reader here."""
    match = _FIRST_LINE.fullmatch(file.readline(40))
    if not match or match[1].decode() != kind:
        found = f"{_WORDS[match[1].decode()]}, " if match and match[1].decode() in _WORDS else ""
        raise ProtocolError(f"{name} is {found}not {_WORDS[kind]}. Check that it is the right file.")
    version = int(match[2])
    if not 1 <= version <= VERSION:
        raise ProtocolError(
            f"{name} has format version {version}; this release reads 1 to {VERSION}. Upgrade feltalgo."
        )
    size = int.from_bytes(read_exactly(file, 4, name), "little")
    if size > MAX_HEADER_BYTES:
        raise damaged(name)
    return version, read_exactly(file, size, name)


def kind_of(path: PathLike) -> str | None:
    """Which of our binary formats a file is in, of any version, if it is in one."""
    with open(path, "rb") as file:
        match = _FIRST_LINE.fullmatch(file.readline(40))
    return match[1].decode() if match else None


def read_exactly(file: BinaryIO, size: int, name: str) -> bytes:
    if len(raw := file.read(size)) < size:
        raise damaged(name)
    return raw


def damaged(name: str) -> ProtocolError:
    return ProtocolError(f"{name} is truncated or altered. Fetch it again.")
