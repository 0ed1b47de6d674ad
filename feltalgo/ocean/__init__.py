"""Ocean Protocol: publishing, and sites and an aggregator that are compute jobs.

ocean-lib does the work on the chain (chain.py), and our own client speaks to the node (node.py).
Only `OceanSettings` can be used without the `ocean` extra.
"""

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from feltalgo.errors import FeltError
from feltalgo.ocean.settings import OceanSettings

if TYPE_CHECKING:
    from feltalgo.ocean.parties import OceanAggregator, OceanSites

__all__ = ["OceanAggregator", "OceanSettings", "OceanSites", "require_extra"]


def require_extra() -> None:
    """Call this before importing any module here but `settings`."""
    if find_spec("ocean_lib") and find_spec("httpx"):
        warnings.filterwarnings("ignore", "pkg_resources is deprecated", module="web3")
        # eth-account's py_ecc lifts the recursion limit so far that deeply nested JSON, from a node or in
        # a policy, would crash the interpreter. We use none of its deep arithmetic.
        limit = sys.getrecursionlimit()
        import_module("eth_account")
        sys.setrecursionlimit(limit)
        return
    if sys.version_info >= (3, 12):
        raise FeltError(
            "Ocean needs Python 3.11, because ocean-lib installs on no later version. "
            "Install feltalgo with that extra in a Python 3.11 environment."
        )
    raise FeltError("Ocean needs more packages. In feltalgo's clone: pip install '.[ocean]'")


def __getattr__(name: str) -> Any:
    if name not in ("OceanAggregator", "OceanSites"):
        raise AttributeError(name)
    require_extra()
    return getattr(import_module("feltalgo.ocean.parties"), name)
