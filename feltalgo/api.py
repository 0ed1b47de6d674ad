"""The public functions: choose the sites, the aggregator and the folder, then drive the rounds.

Vertical federation and Ocean are imported only by the calls that need them.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feltalgo.errors import FeltError, JobError
from feltalgo.files import PathLike
from feltalgo.jobs.policy import Policy
from feltalgo.learners.job import Job
from feltalgo.models.loading import read_model
from feltalgo.models.standalone import Model, save
from feltalgo.protocol.framing import kind_of
from feltalgo.protocol.keys import PrivateKey, PublicKey, analyst_key
from feltalgo.protocol.update import digest
from feltalgo.rounds.courses import Scoring, Training
from feltalgo.rounds.folder import RunFolder
from feltalgo.rounds.local import HandOver, KeyHolder, LocalSites, NoAggregator, own_key
from feltalgo.rounds.loop import Course, Result, drive
from feltalgo.rounds.parties import Aggregator, Progress, Sites
from feltalgo.tables import ReadOptions

if TYPE_CHECKING:
    import polars as pl

    from feltalgo.ocean import OceanSettings
    from feltalgo.vertical.joint import Joint
    from feltalgo.vertical.offer import Offer


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `run` and `evaluate`."""

    out: PathLike | None = None
    """Where `run` writes the stand-alone model."""
    folder: PathLike | None = None
    """The run folder, which lets a run resume. By default it is beside `out`."""
    key: PathLike | None = None
    """The analyst's key file. By default the user's own, made on first use."""
    aggregator: PathLike | None = None
    """The aggregation key's file, or the URL of an aggregation service."""
    read: ReadOptions | None = None
    policy: Policy | PathLike | Sequence[Policy | PathLike] | None = None
    """For local sites; in a vertical job, one for each. By default the usual floors hold and all else is allowed."""
    ocean: "OceanSettings | None" = None
    progress: Progress | None = _to_stderr


def run(job: dict[str, Any], sites: Sequence[Any], **options: Any) -> Any:
    """Train a model on paths, data frames or Ocean DIDs, and return it as a fitted scikit-learn estimator.

    The job needs no key. `feltalgo.api.Options` lists the options.
    """
    return train_model(job, sites, Options(**options)).estimator()


def evaluate(
    model: Any, sites: Sequence[Any], *, metrics: Sequence[str] = (), **options: Any
) -> dict[str, Any]:
    """Score a model, or a model's file, on all rows of some sites. It takes one round."""
    chosen = Options(**options)
    scored = _model(model, chosen)

    def course(job: dict[str, Any], _: Sites) -> Scoring:
        return Scoring(scored, job, list(metrics) or True)

    job = scored.job | {"evaluate": True}
    return _conduct(course, job, sites, chosen, also=digest(scored.dumps().decode()))


def discover(sites: Sequence[Any], **options: Any) -> "dict[str, Offer]":
    """What each site's policy offers to vertical jobs. This costs nothing."""
    from feltalgo.vertical.courses import offers_of

    chosen = Options(**options)
    if _are_dids(sites):
        return offers_of(_ocean_sites(sites, chosen).policies(), sites)
    if len(policies := _policies(chosen) or []) != len(sites):
        raise FeltError("Offers are in the sites' policies. Give DIDs, or a policy for each local table.")
    return offers_of(policies, LocalSites(sites, None, None).names)


def join(job: dict[str, Any], sites: Sequence[Any], **options: Any) -> "Joint":
    """The joint moments of a vertical job. `run` takes them in place of the sites, and then spends no round."""
    from threadpoolctl import threadpool_limits

    from feltalgo.vertical.courses import Joining, offers_of

    def course(job: dict[str, Any], at: Sites) -> Joining:
        return Joining(job, offers_of(at.policies(), at.names))

    if not _are_dids(sites) and len(sites) == 1:
        raise JobError(
            "A vertical job needs two or more sites, or the .joint file of an earlier run. Give those."
        )
    chosen = Options(**options)
    # On many small products, BLAS's threads mostly wait for each other: ten times slower on a busy machine.
    with threadpool_limits(1, "blas"):
        joint = _conduct(course, {"vertical": {}} | job, sites, chosen)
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
    from feltalgo.vertical.courses import Predicting, offers_of

    chosen = Options(**options)
    scored = _model(model, chosen)

    def course(job: dict[str, Any], at: Sites) -> Predicting:
        return Predicting(scored, job, offers_of(at.policies(), at.names))

    rows = {"id": id or scored.report.get("vertical", {}).get("id"), "where": where, "sample": sample}
    job = scored.job | {
        "features": scored.schema.names,
        "target_column": scored.schema.target,
        "vertical": rows,
    }
    return _conduct(course, job, sites, chosen, also=digest(scored.dumps().decode()))


