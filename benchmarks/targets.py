"""The figures that the project holds itself to, each beside its target."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import FELTALGO, Bench, Cost, Rows, Shape, job
from feltalgo.cores import MAX_THREADS

SMALL, LONG, FEW = Shape(1000, 10), Shape(10**6, 20), Shape(100, 10)
RIDGE = job("Ridge")


def network(width: int) -> tuple[dict[str, Any], int]:
    """The job of a network on FEW, and its number of weights."""
    weights = (FEW.columns + 1) * width + (width + 1) * width + width + 1
    return job("MLPRegressor", {"hidden_layer_sizes": [width, width], "max_iter": 1}), weights


NETWORK, N_WEIGHTS = network(994)


def _train(bench: Bench, job: dict[str, Any], shape: Shape) -> Cost:
    return bench.once(("train", job, shape), lambda: bench.measure([*FELTALGO, *bench.train(job, shape)]))


def _aggregate(bench: Bench, job: dict[str, Any], count: int) -> Cost:
    return bench.measure([*FELTALGO, *bench.aggregate(bench.updates(job, FEW, count))])


def _feltlabs(bench: Bench, name: str, job: dict[str, Any], paths: list[Path]) -> tuple[Cost, Path]:
    command = [bench.peer("feltlabs"), "-m", f"feltlabs.algorithm.{name}"]
    bench.once("its libraries are in the page cache", lambda: bench.measure([*command, "--help"]))
    inputs, outputs = bench.inputs(job, paths)
    options = {
        "train": ["--data_type", "csv", "--aggregation_key", bench.aggregator.public.hex],
        "aggregate": ["--private_key", bench.aggregator.raw.hex()],
    }[name]
    return bench.measure(
        [*command, "--input_folder", inputs, "--output_folder", outputs, *options]
    ), outputs / "model"


def _feltlabs_update(bench: Bench, job: dict[str, Any]) -> Path:
    return bench.once(("feltlabs", job), lambda: _feltlabs(bench, "train", job, [bench.table(FEW)])[1])


def _faster(ours: Any, theirs: Any, ratio: float, target: float) -> list[Any]:
    return [ours, theirs, f"{ratio:.1f}x faster", f"{target}x", "yes" if ratio >= target else "**no**"]


def _at_most(ours: Any, theirs: Any, value: float, target: float, unit: str, digits: int = 0) -> list[Any]:
    return [
        ours,
        theirs,
        f"{value:,.{digits}f}{unit}",
        f"{target:,}{unit}",
        "yes" if value <= target else "**no**",
    ]


def _train_and_feltlabs(job: dict[str, Any], shape: Shape, target: float, bench: Bench) -> list[Any]:
    theirs, ours = _feltlabs(bench, "train", job, [bench.table(shape)])[0], _train(bench, job, shape)
    return _faster(ours, theirs, theirs.seconds / ours.seconds, target)


def _train_and_pandas(bench: Bench) -> list[Any]:
    ours, theirs = (
        _train(bench, RIDGE, LONG),
        bench.script("pooled", bench.table(LONG), RIDGE["model_definition"], "pandas"),
    )
    return _faster(ours, theirs, theirs.seconds / ours.seconds, 2.5)


def _train_and_parsing(bench: Bench) -> list[Any]:
    ours, theirs = _train(bench, RIDGE, LONG), bench.script("parse", bench.table(LONG))
    return _at_most(ours, theirs, ours.seconds / theirs.seconds, 1.5, "x the time", 2)


def _memory(job: dict[str, Any], shape: Shape, target: int, bench: Bench) -> list[Any]:
    """With the most threads that any host gets."""
    ours = bench.measure([*FELTALGO, *bench.train(job, shape)], POLARS_MAX_THREADS=str(MAX_THREADS))
    return _at_most(ours, "", ours.mib, target, " MiB")


def _aggregate_and_feltlabs(job: dict[str, Any], count: int, target: float, bench: Bench) -> list[Any]:
    # feltlabs takes the same update many times, and does the same work on each.
    theirs = _feltlabs(bench, "aggregate", {}, [_feltlabs_update(bench, job)] * count)[0]
    ours = _aggregate(bench, job, count)
    return _faster(ours, theirs, theirs.seconds / ours.seconds, target)


def _flat_memory(bench: Bench) -> list[Any]:
    few, many = _aggregate(bench, NETWORK, 3), _aggregate(bench, NETWORK, 30)
    return _at_most(many, few, many.mib / few.mib, 1.1, "x the memory", 2)


def _masking(bench: Bench) -> list[Any]:
    costs = (
        bench.script("mask", N_WEIGHTS),
        bench.script("mask_flower", N_WEIGHTS, python=bench.peer("flower")),
    )
    ours, theirs = (float(cost.printed) / N_WEIGHTS * 1e9 for cost in costs)
    return _faster(f"{ours:.1f} ns", f"{theirs:.1f} ns", theirs / ours, 4)


def _sealed_size(bench: Bench) -> list[Any]:
    ours, theirs = (
        p.stat().st_size for p in (*bench.updates(NETWORK, FEW, 1), _feltlabs_update(bench, NETWORK))
    )
    return _at_most(f"{ours:,} bytes", f"{theirs:,} bytes", ours / N_WEIGHTS, 8.1, " bytes a weight", 3)


def _installed(bench: Bench) -> list[Any]:
    ours, theirs = (
        sum(path.lstat().st_size for path in home.glob("lib/*/site-packages/**/*") if path.is_file()) / 2**20
        for home in (bench.image.root / "venv", bench.peer("feltlabs").parents[1])
    )
    return _at_most(f"{ours:,.0f} MiB", f"{theirs:,.0f} MiB", ours, 450, " MiB")


_LABELS, _TEN_MILLION = LONG._replace(labels=True), LONG._replace(rows=10**7)
_ONE_EPOCH = {"hidden_layer_sizes": [32], "max_iter": 1}
_ROWS: Rows = {
    "`train` Ridge, 1k x 10, and feltlabs": partial(_train_and_feltlabs, RIDGE, SMALL, 12),
    "`train` Ridge, 1M x 20, and feltlabs": partial(_train_and_feltlabs, RIDGE, LONG, 20),
    "`train` Ridge, 1M x 20, and pandas with scikit-learn": _train_and_pandas,
    "`train` Ridge, 1M x 20, and only parsing with polars": _train_and_parsing,
    "`train` LogisticRegression, 1M x 20, and feltlabs": partial(
        _train_and_feltlabs, job("LogisticRegression"), _LABELS, 10
    ),
    "Memory of Ridge, 1M x 20": partial(_memory, RIDGE, LONG, 200),
    "Memory of Ridge, 10M x 20": partial(_memory, RIDGE, _TEN_MILLION, 200),
    **{
        f"Memory of {name}, 10M x 20": partial(
            _memory, job(name, params), _TEN_MILLION._replace(labels=True), target
        )
        for name, params, target in [
            ("LinearDiscriminantAnalysis", {}, 200),
            ("LogisticRegression", {}, 200),
            ("PoissonRegressor", {}, 200),
            ("SGDClassifier", {}, 953),  # 1 GB
            ("MLPClassifier", _ONE_EPOCH, 953),
        ]
    },
    "`aggregate` 10 MLPs of 1M weights, and feltlabs": partial(_aggregate_and_feltlabs, NETWORK, 10, 60),
    "`aggregate` 30 such MLPs, and 3": _flat_memory,
    "`aggregate` 1,000 Ridge updates, and feltlabs": partial(_aggregate_and_feltlabs, RIDGE, 1000, 15),
    "Masking one weight, and Flower's SecAgg+ client": _masking,
    "Sealed size of an MLP of 1M weights, and feltlabs": _sealed_size,
    "Installed packages of the image, and feltlabs": _installed,
}
TABLE = ("Targets", ["Work, and peer", "Ours", "Peer", "Result", "Target", "Met"], _ROWS)
