import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace

from feltalgo import outputs
from feltalgo.analyst.loading import read_model
from feltalgo.cli import reading, saved
from feltalgo.export.predictions import write_predictions


def configure(parser: ArgumentParser) -> None:
    saved.configure(parser)
    parser.add_argument("table", nargs="?", help="the rows to score; statistics need none")
    parser.add_argument("--out", metavar="FILE", help="where to write the CSV; default: standard output")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    reading.configure(parser)


def run(args: Namespace) -> None:
    saved.keep_inputs(args.out, args.model, args.table, args.key)
    outputs.PREDICTIONS.check(args.out)
    model, options = read_model(args.model, args.key), reading.options(args)
    # A bad cell may be in the last row, so nothing is shown until all are done.
    with outputs.PREDICTIONS.writing(args.out) if args.out else tempfile.TemporaryFile() as out:
        with saved.using(args.model):
            notes = write_predictions(model, args.table, options, out, probabilities=args.probabilities)
        if not args.out:
            out.seek(0)
            shutil.copyfileobj(out, sys.stdout.buffer)
            sys.stdout.flush()
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
