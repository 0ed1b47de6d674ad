"""What `run` sets in an analyst's job before it sends it."""

from dataclasses import replace
from typing import Any

from feltalgo.jobs.job import Job
from feltalgo.protocol.public_key import PublicKey


def setting(job: Job, key: str, value: Any) -> Job:
    """The job with its "public_key", "scale" or "round" set."""
    written = value.hex if isinstance(value, PublicKey) else value
    return replace(job, values=job.values | {key: written}, **{key: value})
