"""Files that appear whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from feltalgo.errors import FeltError

PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: PathLike, *, private: bool = False, replace: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the result there only if the block succeeds.

    A private file is readable by its owner alone. Without `replace`, an existing file is kept and
    FileExistsError is raised.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if replace and path.is_file():
        with suppress(PermissionError), path.open("rb") as old:
            if old.read(13) in (b"feltalgo/key/", b"feltalgo/pack"):
                raise FeltError(f"{path} holds a secret key, which is never overwritten. Name another file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}.partial")
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        (os.replace if replace else os.link)(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: PathLike, content: bytes, *, private: bool = False, replace: bool = True) -> None:
    with writing(path, private=private, replace=replace) as file:
        file.write(content)
