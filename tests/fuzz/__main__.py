"""The long run: python -m tests.fuzz [TARGET ...] [--minutes 10]"""

import argparse
import itertools
import resource
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from feltalgo import cores

cores.limit_threads()

from tests.fuzz.harness import fuzz, peak_mib  # noqa: E402
from tests.fuzz.targets import TARGETS  # noqa: E402

parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; default: all")
parser.add_argument("--minutes", type=float, default=10, help="for each target")
parser.add_argument("--start", type=int, default=0, help="the number of the first case")
parser.add_argument("--case", type=int, help="run this case alone, and show its trace")
args = parser.parse_args()
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))  # A fault must not take the machine with it.


def numbers():
    end = time.monotonic() + 60 * args.minutes
    return itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(args.start))


failed = False
for name in args.targets or TARGETS:
    with tempfile.TemporaryDirectory() as folder:
        case = TARGETS[name](Path(folder))
        if args.case is not None:
            case(Random(args.case))
            continue
        endings, faults = fuzz(case, numbers())
    counts = ", ".join(f"{endings[ending]:,} {ending}" for ending in ("results", "refusals", "faults"))
    print(f"{name}: {endings.total():,} cases, {counts}; peak {peak_mib()} MiB", flush=True)
    for fault, number in faults.items():
        print(f"  {fault}: {name} --case {number}", flush=True)
    failed |= bool(faults)
sys.exit(failed)
