"""What the two entry commands share: Ocean's folders, and a log that the analyst may read."""

import os
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import BinaryIO

from feltalgo import files
from feltalgo.cli.inputs import input_files
from feltalgo.errors import FeltError

_INPUTS = Path("/data/inputs")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--inputs", type=Path, default=_INPUTS, metavar="DIR", help="default: %(default)s")
    parser.add_argument(
        "--outputs", type=Path, default="/data/outputs", metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument(
        "--buckets", type=Path, metavar="DIR", help="default: persistentStorage, beside DIR/inputs"
    )


def inputs(args: Namespace) -> list[Path]:
    beside = args.inputs.parent / "persistentStorage" if args.inputs.name == _INPUTS.name else None
    return input_files(args.inputs, args.buckets or beside)


@contextmanager
def writing(path: Path, *, global_model: bool) -> Iterator[BinaryIO]:
    """Write a site's result. On Ocean nothing is in its way, so a job there never loads the kinds of file."""
    if path.exists():
        from feltalgo import outputs

        with (outputs.GLOBAL_MODEL if global_model else outputs.UPDATE).writing(path) as file:
            yield file
    else:
        with files.writing(path) as file:
            yield file
            if path.exists():
                raise FeltError(f"{path} appeared while the job ran. Name another folder with --outputs.")


@contextmanager
def silence() -> Iterator[None]:
    """Let nothing out but our own errors. A library's warning, trace or panic may quote a cell."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        for descriptor in saved:
            os.dup2(nowhere.fileno(), descriptor)
        try:
            yield
        except (FeltError, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as fault:  # A panic in the table reader is no Exception.
            if isinstance(fault, OSError) and fault.errno:
                raise
            frames = traceback.extract_tb(fault.__traceback__)
            ours = [frame for frame in frames if f"{os.sep}feltalgo{os.sep}" in frame.filename][-1]
            raise FeltError(
                f"The job failed with {type(fault).__name__} at {Path(ours.filename).name}:{ours.lineno}. Its message "
                "is withheld, as it may quote the table; the owner can see it with `feltalgo run`."
            ) from None
        finally:
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)
