"""The aggregation service, and the client through which `feltalgo run` uses it. docs/service.md is its manual.

app.py -> routes.py -> gate.py (who, how often, how much) -> accounts.py
                    -> stores.py (files and rows) -> updates.py (check, sum), memory.py (may it be released?)
"""

from importlib.util import find_spec
from ipaddress import ip_address

from feltalgo.errors import FeltError

KEY_VARIABLE, SECRET_VARIABLE = "FELTALGO_API_KEY", "FELTALGO_API_SECRET"


class Refusal(FeltError):
    """A request that is not carried out, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def require(*packages: str) -> None:
    if not all(map(find_spec, packages)):
        raise FeltError(
            "The aggregation service needs more packages. In feltalgo's clone: pip install '.[serve]'"
        )


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
