"""The flags that say how to reach Ocean. A wallet's key or password is never one of them."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from decimal import Decimal, InvalidOperation
from typing import Any

from feltalgo.errors import FeltError
from feltalgo.ocean import OceanSettings


def configure_access(parser: ArgumentParser, *, chain: bool = True) -> Any:
    """What every command on Ocean takes."""
    group = parser.add_argument_group("Ocean")
    add = group.add_argument
    add("--node", action="append", dest="nodes", metavar="URL", help="an Ocean Node; repeat for more")
    add("--keystore", metavar="FILE", help="the wallet's file (default: the key in FELTALGO_WALLET_KEY)")
    if chain:
        add("--rpc", metavar="URL", help="the chain, to pay or publish (default: FELTALGO_RPC)")
        add("--token", metavar="ADDRESS", help="the token that prices are in")
    add("--patience", type=float, metavar="SECONDS", help="wait this long for a busy node (default: 600)")
    add("--requests-per-minute", type=int, metavar="N", help="what each node allows (default: 30)")
    return add


def configure(parser: ArgumentParser, *, sites: bool = True) -> None:
    """What a command that starts jobs takes."""
    add = configure_access(parser)
    if sites:
        purpose = "a training algorithm; repeat for more (default: the one that each site allows)"
        add("--algorithm", action="append", dest="algorithms", metavar="DID", help=purpose)
        add("--skip-failed-sites", action="store_true", help="go on without a site that fails")
    add("--aggregation-algorithm", metavar="DID", help="aggregate in a compute job, whose node sees the key")
    add("--upload-url", metavar="URL", help="a web folder for a job's files, where a node has no buckets")
    add("--paid", action="store_true", help="pay even where a node offers free jobs")
    add("--max-cost", type=amount, metavar="TOKENS", help="spend up to this much without asking, never more")
    add("--yes", action="store_true", help="accept the cost, whatever it is")
    add("--cpus", type=int, metavar="N", help="for each job (default: 1)")
    add("--memory", type=int, dest="memory_gb", metavar="GB", help="for each job (default: 1)")
    add("--max-seconds", type=int, metavar="N", help="each job's time limit (default: 600 if paid)")


def settings(args: Namespace) -> OceanSettings:
    given = {field.name: getattr(args, field.name, None) for field in fields(OceanSettings)}
    given["rpc"] = given["rpc"] or os.environ.get("FELTALGO_RPC")
    given["confirm"] = _accept if getattr(args, "yes", False) else _ask
    return OceanSettings(**{name: value for name, value in given.items() if value is not None})


def amount(text: str) -> Decimal:
    try:
        if (value := Decimal(text)).is_finite() and 0 <= value < 10**30:
            return value
    except InvalidOperation:
        pass
    raise ArgumentTypeError("must be a number of tokens, such as 2.5")


def progress(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


def _accept(summary: str) -> bool:
    progress(summary)
    return True


def _ask(summary: str) -> bool:
    if not sys.stdin.isatty():
        raise FeltError(f"{summary} To spend it, set a cap with --max-cost, or say --yes.")
    print(summary, "Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
