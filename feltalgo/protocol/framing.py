"""How each of our binary files starts: a line with its format and version, then a sized header."""

import re
from typing import BinaryIO

from feltalgo.errors import ProtocolError
from feltalgo.files import PathLike

MAX_HEADER_BYTES = 128 << 20
_FIRST_LINE = re.compile(rb"feltalgo/([a-z]+)/v(\d{1,6})\n")
_WORDS = {
    "update": "an update",
    "global": "a global model",
    "state": "a round state",
    "pack": "a packed table",
    "joint": "joint moments",
}


def start(kind: str, header: bytes) -> bytes:
    if len(header) > MAX_HEADER_BYTES:
        raise ProtocolError(
            f"The header would be over {MAX_HEADER_BYTES >> 20} MiB. Use fewer columns or sites."
        )
    return f"feltalgo/{kind}/v1\n".encode() + len(header).to_bytes(4, "little") + header


def read_start(file: BinaryIO, kind: str, name: str) -> bytes:
    """The header of a file that must be of this kind. Any other version stops the reader here."""
    match = _FIRST_LINE.fullmatch(file.readline(40))
    if not match or match[1].decode() != kind:
        found = f"{_WORDS[match[1].decode()]}, " if match and match[1].decode() in _WORDS else ""
        raise ProtocolError(f"{name} is {found}not {_WORDS[kind]}. Check that it is the right file.")
    if match[2] != b"1":
        raise ProtocolError(
            f"{name} has format version {int(match[2])}; this release reads 1. Upgrade feltalgo."
        )
    size = int.from_bytes(read_exactly(file, 4, name), "little")
    if size > MAX_HEADER_BYTES:
        raise damaged(name)
    return read_exactly(file, size, name)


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
