"""The arguments that say where a run's rounds take place, for `run` and `evaluate`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from feltalgo.cli import ocean_options, reading
from feltalgo.jobs.policy import Policy


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sites", nargs="+", metavar="SITE", help="a table's file, or its DID on Ocean")
    parser.add_argument("--folder", metavar="DIR", help="keep the run's updates and global models here")
    parser.add_argument(
        "--key", metavar="FILE", help="the analyst's key; default: your own, made on first use"
    )
    parser.add_argument("--aggregator", metavar="FILE|URL", help="the aggregation key's file, or a service")
    policy = parser.add_mutually_exclusive_group()
    policy.add_argument("--policy", metavar="FILE", help="run local tables under this policy")
    policy.add_argument(
        "--single-dataset", action="store_true", help="take one local table, with no aggregator"
    )
    reading.configure(parser)
    ocean_options.configure(parser)


def options(args: Namespace) -> dict[str, Any]:
    return {
        "folder": args.folder,
        "key": args.key,
        "aggregator": args.aggregator,
        "policy": Policy(single_dataset=True, weights=True) if args.single_dataset else args.policy,
        "read": reading.options(args),
        "ocean": ocean_options.settings(args) if args.sites[0].startswith("did:") else None,
    }
