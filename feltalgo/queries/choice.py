"""Which query a job and a request stand for. The site and the analyst both go by this.

The queries that need --weights are imported only when they are asked for, so an owner who gives fixed sums
need not read them.
"""

from importlib import import_module

from feltalgo.jobs.job import Job
from feltalgo.queries import moments, summary
from feltalgo.queries.base import Query, Request

START = {"moments": True}
"""The request for the moments from which a network's common start is trained."""
_FIXED: dict[str, type[Query]] = {
    "moments": moments.AllRows,
    "target moments": moments.TargetAlone,
    "class variances": moments.ClassVariances,
    "class moments": moments.ClassMoments,
    "summary": summary.Summary,
}
_TRUSTED = {
    "folds": "groups.Folds",
    "start": "groups.Start",
    "loss": "loss.Loss",
    "local fit": "local_fit.LocalFit",
    "local training": "local_training.LocalTraining",
    "plug-in": "plugin.Plugin",
}


def query_name(job: Job, request: Request | None) -> str:
    model = job.model
    if model.query == "plug-in":
        return model.query
    if job.fits_locally:
        return "local fit"
    if job.cross_validate:
        return "folds"
    if request is None or model.later_query is None:
        return model.query
    if model.query == "local training" and request.values == START:
        return "start"
    return model.later_query


def query_for(job: Job, request: Request | None) -> Query:
    name = query_name(job, request)
    if name in _FIXED:
        return _FIXED[name](job, request)
    module, _, class_name = _TRUSTED[name].partition(".")
    return getattr(import_module(f"feltalgo.queries.{module}"), class_name)(job, request)
