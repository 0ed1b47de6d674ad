"""feltalgo submit"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from feltalgo import ocean, outputs
from feltalgo.cli import ocean_options, saved
from feltalgo.cli.inputs import input_files
from feltalgo.protocol.keys import PrivateKey


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "updates", type=Path, metavar="DIR", help="the folder of updates that was handed over"
    )
    parser.add_argument("--key-file", required=True, metavar="FILE", help="the aggregation key")
    parser.add_argument("--out", required=True, metavar="FILE", help="where to write the global model")
    ocean_options.configure(parser, sites=False)


def run(args: Namespace) -> None:
    ocean.require_extra()
    from feltalgo.ocean.submit import submit

    saved.keep_inputs(args.out, args.key_file)
    outputs.GLOBAL_MODEL.check(args.out)
    updates, key = input_files(args.updates, None), PrivateKey.load(args.key_file)
    submit(updates, key, Path(args.out), ocean_options.settings(args), ocean_options.progress)
    print(f"Wrote {args.out}")
