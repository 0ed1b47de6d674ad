"""What every format hands to a Table, and the bytes of a file."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Literal

import numpy as np
import polars as pl

from feltalgo import cores
from feltalgo.errors import TableError, quoted
from feltalgo.files import PathLike

MAX_COLUMNS = 20_000
BLOCK_BYTES = 2560 << 10
Declared = Literal["category", "string"]


@dataclass(frozen=True)
class Block:
    """Some rows as they are stored. A column is named by its position: "0", "1", ..."""

    cells: pl.DataFrame
    unit: str  # What the owner counts to find a row: "line" or "row".
    lines: Callable[[], np.ndarray]  # The number of each row, in that unit.
    is_last: bool
    misfits: Mapping[int, int] = field(default_factory=dict)  # Rows of another length, and that length.

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines()[row]}"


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
    declared: Mapping[str, Declared] = field(default_factory=dict)  # The types in a frame or Parquet.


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


class File:
    """The bytes of a file after `offset`, unpacked if they are gzip."""

    def __init__(self, path: PathLike, offset: int) -> None:
        self.path, self.offset = path, offset
        self._digest = b""
        if not os.path.isfile(path):
            raise TableError(f"There is no file {quoted(os.fspath(path))}. Give the path of one table.")
        with self.open() as file:
            self.is_packed = file.read(2) == b"\x1f\x8b"
        self.start = next(self.chunks(1 << 12), b"")  # It tells the format.

    def chunks(self, size: int) -> Iterator[bytes]:
        if not self.is_packed:
            return self._stored(size)
        from feltalgo.tables import gzipped

        return gzipped.unpack(self._stored(size), size)

    def digest(self) -> bytes:
        if not self._digest:
            deque(self._stored(BLOCK_BYTES), maxlen=0)
        return self._digest

    def _stored(self, size: int) -> Iterator[bytes]:
        """The first pass that reaches the end leaves the digest."""
        digest = hashlib.sha256()
        with self.open() as file:
            while chunk := file.read(size):
                if not self._digest:
                    digest.update(chunk)
                yield chunk
        self._digest = self._digest or digest.digest()

    def open(self) -> IO[bytes]:
        try:
            file = open(self.path, "rb")  # noqa: SIM115
        except OSError as error:
            raise TableError(f"Cannot open {quoted(os.fspath(self.path))}: {error.strerror}.") from None
        file.seek(self.offset)
        return file
