"""Getting a job's input files to its node: through a bucket there, or a web folder that the node can read.

Only ciphertext is staged. A job's file names and URLs are public.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import httpx

from feltalgo.ocean.errors import OceanError
from feltalgo.ocean.node import NO_BUCKETS, TIMEOUT, Json, Node, plain_url
from feltalgo.ocean.session import Session
from feltalgo.rounds.folder import Round

AUTHORIZATION_VARIABLE = "FELTALGO_UPLOAD_AUTHORIZATION"


def check(session: Session, node: Node) -> None:
    if session.settings.upload_url is not None:
        plain_url(session.settings.upload_url, "--upload-url")
    elif "persistentStorage" not in node.description:
        raise OceanError(f"The {node} has no buckets to take the job's files. {NO_BUCKETS}")


def stage(session: Session, node: Node, path: Path, round: Round) -> Json:
    """The job's entry for a file, which is uploaded once however many jobs read it."""
    with path.open("rb") as file:
        # Named by content, since files of one name would overwrite each other.
        name = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    folder = session.settings.upload_url and plain_url(session.settings.upload_url, "--upload-url")
    place = f"{folder or node.url}/{name}"
    staged = round.notes.get("staged", {})
    if place not in staged:
        if folder:
            _web("PUT", place, path.read_bytes())
            entry = {"type": "url", "url": place, "method": "GET"}
        else:
            bucket = round.run.notes.get(f"bucket on {node.url}") or node.create_bucket()
            round.run.notes.set(f"bucket on {node.url}", bucket)
            node.upload(bucket, name, path)
            entry = {"type": "nodePersistentStorage", "bucketId": bucket, "fileName": name}
        staged = staged | {place: entry}
        round.notes.set("staged", staged)
    return {"fileObject": staged[place]}


def clear(session: Session, round: Round) -> None:
    """Tidy up after jobs that have ended. A file that stays behind does no harm."""
    if staged := round.notes.get("staged"):
        round.notes.set("staged", {})
        for place, entry in staged.items():
            with suppress(OceanError):
                if entry["type"] == "url":
                    _web("DELETE", place)
                else:
                    session.node(place.rpartition("/")[0]).delete(entry["bucketId"], entry["fileName"])


def _web(method: str, url: str, content: bytes | None = None) -> None:
    # The credential goes to the folder alone, and never into a job.
    credential = os.environ.get(AUTHORIZATION_VARIABLE)
    headers = {b"Authorization": credential.strip().encode()} if credential else {}
    try:
        response = httpx.request(method, url, content=content, headers=headers, timeout=TIMEOUT)
        cause = "" if response.is_success else f"status {response.status_code}"
    except httpx.HTTPError as error:
        cause = type(error).__name__
    if cause:
        raise OceanError(f"{method} {url} failed ({cause}). Check --upload-url and {AUTHORIZATION_VARIABLE}.")
