"""The command line. Each command is a module with `configure(parser)` and `run(args)`.

Only the module of the chosen command is imported, so that a compute job starts quickly.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from feltalgo import cores

COMMANDS = {
    "demo": "train on a bundled table split over three sites, and compare with pooling it",
    "run": "train a model on files or Ocean DIDs, for as many rounds as it needs",
    "evaluate": "score a saved model on other sites",
    "vertical": "list what sites offer for a vertical job, or predict for the people that they share",
    "show": "explain a model or a policy; write a model's HTML report",
    "predict": "score a table with a model",
    "export": "write a model as a stand-alone file, ONNX or skops",
    "keygen": "write a private key, and print its public key",
    "policy": "write a data owner's policy",
    "pack": "pack a table with its site's key and reading options",
    "publish": "publish the algorithms or a table on Ocean",
    "submit": "as the key's holder, aggregate updates in a compute job on Ocean",
    "download": "fetch the model of a finished Ocean job",
    "serve": "run the aggregation service, or manage its clients",
    "train": "entry command: turn one private table into a sealed update",
    "aggregate": "entry command: add sealed updates into a global model",
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _run(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:  # Such as `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except BaseException as error:  # A panic in the table reader is no Exception.
        from feltalgo.cli import failures

        message = failures.message_of(error)
        if message is None:
            raise
        print(f"feltalgo: {message}", file=sys.stderr)
        return 1
    return 0


def _run(argv: Sequence[str]) -> None:
    cores.limit_threads()  # It has to come before numpy and polars are imported.
    parser = argparse.ArgumentParser(
        prog="feltalgo", description="Federated learning for Ocean Protocol compute-to-data."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if argv and argv[0] == name:
            module = import_module(f"feltalgo.cli.{name}")
            module.configure(command)
    args = parser.parse_args(argv)
    with redirect_stdout(sys.stderr if _writes_to_standard_output(args) else sys.stdout):
        module.run(args)


def _writes_to_standard_output(args: argparse.Namespace) -> bool:
    """With `--out /dev/stdout`, a command's remarks must not end up inside its output."""
    path = getattr(args, "out", None) or getattr(args, "html", None)
    if path is None:
        return False
    from feltalgo import outputs

    return outputs.is_standard_output(path)
