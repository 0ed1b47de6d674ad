"""Every feature through the image, the command line and Python, and at ten times the size."""

import json
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import feltalgo
from benchmarks.harness import FELTALGO, Bench, Cost, Rows, Shape, job
from benchmarks.targets import FEW, LONG, RIDGE, SMALL, network

_USUAL = Shape(100_000, 20)
_SHAPES = {
    "1k x 10": SMALL,
    "1M x 20": LONG,
    "6k x 1,000": Shape(6000, 1000),
    "200k x 15 text": Shape(200_000, 3, text=15),
}
_REGRESSORS = ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "LassoLars", "PCA", "Std", "Summary"]
_ON_LABELS = ["NearestCentroid", "GaussianNB", "LinearDiscriminantAnalysis", "RidgeClassifier"]
_ON_LABELS += ["LogisticRegression", "PoissonRegressor"]
_FIVE_EPOCHS = ["SGDClassifier", "MLPClassifier", "MLPRegressor"]


def _sites(bench: Bench, shape: Shape, count: int = 2) -> list[Path]:
    return [bench.table(shape._replace(rows=shape.rows // count), site) for site in range(1, count + 1)]


def _run(bench: Bench, job: dict[str, Any], sites: list[Path]) -> Cost:
    folder = bench.scratch()
    (folder / "job").write_text(json.dumps(job))
    return bench.measure([*FELTALGO, "run", "--job", folder / "job", "--out", folder / "model", *sites])


def _beside(peer: Cost, *ours: Cost | None) -> list[Any]:
    return [*(f"{cost} ({cost.seconds / peer.seconds:.1f}x)" if cost else "" for cost in ours), peer]


def _training(job: dict[str, Any], shape: Shape, bench: Bench) -> list[Any]:
    definition, sites, scored = job["model_definition"], _sites(bench, shape), "evaluate" in job
    one_pass = definition["model_name"] != "Summary" and not scored
    return _beside(
        bench.script("pooled", bench.table(shape), definition, "polars", scored),
        bench.in_image(bench.train(job, shape)) if one_pass else None,
        _run(bench, job, sites),
        bench.script("federated", job, sites),
    )


def _using(
    verb: str, job: dict[str, Any], trained_on: Shape, scored: Shape | None, bench: Bench
) -> list[Any]:
    """From a global model, so each process also takes the noise off."""
    command, key, folder = (
        bench.aggregate(bench.updates(job, trained_on, 2)),
        bench.keys / "analyst",
        bench.scratch(),
    )
    bench.measure([*FELTALGO, *command])
    model, table = command[command.index("--outputs") + 1] / "model", scored and bench.table(scored)
    plain = feltalgo.load_model(model, key)
    del plain.report_
    (folder / "model.pickle").write_bytes(pickle.dumps(plain))
    out = None if verb == "show" else folder / "out"
    argv = [verb, model, *([table] if table else []), "--key", key, *(["--out", out] if out else [])]
    # The scripts write other kinds of file, which feltalgo would refuse to replace.
    return _beside(
        bench.script("use", folder / "model.pickle", None, table, out and folder / "peer"),
        bench.in_image(["feltalgo", *argv]),
        bench.measure([*FELTALGO, *argv]),
        bench.script("use", model, key, table, out and folder / "python"),
    )


def _tenfold(measure: Callable[[Bench, int], Cost], bench: Bench) -> list[Any]:
    once, tenfold = measure(bench, 1), measure(bench, 10)
    ratio = tenfold.seconds / once.seconds
    return [once, tenfold, f"{ratio:.1f}x", "10x", "yes" if ratio <= 10 else "**no**"]


def _more_rows(job: dict[str, Any], shape: Shape, bench: Bench, times: int) -> Cost:
    return bench.measure([*FELTALGO, *bench.train(job, shape._replace(rows=shape.rows * times))])


def _more_sites(bench: Bench, times: int) -> Cost:
    return _run(bench, job("LogisticRegression"), _sites(bench, Shape(10_000 * times, 10, True), 10 * times))


def _more_updates(bench: Bench, times: int) -> Cost:
    return bench.measure([*FELTALGO, *bench.aggregate(bench.updates(RIDGE, FEW, 100 * times))])


def _more_weights(verb: str, bench: Bench, times: int) -> Cost:
    job = network(round(994 * times**0.5))[0]
    command = bench.train(job, FEW) if verb == "train" else bench.aggregate(bench.updates(job, FEW, 3))
    return bench.measure([*FELTALGO, *command])


def _learner(name: str, shape: Shape) -> Callable[[Bench], list[Any]]:
    params = {"max_iter": 5, "tol": 0} if name in _FIVE_EPOCHS else {}
    more = {"rounds": 3} if name in _FIVE_EPOCHS else {}
    return partial(_training, job(name, params, **more), shape._replace(labels=name not in _REGRESSORS))


_TRAINING: Rows = {
    **{f"{name}, 100k x 20": _learner(name, _USUAL) for name in _REGRESSORS + _ON_LABELS + _FIVE_EPOCHS},
    "Ridge with a profile, 100k x 20": partial(_training, RIDGE | {"scale": True}, _USUAL),
    "Ridge with evaluation, 100k x 20": partial(_training, RIDGE | {"evaluate": True}, _USUAL),
    "Ridge, Parquet of 1M x 20": _learner("Ridge", LONG._replace(form="parquet")),
    "Ridge, gzip of 1M x 20": _learner("Ridge", LONG._replace(form="csv.gz")),
    **{
        f"{name}, {size}": _learner(name, shape)
        for name in ("Ridge", "LogisticRegression", "Summary")
        for size, shape in _SHAPES.items()
    },
}
_USING: Rows = {
    "Load and show Ridge": partial(_using, "show", RIDGE, SMALL, None),
    "Load and show Ridge of 1,000 columns": partial(_using, "show", RIDGE, Shape(3000, 1000), None),
    "Export an MLP of 1M weights": partial(_using, "export", network(994)[0], FEW, None),
    **{
        f"Predict {size}": partial(_using, "predict", RIDGE, shape._replace(rows=3000), shape)
        for size, shape in _SHAPES.items()
    },
}
_TENFOLD: dict[str, Callable[[Bench, int], Cost]] = {
    "Rows: `train` Ridge from 1M x 20": partial(_more_rows, RIDGE, LONG),
    "Rows: `train` Ridge from 200k x 15 text": partial(_more_rows, RIDGE, _SHAPES["200k x 15 text"]),
    "Rows: `train` LogisticRegression from 1M x 20": partial(
        _more_rows, job("LogisticRegression"), LONG._replace(labels=True)
    ),
    "Rows: `train` SGDClassifier from 1M x 20": partial(
        _more_rows, job("SGDClassifier"), LONG._replace(labels=True)
    ),
    "Sites: `run` LogisticRegression from 10": _more_sites,
    "Sites: `aggregate` Ridge from 100": _more_updates,
    "Weights: `train` an MLP from 1M": partial(_more_weights, "train"),
    "Weights: `aggregate` 3 MLPs from 1M": partial(_more_weights, "aggregate"),
}
_SCALING: Rows = {name: partial(_tenfold, measure) for name, measure in _TENFOLD.items()}
TABLES = [
    ("Wide: training", ["Work", "Image: `train`", "`feltalgo run`", "`feltalgo.run`", "Peer"], _TRAINING),
    ("Wide: using a model", ["Work", "Image", "Command line", "Python", "Peer"], _USING),
    ("Wide: ten times the size", ["Work", "Once", "Tenfold", "Time", "Target", "Met"], _SCALING),
]
