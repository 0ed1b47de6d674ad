from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from feltalgo import outputs
from feltalgo.analyst.loading import read_model
from feltalgo.cli import saved
from feltalgo.errors import FeltError
from feltalgo.models.standalone import Model

_KINDS = {"json": outputs.MODEL, "onnx": outputs.ONNX, "skops": outputs.SKOPS}


def configure(parser: ArgumentParser) -> None:
    saved.configure(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="where to write the model")
    parser.add_argument(
        "--format",
        choices=list(_KINDS),
        help="default: the ending of FILE, or else json (stand-alone)",
    )


def run(args: Namespace) -> None:
    saved.keep_inputs(args.out, args.model, args.key)
    ending = Path(args.out).suffix[1:].lower()
    form = args.format or (ending if ending in _KINDS else "json")
    _KINDS[form].check(args.out)
    model = read_model(args.model, args.key)
    with saved.using(args.model):
        content = model.dumps() if form == "json" else _foreign(model, form)
    _KINDS[form].write(args.out, content)
    print(f"Wrote {args.out}.")


def _foreign(model: Model, form: str) -> bytes:
    if not model.parsed_job.model.predicts:
        raise FeltError(
            f"{model.parsed_job.name} scores no rows, so it has no {form} form. Export it as JSON."
        )
    try:
        writer = import_module(f"feltalgo.export.to_{form}")
    except ModuleNotFoundError as missing:
        raise FeltError(
            f'Writing {form} needs {missing.name}. In feltalgo\'s folder, run: pip install ".[export]"'
        ) from None
    return writer.dumps(model)
