"""How to reach Ocean, and what may be spent there. No default points at any host."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from feltalgo.files import PathLike
from feltalgo.ocean.errors import OceanError


@dataclass(frozen=True, eq=False, kw_only=True)
class OceanSettings:
    nodes: Sequence[str] = ()
    """Where DIDs are looked up. A site's job runs on the node that its asset names."""
    rpc: str | None = field(default=None, repr=False)
    """The chain's JSON-RPC URL, which often holds an API key. Only paying and publishing need it."""
    keystore: PathLike | None = None
    """The wallet's keystore file. Without it, the wallet's key comes from FELTALGO_WALLET_KEY."""
    algorithms: Sequence[str] = ()
    """Training algorithms, in order of preference. By default, the one that each site trusts."""
    aggregation_algorithm: str | None = None
    """Aggregate in a compute job of this algorithm, on the first of `nodes` that it was published for."""
    upload_url: str | None = None
    """A folder that takes PUT and serves GET, for a job's input files. By default they go to a bucket."""
    paid: bool = False
    """Pay even on a node that offers free jobs."""
    token: str | None = None
    """The address of the token to pay in. By default, the first that a node lists."""
    max_cost: Decimal | float | None = None
    """Spend up to this many tokens on the whole run without asking, and never more. Gas is apart."""
    confirm: Callable[[str], bool] | None = None
    """Without `max_cost`: is shown the cost, and says whether to spend it."""
    skip_failed_sites: bool = False
    cpus: int = 1
    memory_gb: int = 1
    max_seconds: int | None = None
    """The longest that a job may run. By default ten minutes if paid, and the node's limit if free."""
    patience: float = 600
    """Seconds to wait for a node that is busy, silent or slow to index."""
    requests_per_minute: int = 30
    """For each node. This is Ocean Node's stock limit."""

    def __post_init__(self) -> None:
        for name in ("nodes", "algorithms"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        for name in ("cpus", "memory_gb", "max_seconds", "requests_per_minute"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise OceanError(f"{name} must be at least 1.")
        for name in ("max_cost", "patience"):
            value = getattr(self, name)
            if value is not None and not (math.isfinite(value) and value >= 0):
                raise OceanError(f"{name} must be a number, zero or more.")

    @property
    def poll_seconds(self) -> float:
        """Asking how jobs are doing takes at most half of a node's allowance."""
        return 120 / self.requests_per_minute
