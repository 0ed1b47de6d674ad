"""The one line that a command prints when it fails."""

from feltalgo.cli import exhaustion
from feltalgo.errors import FeltError


def message_of(error: BaseException) -> str | None:
    """None for a fault of our own, which should show its traceback."""
    if exhaustion.is_cause(error):
        return exhaustion.MESSAGE
    if isinstance(error, FeltError):
        return str(error)
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}. Check the path, its permissions and the free space."
    return None
