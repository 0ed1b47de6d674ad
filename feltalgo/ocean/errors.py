"""What can go wrong on Ocean, sorted by what the caller can do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

from feltalgo.errors import FeltError


class OceanError(FeltError):
    """A node, an asset or the chain stands in the way."""


class ChainError(OceanError):
    """The chain cannot be used, which is no site's fault."""


class Refused(OceanError):
    """The node answered no, so it has not acted on the request."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


class Busy(Refused):
    """The node has no room for the job now."""


class Unreachable(OceanError):
    """No answer came, so the node may or may not have acted on the request."""


@contextmanager
def expecting(what: str) -> Iterator[None]:
    """Read a stranger's JSON as if it had the usual shape, and say so if it has not."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise OceanError(
            f"{what} is not in the form that Ocean Node 3 gives. Check the address and the node's version."
        ) from None


def printable(text: str, limit: int = 300) -> str:
    """A stranger's text, fit for one line of a terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[:limit] + "..."
