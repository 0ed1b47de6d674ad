"""A run folder: every update and global model of a run, and how far each has come."""

import fcntl
import json
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal

from feltalgo import files
from feltalgo.errors import FeltError

FORMAT = "feltalgo/run/v1"
State = Literal["trained", "sent", "aggregated", "fetched", "dropped"]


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
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with open(path / "lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FeltError(f"Another run is using {path}. Let it end, or name another folder.") from None
            folder, identity = cls(path), json.loads(json.dumps(identity))
            if folder.notes.get("format") is None:
                folder.notes.update({"format": FORMAT, "identity": identity})
            if folder.notes.get("format") != FORMAT:
                raise FeltError(f"{path} has a format that this release does not know. Upgrade feltalgo.")
            if folder.notes.get("identity") != identity:
                raise FeltError(
                    f"{path} holds a run with another job, key or sites. Name another folder, or remove it."
                )
            yield folder

    def active(self) -> list[int]:
        """The sites, by position, that have not been dropped."""
        dropped = self.notes.get("dropped", [])
        return [site for site in range(len(self.notes.get("identity")["sites"])) if site not in dropped]

    def round(self, number: int) -> Round:
        return Round(self, number)
