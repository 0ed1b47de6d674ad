"""Write a data owner's policy, and print what pins it."""

import hashlib
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from feltalgo import outputs
from feltalgo.cli import saved
from feltalgo.documents import Document, read_small
from feltalgo.errors import PolicyError, quoted
from feltalgo.jobs.job import Job
from feltalgo.site import policy_file
from feltalgo.site.policy import AVERAGE, MIN_COUNT, MIN_ROWS, Policy


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="FILE", help="where to write the policy")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--aggregation-key", metavar="HEX", help="the aggregator's public key")
    add(
        "--single-dataset", action="store_true", help="no aggregator: the analyst gets this table's own model"
    )

    add = parser.add_argument_group("who gets the result").add_argument
    add("--min-sites", type=int, metavar="N", help=f"the fewest sites in a sum (default: {Policy.min_sites})")
    add("--analyst-key", metavar="HEX", help="the only analyst's public key (default: any)")
    add(
        "--roster",
        action="extend",
        nargs="+",
        metavar="HEX",
        help="what `feltalgo pack` printed for each site",
    )

    add = parser.add_argument_group("what a job may do").add_argument
    add(
        "--min-rows",
        type=int,
        metavar="N",
        help=f"refuse fewer rows (default: {MIN_ROWS}; none with --weights)",
    )
    add(
        "--min-count",
        type=int,
        metavar="N",
        help=f"recode what fewer rows hold (default: {MIN_COUNT}; none with --weights)",
    )
    add("--learners", action="extend", nargs="+", metavar="NAME", help="allow only these (default: all)")
    add(
        "--weights",
        action="store_true",
        help="trust the analyst: answer every query exactly, which can show single rows",
    )
    add("--vertical", metavar="FILE.json", help="this site's offer for vertical learning")

    add = parser.add_argument_group("what a job may see", "Repeat a filter for each column.").add_argument
    add("--columns", action="extend", nargs="+", metavar="COLUMN", help="offer only these (default: all)")
    add("--drop", action="extend", nargs="+", metavar="COLUMN", help="never offer these")
    add("--complete", action="extend", nargs="+", metavar="COLUMN", help="hide rows with a gap in these")
    add(
        "--clip",
        action="append",
        nargs=3,
        metavar=("COLUMN", "LOW", "HIGH"),
        help="'none' leaves a side open",
    )
    add("--round", action="append", nargs=2, metavar=("COLUMN", "STEP"), help="round to a multiple of STEP")
    add("--bin", action="append", nargs="+", metavar=("COLUMN", "EDGE"), help="keep only a bin's lower edge")


def run(args: Namespace) -> None:
    saved.keep_inputs(args.out, args.vertical)
    given = vars(args) | {"filters": _filters(args), "vertical": args.vertical and _offer(args.vertical)}
    usual = policy_file.to_json(Policy(single_dataset=True))
    values = {key: given.get(key, value) for key, value in usual.items()}
    policy = policy_file.read(Document(values, "The policy", PolicyError, "Correct that flag."))
    for name in set(policy.learners or ()) - {AVERAGE}:
        Job.parse({"model_definition": {"model_name": name}})  # This refuses an unknown one.
    for key in filter(None, (policy.aggregation_key, policy.analyst_key)):
        key.seal(b"")  # Or else every job would fail, after the policy was published.
    outputs.POLICY.write(args.out, text := policy.dumps())
    sha256 = hashlib.sha256(text).hexdigest()
    print(f"SHA-256: {sha256}\nEntrypoint: /entrypoints/train --policy-sha256 {sha256}")


def _filters(args: Namespace) -> dict[str, dict[str, Any]]:
    filters: dict[str, dict[str, Any]] = {}
    for kind in ("clip", "round", "bin"):
        for column, *words in getattr(args, kind) or ():
            if kind in filters.setdefault(column, {}):
                raise PolicyError(f"--{kind} is given twice for column {quoted(column)}. Give it once.")
            filters[column][kind] = _value(words[0]) if kind == "round" else list(map(_value, words))
    return filters


def _value(word: str) -> float | str | None:
    """A number, no limit, or else the word itself, which should be a date."""
    for number in (int, float):
        with suppress(ValueError):
            return number(word)
    return None if word.lower() == "none" else word


def _offer(path: str) -> dict[str, Any]:
    from feltalgo.vertical.offer import Offer

    offer = Document.parse(read_small(path, PolicyError), path, PolicyError).values
    Offer.parse(offer)
    return offer
