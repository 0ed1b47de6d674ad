"""The kinds of file that we write where a user says. Each replaces only an empty file or one of its own kind.

Call a kind's `check` before any work is done or paid for. Its `write` and `writing` check again.
"""

import csv
import errno
import fcntl
import io
import os
import re
import shutil
import stat
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from feltalgo import files
from feltalgo.errors import FeltError
from feltalgo.files import PathLike

PIPE_PATIENCE_SECONDS = 30
_START_BYTES = 4 << 20  # This holds the header of the widest table of predictions.
_STATISTICS = {"Sum", "Mean", "Variance", "Std"}


@dataclass(frozen=True)
class Kind:
    name: str
    """What messages call such a file."""
    recognises: Callable[[BinaryIO], bool]
    private: bool = False

    def check(self, path: PathLike | None) -> None:
        """Refuse a path that this kind may not or cannot be written to. Nothing is made or changed."""
        if path is None:
            return
        try:
            if not is_stream(path):
                self._check_file(path)
            elif not _is_writable_stream(path):
                raise FeltError(f"{path} is read-only. Name another file, or make it writable.")
        except OSError as error:
            raise FeltError(f"{path}: {error.strerror}. Check the path and its permissions.") from None

    @contextmanager
    def writing(self, path: PathLike) -> Iterator[BinaryIO]:
        """A file whose content reaches `path` only if the block succeeds."""
        self.check(path)
        # A new file would part from the old one's other names. A private one should, as others may read those.
        in_place = is_stream(path) or (_has_hard_links(path) and not self.private)
        with _writing_in_place(path) if in_place else files.writing(path, private=self.private) as file:
            yield file
            self.check(path)

    def write(self, path: PathLike, content: bytes) -> None:
        with self.writing(path) as file:
            file.write(content)

    def _check_file(self, path: PathLike) -> None:
        target = Path(os.path.realpath(path))
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            raise FeltError(f"{path} is a folder. Name a file.")
        with suppress(FileNotFoundError):
            self._check_existing(path, os.stat(path))
        folder = next(parent for parent in target.parents if parent.exists())
        if not os.access(folder, os.W_OK | os.X_OK):
            raise FeltError(
                f"{path} cannot be written, as {folder} is read-only. Name a file in another folder."
            )

    def _check_existing(self, path: PathLike, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            raise FeltError(f"{path} is neither a file nor a pipe. Name another file.")
        if status.st_size:
            with open(path, "rb") as file:
                if _is_secret(file):
                    raise FeltError(
                        f"{path} holds a secret key, which is never overwritten. Name another file."
                    )
                file.seek(0)
                if not self.recognises(file):
                    raise FeltError(
                        f"The output would overwrite {path}, which is not {self.name}. Name another file."
                    )
        if not os.access(path, os.W_OK):
            raise FeltError(f"{path} is read-only. Name another file, or make it writable.")


def is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe, a terminal or the like. Writing to one replaces nothing."""
    return _descriptor(path) is not None or Path(path).is_fifo() or Path(path).is_char_device()


def is_standard_output(path: PathLike) -> bool:
    return _descriptor(path) == 1


def beside(path: PathLike | None, ending: str) -> str | None:
    """The name of a file or folder that goes with an output. A stream has no place for one."""
    if path is None or is_stream(path):
        return None
    return os.fspath(path) + ending


def _descriptor(path: PathLike) -> int | None:
    """The open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for, through any links."""
    name = os.path.abspath(path)
    for _ in range(40):  # The system follows no more links than this either.
        folder, last = os.path.split(name)
        if last.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(last) if os.path.exists(name) else None
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


def _is_writable_stream(path: PathLike) -> bool:
    if (descriptor := _descriptor(path)) is None:
        return os.access(path, os.W_OK)
    return (fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE) != os.O_RDONLY


def _has_hard_links(path: PathLike) -> bool:
    return os.path.exists(path) and os.stat(path).st_nlink > 1


@contextmanager
def _writing_in_place(path: PathLike) -> Iterator[BinaryIO]:
    """Hold the content back until it is whole, since what has been written in place cannot be undone."""
    with tempfile.TemporaryFile() as whole:
        yield whole
        size = whole.seek(0, os.SEEK_END)
        whole.seek(0)
        if is_stream(path):
            with open(_open_stream(path), "wb") as stream:
                shutil.copyfileobj(whole, stream)
        else:
            with open(path, "r+b") as file:
                if size and hasattr(os, "posix_fallocate"):
                    # A full disk then fails before the old content is touched.
                    os.posix_fallocate(file.fileno(), 0, size)
                shutil.copyfileobj(whole, file)
                file.truncate()
                os.fsync(file.fileno())


def _open_stream(path: PathLike) -> int:
    if (descriptor := _descriptor(path)) is not None:
        sys.stdout.flush()
        return os.dup(descriptor)  # Opening it anew would lose its place in a redirected file.
    deadline = time.monotonic() + PIPE_PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO or not Path(path).is_fifo():
                raise
            time.sleep(0.05)  # The pipe has no reader yet.
        else:
            os.set_blocking(descriptor, True)
            return descriptor
    raise FeltError(f"Nothing reads the pipe {path}. Start its reader first, or name a file.")


def _starts_with(pattern: bytes) -> Callable[[BinaryIO], bool]:
    return lambda file: re.match(pattern, file.read(_START_BYTES), re.DOTALL) is not None


def _json_format(name: bytes) -> Callable[[BinaryIO], bool]:
    return _starts_with(rb'\s*\{\s*"format"\s*:\s*"feltalgo/%b/v\d+"' % name)


def _is_skops(file: BinaryIO) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return b'"_skops_version"' in archive.read("schema.json")
    except Exception:  # Each way to compress or encrypt an archive fails with an error of its own.
        return False


def _first_rows(file: BinaryIO) -> tuple[list[str], list[list[str]]]:
    """The header of a CSV file, and up to two rows. Both are empty for any other file."""
    text = io.StringIO(file.read(_START_BYTES).decode(errors="replace"), newline="")
    try:
        header, *rows = islice(csv.reader(text), 3)
    except csv.Error:
        return [], []
    return header, rows


def _are_scores(header: list[str]) -> bool:
    """Whether these columns are a prediction with any probabilities, or else components."""
    if not header:
        return False
    if header[0] == "prediction":
        return all(name.startswith("probability_") for name in header[1:])
    return header == [f"component_{k}" for k in range(1, len(header) + 1)]


def _is_predictions(file: BinaryIO) -> bool:
    header, rows = _first_rows(file)
    are_statistics = bool(header) and set(header) <= _STATISTICS and len(rows) == 1
    return are_statistics or _are_scores(header)


def _is_joined_predictions(file: BinaryIO) -> bool:
    header, _ = _first_rows(file)
    return _are_scores(header[1:] if header[:1] == ["id"] else header)


_is_secret = _starts_with(rb"feltalgo/(key|pack)/")

MODEL = Kind("a stand-alone model", _json_format(b"model"))
POLICY = Kind("a policy", _json_format(b"policy"))
UPDATE = Kind("an update", _starts_with(rb"feltalgo/update/v\d+\n"))
GLOBAL_MODEL = Kind("a global model", _starts_with(rb"feltalgo/global/v\d+\n"))
JOINT = Kind("a file of joint moments", _starts_with(rb"feltalgo/joint/v\d+\n"), private=True)
REPORT = Kind("a report of feltalgo's", _starts_with(rb"<!doctype html>.*<p>feltalgo report</p>"))
# An ONNX file opens with two protobuf fields: the format's version, and the producer's name.
ONNX = Kind("an ONNX model of feltalgo's", _starts_with(rb"\x08.\x12\x08feltalgo"))
SKOPS = Kind("a skops model", _is_skops)
PREDICTIONS = Kind("an earlier output of `predict`", _is_predictions)
JOINED_PREDICTIONS = Kind("an earlier output of `vertical predict`", _is_joined_predictions)
