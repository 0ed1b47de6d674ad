"""The public functions of vertical federation. The package behind them is imported when one is called."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from feltalgo import outputs
from feltalgo.api.federation import model_given, run_federation
from feltalgo.api.options import Options, Policies, to_stderr
from feltalgo.api.parties import are_dids, given_policies, ocean_sites
from feltalgo.errors import FeltError, JobError
from feltalgo.files import PathLike
from feltalgo.jobs.job import Job
from feltalgo.models.standalone import Model, save
from feltalgo.protocol.framing import kind_of
from feltalgo.rounds.local import LocalSites
from feltalgo.rounds.parties import Progress, Sites
from feltalgo.tables.per_table import Read

if TYPE_CHECKING:
    import polars as pl

    from feltalgo.ocean import OceanSettings
    from feltalgo.vertical.joint import Joint
    from feltalgo.vertical.offer import Offer
    from feltalgo.vertical.plans import Joined


def discover(
    sites: Sequence[Any],
    *,
    out: PathLike | None = None,
    folder: PathLike | None = None,
    key: PathLike | None = None,
    aggregator: PathLike | None = None,
    read: Read = None,
    policy: Policies = None,
    ocean: "OceanSettings | None" = None,
    progress: Progress | None = to_stderr,
) -> "dict[str, Offer]":
    """Find out what each site's policy offers to vertical jobs. This runs no job, and costs nothing.

    Args:
        sites: Their DIDs on Ocean, or one path or data frame for each.
        policy: For local tables, a `Policy` or its file for each.
        ocean: For DIDs, where they are. The other arguments have no effect, and let one set serve `run` too.

    Returns:
        Each site's offer, by its DID or name: its `features`, `target` and `models`, and `explain()` for all of it.

    Example:
        >>> offers = feltalgo.discover(["bank.csv", "insurer.csv"], policy=["bank.json", "insurer.json"])
        >>> offers["bank.csv"].features
    """
    from feltalgo.vertical.planning import offers_of

    options = Options(read=read, policy=policy, ocean=ocean)
    if are_dids(sites):
        return offers_of(ocean_sites(sites, options).policies(), sites)
    policies = given_policies(options) or []
    if len(policies) != len(sites):
        raise FeltError("Offers are in the sites' policies. Give DIDs, or a policy for each local table.")
    return offers_of(policies, LocalSites(sites, None, None).names)


def join(
    job: dict[str, Any],
    sites: Sequence[Any],
    *,
    out: PathLike | None = None,
    folder: PathLike | None = None,
    key: PathLike | None = None,
    aggregator: PathLike | None = None,
    read: Read = None,
    policy: Policies = None,
    ocean: "OceanSettings | None" = None,
    progress: Progress | None = to_stderr,
) -> "Joint":
    """Run the rounds of a vertical job, and keep their sums for any number of fits.

    Args:
        job: As for `run`, with the "vertical" that docs/vertical.md describes.
        sites: One path or data frame for each site, or their DIDs on Ocean.
        out: Where to write the joint moments, as a .joint file.
        policy: For local tables, a `Policy` or its file for each. By default the run is exact. The other
            arguments are as for `run`.

    Returns:
        The joint moments. `run` takes them in place of the sites, and then spends no round.

    Raises:
        FeltError: For bad input or a refusal, with the cause and the remedy.

    Example:
        >>> job = {"model_definition": {"model_name": "Ridge"}, "target_column": "claims", "vertical": {"id": "no"}}
        >>> joint = feltalgo.join(job, ["bank.csv", "insurer.csv"])
        >>> model = feltalgo.run(job | {"features": ["age", "income"]}, [joint])
    """
    options = Options(
        out=out,
        folder=folder,
        key=key,
        aggregator=aggregator,
        read=read,
        policy=policy,
        ocean=ocean,
        progress=progress,
    )
    vertical_job = job if job.get("vertical") is not None else job | {"vertical": {}}
    return _join(Job.parse(vertical_job), sites, options).joint


def predict_joined(
    model: Any,
    sites: Sequence[Any],
    *,
    id: str | list[str] | None = None,
    where: dict[str, Any] | None = None,
    sample: int | None = None,
    out: PathLike | None = None,
    folder: PathLike | None = None,
    key: PathLike | None = None,
    aggregator: PathLike | None = None,
    read: Read = None,
    policy: Policies = None,
    ocean: "OceanSettings | None" = None,
    progress: Progress | None = to_stderr,
) -> "pl.DataFrame":
    """Predict for each person that the sites share, in two rounds. Every site's policy must allow it.

    Args:
        model: An estimator that `run` or `load_model` returned, or a model's file.
        sites: One path or data frame for each site, or their DIDs on Ocean.
        id: For local tables without policies, the id column, or one for each site. By default the model's.
        where: Which rows to take, as in a job's "vertical". By default all, whatever the model was trained on.
        sample: Take only this many of the matched rows.
        out: Only names the place of the run folder.
        progress: Takes each line of progress, and notes such as how many cells held a level that the model does
            not know. The other arguments are as for `run`.

    Returns:
        A polars frame with an "id" and a "prediction" for each person, or for PCA the components.

    Raises:
        FeltError: For bad input or a refusal, with the cause and the remedy.

    Example:
        >>> feltalgo.predict_joined("model.json", ["bank.csv", "insurer.csv"], where={"age": {"from": 60}})
    """
    from feltalgo.vertical.planning import offers_of
    from feltalgo.vertical.plans import Predicting

    options = Options(
        out=out,
        folder=folder,
        key=key,
        aggregator=aggregator,
        read=read,
        policy=policy,
        ocean=ocean,
        progress=progress,
    )
    scored = model_given(model, options)
    rows = {"id": id or scored.report.get("vertical", {}).get("id"), "where": where, "sample": sample}
    columns = {"features": scored.schema.names, "target_column": scored.schema.target}
    job = Job.parse(scored.job | columns | {"vertical": rows})

    def plan(job: Job, at: Sites) -> Predicting:
        return Predicting(scored, job, offers_of(at.policies(), at.names))

    predicted = run_federation(plan, job, sites, options, model=scored)
    if progress:
        for note in predicted.notes:
            progress(f"Note: {note}")
    return predicted.rows


def are_joint_moments(sites: Sequence[Any]) -> bool:
    """Whether the result of `join`, or its file, stands in place of the sites."""
    if are_dids(sites) or len(sites) > 1:
        return False
    if isinstance(sites[0], str | os.PathLike):
        return os.path.isfile(sites[0]) and kind_of(sites[0]) == "joint"
    from feltalgo.vertical.joint import Joint

    return isinstance(sites[0], Joint)


def vertical_model(job: Job, sites: Sequence[Any], options: Options) -> Model:
    from feltalgo.vertical.fitting import fit
    from feltalgo.vertical.joint import Joint

    if are_joint_moments(sites):
        joint = sites[0] if isinstance(sites[0], Joint) else Joint.load(sites[0])
        n_rounds = 0
    else:
        # The moments are saved before the fit, so a job that is refused then has not wasted its rounds.
        joint, n_rounds = _join(job, sites, replace(options, out=outputs.beside(options.out, ".joint")))
    model = fit(joint, job, n_rounds)
    if options.out is not None:
        save(model, options.out)
    return model


def _join(job: Job, sites: Sequence[Any], options: Options) -> "Joined":
    from feltalgo.vertical.local import LinkedSites
    from feltalgo.vertical.planning import offers_of
    from feltalgo.vertical.plans import Joining

    def plan(job: Job, at: Sites) -> Joining:
        is_exact = isinstance(at, LinkedSites) and at.is_exact
        return Joining(job, offers_of(at.policies(), at.names), is_exact=is_exact)

    if not are_dids(sites) and len(sites) == 1:
        raise JobError(
            "A vertical job needs two or more sites, or the .joint file of an earlier run. Give those."
        )
    outputs.JOINT.check(options.out)
    joined = run_federation(plan, job, sites, options)
    if options.out is not None:
        joined.joint.save(options.out)
    return joined
