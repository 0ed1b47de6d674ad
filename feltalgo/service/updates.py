"""All that the service does with the aggregation key: check one update, and sum several."""

import io
import os
import subprocess
import sys
from pathlib import Path

from feltalgo.errors import ProtocolError
from feltalgo.protocol import RESULT, archive
from feltalgo.protocol.keys import AGGREGATION_VARIABLE, PrivateKey
from feltalgo.protocol.opening import Opened, read_terms
from feltalgo.protocol.update import Terms
from feltalgo.service import Refusal

MAX_HEADER_BYTES = 32 << 20


class _Bounded(io.BufferedReader):
    """Limits each read, and so an update's header, which is the only part that is read in one piece."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_HEADER_BYTES:
            raise Refusal(
                413,
                f"The update's header is over {MAX_HEADER_BYTES >> 20} MiB. Use fewer columns or categories.",
            )
        return super().read(size)


def check(path: Path, key: PrivateKey) -> Terms:
    """The terms of an update that opens with `key` and is whole."""
    with _Bounded(io.FileIO(path)) as file:
        if archive.is_archive(file):
            raise Refusal(422, f'The upload is an archive. Send the file named "{RESULT}" that is in it.')
        try:
            update = Opened(file, key, "The upload")
            update.finish()
            return read_terms(update.header)
        except ProtocolError as error:
            raise Refusal(422, str(error)) from None


def aggregate(inputs: Path, outputs: Path, key: PrivateKey) -> Path:
    """Run the entry command. It holds a whole vector, so it gets a process of its own."""
    command = ["feltalgo", "aggregate", "--inputs", str(inputs), "--outputs", str(outputs)]
    done = subprocess.run(
        [sys.executable, "-P", "-m", *command],
        env=os.environ | {AGGREGATION_VARIABLE: key.dumps()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode == 0:
        return outputs / RESULT
    if done.returncode == 1 and done.stderr.startswith("feltalgo: ") and str(outputs) not in done.stderr:
        raise Refusal(422, done.stderr.removeprefix("feltalgo: ").replace(f"{inputs}{os.sep}", "").strip())
    raise Refusal(
        500, "The aggregation did not finish. Ask the operator to check the service's memory and disk."
    )
