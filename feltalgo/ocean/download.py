"""Fetching the global model that an aggregation job left on its node."""

import re
from typing import BinaryIO

from feltalgo.ocean import results
from feltalgo.ocean.errors import OceanError, printable
from feltalgo.ocean.session import Session
from feltalgo.ocean.settings import OceanSettings


def download(job_id: str, settings: OceanSettings, destination: BinaryIO) -> None:
    """Copy a job's result. Its id may be the long one from its start, or the short one that a node lists."""
    if not re.fullmatch(r"(0x[0-9a-f]{64}-)?[0-9a-f]{64}", job_id):
        raise OceanError("That is not a job's id. Give the one that `feltalgo run` printed for aggregation.")
    session = Session(settings)
    for node in session.named_nodes:
        for long_id, status in node.jobs().items():
            if long_id.endswith(job_id):
                if not results.ended(status):
                    doing = printable(str(status.get("statusText")), 80)
                    raise OceanError(f"The job has not ended ({doing}). Try again later.")
                results.copy(node, long_id, status, destination)
                return
    raise OceanError(
        f"No --node has that job for the wallet {session.wallet.address}. "
        "Use the wallet that started it; a node keeps results for about a week."
    )
