"""feltalgo publish algorithms | table | allow"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from feltalgo import ocean
from feltalgo.cli import ocean_options
from feltalgo.documents import read_small
from feltalgo.errors import PolicyError


def configure(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="WHAT")

    def kind(name: str, purpose: str) -> ArgumentParser:
        command = kinds.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        command.add_argument("--dry-run", action="store_true", help="show the documents, and publish nothing")
        ocean_options.configure_access(command)
        return command

    algorithms = kind("algorithms", "publish the training and aggregation algorithms, for each --node")
    add = algorithms.add_argument
    add("--image", required=True, metavar="NAME@sha256:DIGEST", help="the pushed image")
    add("--policy", required=True, type=Path, metavar="FILE", help="from `feltalgo policy`")
    add("--policy-url", required=True, metavar="URL", help="where the nodes can fetch that same file")
    add = algorithms.add_mutually_exclusive_group(required=True).add_argument
    add("--closed", action="store_true", help="only the policy's whole roster is summed")
    add("--open", action="store_true", help="any site may join, and an analyst can make up the others")
    _describe(
        algorithms, name="feltalgo", description="Federated learning with feltalgo.", license="Apache-2.0"
    )

    table = kind("table", "publish a table for compute jobs only, on one --node")
    add = table.add_argument
    add("--url", required=True, help="where the node can fetch the table; published only encrypted")
    add("--algorithm", required=True, dest="trusted", metavar="DID", help="the training algorithm to allow")
    add(
        "--analyst", action="append", default=[], metavar="ADDRESS", help="admit only this wallet; repeatable"
    )
    add("--price", type=ocean_options.amount, metavar="TOKENS", help="of an order (default: free)")
    _describe(table, name=None, description="A table for federated learning.", license="Compute only")

    add = kind("allow", "add the training algorithm to the allow-list of a published table").add_argument
    add("table", metavar="DID", help="the table")
    add("--algorithm", required=True, dest="trusted", metavar="DID", help="the training algorithm to allow")


def _describe(parser: ArgumentParser, **defaults: str | None) -> None:
    for name, default in {**defaults, "author": "Not stated"}.items():
        purpose = f"public (default: {default})" if default else "public"
        parser.add_argument(f"--{name}", default=default, required=not default, metavar="TEXT", help=purpose)
    parser.add_argument("--addresses", type=Path, metavar="FILE", help="Ocean's address.json for the chain")


def run(args: Namespace) -> None:
    ocean.require_extra()
    from feltalgo.ocean.publish import Publisher

    publisher = Publisher(ocean_options.settings(args), ocean_options.progress, _show, dry_run=args.dry_run)
    if args.kind == "allow":
        return publisher.allow(args.table, args.trusted)
    about = {name: getattr(args, name) for name in ("name", "description", "author", "license")}
    if args.kind == "table":
        return publisher.table(about, args.url, args.trusted, args.analyst, args.price, args.addresses)
    policy = read_small(args.policy, PolicyError)
    publisher.algorithms(about, args.image, policy, args.policy_url, args.closed, args.addresses)


def _show(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2), flush=True)
