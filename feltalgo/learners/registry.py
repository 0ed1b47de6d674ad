"""Learners by name: ours, and those that installed packages offer. A job never names code to import."""

from importlib import import_module

from feltalgo.errors import JobError, quoted
from feltalgo.learners.base import Learner
from feltalgo.learners.job import Job

ENTRY_POINTS = "feltalgo.learners"
STATISTICS = ("Sum", "Mean", "Variance", "Std")
_MODULES = {
    "regressors": ("LinearRegression", "Ridge", "Lasso", "ElasticNet", "LassoLars"),
    "classifiers": ("NearestCentroid", "GaussianNB", "RidgeClassifier"),
    "discriminant": ("LinearDiscriminantAnalysis",),
    "pca": ("PCA",),
    "logistic": ("LogisticRegression",),
    "poisson": ("PoissonRegressor",),
    "networks": ("SGDClassifier", "MLPClassifier", "MLPRegressor"),
    "summary": ("Summary",),
}
BUILT_IN = (*(name for names in _MODULES.values() for name in names), *STATISTICS)


def canonical(name: str) -> str:
    return "NearestCentroid" if name == "NearestCentroidClassifier" else name


def learner_for(job: Job) -> Learner:
    learner = _class_of(tuple(map(canonical, job.names)))(job)
    if job.average and "weighting" not in learner.job_options:
        learner = import_module("feltalgo.learners.averaging").LocalFits(learner)
    asked = {"cross_validate": job.cross_validate, "inference": job.inference, "weighting": job.equal_weights}
    for option in (option for option, value in asked.items() if value and option not in learner.job_options):
        raise JobError(
            f'"{option}" does not apply to {learner.name} as this job has it: {_NEEDS[option]}. Remove it.'
        )
    if job.classes and learner.task != "classification":
        raise JobError(f'{learner.name} is not a classifier. Remove "classes" from the job.')
    return learner


_NEEDS = {
    "cross_validate": "it needs a regressor that is solved from moments",
    "inference": "standard errors hold only for an unpenalised, unweighted and unconstrained linear, logistic or "
    "Poisson fit",
    "weighting": 'it needs "method": "average"',
}


def _class_of(names: tuple[str, ...]) -> type[Learner]:
    if set(names) <= set(STATISTICS):
        return import_module("feltalgo.learners.statistics").Statistics
    if len(names) > 1:
        raise JobError(
            f"A list of models may hold only {', '.join(STATISTICS)}. Give any other a job of its own."
        )
    for module, known in _MODULES.items():
        if names[0] in known:
            return getattr(import_module(f"feltalgo.learners.{module}"), names[0])
    offered = import_module("importlib.metadata").entry_points(group=ENTRY_POINTS)
    if names[0] not in offered.names:
        raise JobError(
            f"The model {quoted(names[0])} is unknown. Use one of {', '.join([*BUILT_IN, *offered.names])}."
        )
    return offered[names[0]].load()
