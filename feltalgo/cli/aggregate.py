"""The aggregation entry command, for the holder of the aggregation key."""

import os
from argparse import ArgumentParser, Namespace

from feltalgo import outputs
from feltalgo.cli import container
from feltalgo.errors import FeltError
from feltalgo.protocol.keys import AGGREGATION_VARIABLE, PrivateKey


def configure(parser: ArgumentParser) -> None:
    container.configure(parser)
    parser.add_argument(
        "--key-file", metavar="FILE", help=f"the aggregation key; default: the text in {AGGREGATION_VARIABLE}"
    )
    parser.add_argument(
        "--min-sites", type=int, default=2, metavar="N", help="refuse fewer; sites may ask for more"
    )


def run(args: Namespace) -> None:
    with container.silence():
        from feltalgo.aggregator.aggregate import aggregate
        from feltalgo.protocol import RESULT

        if args.key_file is not None:
            key = PrivateKey.load(args.key_file)
        elif text := os.environb.get(AGGREGATION_VARIABLE.encode()):
            key = PrivateKey.parse(text, AGGREGATION_VARIABLE)
        else:
            raise FeltError(
                f"There is no aggregation key. Give --key-file, or the file's text in {AGGREGATION_VARIABLE}."
            )
        outputs.GLOBAL_MODEL.check(args.outputs / RESULT)
        updates = container.inputs(args)
        aggregate(updates, key, args.outputs / RESULT, min_sites=max(args.min_sites, 2))
    print(f"Wrote {args.outputs / RESULT} from {len(updates)} updates")
