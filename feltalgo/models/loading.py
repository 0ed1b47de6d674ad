"""Load a model from any of the files that hold one."""

from typing import Any, BinaryIO

from feltalgo.errors import MISFITS, ProtocolError
from feltalgo.files import PathLike
from feltalgo.jobs import archive
from feltalgo.models.outcome import conclude
from feltalgo.models.standalone import MAX_BYTES, Model
from feltalgo.protocol.framing import read_start
from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.keys import analyst_key


def load_model(path: PathLike, key: PathLike | None = None) -> Any:
    """The fitted scikit-learn estimator in a stand-alone model, a global model or Ocean's outputs.tar.

    A global model is noise without the analyst's key: `key` is its file, by default the user's own.
    The estimator's `report_` tells how it was trained. No file is ever unpickled.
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
        return conclude(summed).model
    except MISFITS:
        # Anyone can seal to the analyst's key, so what was inside may be anything.
        raise ProtocolError(
            f"{path} does not hold what its job's learner sends. Train with this release."
        ) from None


def _is_binary(file: BinaryIO) -> bool:
    start = file.read(9)
    file.seek(0)
    return start == b"feltalgo/"
