from argparse import ArgumentParser, Namespace

from feltalgo import files
from feltalgo.cli import saved
from feltalgo.models.loading import read_model


def configure(parser: ArgumentParser) -> None:
    saved.configure(parser)
    parser.add_argument("--out", required=True, metavar="FILE", help="where to write the model")


def run(args: Namespace) -> None:
    saved.keep_inputs(args.out, args.model, args.key)
    files.write(args.out, read_model(args.model, args.key).dumps())
    print(f"Wrote {args.out}.")
