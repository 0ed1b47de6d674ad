"""Federated learning for Ocean Protocol compute-to-data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from feltalgo.errors import FeltError

if TYPE_CHECKING:
    from feltalgo.analyst.loading import load_model
    from feltalgo.api import discover, evaluate, join, predict_joined, run
    from feltalgo.models.retrained import save_model
    from feltalgo.rows.folds import fold_of
    from feltalgo.site.policy import Policy
    from feltalgo.tables.options import ReadOptions

__all__ = [
    "FeltError",
    "Policy",
    "ReadOptions",
    "discover",
    "evaluate",
    "fold_of",
    "join",
    "load_model",
    "predict_joined",
    "run",
    "save_model",
]

# Imported on first use, so that a compute job loads only its own code.
_HOMES = {
    "Policy": "site.policy.Policy",
    "ReadOptions": "tables.options.ReadOptions",
    "discover": "api.discover",
    "evaluate": "api.evaluate",
    "join": "api.join",
    "predict_joined": "api.predict_joined",
    "fold_of": "rows.folds.fold_of",
    "load_model": "analyst.loading.load_model",
    "run": "api.run",
    "save_model": "models.retrained.save_model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'feltalgo' has no attribute {name!r}")
    module, _, attribute = _HOMES[name].rpartition(".")
    return getattr(import_module(f"feltalgo.{module}"), attribute)
