import os
import re
from argparse import ArgumentParser, Namespace
from typing import Any

from feltalgo.api import Options, are_joint_moments, train_model
from feltalgo.cli import saved, sites
from feltalgo.documents import Document, read_small
from feltalgo.errors import JobError, counted
from feltalgo.jobs.catalogue import MODELS, canonical
from feltalgo.jobs.job import Job


def configure(parser: ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--model", action="append", metavar="NAME", help="such as Ridge, Summary or Mean,Std")
    job.add_argument("--job", metavar="FILE", help="the job as JSON; the flags below override it")
    parser.add_argument("--out", required=True, metavar="FILE", help="where to write the stand-alone model")
    parser.add_argument(
        "--target",
        type=_target,
        metavar="COLUMN",
        help="a name, or a position from 0 or back from -1; name:2 and position:2 say which, here and below",
    )
    parser.add_argument(
        "--param", action="append", default=[], metavar="NAME=VALUE", help="one of init_params"
    )
    parser.add_argument(
        "--feature", action="append", type=_column, metavar="COLUMN", help="use this column; default: all"
    )
    parser.add_argument(
        "--exclude", action="append", type=_column, metavar="COLUMN", help="leave this column out"
    )
    parser.add_argument("--rounds", type=int, metavar="N", help="the most rounds to spend, profile included")
    parser.add_argument("--scale", action="store_true", default=None, help="standardise the numeric columns")
    parser.add_argument(
        "--evaluate", action="store_true", default=None, help="score on a held-out fifth of the rows"
    )
    parser.add_argument(
        "--inference", action="store_true", default=None, help="report standard errors and p-values"
    )
    parser.add_argument(
        "--gaps",
        choices=("fill", "drop"),
        help="fill them, or use complete rows; default: drop with --inference",
    )
    parser.add_argument("--positive-class", metavar="CLASS", help="the one of two that estimates speak for")
    parser.add_argument(
        "--same-level",
        action="append",
        default=[],
        nargs=3,
        metavar=("COLUMN", "LEVEL", "AS"),
        help="take one level of a column for another, as in: sex M male",
    )
    sites.configure(parser)
    add = sites.configure_rows(parser)
    add("--vertical", action="store_true", help="join the sites' columns; each flag here implies it")
    add("--required-score", type=float, metavar="X", help="say whether the model's score reaches this")


def run(args: Namespace) -> None:
    read = [*args.sites, args.job, args.key, args.aggregator, *(args.policy or ())]
    saved.keep_inputs(args.out, *(path for path in read if path and os.path.exists(path)))
    report = train_model(_job(args), args.sites, Options(out=args.out, **sites.options(args))).report
    for name, value in report.get("statistics", {}).items():
        print(f"{name}: {value}")
    print(
        f"Wrote {args.out}: {report['model']} from {counted(report['n_rows'], 'row')} "
        f"at {counted(report['n_sites'], 'site')}, in {counted(report['rounds'], 'round')}."
    )
    if score := report.get("score"):
        verdict = ""
        if "met" in score:
            verdict = f" The required {score['required']} is {'met' if score['met'] else 'not met'}."
        print(f"Score on the training rows: {score['name']} {score['value']:.4f}.{verdict}")


def _column(word: str) -> str | dict[str, int]:
    """A column as a job gives it. `name:2` is the one named 2, and `position:2` the third, whatever its name."""
    if match := re.fullmatch(r"position:(-?\d{1,6})", word):
        return {"position": int(match[1])}
    # Only a word that could be misread loses the prefix, so a column may still be named "name:first".
    if match := re.fullmatch(r"name:((?:name:|position:)*-?\d+)", word):
        return match[1]
    return word


def _target(word: str) -> str | int | dict[str, int]:
    """A bare number is a position or a name, whichever the table has."""
    return int(word) if re.fullmatch(r"-?\d{1,6}", word) else _column(word)


def _job(args: Namespace) -> Job:
    asked = sites.rows(args)
    if args.required_score is not None:
        asked["required_score"] = args.required_score
    is_vertical = args.vertical or bool(asked) or are_joint_moments(args.sites)
    if args.job is None:
        job = {"model_definition": _definition(args, is_vertical)}
    elif args.param:
        raise JobError("--param goes with --model. With --job, write init_params in the file.")
    else:
        job = Document.parse(read_small(args.job, JobError), "The job", JobError).values
    flags: dict[str, Any] = {"target_column": args.target, "features": args.feature}
    for name in ("exclude", "rounds", "scale", "evaluate", "inference", "gaps", "positive_class"):
        flags[name] = getattr(args, name)
    for column, level, other in args.same_level:
        flags.setdefault("same_levels", {}).setdefault(column, {})[level] = other
    if is_vertical:
        given = job.get("vertical")
        flags["vertical"] = given | asked if isinstance(given, dict) else given or asked
    return Job.parse(job | {name: value for name, value in flags.items() if value is not None})


def _definition(args: Namespace, is_vertical: bool) -> dict[str, Any]:
    names = ",".join(args.model).split(",")
    entry = MODELS.get(canonical(names[0]))
    if entry and entry.task != "features" and args.target is None and not is_vertical:
        raise JobError(f"{names[0]} needs a target. Name its column with --target.")
    return {
        "model_type": "analytics" if entry and not entry.predicts else "sklearn",
        "model_name": names if len(names) > 1 else names[0],
        "init_params": {
            name: sites.value(text) for name, _, text in (pair.partition("=") for pair in args.param)
        },
    }
