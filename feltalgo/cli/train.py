"""The training entry command. Its arguments come from the entrypoint that the owner has approved."""

import base64
import os
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from feltalgo.cli import container
from feltalgo.cli.inputs import JOB
from feltalgo.documents import read_small
from feltalgo.errors import FeltError, JobError, PolicyError
from feltalgo.jobs.job import Job
from feltalgo.protocol import RESULT
from feltalgo.protocol.framing import MAX_HEADER_BYTES, kind_of
from feltalgo.protocol.public_key import PublicKey
from feltalgo.protocol.state import KEY_VARIABLE, State
from feltalgo.site.pack import open_dataset
from feltalgo.site.policy import Policy
from feltalgo.site.train import check, train


def configure(parser: ArgumentParser) -> None:
    container.configure(parser)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--aggregation-key", metavar="HEX", help="seal to this public key, and give fixed sums")
    add("--single-dataset", action="store_true", help="give the analyst this table's own model")
    add("--policy-sha256", metavar="HEX", help="obey the policy that has this SHA-256")
    add = parser.add_argument
    add("--policy", default="/data/transformations/algorithm", metavar="FILE", help="default: %(default)s")
    add = parser.add_argument_group("a policy without a file").add_argument
    add("--weights", action="store_true", help="trust the analyst: answer every query exactly")
    add("--columns", action="extend", nargs="+", metavar="COLUMN", help="offer only these (default: all)")
    add("--complete", action="extend", nargs="+", metavar="COLUMN", help="hide rows with a gap in these")


def run(args: Namespace) -> None:
    with container.silence():
        policy, inputs = _policy(args), container.inputs(args)
        if not (args.inputs / JOB).is_file():
            raise JobError(f"There is no job among the inputs. Send it as {JOB}.")
        job = Job.parse(read_small(args.inputs / JOB, JobError))
        states = [path for path in inputs if kind_of(path) == "state"]
        tables = [path for path in inputs if path not in states]
        if len(tables) != 1:
            raise FeltError(
                f"A job reads exactly one table, and this one has {len(tables)} among its inputs. Give it one."
            )
        state = _state(job, states)
        check(job, state, policy)
        answer = train if policy.vertical is None else import_module("feltalgo.vertical.train").train
        with container.writing(args.outputs / RESULT, global_model=policy.single_dataset) as out:
            answer(open_dataset(tables[0]), job, state, policy, out)
    print(f"Wrote {args.outputs / RESULT}")


def _policy(args: Namespace) -> Policy:
    if args.policy_sha256 is not None:
        if args.weights or args.columns or args.complete:
            raise PolicyError(
                "A policy's file says all that it allows. Give these flags to `feltalgo policy` instead."
            )
        return Policy.load(args.policy, args.policy_sha256)
    return Policy(
        aggregation_key=None
        if args.single_dataset
        else PublicKey.parse(args.aggregation_key, "--aggregation-key"),
        single_dataset=args.single_dataset,
        weights=args.weights,
        columns=args.columns and tuple(args.columns),
        complete=tuple(args.complete or ()),
    )


def _state(job: Job, paths: list[Path]) -> State | None:
    """A round's state is inside its job, or else one more input file."""
    n_states = len(paths) if job.state is None else len(paths) + 1
    if n_states != (0 if job.round is None else 1):
        raise JobError(
            'A job with a "round" needs one round state, and any other none. Start it with `feltalgo run`.'
        )
    if paths:
        with paths[0].open("rb") as file:
            return State.decrypt(file.read(MAX_HEADER_BYTES + 64), os.environ.get(KEY_VARIABLE))
    if job.state is None:
        return None
    try:
        encrypted = base64.b64decode(job.state)
    except ValueError:
        raise JobError('The job\'s "state" is damaged. Start it with `feltalgo run`.') from None
    return State.decrypt(encrypted, os.environ.get(KEY_VARIABLE))
