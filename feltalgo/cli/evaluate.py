import json
import sys
from argparse import ArgumentParser, Namespace

from feltalgo.api import evaluate
from feltalgo.cli import sites


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a stand-alone or global model")
    parser.add_argument("--metric", action="append", default=[], metavar="NAME", help="default: all that fit")
    sites.configure(parser)


def run(args: Namespace) -> None:
    scores = evaluate(args.model, args.sites, metrics=args.metric, **sites.options(args))
    scores.pop("roc", None)
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in scores.items()]
    print("{", ",\n".join(lines), "}", sep="\n")
    for note in scores.get("warnings", ()):
        print(f"Note: {note}", file=sys.stderr)
