"""The keyword arguments of the public functions."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from feltalgo.files import PathLike
from feltalgo.jobs.policy import Policy
from feltalgo.rounds.parties import Progress
from feltalgo.tables.per_table import Read

if TYPE_CHECKING:
    from feltalgo.ocean import OceanSettings


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@dataclass(frozen=True, kw_only=True)
class Options:
    out: PathLike | None = None
    """Where `run` writes the stand-alone model."""
    folder: PathLike | None = None
    """The run folder, which lets a run resume. By default it is beside `out`."""
    key: PathLike | None = None
    """The analyst's key file. By default the user's own, made on first use."""
    aggregator: PathLike | None = None
    """The aggregation key's file, or the URL of an aggregation service."""
    read: Read = None
    """How local tables are read: one ReadOptions, a list with one for each site, or a mapping by path."""
    policy: Policy | PathLike | Sequence[Policy | PathLike] | None = None
    """For local sites; in a vertical job, one for each. By default the usual floors hold and all else is allowed."""
    ocean: "OceanSettings | None" = None
    progress: Progress | None = _to_stderr
