"""The init_params that each model honours, the networks apart. Any other is refused by name."""

from collections.abc import Mapping
from typing import Any

from feltalgo.documents import (
    BOOLEAN,
    FRACTION,
    NOT_NEGATIVE,
    NULL,
    POSITIVE,
    Rule,
    list_of,
    object_of,
    one_of,
    whole,
)
from feltalgo.errors import JobError
from feltalgo.jobs.catalogue import STATISTICS

COUNT = whole(1, 10**9)
SEED = whole(0, 2**32 - 1) | NULL
VERBOSE = whole(0, 100) | BOOLEAN
N_JOBS = whole(-1024, 1024) | NULL
_PRIORS = list_of(POSITIVE, least=2)
_SHARE = Rule("a share between 0 and 1", lambda v: type(v) is float and 0 < v < 1)

_LINEAR = {"fit_intercept": BOOLEAN, "copy_X": BOOLEAN, "positive": BOOLEAN}
_SPARSE = _LINEAR | {"alpha": NOT_NEGATIVE, "max_iter": COUNT, "random_state": SEED}
# Every solver aims at the one solution, which we compute directly.
_RIDGE = _SPARSE | {
    "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "max_iter": COUNT | NULL,
    "tol": NOT_NEGATIVE,
}
_LASSO = _SPARSE | {
    "tol": NOT_NEGATIVE,
    "selection": one_of("cyclic", "random"),
    "precompute": BOOLEAN,
    "warm_start": BOOLEAN,
}
_LASSO_LARS = _SPARSE | {
    "eps": NOT_NEGATIVE,
    "fit_path": BOOLEAN,
    "jitter": NULL,
    "precompute": one_of("auto", True, False),
    "verbose": VERBOSE,
}
_NEAREST_CENTROID = {
    "metric": one_of("euclidean"),
    "shrink_threshold": POSITIVE | NULL,
    "priors": one_of("uniform", "empirical") | _PRIORS,
}
_DISCRIMINANT = {
    "solver": one_of("svd", "lsqr", "eigen"),
    "shrinkage": FRACTION | NULL,
    "priors": _PRIORS | NULL,
    "n_components": COUNT | NULL,
    "store_covariance": BOOLEAN,
    "tol": NOT_NEGATIVE,
    "covariance_estimator": NULL,
}
_PCA = {
    "n_components": COUNT | _SHARE | NULL,
    "whiten": BOOLEAN,
    "copy": BOOLEAN,
    "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
    "iterated_power": COUNT | one_of("auto"),
    "n_oversamples": COUNT,
    "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
    "tol": NOT_NEGATIVE,
    "random_state": SEED,
}

ITERATIVE = {"max_iter": COUNT, "tol": NOT_NEGATIVE, "verbose": VERBOSE, "warm_start": BOOLEAN}
_GLM = ITERATIVE | {"fit_intercept": BOOLEAN, "alpha": NOT_NEGATIVE}
_NEWTON_SOLVERS = ("auto", "lbfgs", "newton-cg", "newton-cholesky", "newton-cd", "newton-cd-gram")
# These are the parameters of every supported scikit-learn together, so that a job written for any of them works.
_LOGISTIC = _GLM | {
    "C": POSITIVE | one_of("deprecated"),
    "penalty": one_of("l2", None, "deprecated"),
    "l1_ratio": one_of(0, None),
    "dual": one_of(False, "deprecated"),
    "class_weight": one_of("balanced", None) | object_of(POSITIVE),
    # liblinear penalises the intercept too, so its optimum is another one.
    "solver": one_of(*_NEWTON_SOLVERS, "sag", "saga"),
    "intercept_scaling": one_of(1, "deprecated"),
    "random_state": SEED,
    "n_jobs": N_JOBS,
}
RULES = {
    "LinearRegression": _LINEAR | {"n_jobs": N_JOBS, "tol": NOT_NEGATIVE},
    "Ridge": _RIDGE,
    "Lasso": _LASSO,
    "ElasticNet": _LASSO | {"l1_ratio": FRACTION},
    "LassoLars": _LASSO_LARS,
    "NearestCentroid": _NEAREST_CENTROID,
    "GaussianNB": {"priors": _PRIORS | NULL, "var_smoothing": NOT_NEGATIVE},
    "LinearDiscriminantAnalysis": _DISCRIMINANT,
    "RidgeClassifier": _RIDGE | {"class_weight": NULL},
    "PCA": _PCA,
    "LogisticRegression": _LOGISTIC,
    "PoissonRegressor": _GLM | {"l1_ratio": one_of(0), "solver": one_of(*_NEWTON_SOLVERS)},
    "Summary": {},
    **{name: {"ddof": one_of(0, 1)} for name in STATISTICS},
}


def logistic_alpha(params: Mapping[str, Any]) -> float:
    """The strength of LogisticRegression's penalty, however the job spells it."""
    if params.get("penalty", "l2") is None:
        return 0.0
    return params.get("alpha", 1.0) if params.get("C", "deprecated") == "deprecated" else 1 / params["C"]


def check_together(name: str, params: Mapping[str, Any]) -> None:
    """Refuse parameters that are each allowed, but not side by side."""
    if name == "LogisticRegression" and params.get("alpha", 1) not in (1, logistic_alpha(params)):
        raise JobError("'alpha' is 1 / 'C', and 0 with no 'penalty'. Give only one of them.")
    if name == "LinearDiscriminantAnalysis":
        is_svd = params.get("solver", "svd") == "svd"
        if is_svd and params.get("shrinkage") is not None:
            raise JobError("'shrinkage' needs the 'solver' \"lsqr\" or \"eigen\". Set one.")
        if params.get("priors") and (not is_svd or params.get("store_covariance")):
            raise JobError(
                "'priors' would need each class's own covariance here, which no site sends. Use the 'solver' "
                "\"svd\" without 'store_covariance'."
            )
