"""What the commands that read a saved model share."""

import os
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager

from feltalgo.errors import MISFITS, FeltError, ProtocolError


def configure(parser: ArgumentParser, also: str = "") -> None:
    parser.add_argument("model", help=f"a stand-alone model, a global model or Ocean's outputs.tar{also}")
    parser.add_argument(
        "--key", metavar="FILE", help="the analyst's key, for a global model; default: your own"
    )


@contextmanager
def using(path: str) -> Iterator[None]:
    """A model's file may have been edited, so that its parts read well but do not fit together."""
    try:
        yield
    except (*MISFITS, NotImplementedError) as error:
        raise ProtocolError(f"The model in {path} is not as feltalgo wrote it. Export it again.") from error


def keep_inputs(out: str | None, *inputs: str | None) -> None:
    """Refuse an output that is one of the command's inputs, even if it is of the right kind."""
    if out is None or not os.path.exists(out):
        return
    for path in inputs:
        if path is not None and os.path.samefile(out, path):
            raise FeltError(
                f"The output would overwrite {path}, which this command reads. Name another file."
            )
