"""Aggregation as a compute job, for a key's holder who is not the analyst."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from feltalgo import outputs
from feltalgo.ocean.parties import OceanAggregator
from feltalgo.ocean.settings import OceanSettings
from feltalgo.protocol import archive
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.opening import Opened
from feltalgo.protocol.total import Admission
from feltalgo.rounds.folder import RunFolder, default_path
from feltalgo.rounds.parties import Progress


def submit(
    updates: Sequence[Path], key: PrivateKey, out: Path, settings: OceanSettings, progress: Progress
) -> None:
    """Write the global model of `updates`. A folder beside `out` lets the same call resume."""
    aggregator, admission, hashes = OceanAggregator(settings, key), Admission(), []
    for path in updates:  # What the job would refuse is refused here, unpaid.
        with archive.result(path) as file:
            admission.admit(Opened(file, key, str(path)))
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    admission.close()
    identity = {"sites": sorted(hashes)}
    with RunFolder.open(default_path(out, identity), identity) as folder:
        round = folder.round(1)
        if not round.model.exists():
            aggregator.aggregate(updates, round, progress)
        with round.model.open("rb") as model, outputs.GLOBAL_MODEL.writing(out) as copy:
            shutil.copyfileobj(model, copy)
