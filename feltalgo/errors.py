"""The errors that users see.

A message is one line that names the cause and the remedy. Its reader may not be allowed to see the
data, so it names files, columns and lines, and never a cell, a seed or a key.
"""

from collections.abc import Iterable


class FeltError(Exception):
    """Something that the user can put right."""


class TableError(FeltError):
    """A table cannot be read, or does not hold what the job needs."""


class JobError(FeltError):
    """A job asks for something unknown or impossible."""


class PolicyError(FeltError):
    """The data owner's policy forbids the job."""


class ProtocolError(FeltError):
    """A key, update or model is damaged, or does not belong with the others."""


# What Python raises where a well-formed document holds arrays or names that do not fit together.
MISFITS = (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError)


def quoted(name: object) -> str:
    """A user's name for something, fit for one line of a log: short, with control characters escaped."""
    text = repr(name)
    return text if len(text) <= 80 else text[:76] + "..." + text[-1]


def listed(names: Iterable[object]) -> str:
    """Several names for one line, of which only the first twenty are shown."""
    shown = [quoted(name) for name in names]
    more = f" and {len(shown) - 20:,} more" if len(shown) > 20 else ""
    return ", ".join(shown[:20]) + more


def counted(n: int, noun: str) -> str:
    """A count with its noun: "1 site", "1,200 sites"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"
