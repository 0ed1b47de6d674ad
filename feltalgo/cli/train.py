"""The training entry command. Its arguments come from the entrypoint that the owner has approved."""

import base64
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from feltalgo.cli import container
from feltalgo.errors import FeltError, JobError

if TYPE_CHECKING:
    from feltalgo.jobs.policy import Policy
    from feltalgo.learners.job import Job
    from feltalgo.protocol.state import State


def configure(parser: ArgumentParser) -> None:
    container.configure(parser)
    policy = parser.add_mutually_exclusive_group(required=True)
    policy.add_argument(
        "--aggregation-key", metavar="HEX", help="seal to this public key, under the default policy"
    )
    policy.add_argument("--policy-sha256", metavar="HEX", help="obey the policy that has this SHA-256")
    policy.add_argument(
        "--single-dataset", action="store_true", help="give the analyst this table's own model"
    )
    parser.add_argument(
        "--policy", default="/data/transformations/algorithm", metavar="FILE", help="default: %(default)s"
    )


def run(args: Namespace) -> None:
    with container.silence():
        from feltalgo.documents import read_small
        from feltalgo.jobs.archive import RESULT
        from feltalgo.jobs.inputs import JOB
        from feltalgo.jobs.pack import open_dataset
        from feltalgo.jobs.train import train
        from feltalgo.learners.job import Job
        from feltalgo.protocol.framing import kind_of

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
        if job.vertical is not None:
            from feltalgo.vertical.train import train
        with container.writing(args.outputs / RESULT, global_model=policy.single_dataset) as out:
            train(open_dataset(tables[0]), job, state, policy, out)
    print(f"Wrote {args.outputs / RESULT}")


def _policy(args: Namespace) -> "Policy":
    from feltalgo.jobs.policy import Policy
    from feltalgo.protocol.keys import PublicKey

    if args.policy_sha256 is not None:
        return Policy.load(args.policy, args.policy_sha256)
    if args.single_dataset:
        return Policy(single_dataset=True)
    return Policy(aggregation_key=PublicKey.parse(args.aggregation_key, "--aggregation-key"))


def _state(job: "Job", paths: list[Path]) -> "State | None":
    from feltalgo.protocol.framing import MAX_HEADER_BYTES
    from feltalgo.protocol.state import KEY_VARIABLE, State

    if len(paths) + (job.state is not None) != (job.round is not None):
        raise JobError(
            'A job with a "round" needs one round state, and any other none. Start it with `feltalgo run`.'
        )
    if job.round is None:
        return None
    try:
        encrypted = base64.b64decode(job.state) if job.state is not None else None
    except ValueError:
        raise JobError('The job\'s "state" is damaged. Start it with `feltalgo run`.') from None
    if encrypted is None:
        with paths[0].open("rb") as file:
            encrypted = file.read(MAX_HEADER_BYTES + 64)
    return State.decrypt(encrypted, os.environ.get(KEY_VARIABLE))
