"""What every format hands to a Table, and the bytes of a file."""

import hashlib
import os
import tempfile
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Literal

import polars as pl

from feltalgo import cores
from feltalgo.errors import TableError, quoted
from feltalgo.files import PathLike

MAX_COLUMNS = 20_000
MAX_UNPACKED_BYTES = 64 << 30
MAX_PACKING_RATIO = 500  # Real tables reach 3 to 100; gzip can reach 1,000.
BLOCK_BYTES = 2560 << 10
_MUTING = threading.Lock()
Declared = Literal["category", "string"]
_GZIP = 16 + zlib.MAX_WBITS


@dataclass(frozen=True)
class Block:
    """Some rows as they are stored. A column is named by its position: "0", "1", ..."""

    cells: pl.DataFrame
    place: Callable[[int], str]  # Where the owner finds a row: "line 7".


# Does the slow work, on any thread. It is told the columns that are wanted as numbers, with their decimal
# marks, and may hand those over as Float64.
Loader = Callable[[Mapping[str, str]], Block]


@dataclass(frozen=True)
class Source:
    header: list[str] | None
    width: int
    loaders: Callable[[], Iterator[Loader]]
    separator: str = ","
    unfilled: int = 0  # Columns at the end that may be only trailing separators.
    declared: Mapping[str, Declared] = field(
        default_factory=dict
    )  # What a frame or Parquet says a column is.


def positions(width: int) -> list[str]:
    if width > MAX_COLUMNS:
        raise TableError(f"The table has more than {MAX_COLUMNS:,} columns. Save only those that jobs need.")
    return [str(position) for position in range(width)]


def block_bytes(width: int) -> int:
    """A block costs some time for each column, so a wide table gets larger ones."""
    return BLOCK_BYTES * min(1 + width // 250, 4)


def ahead(tasks: Iterator[Callable[[], pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    """The tasks' results in order, with a few at work while the caller computes."""
    workers = min(cores.available(), cores.MAX_THREADS)
    pending: deque[Future[pl.DataFrame]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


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


@contextmanager
def muted() -> Iterator[None]:
    """A Rust library that panics on a damaged file writes to descriptor 2 itself, and may quote a cell."""
    with _MUTING, open(os.devnull, "wb") as nowhere:
        log = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(log, 2)
            os.close(log)


class File:
    """The bytes of a file after `offset`, unpacked if they are gzip."""

    def __init__(self, path: PathLike, offset: int) -> None:
        self.path, self.offset = path, offset
        self._digest = b""
        if not os.path.isfile(path):
            raise TableError(f"There is no file {quoted(os.fspath(path))}. Give the path of one table.")
        with self._open() as file:
            self.is_packed = file.read(2) == b"\x1f\x8b"

    def chunks(self, size: int) -> Iterator[bytes]:
        return _unpacked(self._stored(size), size) if self.is_packed else self._stored(size)

    def digest(self) -> bytes:
        if not self._digest:
            deque(self._stored(BLOCK_BYTES), maxlen=0)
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

    def _stored(self, size: int) -> Iterator[bytes]:
        """The first pass that reaches the end leaves the digest."""
        digest = hashlib.sha256()
        with self._open() as file:
            while chunk := file.read(size):
                if not self._digest:
                    digest.update(chunk)
                yield chunk
        self._digest = self._digest or digest.digest()

    def _open(self) -> IO[bytes]:
        try:
            file = open(self.path, "rb")  # noqa: SIM115
        except OSError as error:
            raise TableError(f"Cannot open {quoted(os.fspath(self.path))}: {error.strerror}.") from None
        file.seek(self.offset)
        return file


def _unpacked(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    stream, packed, unpacked = zlib.decompressobj(_GZIP), 0, 0
    with refusing("The gzip file is damaged or cut short. Pack or copy it again."):
        for chunk in chunks:
            packed += len(chunk)
            while chunk:
                if stream.eof:  # A file may be several gzip streams in a row.
                    stream = zlib.decompressobj(_GZIP)
                content = stream.decompress(chunk, size)
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
                unpacked += len(content)
                if unpacked > min(MAX_UNPACKED_BYTES, max(64 << 20, MAX_PACKING_RATIO * packed)):
                    raise TableError(
                        f"The gzip file unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB, or to more than "
                        f"{MAX_PACKING_RATIO} times its size. Give the table unpacked."
                    )
                yield content
        if not stream.eof:
            raise EOFError