def _model(model: Any, options: Options) -> Model:
    return read_model(model, options.key) if isinstance(model, str | os.PathLike) else Model.of(model)


def train_model(job: dict[str, Any], sites: Sequence[Any], options: Options) -> Model:
    if Job.parse(job).vertical is None and not are_joint_moments(sites):
        model = _conduct(lambda job, at: Training(job, weights=at.accept_weights()), job, sites, options)
    else:
        model = _vertical_model(job, sites, options)
    for note in model.report["warnings"] if options.progress else ():
        options.progress(f"Note: {note}")  # type: ignore[misc]
    return model


def are_joint_moments(sites: Sequence[Any]) -> bool:
    """Whether the result of `join`, or its file, stands in place of the sites."""
    if _are_dids(sites) or len(sites) > 1:
        return False
    if isinstance(sites[0], str | os.PathLike):
        return os.path.isfile(sites[0]) and kind_of(sites[0]) == "joint"
    return type(sites[0]).__module__ == "feltalgo.vertical.joint"


def _vertical_model(job: dict[str, Any], sites: Sequence[Any], options: Options) -> Model:
    from feltalgo.vertical.joint import Joint

    if are_joint_moments(sites):
        model = (sites[0] if isinstance(sites[0], Joint) else Joint.load(sites[0])).fit(job)
    else:
        beside = options.out and f"{os.fspath(options.out)}.joint"
        model = join(job, sites, **vars(options) | {"out": beside}).fit(job, rounds=2)
    if options.out is not None:
        save(model, options.out)
    return model


def _conduct(
    make_course: Callable[[dict[str, Any], Sites], Course[Result]],
    given: dict[str, Any],
    sources: Sequence[Any],
    options: Options,
    also: str | None = None,
) -> Result:
    job, on_ocean = Job.parse(given), _are_dids(sources)
    kept = on_ocean or options.folder is not None or options.aggregator is not None
    key = analyst_key(options.key, create=True) if options.key or kept else None
    if key and job.public_key not in (None, key.public):
        raise JobError(
            "The job's public_key is not that of the analyst's key. Name its key file, or remove it."
        )
    sites, aggregator, identity = (_ocean if on_ocean else _local)(sources, options, job)
    identity |= {"job": job.values, "sites": sites.names, "key": key and key.public.hex, "model": also}
    lasting = options.folder is not None or options.out is not None or on_ocean
    if lasting and isinstance(sites, LocalSites):
        identity["tables"] = sites.fingerprints()
    with _place(options, digest(identity)[:12], on_ocean) as path, RunFolder.open(path, identity) as folder:
        key = key or own_key(path / "analyst.key")
        if isinstance(sites, LocalSites) and aggregator is None:
            holder = own_key(path / "aggregation.key")
            sites.policy, aggregator = (
                replace(sites.policy, aggregation_key=holder.public),
                _holder(holder, sites.names, job),
            )
        course = make_course(job.values | {"public_key": key.public.hex}, sites)
        result = drive(
            course, sites, aggregator or HandOver(), folder, key, options.progress or (lambda line: None)
        )
        if isinstance(result, Model):
            if dropped := [name for site, name in enumerate(sites.names) if site not in folder.active()]:
                result.report["warnings"].append(
                    f"These sites failed and were left out: {', '.join(dropped)}."
                )
            if options.out is not None:
                save(result, options.out)
        return result


def _are_dids(sources: Sequence[Any]) -> bool:
    if not isinstance(sources, list | tuple) or not sources:
        raise FeltError("The sites must be a list of files, data frames or DIDs. Give one for each site.")
    dids = [isinstance(source, str) and source.startswith("did:") for source in sources]
    if any(dids) != all(dids):
        raise FeltError("The sites are a mix of DIDs and local tables. Give one kind.")
    return all(dids)


def _policies(options: Options) -> list[Policy] | None:
    given: Sequence[Any] = options.policy if isinstance(options.policy, list | tuple) else [options.policy]
    return [one if isinstance(one, Policy) else Policy.load(one) for one in given if one is not None] or None


