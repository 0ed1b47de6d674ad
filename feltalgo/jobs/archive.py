"""A job's result, bare or inside Ocean's outputs.tar. Nothing is ever extracted to disk."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from feltalgo.errors import ProtocolError
from feltalgo.files import PathLike
from feltalgo.protocol import framing

RESULT = "model"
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
            with tarfile.open(fileobj=file, mode="r:") as archive:
                found = [
                    member
                    for member in islice(archive, MAX_MEMBERS)
                    if member.isfile() and not member.issparse() and PurePosixPath(member.name).name == RESULT
                ]
                if len(found) != 1:
                    raise ProtocolError(
                        f'{path} holds {len(found)} files named "{RESULT}", not one. Read the log of its job.'
                    )
                yield cast(BinaryIO, archive.extractfile(found[0]))
        except tarfile.TarError:
            raise framing.damaged(str(path)) from None
