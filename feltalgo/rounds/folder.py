"""A run folder: every update and global model of a run, and how far each has come."""

import fcntl
import json
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Literal

from feltalgo import files, outputs
from feltalgo.errors import FeltError
from feltalgo.files import PathLike
from feltalgo.protocol.update import digest

FORMAT, _VERSION_1 = "feltalgo/run/v2", "feltalgo/run/v1"
State = Literal["trained", "sent", "aggregated", "fetched"]
# All that a run puts in its folder. Nothing else is ever removed from one.
_OWN_PATH = re.compile(
    r"run\.json|lock|(analyst|aggregation|link)\.key"
    r"|round-\d+(/(round\.json|state|state-input|global-model|updates(/site-\d+)?))?"
    r"|(.*/)?\.[^/]+\.[0-9a-f]{12}\.partial"
)


class Notes:
    """A JSON object on disk. What `set` was given survives a kill; only its owner can read it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        try:
            self._values: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError:
            raise FeltError(f"{path} is damaged. Restore it, or start again in a new folder.") from None

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)

    def set(self, key: str, value: Any) -> None:
        self.update({key: value})

    def update(self, values: dict[str, Any]) -> None:
        with self._lock:
            self._values.update(values)
            files.write(self._path, json.dumps(self._values, indent=1).encode(), private=True)


class Round:
    """One round's files. An update is trained, then sent; the model is aggregated, then fetched."""

    def __init__(self, run: "RunFolder", number: int) -> None:
        self.run = run
        self.number = number
        self.path = run.path / f"round-{number}"
        self.model = self.path / "global-model"
        self.notes = Notes(self.path / "round.json")

    def update(self, site: int) -> Path:
        return self.path / "updates" / f"site-{site + 1}"

    def updates(self) -> list[Path]:
        return [self.update(site) for site in self.run.active() if self.update(site).exists()]

    def n_updates(self) -> int:
        """How many updates went into this round, those of sites that were dropped later included."""
        return len(list(self.path.glob("updates/site-*")))

    def waiting(self) -> list[int]:
        """The sites whose update has not arrived."""
        return [site for site in self.run.active() if not self.update(site).exists()]

    def receive(self, site: int) -> AbstractContextManager[BinaryIO]:
        """A file to write a site's update to. It counts as trained once the block has ended."""
        return files.writing(self.update(site))

    def drop(self, site: int) -> None:
        """Go on without a site, for the rest of the run."""
        self.run.notes.set("dropped", sorted({*self.run.notes.get("dropped", []), site}))

    def mark(self, state: State, *paths: Path) -> None:
        self.notes.set("states", self.notes.get("states", {}) | {path.name: state for path in paths})


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes = Notes(path / "run.json")

    @classmethod
    @contextmanager
    def open(cls, path: Path, identity: dict[str, Any]) -> Iterator["RunFolder"]:
        """Start or resume the run that `identity` describes: its job, and its list of "sites"."""
        if path.exists() and not (path.is_dir() and (_is_unused(path) or _holds_a_run(path))):
            raise FeltError(
                f"{path} exists, and is not a run's folder. Name a new or empty one with --folder."
            )
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with open(path / "lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FeltError(f"Another run is using {path}. Let it end, or name another folder.") from None
            folder, identity = cls(path), json.loads(json.dumps(identity))
            if folder.notes.get("format") is None:
                folder.notes.update({"format": FORMAT, "identity": identity})
            if folder.notes.get("format") not in (FORMAT, _VERSION_1):
                raise FeltError(f"{path} has a format that this release does not know. Upgrade feltalgo.")
            if folder.notes.get("identity") != identity:
                raise FeltError(
                    f"{path} holds a run with another job, key or sites. Name another folder, or remove it."
                )
            yield folder

    @property
    def is_version_1(self) -> bool:
        return self.notes.get("format") == _VERSION_1

    def active(self) -> list[int]:
        """The sites, by position, that have not been dropped."""
        dropped = self.notes.get("dropped", [])
        return [site for site in range(len(self.notes.get("identity")["sites"])) if site not in dropped]

    def round(self, number: int) -> Round:
        return Round(self, number)

    def unfinished_round(self) -> Round:
        """The first round that has no global model."""
        return next(round for round in map(self.round, count(1)) if not round.model.exists())


@contextmanager
def place(
    folder: PathLike | None, out: PathLike | None, identity: dict[str, Any], *, paid: bool
) -> Iterator[Path]:
    """Where a run's folder is. One that the user did not name stays only if it holds paid work or was cut off."""
    if folder is not None:
        if out is not None:
            _check_apart(Path(folder), out)
        yield Path(folder)
        return
    if outputs.beside(out, ".run") is None and not paid:
        with tempfile.TemporaryDirectory(prefix="feltalgo-") as temporary:
            yield Path(temporary)
        return
    path = default_path(out, identity)
    if os.path.lexists(path.parent) and not path.parent.is_dir():
        raise FeltError(f"{path.parent} is where the run's folder would go. Name another with --folder.")
    resumed = path.exists()
    owns_parent = resumed or not path.parent.exists()
    try:
        yield path
    except FeltError:
        if not paid and not resumed:
            _remove(path, with_parent=owns_parent)
        raise
    if not paid:
        _remove(path, with_parent=owns_parent)


def holds(folder: PathLike | None, out: PathLike | None, identity: dict[str, Any]) -> bool:
    """Whether the run that `identity` describes has been begun, in the folder that `place` would give it."""
    path = default_path(out, identity) if folder is None else Path(folder)
    return _holds_a_run(path) and RunFolder(path).notes.get("identity") == json.loads(json.dumps(identity))


def default_path(out: PathLike | None, identity: dict[str, Any]) -> Path:
    """The folder of a run for which the user named none: beside its output, or else in the working folder."""
    return Path(outputs.beside(out, ".run") or "feltalgo.run", digest(identity)[:12])


def _check_apart(folder: Path, out: PathLike) -> None:
    """Refuse an output at a path that the run's folder is about to take."""
    folder, target = Path(os.path.realpath(folder)), Path(os.path.realpath(out))
    is_own = target.is_relative_to(folder) and _OWN_PATH.fullmatch(target.relative_to(folder).as_posix())
    if is_own or folder.is_relative_to(target):
        raise FeltError(f"The run's folder needs the path {out}. Name another file for the output.")


def _is_unused(folder: Path) -> bool:
    """Whether a folder is empty, but for what a run leaves if it is killed before its first note."""
    return all(
        entry.match(".run.json.*.partial") or (entry.name == "lock" and entry.stat().st_size == 0)
        for entry in folder.iterdir()
    )


def _holds_a_run(folder: Path) -> bool:
    notes = folder / "run.json"
    if not notes.is_file():
        return False
    try:
        values = json.loads(notes.read_bytes())
    except ValueError:
        return (folder / "lock").exists()  # `Notes` then says that the file is damaged.
    return isinstance(values, dict) and str(values.get("format")).startswith("feltalgo/run/")


def _remove(folder: Path, *, with_parent: bool) -> None:
    """Remove a run's own files, and the folders that this leaves empty."""
    for path in sorted(folder.rglob("*"), reverse=True):  # A folder's content comes before the folder.
        if _OWN_PATH.fullmatch(path.relative_to(folder).as_posix()):
            with suppress(OSError):
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()
    with suppress(OSError):
        folder.rmdir()
        if with_parent:
            folder.parent.rmdir()
