"""feltalgo download"""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from feltalgo import ocean, outputs
from feltalgo.analyst.loading import read_model
from feltalgo.cli import ocean_options
from feltalgo.models import standalone


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="the id of a finished aggregation job")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the stand-alone model")
    parser.add_argument("--key", type=Path, metavar="FILE", help="the analyst's key (default: your own)")
    ocean_options.configure_access(parser, chain=False)


def run(args: Namespace) -> None:
    ocean.require_extra()
    from feltalgo.ocean.download import download

    outputs.MODEL.check(args.out)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "global-model")
        with path.open("wb") as file:
            download(args.job, ocean_options.settings(args), file)
        standalone.save(read_model(path, key=args.key), args.out)
    print(f"Wrote {args.out}")
