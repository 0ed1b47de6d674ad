"""The public functions of vertical federation."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from feltalgo import outputs
from feltalgo.api.federation import model_given, run_federation
from feltalgo.api.options import Options
from feltalgo.api.parties import are_dids, given_policies, ocean_sites
from feltalgo.errors import FeltError, JobError
from feltalgo.models.standalone import Model, save
from feltalgo.protocol.framing import kind_of
from feltalgo.rounds.local import LocalSites
from feltalgo.rounds.parties import Sites

if TYPE_CHECKING:
    import polars as pl

    from feltalgo.vertical.joint import Joint
    from feltalgo.vertical.offer import Offer


def discover(sites: Sequence[Any], **options: Any) -> "dict[str, Offer]":
    """What each site's policy offers to vertical jobs. This costs nothing."""
    from feltalgo.vertical.plans import offers_of

    chosen = Options(**options)
    if are_dids(sites):
        return offers_of(ocean_sites(sites, chosen).policies(), sites)
    if len(policies := given_policies(chosen) or []) != len(sites):
        raise FeltError("Offers are in the sites' policies. Give DIDs, or a policy for each local table.")
    return offers_of(policies, LocalSites(sites, None, None).names)


def join(job: dict[str, Any], sites: Sequence[Any], **options: Any) -> "Joint":
    """The joint moments of a vertical job. `run` takes them in place of the sites, and then spends no round."""
    from feltalgo.vertical.plans import Joining, offers_of

    def course(job: dict[str, Any], at: Sites) -> Joining:
        return Joining(job, offers_of(at.policies(), at.names))

    if not are_dids(sites) and len(sites) == 1:
        raise JobError(
            "A vertical job needs two or more sites, or the .joint file of an earlier run. Give those."
        )
    chosen = Options(**options)
    outputs.JOINT.check(chosen.out)
    joint = run_federation(course, {"vertical": {}} | job, sites, chosen)
    if chosen.out is not None:
        joint.save(chosen.out)
    return joint


def predict_joined(
    model: Any,
    sites: Sequence[Any],
    *,
    id: str | list[str] | None = None,
    where: dict[str, Any] | None = None,
    sample: int | None = None,
    **options: Any,
) -> "pl.DataFrame":
    """An "id" and a "prediction" for each person that the sites share. Every site's policy must allow it."""
    from feltalgo.vertical.plans import Predicting, offers_of

    chosen = Options(**options)
    scored = model_given(model, chosen)

    def course(job: dict[str, Any], at: Sites) -> Predicting:
        return Predicting(scored, job, offers_of(at.policies(), at.names))

    rows = {"id": id or scored.report.get("vertical", {}).get("id"), "where": where, "sample": sample}
    job = scored.job | {
        "features": scored.schema.names,
        "target_column": scored.schema.target,
        "vertical": rows,
    }
    return run_federation(course, job, sites, chosen, model=scored)


def are_joint_moments(sites: Sequence[Any]) -> bool:
    """Whether the result of `join`, or its file, stands in place of the sites."""
    if are_dids(sites) or len(sites) > 1:
        return False
    if isinstance(sites[0], str | os.PathLike):
        return os.path.isfile(sites[0]) and kind_of(sites[0]) == "joint"
    return type(sites[0]).__module__ == "feltalgo.vertical.joint"


def vertical_model(job: dict[str, Any], sites: Sequence[Any], options: Options) -> Model:
    from feltalgo.vertical.joint import Joint

    if are_joint_moments(sites):
        model = (sites[0] if isinstance(sites[0], Joint) else Joint.load(sites[0])).fit(job)
    else:
        beside = outputs.beside(options.out, ".joint")
        model = join(job, sites, **vars(options) | {"out": beside}).fit(job, rounds=2)
    if options.out is not None:
        save(model, options.out)
    return model
