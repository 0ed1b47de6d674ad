"""One run from start to end: its keys, its parties and its folder."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from feltalgo.analyst.loading import read_model
from feltalgo.api.options import Options
from feltalgo.api.parties import are_dids, local_parties, ocean_parties
from feltalgo.errors import FeltError, JobError
from feltalgo.jobs.changes import setting
from feltalgo.jobs.job import Job
from feltalgo.models.retrained import model_of
from feltalgo.models.standalone import Model, save
from feltalgo.protocol.keys import analyst_key
from feltalgo.protocol.update import digest
from feltalgo.rounds import migration
from feltalgo.rounds.folder import RunFolder, place
from feltalgo.rounds.local import HandOver, KeyHolder, LocalSites, own_key
from feltalgo.rounds.loop import Plan, Result, run_rounds
from feltalgo.rounds.parties import Sites


def model_given(model: Any, options: Options) -> Model:
    return read_model(model, options.key) if isinstance(model, str | os.PathLike) else model_of(model)


def run_federation(
    make_plan: Callable[[Job, Sites], Plan[Result]],
    job: Job,
    sources: Sequence[Any],
    options: Options,
    *,
    model: Model | None = None,
) -> Result:
    """Carry out a plan. `model` is one that the plan sends to the sites, and so part of the run's identity."""
    on_ocean = are_dids(sources)
    needs_lasting_key = on_ocean or options.folder is not None or options.aggregator is not None
    key = analyst_key(options.key, create=True) if options.key or needs_lasting_key else None
    if key and job.public_key not in (None, key.public):
        raise JobError(
            "The job's public_key is not that of the analyst's key. Name its key file, or remove it."
        )
    sites, aggregator = ocean_parties(sources, options) if on_ocean else local_parties(sources, options, job)
    identity = {
        "job": job.values,
        "sites": sites.names,
        "key": key and key.public.hex,
        "model": model and digest(model.dumps().decode()),
    }
    local = sites if isinstance(sites, LocalSites) else None
    if local and (options.folder is not None or options.out is not None):
        identity["tables"] = local.fingerprints()
        migration.adopt_policies(local, identity, options.folder, options.out)
    identity |= sites.identity()

    with (
        place(options.folder, options.out, identity, paid=on_ocean) as path,
        RunFolder.open(path, identity) as folder,
    ):
        analyst = key or own_key(path / "analyst.key")
        if local and aggregator is None:
            holder = own_key(path / "aggregation.key")
            local.seal_to(holder.public)
            aggregator = KeyHolder(holder, sites.names)

        def carry_out() -> Result:
            plan = make_plan(setting(job, "public_key", analyst.public), sites)
            # On a block's small products, BLAS's threads mostly wait for each other and for the reader's.
            with threadpool_limits(1, "blas"):
                return run_rounds(
                    plan, sites, aggregator or HandOver(), folder, analyst, options.progress or _quiet
                )

        try:
            result = carry_out()
        except FeltError:
            if not (local and migration.discard_mixed_updates(folder)):
                raise
            result = carry_out()
        if isinstance(result, Model):
            if dropped := [name for site, name in enumerate(sites.names) if site not in folder.active()]:
                result.report["warnings"].append(
                    f"These sites failed and were left out: {', '.join(dropped)}."
                )
            if options.out is not None:
                save(result, options.out)
        return result


def _quiet(line: str) -> None:
    pass
