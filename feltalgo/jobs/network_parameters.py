"""The init_params that SGDClassifier and the MLPs honour. Only a trusted site takes these models."""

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
from feltalgo.jobs.parameters import COUNT, ITERATIVE, N_JOBS, SEED

_BELOW_ONE = Rule("a number from 0 to below 1", lambda v: FRACTION.holds(v) and v < 1)
_EPOCHS = ITERATIVE | {
    "alpha": NOT_NEGATIVE,
    "n_iter_no_change": COUNT,
    "shuffle": BOOLEAN,
    "random_state": SEED,
    "power_t": NOT_NEGATIVE,
    "early_stopping": one_of(False),
    "validation_fraction": FRACTION,
}
_SGD = _EPOCHS | {
    "loss": one_of(
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", "squared_error", "huber"
    ),
    "penalty": one_of("l2", "l1", "elasticnet", None),
    "l1_ratio": FRACTION,
    "fit_intercept": BOOLEAN,
    "tol": NOT_NEGATIVE | NULL,
    "epsilon": NOT_NEGATIVE,
    "learning_rate": one_of("optimal", "constant", "invscaling"),
    "eta0": POSITIVE,
    "class_weight": object_of(POSITIVE) | NULL,
    "average": one_of(False),
    "n_jobs": N_JOBS,
}
_MLP = _EPOCHS | {
    "hidden_layer_sizes": list_of(whole(1, 100_000), most=64) | whole(1, 100_000),
    "activation": one_of("relu", "tanh", "logistic", "identity"),
    "solver": one_of("adam", "sgd"),
    "batch_size": COUNT | one_of("auto"),
    "learning_rate": one_of("constant", "invscaling"),
    "learning_rate_init": POSITIVE,
    "max_fun": COUNT,
    "momentum": FRACTION,
    "nesterovs_momentum": BOOLEAN,
    "beta_1": _BELOW_ONE,
    "beta_2": _BELOW_ONE,
    "epsilon": POSITIVE,
}
RULES = {
    "SGDClassifier": _SGD,
    "MLPClassifier": _MLP,
    "MLPRegressor": _MLP | {"loss": one_of("squared_error")},
}


def check_together(name: str, params: Mapping[str, Any]) -> None:
    """Refuse parameters that are each allowed, but not side by side."""
    if (
        name == "SGDClassifier"
        and params.get("alpha") == 0
        and params.get("learning_rate", "optimal") == "optimal"
    ):
        raise JobError("'alpha' must be above 0 with the 'learning_rate' \"optimal\". Change one of them.")
