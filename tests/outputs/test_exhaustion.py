"""Running out of memory or threads is one line."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from feltalgo.cli import exhaustion
from feltalgo.errors import FeltError, TableError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces these limits.")
RUN = ["-m", "feltalgo", "run", "--model", "Ridge", "--target", "y", "--out", "m.json", "a.csv", "b.csv"]
PLENTY = 64 << 10


def capped(mebibytes, *args, flag="-v"):
    script = f'ulimit -c 0; ulimit {flag} {mebibytes << 10}; exec "$@"'
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    argv = ["sh", "-c", script, "sh", sys.executable, *args]
    return subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.parametrize(
    ("flag", "mebibytes"), [("-v", 40), ("-v", 80), ("-v", 180), ("-v", 256), ("-d", 60)]
)
def test_a_run_without_room_says_so(flag, mebibytes):
    result = capped(mebibytes, *RUN, flag=flag)
    lines = [line for line in result.stderr.splitlines() if not line.startswith(("This run", "Round"))]
    assert (result.returncode, lines) == (1, [f"feltalgo: {exhaustion.MESSAGE}"])
    assert not Path("m.json").exists()


def test_a_generous_limit_changes_nothing():
    assert capped(PLENTY, *RUN).stdout.startswith("Wrote m.json")
    refused = capped(PLENTY, *RUN, "--target", "z")
    assert refused.returncode == 1 and "no column 'z'" in refused.stderr and "memory" not in refused.stderr
    assert capped(PLENTY, *RUN, "--unknown").returncode == 2


@pytest.mark.parametrize(
    ("ending", "code", "blames_memory"),
    [
        ("os.abort()", 1, True),
        ("1 / 0", 1, False),
        ("(os.kill(os.getppid(), 15), time.sleep(60))", 143, False),
    ],
)
def test_how_the_child_ends(ending, code, blames_memory):
    program = (
        f"import os, time; from feltalgo.cli.exhaustion import supervise; exit(supervise(lambda: {ending}))"
    )
    result = capped(PLENTY, "-c", program)
    assert (result.returncode, "out of memory" in result.stderr) == (code, blames_memory)


def test_a_cause_is_found_behind_a_reworded_error():
    error = TableError("The rows are not delimited text.")
    error.__context__ = RuntimeError("can't start new thread")
    assert exhaustion.is_cause(error)
    error.__context__ = ValueError("could not parse 'out of memory'")
    assert not exhaustion.is_cause(error)
    assert not exhaustion.is_cause(FeltError("The job ran out of memory."))
