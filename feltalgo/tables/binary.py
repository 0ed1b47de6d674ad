"""What the libraries that read Parquet and xlsx need around them."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from feltalgo.tables import source

_MUTING = threading.Lock()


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


def whole(file: source.File) -> IO[bytes]:
    """The content as a file of its own, for formats that count positions from their first byte."""
    if not file.offset and not file.is_packed:
        return file.open()
    with source.refusing("There is no room for a temporary copy of the table. Free some, or save it as CSV."):
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        copy.writelines(file.chunks(source.BLOCK_BYTES))
        copy.seek(0)
    return copy
