"""Time feltalgo beside its peers, as whole processes, and print the tables of docs/performance.md.

python -m benchmarks.speed FOLDER [WORD ...]
"""

import argparse
import compileall
import os
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks import targets, wide
from benchmarks.harness import CHECKOUT, Bench, Failed
from feltalgo import cores

TABLES = [targets.TABLE, *wide.TABLES]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="keeps data, peers and the image between runs: 10 GB")
    parser.add_argument("words", nargs="*", help='run only rows whose "table: row" holds one of these')
    parser.add_argument("--rebuild", action="store_true", help="build the image anew from this checkout")
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, on a busy machine")
    parser.add_argument("--seconds", type=float, default=Bench.seconds, help="repeat each work for this long")
    args = parser.parse_intermixed_args()
    bench, failed = Bench(args.folder.absolute(), cpu=args.cpu), False
    bench.seconds = args.seconds
    # An installed package has its bytecode, as the peers do. A checkout may not.
    compileall.compile_dir(CHECKOUT / "feltalgo", quiet=1)
    if args.rebuild:
        bench.engine.build()

    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "polars", "pandas", "scikit-learn"))
    print(
        f"{'CPU' if args.cpu else 'Wall'} time on {cores.available()} cores ({os.uname().machine}).", end=" "
    )
    print(f"Python {sys.version.split()[0]}, {libraries}.")
    for title, header, rows in TABLES:
        chosen = [
            name for name in rows if any(w.lower() in f"{title}: {name}".lower() for w in args.words or [""])
        ]
        if chosen:
            print(f"\n### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for name in chosen:
            try:
                cells = rows[name](bench)
            except Failed as fault:
                cells, failed = [f"failed: {fault}"], True
            print(f"| {' | '.join([name, *map(str, cells)])} |", flush=True)
    bench.clear()
    return failed


if __name__ == "__main__":
    sys.exit(main())
