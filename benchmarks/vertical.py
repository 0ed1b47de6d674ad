"""Vertical training beside a pandas merge with a scikit-learn fit: python -m benchmarks.vertical [ROWS ...]

Two sites have 20 columns each, and a tenth more rows than they share. Every figure is of whole processes
that start from the CSV files. A million rows take about two minutes and 4 GB of disk. It needs GNU time.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import feltalgo
from tests.support import ByHand
from tests.vertical.tables import Federation

POOLED = """
import sys, numpy, pandas
from sklearn.linear_model import Ridge
rows = pandas.read_csv(sys.argv[1]).merge(pandas.read_csv(sys.argv[2]), on="id")
numpy.save(sys.argv[3], Ridge().fit(rows.drop(columns=["id", "y"]), rows["y"]).coef_)
"""


def measure(folder: Path, *arguments: object) -> np.ndarray:
    """Seconds on the clock, seconds of processor time, and the peak in MiB."""
    command = ["time", "--format=%U %S %M", f"--output={folder / 'usage'}", sys.executable, *arguments]
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    wall = time.perf_counter() - start
    user, system, kib = map(float, (folder / "usage").read_text().split())
    return np.array([wall, user + system, kib / 1024])


class Timed(ByHand):
    """Each entry command is a process of its own."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.costs: list[tuple[str, np.ndarray]] = []

    def _entry(self, name: str, inputs: Path, *args: object) -> tuple[int, Path]:
        outputs = inputs.parent / "outputs"
        cost = measure(self.root, "-m", "feltalgo", name, "--inputs", inputs, "--outputs", outputs, *args)
        self.costs.append((name, cost))
        return 0, outputs / "model"


def tables(folder: Path, n_rows: int) -> list[Path]:
    random, extra = np.random.default_rng(0), n_rows // 10
    X = random.standard_normal((n_rows + 2 * extra, 40))
    people = pl.DataFrame(X, schema=[f"x{i}" for i in range(40)]).with_columns(
        id=pl.format("customer-{}", pl.int_range(len(X))),
        y=X @ np.cos(np.arange(40)) + random.standard_normal(len(X)),
    )
    sites = [
        people[extra:, ["id", *people.columns[:20]]],
        people[:-extra, ["id", *people.columns[20:40], "y"]],
    ]
    for number, site in enumerate(sites):
        site.sample(fraction=1, shuffle=True, seed=number).write_csv(
            folder / f"{number}.csv", float_precision=6
        )
    return [folder / "0.csv", folder / "1.csv"]


def compare(folder: Path, n_rows: int) -> None:
    paths, out = tables(folder, n_rows), folder / "model.json"
    pooled = measure(folder, "-c", POOLED, *paths, folder / "pooled.npy")
    run = ["-m", "feltalgo", "run", "--model", "Ridge", "--target", "y", "--id", "id", "--out", out]
    costs = {"pandas merge and scikit-learn": pooled, "feltalgo run": measure(folder, *run, *paths)}
    np.testing.assert_allclose(feltalgo.load_model(out).coef_, np.load(folder / "pooled.npy"), atol=1e-9)

    timed = Timed(folder)
    federation = Federation(timed, [pl.read_csv(path, n_rows=20).to_pandas() for path in paths], "y")
    federation.tables = [federation.pack(path) for path in paths]
    federation.summed(federation.updates(**federation.match()))
    jobs = {f"  round {1 + i // 3}: {name} {i % 3 + 1}": cost for i, (name, cost) in enumerate(timed.costs)}
    jobs = {name.replace("aggregate 3", "aggregate"): cost for name, cost in jobs.items()}
    jobs["  the analyst's fit"] = measure(folder, *run, f"{out}.joint")
    each = np.array(list(jobs.values()))
    costs |= {"seven processes, one after another": np.append(each.sum(axis=0)[:2], each[:, 2].max()), **jobs}

    print(f"{f'{n_rows:,} matched rows':<36}{'clock':>16}{'processor':>16}{'peak':>11}")
    for name, (wall, cpu, mib) in costs.items():
        times = f"{wall:6.2f} s ({wall / pooled[0]:4.1f}x){cpu:6.2f} s ({cpu / pooled[1]:4.1f}x)"
        print(f"{name:<36}{times}{mib:7,.0f} MiB")


if __name__ == "__main__":
    for rows in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as temporary:
            compare(Path(temporary), rows)
