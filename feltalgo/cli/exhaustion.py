"""One clear line when memory or threads run out, however the libraries report it.

Some raise an error, which `is_cause` recognises. Others print their own words and end the process, so
under a limit `supervise` runs the command in a child and speaks for it.
"""

import os
import re
import signal
import sys
import warnings
from collections.abc import Callable

from feltalgo.errors import ProtocolError

MESSAGE = (
    "The command ran out of memory or threads. Raise the limit (`ulimit -v`, `-d` or `-u`; on Ocean, --memory), "
    "close other programs, or use fewer columns."
)
_SIGNS = re.compile(
    r"cannot allocate memory|out of memory|memory allocation|allocation error|bad_alloc|failed to map segment"
    r"|cannot map zero-fill|can't start new thread|(failed to|could not|can't) spawn|ThreadPoolBuildError"
    r"|kind: WouldBlock|Polars binary is missing"
    # Python itself says these when an allocation fails deep inside an import.
    r"|error return without exception set|without setting an exception",
    re.IGNORECASE,
)
_REQUESTS_TO_STOP = {signal.SIGINT, signal.SIGTERM}
_PR_SET_PDEATHSIG = 1


def is_cause(error: BaseException | None) -> bool:
    """Whether a lack of memory or threads lies behind an error, even one that was reworded on its way up."""
    # A damaged file may claim any size, and its reader has then said that it is damaged.
    while error is not None and not isinstance(error, ProtocolError):
        if isinstance(error, MemoryError):
            return True
        # Other errors may quote a cell or a remote job's log, where these words mean nothing.
        is_from_the_system = isinstance(error, ImportError | OSError | RuntimeError | SystemError | Warning)
        is_panic = type(error).__name__ == "PanicException"
        if (is_from_the_system or is_panic) and _SIGNS.search(str(error)):
            return True
        error = error.__context__
    return False


def supervise(command: Callable[[], int]) -> int:
    """Run `command` in a child process, on Linux. Both processes return the code that they should exit with."""
    try:
        native_log, said = os.memfd_create("native-log"), os.memfd_create("said")
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *_REQUESTS_TO_STOP})
        child = os.fork()
    except (OSError, MemoryError):
        return _report()
    if child == 0:
        return _run_as_child(command, native_log, said)
    code = _wait_for(child)
    if -code in _REQUESTS_TO_STOP:
        return 128 - code
    if code == 0:
        os.write(2, os.pread(native_log, 1 << 20, 0))
        return 0
    return code if code > 0 and os.fstat(said).st_size else _report()


def _run_as_child(command: Callable[[], int], native_log: int, said: int) -> int:
    """Python's messages go to the user and native code's to the log. A byte in `said` marks an orderly end."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD, *_REQUESTS_TO_STOP})
    encoding = sys.stderr.encoding
    sys.stderr = open(os.dup(2), "w", buffering=1, encoding=encoding, errors="backslashreplace")  # noqa: SIM115
    os.dup2(native_log, 2)
    # When its library does not fit in memory, polars only warns, and then fails on every table.
    warnings.filterwarnings("error", "Polars binary is missing")
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # A killed command must not run on.
        code = command()
    except BaseException as error:
        if is_cause(error):
            os._exit(1)
        os.write(said, b".")
        raise
    os.write(said, b".")
    return code


def _wait_for(child: int) -> int:
    """The child's exit code, or minus the signal that ended it."""
    while True:
        received = signal.sigwaitinfo({signal.SIGCHLD, *_REQUESTS_TO_STOP})
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif received.si_pid:  # Ctrl-C has no sender, and reaches the child by itself.
            os.kill(child, received.si_signo)


def _report() -> int:
    print(f"feltalgo: {MESSAGE}", file=sys.stderr)
    return 1
