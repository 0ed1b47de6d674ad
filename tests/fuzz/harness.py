"""Runs numbered cases. A case must end in a result or in one printable line of a FeltError, within the limits."""

import resource
import signal
import traceback
import warnings
from collections import Counter
from random import Random

from feltalgo.errors import FeltError

MOST_SECONDS = 10
"""Of processor time, so that a busy machine fails no case."""
MOST_GROWTH_MIB = 500


class TooSlow(BaseException):
    pass


def _stop(*_):
    raise TooSlow


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def fuzz(case, numbers):
    """How the cases ended, and for each kind of fault the number of the first case that showed it."""
    endings, faults = Counter(), {}
    before = signal.signal(signal.SIGPROF, _stop)
    try:
        for number in numbers:
            peak = peak_mib()
            ending = _ending(case, number)
            ending = "too much memory" if peak_mib() - peak > MOST_GROWTH_MIB else ending
            if ending not in ("results", "refusals"):
                faults.setdefault(ending, number)
            endings["faults" if ending in faults else ending] += 1
    finally:
        signal.signal(signal.SIGPROF, before)
    return endings, faults


def _ending(case, number):
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore"):
            case(Random(number))
    except FeltError as error:
        return "refusals" if str(error).isprintable() else f"an unprintable message at {_where(error)}"
    except (Exception, TooSlow) as fault:
        return f"{type(fault).__name__} at {_where(fault)}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "results"


def _where(fault):
    frames = traceback.extract_tb(fault.__traceback__)
    frame = ([frame for frame in frames if "/feltalgo/" in frame.filename] or frames)[-1]
    return f"{frame.filename.rpartition('/feltalgo/')[2]}:{frame.lineno}"
