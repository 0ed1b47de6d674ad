"""Load a model from any of the files that hold one."""

from typing import Any, BinaryIO

from feltalgo.analyst.decoding import decode, job_of
from feltalgo.analyst.outcome import first_fit, make_model
from feltalgo.errors import MISFITS, ProtocolError
from feltalgo.files import PathLike
from feltalgo.models.standalone import MAX_BYTES, Model
from feltalgo.protocol import archive
from feltalgo.protocol.framing import read_start
from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.keys import analyst_key


def load_model(path: PathLike, key: PathLike | None = None) -> Any:
    """Load the fitted scikit-learn estimator in a file. No file is ever unpickled.

    Args:
        path: A stand-alone model, a global model, or Ocean's outputs.tar.
        key: The analyst's key file, without which a global model is noise. By default the user's own.

    Returns:
        The estimator, or a Pipeline that takes the raw columns. Its `report_` tells how it was trained.
    """
    return read_model(path, key).estimator()


def read_model(path: PathLike, key: PathLike | None = None) -> Model:
    with archive.result(path) as file:
        if not _is_binary(file):
            return Model.parse(file.read(MAX_BYTES), str(path))
        read_start(file, "global", str(path))  # Say what else it is before asking for a key.
        file.seek(0)
        summed = unmask(file, analyst_key(key), str(path))
    try:
        job = job_of(summed)
        decoded = decode(summed, job)
        return make_model(job, decoded, first_fit(job, decoded)[0], job.round or 1)
    except MISFITS:
        # Anyone can seal to the analyst's key, so what was inside may be anything.
        raise ProtocolError(
            f"{path} does not hold what its job's learner sends. Train with this release."
        ) from None


def _is_binary(file: BinaryIO) -> bool:
    start = file.read(9)
    file.seek(0)
    return start == b"feltalgo/"
