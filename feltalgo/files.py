"""Files that appear whole or not at all. A path that a user names goes through `feltalgo.outputs`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: PathLike, *, private: bool = False, replace: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, or the file that it links to, and move the result there if the block succeeds.

    A private file is readable by its owner alone; any other keeps the permissions of the one that it
    replaces. Without `replace`, an existing file is kept and FileExistsError is raised.
    """
    path = Path(os.path.realpath(path) if replace else path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.partial")
    exists = path.exists()
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private or exists else 0o666)
    try:
        with open(descriptor, "wb") as file:
            if exists and not private:
                _copy_permissions(path, partial)
            yield file
            file.flush()
            os.fsync(descriptor)
        (os.replace if replace else os.link)(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(path.parent)


def write(path: PathLike, content: bytes, *, private: bool = False, replace: bool = True) -> None:
    with writing(path, private=private, replace=replace) as file:
        file.write(content)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    # If the old group cannot be kept, its rights must not pass to another: the file stays private.
    with suppress(OSError):
        os.chown(new, -1, status.st_gid)
        shutil.copystat(old, new)
        os.chown(new, status.st_uid, -1)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
