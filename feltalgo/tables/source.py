"""What every format hands to a Table, and the bytes of a file."""

import gzip
import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import polars as pl

from feltalgo.errors import TableError, quoted
from feltalgo.files import PathLike

MAX_COLUMNS = 20_000
MAX_UNPACKED_BYTES = 64 << 30
MAX_PACKING_RATIO = 500  # Real tables reach 3 to 100; gzip can reach 1,000.
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Block:
    """Some rows as they are stored. A column is named by its position: "0", "1", ..."""

    cells: pl.DataFrame
    place: Callable[[int], str]  # Where the owner finds a row: "line 7".


Loader = Callable[[], Block]  # Does the slow work, on any thread.


@dataclass(frozen=True)
class Source:
    header: list[str] | None
    width: int
    loaders: Callable[[], Iterator[Loader]]
    separator: str = ","
    is_text: bool = False


def positions(width: int) -> list[str]:
    if width > MAX_COLUMNS:
        raise TableError(f"The table has more than {MAX_COLUMNS:,} columns. Save only those that jobs need.")
    return [str(position) for position in range(width)]


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Put `message` in the place of a library's own, which may quote a cell."""
    try:
        yield
    except (TableError, MemoryError):
        raise
    except BaseException as error:
        # Each Rust library has a PanicException of its own, and none of them is an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise TableError(message) from None


class File:
    """The bytes of a file after `offset`, unpacked if they are gzip."""

    def __init__(self, path: PathLike, offset: int) -> None:
        self.path, self.offset = path, offset
        self._digest: bytes | None = None
        if not os.path.isfile(path):
            raise TableError(f"There is no file {quoted(os.fspath(path))}. Give the path of one table.")
        with self._open() as file:
            self.is_packed = file.read(2) == b"\x1f\x8b"

    def chunks(self, size: int) -> Iterator[bytes]:
        with self._open() as file:
            if self.is_packed:
                yield from _unpacked(file, size)
                return
            digest = None if self._digest else hashlib.sha256()
            while chunk := file.read(size):
                if digest:
                    digest.update(chunk)
                yield chunk
            if digest:
                self._digest = digest.digest()

    def digest(self) -> bytes:
        if self._digest is None:
            with self._open() as file:
                self._digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[arg-type]
        return self._digest

    def whole(self) -> IO[bytes]:
        """The content as a file of its own, for formats that count positions from their first byte."""
        if not self.offset and not self.is_packed:
            return self._open()
        with refusing("There is no room for a temporary copy of the table. Free some, or save it as CSV."):
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            copy.writelines(self.chunks(BLOCK_BYTES))
            copy.seek(0)
        return copy

    def _open(self) -> IO[bytes]:
        try:
            file = open(self.path, "rb")  # noqa: SIM115
        except OSError as error:
            raise TableError(f"Cannot open {quoted(os.fspath(self.path))}: {error.strerror}.") from None
        file.seek(self.offset)
        return file


def _unpacked(file: IO[bytes], size: int) -> Iterator[bytes]:
    total = 0
    try:
        with gzip.GzipFile(fileobj=file) as stream:
            while chunk := stream.read(size):
                total += len(chunk)
                if total > min(MAX_UNPACKED_BYTES, max(64 << 20, MAX_PACKING_RATIO * file.tell())):
                    raise TableError(
                        f"The gzip file unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB, or to more than "
                        f"{MAX_PACKING_RATIO} times its size. Give the table unpacked."
                    )
                yield chunk
    except (OSError, EOFError, zlib.error):
        raise TableError("The gzip file is damaged or cut short. Pack or copy it again.") from None
