"""The public functions. Vertical federation and Ocean are imported only by the calls that need them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from feltalgo import outputs
from feltalgo.api.federation import model_given, run_federation
from feltalgo.api.options import Options, Policies, to_stderr
from feltalgo.api.vertical import are_joint_moments, discover, join, predict_joined, vertical_model
from feltalgo.files import PathLike
from feltalgo.jobs.job import Job
from feltalgo.models.standalone import Model
from feltalgo.rounds.local import LocalSites
from feltalgo.rounds.parties import Progress, Sites
from feltalgo.rounds.plans import Scoring, Training
from feltalgo.tables.per_table import Read

if TYPE_CHECKING:
    from feltalgo.ocean import OceanSettings

__all__ = [
    "Options",
    "are_joint_moments",
    "discover",
    "evaluate",
    "join",
    "predict_joined",
    "run",
    "train_model",
]


def run(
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
) -> Any:
    """Train a model across sites, in as many rounds as it needs.

    Args:
        job: What to train, as docs/jobs.md describes. It needs no key.
        sites: One path or data frame for each site, or their DIDs on Ocean.
        out: Where to write the stand-alone model.
        folder: The run folder, from which a run resumes. By default it is beside `out`.
        key: The analyst's key file. By default the user's own, made on first use.
        aggregator: The aggregation key's file, or the URL of an aggregation service.
        read: How local tables are read: one `ReadOptions` for all, a list with one for each, or a mapping by path.
        policy: A `Policy` or its file for local tables; in a vertical job, one for each. By default a run is exact.
        ocean: Where DIDs are run, and what may be spent.
        progress: Takes each line of progress. None keeps quiet.

    Returns:
        The fitted scikit-learn estimator, or a Pipeline that takes the raw columns. Its `report_` tells how it
        was trained, and holds the notes that the analyst should read.

    Raises:
        FeltError: For bad input or a refusal, with the cause and the remedy.

    Example:
        >>> job = {"model_definition": {"model_name": "Ridge"}, "target_column": "price"}
        >>> model = feltalgo.run(job, ["north.csv", "south.csv"])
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
    return train_model(Job.parse(job), sites, options).estimator()


def evaluate(
    model: Any,
    sites: Sequence[Any],
    *,
    metrics: Sequence[str] = (),
    out: PathLike | None = None,
    folder: PathLike | None = None,
    key: PathLike | None = None,
    aggregator: PathLike | None = None,
    read: Read = None,
    policy: Policies = None,
    ocean: "OceanSettings | None" = None,
    progress: Progress | None = to_stderr,
) -> dict[str, Any]:
    """Score a model on all rows of some sites, in one round. The sites must allow --weights.

    Args:
        model: An estimator that `run` or `load_model` returned, or a model's file.
        sites: One path or data frame for each site, or their DIDs on Ocean.
        metrics: Which scores to give, such as "auc". By default all that fit the model.
        out: Only names the place of the run folder. This and the other arguments are as for `run`.

    Returns:
        The scores by name, with "n_rows", "n_sites" and any "warnings".

    Example:
        >>> feltalgo.evaluate("model.json", ["east.csv", "west.csv"])["r2"]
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
    scored = model_given(model, options)

    def plan(job: Job, _: Sites) -> Scoring:
        return Scoring(scored, job, list(metrics))

    return run_federation(plan, Job.parse(scored.job | {"evaluate": True}), sites, options, model=scored)


def train_model(job: Job, sites: Sequence[Any], options: Options) -> Model:
    def plan(job: Job, at: Sites) -> Training:
        weights = all(policy.weights for policy in at.policies())
        return Training(job, weights=weights, may_cost=not isinstance(at, LocalSites))

    outputs.MODEL.check(options.out)
    if job.vertical is None and not are_joint_moments(sites):
        model = run_federation(plan, job, sites, options)
    else:
        model = vertical_model(job, sites, options)
    if options.progress:
        for note in model.report["warnings"]:
            options.progress(f"Note: {note}")
    return model
