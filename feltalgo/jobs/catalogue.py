"""The catalogue: what each model is for, what it asks of the sites, and which job keys apply to it.

It holds only data. A job names an entry, or a plug-in that an installed package offers, and never code to import.
"""

from dataclasses import dataclass, replace
from typing import Literal

STATISTICS = ("Sum", "Mean", "Variance", "Std")
Task = Literal["regression", "classification", "features", "target"]
"""The last two use only the features, or only the target."""
FIXED_QUERIES = ("moments", "target moments", "class variances", "class moments", "summary")
"""Those that fixed sums answer. The others, "loss", "local training" and "plug-in", need --weights."""


@dataclass(frozen=True)
class Entry:
    task: Task
    query: str
    """What a site adds in one pass, where no analyst asks for anything else."""
    learner: str
    """The analyst's class, within feltalgo.learners."""
    estimator_module: str = "sklearn.linear_model"
    """Where the estimator's class is, which has the model's name."""
    parameters_module: str = "feltalgo.jobs.parameters"
    """Its RULES have the init_params that each model honours."""
    later_query: str | None = None
    rounds: int = 1
    """The most rounds to spend by default, the profile apart."""
    options: tuple[str, ...] = ()
    """Which of the job's "method", "cross_validate", "inference" and "weighting" may apply."""
    roles: tuple[str, ...] = ()
    """Which roles of columns it takes beside the target."""
    alpha: float | None = None
    """For a linear model, the default strength of its penalty."""
    scale: bool = False
    """Whether `run` scales the features by default."""
    predicts: bool = True
    vertical: bool = False
    own_variances: bool = False
    """Whether it uses each class's own variances, and not only their sum over the classes."""
    counts: bool = False
    """Whether the target may not be below 0."""


_RESULTS = "feltalgo.estimators.results"
_STATISTIC = Entry("target", "target moments", "statistics.Statistics", _RESULTS, predicts=False)
_REGRESSOR = Entry("regression", "moments", "regressors.Regressor", alpha=1.0, vertical=True)
_REGRESSOR = replace(_REGRESSOR, options=("method", "cross_validate", "inference"))
_BY_CLASS = Entry("classification", "class variances", "classifiers.Classifier", vertical=True)
_LINEAR_BY_CLASS = replace(_BY_CLASS, query="class moments", options=("method",))
_GLM = Entry(
    "regression", "moments", "", later_query="loss", rounds=30, options=("method", "inference"), alpha=1.0
)
_NETWORK = Entry(
    "classification",
    "local training",
    "networks.FederatedAveraging",
    "sklearn.neural_network",
    "feltalgo.jobs.network_parameters",
    later_query="local training",
    rounds=5,
    options=("weighting",),
    scale=True,
)
MODELS = {
    "LinearRegression": replace(_REGRESSOR, alpha=0.0),
    "Ridge": _REGRESSOR,
    "Lasso": _REGRESSOR,
    "ElasticNet": _REGRESSOR,
    "LassoLars": _REGRESSOR,
    "NearestCentroid": replace(_BY_CLASS, estimator_module="sklearn.neighbors"),
    "GaussianNB": replace(_BY_CLASS, estimator_module="sklearn.naive_bayes", own_variances=True),
    "LinearDiscriminantAnalysis": replace(_LINEAR_BY_CLASS, estimator_module="sklearn.discriminant_analysis"),
    "RidgeClassifier": replace(_LINEAR_BY_CLASS, alpha=1.0),
    "PCA": Entry("features", "moments", "pca.PCA", "sklearn.decomposition", vertical=True),
    "LogisticRegression": replace(
        _GLM, task="classification", query="class moments", learner="logistic.LogisticRegression"
    ),
    "PoissonRegressor": replace(_GLM, learner="poisson.PoissonRegressor", counts=True),
    "SGDClassifier": replace(_NETWORK, estimator_module="sklearn.linear_model"),
    "MLPClassifier": _NETWORK,
    "MLPRegressor": replace(_NETWORK, task="regression"),
    "Summary": Entry("features", "summary", "summary.Summary", _RESULTS, scale=True, predicts=False),
    **dict.fromkeys(STATISTICS, _STATISTIC),
}


def canonical(name: str) -> str:
    return "NearestCentroid" if name == "NearestCentroidClassifier" else name
