"""The arguments that say where a run's rounds take place, for `run` and `evaluate`."""

import ast
import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from typing import Any

from feltalgo.cli import ocean_options, reading
from feltalgo.errors import JobError
from feltalgo.site.policy import Policy


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sites", nargs="+", metavar="SITE", help="a table's file, or its DID on Ocean")
    parser.add_argument("--folder", metavar="DIR", help="keep the run's updates and global models here")
    parser.add_argument(
        "--key", metavar="FILE", help="the analyst's key; default: your own, made on first use"
    )
    parser.add_argument("--aggregator", metavar="FILE|URL", help="the aggregation key's file, or a service")
    policy = parser.add_mutually_exclusive_group()
    policy.add_argument(
        "--policy", action="append", metavar="FILE", help="for local tables; in a vertical job, one for each"
    )
    policy.add_argument(
        "--single-dataset", action="store_true", help="take one local table, with no aggregator"
    )
    reading.configure(parser, several_tables=True)
    ocean_options.configure(parser)


def options(args: Namespace) -> dict[str, Any]:
    return {
        "folder": args.folder,
        "key": args.key,
        "aggregator": args.aggregator,
        "policy": Policy(single_dataset=True, weights=True) if args.single_dataset else args.policy,
        "read": reading.options_for_each(args, args.sites),
        "ocean": ocean_options.settings(args) if args.sites[0].startswith("did:") else None,
    }


def configure_rows(parser: ArgumentParser) -> Any:
    """Which rows a vertical job takes."""
    add = parser.add_argument_group("vertical jobs", "The sites hold the same people's columns.").add_argument
    add("--id", action="append", metavar="COLUMN", help="match local tables on it; once, or once for each")
    add(
        "--where",
        action="append",
        type=_criterion,
        metavar="COLUMN=A,B|COLUMN=FROM..BELOW",
        help="take only these values, or this range; either end may be left out",
    )
    add("--sample", type=int, metavar="N", help="take this many of the matched rows")
    return add


def rows(args: Namespace) -> dict[str, Any]:
    ids = args.id[0] if args.id and len(args.id) == 1 else args.id
    if len(where := dict(args.where or ())) < len(args.where or ()):
        raise JobError("--where names a column twice. Give each column one range, or one list of values.")
    given = {"id": ids, "where": where or None, "sample": args.sample}
    return {name: one for name, one in given.items() if one is not None}


def value(text: str) -> Any:
    """A flag's value: as JSON or Python writes it, or else text."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text)
    return text


def _criterion(text: str) -> tuple[str, dict[str, Any]]:
    name, _, wanted = text.partition("=")
    if not wanted:
        raise ArgumentTypeError("must be such as area=north,east or year=2020..2024")
    low, is_range, high = wanted.partition("..")
    if is_range:
        return name, {"from": value(low or "null"), "below": value(high or "null")}
    return name, {"values": wanted.split(",")}
