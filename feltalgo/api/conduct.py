"""One run from start to end: its keys, its parties and its folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from feltalgo.api.options import Options
from feltalgo.api.parties import are_dids, key_holder, local_parties, ocean_parties
from feltalgo.errors import JobError
from feltalgo.learners.job import Job
from feltalgo.models.standalone import Model, save
from feltalgo.protocol.keys import analyst_key
from feltalgo.protocol.update import digest
from feltalgo.rounds.folder import RunFolder, place
from feltalgo.rounds.local import HandOver, LocalSites, own_key
from feltalgo.rounds.loop import Course, Result, drive
from feltalgo.rounds.parties import Sites


def conduct(
    make_course: Callable[[dict[str, Any], Sites], Course[Result]],
    given: dict[str, Any],
    sources: Sequence[Any],
    options: Options,
    also: str | None = None,
) -> Result:
    job, on_ocean = Job.parse(given), are_dids(sources)
    kept = on_ocean or options.folder is not None or options.aggregator is not None
    key = analyst_key(options.key, create=True) if options.key or kept else None
    if key and job.public_key not in (None, key.public):
        raise JobError(
            "The job's public_key is not that of the analyst's key. Name its key file, or remove it."
        )
    sites, aggregator, identity = (ocean_parties if on_ocean else local_parties)(sources, options, job)
    identity |= {"job": job.values, "sites": sites.names, "key": key and key.public.hex, "model": also}
    lasting = options.folder is not None or options.out is not None or on_ocean
    if lasting and isinstance(sites, LocalSites):
        identity["tables"] = sites.fingerprints()
    with (
        place(options.folder, options.out, digest(identity)[:12], paid=on_ocean) as path,
        RunFolder.open(path, identity) as folder,
    ):
        key = key or own_key(path / "analyst.key")
        if isinstance(sites, LocalSites) and aggregator is None:
            holder = own_key(path / "aggregation.key")
            sites.policy, aggregator = (
                replace(sites.policy, aggregation_key=holder.public),
                key_holder(holder, sites.names, job),
            )
        course = make_course(job.values | {"public_key": key.public.hex}, sites)
        progress = options.progress or (lambda line: None)
        # On a block's small products, BLAS's threads mostly wait for each other and for the reader's.
        with threadpool_limits(1, "blas"):
            result = drive(course, sites, aggregator or HandOver(), folder, key, progress)
        if isinstance(result, Model):
            if dropped := [name for site, name in enumerate(sites.names) if site not in folder.active()]:
                result.report["warnings"].append(
                    f"These sites failed and were left out: {', '.join(dropped)}."
                )
            if options.out is not None:
                save(result, options.out)
        return result
