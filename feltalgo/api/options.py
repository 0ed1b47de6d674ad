"""The keyword arguments of the public functions."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from feltalgo.files import PathLike
from feltalgo.rounds.parties import Progress
from feltalgo.site.policy import Policy
from feltalgo.tables.per_table import Read

if TYPE_CHECKING:
    from feltalgo.ocean import OceanSettings


Policies = Policy | PathLike | Sequence[Policy | PathLike] | None


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@dataclass(frozen=True, kw_only=True)
class Options:
    """`feltalgo.run` describes each of them."""

    out: PathLike | None = None
    folder: PathLike | None = None
    key: PathLike | None = None
    aggregator: PathLike | None = None
    read: Read = None
    policy: Policies = None
    ocean: "OceanSettings | None" = None
    progress: Progress | None = to_stderr
