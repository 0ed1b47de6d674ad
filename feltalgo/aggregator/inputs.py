"""The updates that an aggregation job is given."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from feltalgo.protocol import archive
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.opening import Opened


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[Path]
    key: PrivateKey
    names: Mapping[Path, str]
    """What errors call an update, if not by its path."""

    @contextmanager
    def open(self, path: Path) -> Iterator[Opened]:
        with archive.result(path) as file:
            yield Opened(file, self.key, self.names.get(path, str(path)))
