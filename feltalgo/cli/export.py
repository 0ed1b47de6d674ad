from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from feltalgo import files
from feltalgo.cli import saved
from feltalgo.errors import FeltError
from feltalgo.analyst.loading import read_model
from feltalgo.models.standalone import Model

_FOREIGN = ("onnx", "skops")


def configure(parser: ArgumentParser) -> None:
    saved.configure(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="where to write the model")
    parser.add_argument(
        "--format",
        choices=("json", *_FOREIGN),
        help="default: the ending of FILE, or else json (stand-alone)",
    )


def run(args: Namespace) -> None:
    saved.keep_inputs(args.out, args.model, args.key)
    model, form = read_model(args.model, args.key), args.format or Path(args.out).suffix[1:].lower()
    files.write(args.out, _foreign(model, form) if form in _FOREIGN else model.dumps())
    print(f"Wrote {args.out}.")


def _foreign(model: Model, form: str) -> bytes:
    if model.learner.task == "target" or model.learner.keeps_gaps:
        raise FeltError(f"{model.learner.name} scores no rows, so it has no {form} form. Export it as JSON.")
    try:
        writer = import_module(f"feltalgo.export.to_{form}")
    except ModuleNotFoundError as missing:
        raise FeltError(
            f'Writing {form} needs {missing.name}. In feltalgo\'s folder, run: pip install ".[export]"'
        ) from None
    return writer.dumps(model)
