"""The catalogue: what each model is for, what it asks of the sites, and which job keys apply to it.

It holds only data. A job names an entry, or a plug-in that an installed package offers, and never code to import.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Literal

from feltalgo.documents import Rule
from feltalgo.errors import JobError, quoted
from feltalgo.jobs import parameters

ENTRY_POINTS = "feltalgo.learners"
STATISTICS = ("Sum", "Mean", "Variance", "Std")
Task = Literal["regression", "classification", "features", "target"]
"""The last two use only the features, or only the target."""
QueryName = Literal[
    "moments",
    "target moments",
    "class variances",
    "class moments",
    "summary",
    "loss",
    "local training",
    "plug-in",
]
FIXED_QUERIES = ("moments", "target moments", "class variances", "class moments", "summary")
"""Those that fixed sums answer. All others need --weights."""


@dataclass(frozen=True)
class Entry:
    task: Task
    learner: str
    """The analyst's class, within feltalgo.learners."""
    estimator: str
    parameters: Mapping[str, Rule]
    query: QueryName
    """What a site adds in one pass, where no analyst asks for anything else."""
    later_query: QueryName | None = None
    rounds: int = 1
    """The most rounds to spend by default, the profile apart."""
    options: frozenset[str] = frozenset()
    """Which of the job's "average", "cross_validate", "inference" and "weighting" may apply."""
    roles: frozenset[str] = frozenset()
    """Which roles of columns it takes beside the target."""
    alpha: float | None = None
    """For a linear model, the default strength of its penalty."""
    scale: bool = False
    """Whether `run` scales the features by default."""
    predicts: bool = True
    vertical: bool = False
    counts: bool = False
    """Whether the target may not be below 0."""


def _regressor(name: str, rules: Mapping[str, Rule], alpha: float = 1.0) -> Entry:
    options = frozenset(["average", "cross_validate", "inference"])
    estimator = f"sklearn.linear_model.{name}"
    return Entry(
        "regression",
        "regressors.Regressor",
        estimator,
        rules,
        "moments",
        options=options,
        alpha=alpha,
        vertical=True,
    )


def _classifier(name: str, module: str, rules: Mapping[str, Rule], query: QueryName) -> Entry:
    options = frozenset(["average"] if query == "class moments" else [])
    estimator = f"sklearn.{module}.{name}"
    return Entry(
        "classification", f"classifiers.{name}", estimator, rules, query, options=options, vertical=True
    )


def _glm(task: Task, module: str, name: str, rules: Mapping[str, Rule], query: QueryName) -> Entry:
    options = frozenset(["average", "inference"])
    return Entry(
        task, f"{module}.{name}", f"sklearn.linear_model.{name}", rules, query, "loss", 30, options, alpha=1.0
    )


def _network(task: Task, estimator: str, rules: Mapping[str, Rule]) -> Entry:
    query: QueryName = "local training"
    options = frozenset(["weighting"])
    return Entry(task, "networks.FederatedAveraging", estimator, rules, query, query, 5, options, scale=True)


_RESULTS = "feltalgo.estimators.results"
_STATISTIC = Entry(
    "target",
    "statistics.Statistics",
    f"{_RESULTS}.Statistics",
    parameters.STATISTICS,
    "target moments",
    predicts=False,
)
MODELS = {
    "LinearRegression": _regressor("LinearRegression", parameters.LINEAR_REGRESSION, alpha=0.0),
    "Ridge": _regressor("Ridge", parameters.RIDGE),
    "Lasso": _regressor("Lasso", parameters.LASSO),
    "ElasticNet": _regressor("ElasticNet", parameters.ELASTIC_NET),
    "LassoLars": _regressor("LassoLars", parameters.LASSO_LARS),
    "NearestCentroid": _classifier(
        "NearestCentroid", "neighbors", parameters.NEAREST_CENTROID, "class variances"
    ),
    "GaussianNB": _classifier("GaussianNB", "naive_bayes", parameters.GAUSSIAN_NB, "class variances"),
    "LinearDiscriminantAnalysis": _classifier(
        "LinearDiscriminantAnalysis", "discriminant_analysis", parameters.DISCRIMINANT, "class moments"
    ),
    "RidgeClassifier": replace(
        _classifier("RidgeClassifier", "linear_model", parameters.RIDGE_CLASSIFIER, "class moments"),
        alpha=1.0,
    ),
    "PCA": Entry(
        "features", "pca.PCA", "sklearn.decomposition.PCA", parameters.PCA, "moments", vertical=True
    ),
    "LogisticRegression": _glm(
        "classification", "logistic", "LogisticRegression", parameters.LOGISTIC, "class moments"
    ),
    "PoissonRegressor": replace(
        _glm("regression", "poisson", "PoissonRegressor", parameters.POISSON, "moments"),
        counts=True,
    ),
    "SGDClassifier": _network("classification", "sklearn.linear_model.SGDClassifier", parameters.SGD),
    "MLPClassifier": _network(
        "classification", "sklearn.neural_network.MLPClassifier", parameters.MLP_CLASSIFIER
    ),
    "MLPRegressor": _network("regression", "sklearn.neural_network.MLPRegressor", parameters.MLP_REGRESSOR),
    "Summary": Entry(
        "features", "summary.Summary", f"{_RESULTS}.Summary", {}, "summary", scale=True, predicts=False
    ),
    **dict.fromkeys(STATISTICS, _STATISTIC),
}


def canonical(name: str) -> str:
    return "NearestCentroid" if name == "NearestCentroidClassifier" else name


def plugin_class(name: str) -> Any:
    """The `Learner` that an installed package offers under a name that is not in the catalogue."""
    offered = import_module("importlib.metadata").entry_points(group=ENTRY_POINTS)
    if name not in offered.names:
        raise JobError(
            f"The model {quoted(name)} is unknown. Use one of {', '.join([*MODELS, *offered.names])}."
        )
    return offered[name].load()


def entry_of_plugin(learner: Any) -> Entry:
    return Entry(
        learner.task,
        "plugin.Plugin",
        learner.estimator,
        learner.parameters,
        "plug-in",
        "plug-in",
        learner.rounds,
        frozenset(learner.job_options),
        frozenset(learner.roles),
        scale=learner.scale,
        predicts=learner.task != "target",
    )
