"""Federated learning for Ocean Protocol compute-to-data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from feltalgo.errors import FeltError

if TYPE_CHECKING:
    from feltalgo.analyst.loading import load_model  # noqa: F401
    from feltalgo.api import discover, evaluate, join, predict_joined, run  # noqa: F401
    from feltalgo.models.retrained import save_model  # noqa: F401
    from feltalgo.rows.folds import fold_of  # noqa: F401
    from feltalgo.site.policy import Policy  # noqa: F401
    from feltalgo.tables.options import ReadOptions  # noqa: F401

# Each name is imported on first use, so that a compute job loads only its own code.
_HOMES = {
    **dict.fromkeys(["discover", "evaluate", "join", "predict_joined", "run"], "api"),
    "Policy": "site.policy",
    "ReadOptions": "tables.options",
    "fold_of": "rows.folds",
    "load_model": "analyst.loading",
    "save_model": "models.retrained",
}
__all__ = ["FeltError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'feltalgo' has no attribute {name!r}")
    return getattr(import_module(f"feltalgo.{_HOMES[name]}"), name)
