"""A job's result, bare or inside Ocean's outputs.tar. Nothing is ever extracted to disk."""

import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from feltalgo.errors import ProtocolError
from feltalgo.files import PathLike
from feltalgo.protocol import RESULT, framing

MAX_MEMBERS = 100


def is_archive(file: BinaryIO) -> bool:
    start = file.read(262)
    file.seek(0)
    return start[257:] == b"ustar" and not start.startswith((b"feltalgo/", b"{"))


@contextmanager
def result(path: PathLike) -> Iterator[BinaryIO]:
    with open(path, "rb") as file:
        if not is_archive(file):
            yield file
            return
        try:
            archive = tarfile.open(fileobj=file, mode="r:")  # noqa: SIM115 (it holds nothing but our file)
            members = list(islice(archive, MAX_MEMBERS))
        except (tarfile.TarError, ValueError, OverflowError, MemoryError, OSError, RecursionError):
            raise framing.damaged(str(path)) from None
        found = [
            m for m in members if m.isfile() and not m.issparse() and PurePosixPath(m.name).name == RESULT
        ]
        if len(found) != 1:
            raise ProtocolError(
                f'{path} holds {len(found)} files named "{RESULT}", not one. Read the log of its job.'
            )
        if not 0 <= found[0].size <= os.fstat(file.fileno()).st_size - found[0].offset_data:
            raise framing.damaged(str(path))
        yield cast(BinaryIO, archive.extractfile(found[0]))