def _local(
    sources: Sequence[Any], options: Options, job: Job
) -> tuple[Sites, Aggregator | None, dict[str, Any]]:
    """With no aggregator named, the run makes a key for one."""
    policies = _policies(options)
    if job.vertical is not None:
        from feltalgo.vertical.local import LinkedSites

        sites: LocalSites = LinkedSites(sources, options.read, policies, job)
    elif policies and len(policies) > 1:
        raise FeltError("Only in a vertical job does each local site have its own policy. Give one for all.")
    else:
        sites = LocalSites(sources, options.read, policies[0] if policies else None)
    policy = sites.policy
    if policy.single_dataset != (len(sources) == 1):
        raise FeltError(
            "A federation needs at least two sites. One table alone is trained only under a single-dataset policy "
            "(--single-dataset), which takes no more than one."
        )
    aggregator: Aggregator | None = NoAggregator() if policy.single_dataset else None
    if options.aggregator is not None and not policy.single_dataset:
        aggregator, public_key = _named_aggregator(options.aggregator, sites.names, job)
        if options.policy is None:
            sites.policy = replace(policy, aggregation_key=public_key)
    rules = "".join(dict.fromkeys(one.dumps().decode() for one in sites.policies()))
    return sites, aggregator, {"policy": rules, "read": options.read and options.read.to_json()}


def _ocean_sites(dids: Sequence[str], options: Options) -> Sites:
    from feltalgo import ocean

    if options.ocean is None:
        raise FeltError(
            "DIDs need an Ocean node and a wallet. Name them: --node, or ocean=OceanSettings(...)."
        )
    if options.read not in (None, ReadOptions()) or options.policy is not None:
        raise FeltError(
            "On Ocean, a table's owner sets its policy and how it is read. Leave those options out."
        )
    return ocean.OceanSites(dids, options.ocean)


def _ocean(
    dids: Sequence[str], options: Options, job: Job
) -> tuple[Sites, Aggregator | None, dict[str, Any]]:
    """With no aggregator named, the updates are handed over."""
    from feltalgo import ocean

    sites = _ocean_sites(dids, options)
    keys = {policy.aggregation_key for policy in sites.policies()}
    if len(keys) > 1 or (keys == {None}) != (len(dids) == 1):
        raise FeltError(
            "The sites' policies do not make one federation: it takes two or more sites with the same aggregation "
            "key, or one site that allows single-dataset training. Choose other sites."
        )
    if keys == {None} or options.aggregator is None:
        return sites, NoAggregator() if keys == {None} else None, {}
    aggregator, public_key = _named_aggregator(options.aggregator, sites.names, job)
    if keys != {public_key}:
        raise FeltError(
            "The sites' policies name another aggregation key than this aggregator's. Use its holder."
        )
    if isinstance(aggregator, KeyHolder) and options.ocean and options.ocean.aggregation_algorithm:
        aggregator = ocean.OceanAggregator(options.ocean, PrivateKey.load(options.aggregator))
    return sites, aggregator, {}


def _named_aggregator(where: PathLike, names: Sequence[str], job: Job) -> tuple[Aggregator, PublicKey]:
    if isinstance(where, str) and where.startswith(("http://", "https://")):
        from feltalgo.service.client import ServiceAggregator

        service = ServiceAggregator(where)
        return service, service.public_key
    key = PrivateKey.load(where)
    return _holder(key, names, job), key.public


def _holder(key: PrivateKey, names: Sequence[str], job: Job) -> KeyHolder:
    if job.vertical is None:
        return KeyHolder(key, names)
    from feltalgo.vertical.aggregate import aggregate

    return KeyHolder(key, names, aggregate)


@contextmanager
def _place(options: Options, name: str, paid: bool) -> Iterator[Path]:
    """The run's folder. One that the user did not name stays only if it holds paid work or the run was cut off."""
    if options.folder is not None:
        yield Path(options.folder)
    elif options.out is None and not paid:
        with tempfile.TemporaryDirectory(prefix="feltalgo-") as temporary:
            yield Path(temporary)
    else:
        path = Path(f"{os.fspath(options.out or 'feltalgo')}.run", name)
        resumed, ended = path.exists(), False
        try:
            yield path
            ended = True
        except FeltError:
            ended = not resumed
            raise
        finally:
            if ended and not paid:
                shutil.rmtree(path)
                with suppress(OSError):
                    path.parent.rmdir()
