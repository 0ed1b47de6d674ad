"""What the commands that read a saved model share."""

import os
from argparse import ArgumentParser

from feltalgo.errors import FeltError


def configure(parser: ArgumentParser, also: str = "") -> None:
    parser.add_argument("model", help=f"a stand-alone model, a global model or Ocean's outputs.tar{also}")
    parser.add_argument(
        "--key", metavar="FILE", help="the analyst's key, for a global model; default: your own"
    )


def keep_inputs(out: str | None, *inputs: str | None) -> None:
    """Refuse an output that is one of the command's inputs, even if it is of the right kind."""
    if out is None or not os.path.exists(out):
        return
    for path in inputs:
        if path is not None and os.path.samefile(out, path):
            raise FeltError(
                f"The output would overwrite {path}, which this command reads. Name another file."
            )
