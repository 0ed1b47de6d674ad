"""What an ended job left behind: its result, or why it has none."""

import io
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

from feltalgo import files
from feltalgo.errors import FeltError
from feltalgo.ocean.errors import OceanError, Refused, Unreachable, expecting, printable
from feltalgo.ocean.node import Json, Node
from feltalgo.protocol import archive

MAX_RESULT = 2 << 30
MAX_LOG = 1 << 20


class Failed(OceanError):
    """The job has ended without a result, and only a new job can give one."""


def ended(status: Json) -> bool:
    # The status number stays at "settling" for up to an hour, and is the same for success and failure.
    return bool(status.get("dateFinished"))


def copy(node: Node, job_id: str, status: Json, destination: BinaryIO, log: Path | None = None) -> None:
    """Copy the `model` that an ended job wrote. If it failed, its log is saved to `log` and quoted."""
    with expecting(f"The job's status from {node}"):
        results = {item["type"]: (int(item["index"]), int(item["filesize"])) for item in status["results"]}
        fault = _fault(status)
    index, size = results.get("output", (0, 0))
    if size > MAX_RESULT:
        fault = f"left a result of over {MAX_RESULT >> 30} GiB", "Train a smaller model."
    if fault is None and size:
        with tempfile.NamedTemporaryFile() as file:
            node.fetch(job_id, index, file, size)  # type: ignore[arg-type]
            if 0 < file.tell() < size:
                raise Unreachable(f"The {node} sent only part of the result. Run again.")
            file.flush()
            if _copy_model(Path(file.name), destination):
                return
    cause, remedy = fault or ("left an empty result", "Run again, or ask the node's operator.")
    text = _log(node, job_id, results)
    if text and log:
        files.write(log, text.encode())
        remedy += f" The whole log is in {log}."
    last_lines = " | ".join(text.splitlines()[-3:])[-600:]
    ending = f' Its log ends: "{printable(last_lines, 600)}"' if text else ""
    raise Failed(f"The job {cause}.{ending} {remedy}")


def _copy_model(path: Path, destination: BinaryIO) -> bool:
    try:
        with archive.result(path) as model:
            shutil.copyfileobj(model, destination)
    except FeltError:
        return False
    return destination.tell() > 0


def _fault(status: Json) -> tuple[str, str] | None:
    details = status.get("terminationDetails") or {}
    code = details.get("exitCode")
    if details.get("OOMKilled"):
        return "ran out of memory", "Run again with more --memory."
    if code == 137:
        return "was stopped, or ran out of time", "Run again with a longer --max-seconds."
    if code:
        return f"ended with exit code {int(code)}", "Put right what the log says, and run again."
    if code is None or status["status"] not in (70, 71):
        cause = f"failed on the node ({int(status['status'])}: {printable(status['statusText'], 80)})"
        return cause, "Check that the node can fetch the image and the files, and run again."
    return None


def _log(node: Node, job_id: str, results: dict[str, tuple[int, int]]) -> str:
    """The log of the last stage that the job reached."""
    for kind in ("algorithmLog", "configurationLog", "imageLog"):
        index, size = results.get(kind, (0, 0))
        if size:
            buffer = io.BytesIO()
            try:
                node.fetch(job_id, index, buffer, MAX_LOG)
            except Refused:
                return ""
            lines = unframed(buffer.getvalue()).decode(errors="replace").splitlines()
            return "".join(printable(line, 2000) + "\n" for line in lines if line.strip())
    return ""


def unframed(log: bytes) -> bytes:
    """Docker puts 8 bytes before each chunk of a container's output: the stream, three zeros, the length."""
    chunks, start = [], 0
    while log[start : start + 4] in (b"\1\0\0\0", b"\2\0\0\0"):
        end = start + 8 + int.from_bytes(log[start + 4 : start + 8], "big")
        chunks.append(log[start + 8 : end])
        start = end
    return b"".join([*chunks, log[start:]])
