"""The valid inputs that are changed: jobs for every learner, and all the files of their rounds."""

import io
import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from feltalgo.jobs.job import Job
from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.opening import Opened
from feltalgo.protocol.state import State
from feltalgo.protocol.total import Total
from feltalgo.rounds.plans import Training
from feltalgo.site.pack import open_dataset
from feltalgo.site.policy import Policy
from feltalgo.site.train import train
from tests.support import job, run

ANALYST, AGGREGATOR = PrivateKey(b"a" * 32), PrivateKey(b"g" * 32)
POLICY = Policy(aggregation_key=AGGREGATOR.public, weights=True)
FIXED_POLICY = Policy(aggregation_key=AGGREGATOR.public)
_PLAIN = {"features": ["age", "dose"]}
_NETWORK = {"hidden_layer_sizes": [3], "max_iter": 2, "random_state": 0}
JOBS = [
    job("Ridge", "visits", {"alpha": 0.5}, cross_validate=[0.1, 1], **_PLAIN),
    job("LinearRegression", "visits", inference=True, evaluate=["r2"], exclude=["grade"]),
    job("Lasso", -1, {"alpha": 0.01}, rounds=1, categories={"town": ["a", "b", None]}, features=[0, "town"]),
    job("ElasticNet", "visits", {"l1_ratio": 0.3}, method="average", weighting="equal", **_PLAIN),
    job("LassoLars", "visits", scale=True, fill={"weight": 70}),
    job("PCA", None, {"n_components": 1}, **_PLAIN),
    job("NearestCentroid", "grade", {"priors": "uniform"}, classes=["x", "y", "z"], **_PLAIN),
    job("GaussianNB", "grade", evaluate=True, **_PLAIN),
    job("LinearDiscriminantAnalysis", "grade", {"solver": "eigen", "shrinkage": 0.1}, **_PLAIN),
    job("RidgeClassifier", "town", **_PLAIN),
    job("LogisticRegression", "grade", {"class_weight": {"x": 2}, "C": 1.0}, rounds=2, **_PLAIN),
    job("PoissonRegressor", "visits", {"alpha": 0}, inference=True, rounds=3, **_PLAIN),
    job("SGDClassifier", "town", {"loss": "log_loss", "max_iter": 2}, rounds=2, **_PLAIN),
    job("MLPClassifier", "grade", _NETWORK, rounds=1, **_PLAIN),
    job("MLPRegressor", "visits", _NETWORK, rounds=1, **_PLAIN),
    job("Summary"),
    job("Summary", same_levels={"town": {"b": "B"}}, categories={"grade": ["z", "y", "x"]}),
    job(
        "LinearRegression",
        "visits",
        gaps="drop",
        same_levels={"grade": {"z": "y"}},
        exclude=[{"position": 3}],
    ),
    job("RidgeClassifier", "town", positive_class="a", gaps="fill", evaluate=["auc"], exclude=["seen"]),
    job("GaussianNB", "grade", same_levels={"grade": {"x": "w"}}, features=["age", "ward"]),
    {"model_definition": [job(name)["model_definition"] for name in ("Mean", "Std")], "target_column": "age"},
]
JOBS = [one | {"public_key": ANALYST.public.hex} for one in JOBS]
ROLES = {"sample_weight": "weight", "offset": "dose", "time_column": "seen", "by": "town"}
_WHERE = {"town": {"values": ["a"]}, "dose": {"from": 0, "below": 0.5}}
VERTICAL_JOB = job("Ridge", "visits", vertical={"id": "person", "where": _WHERE, "sample": 100}, **_PLAIN)
_OFFER = {
    "id": "person",
    "features": ["age"],
    "target": "visits",
    "sites": 2,
    "samples": [100],
    "predict": True,
}
_OFFER["where"] = {"town": {"values": ["a", "b"]}, "dose": {"edges": [0, 0.5, 1]}}
POLICIES = [
    json.loads(POLICY.dumps()),
    json.loads(POLICY.dumps()) | {"vertical": _OFFER},
    json.loads(FIXED_POLICY.dumps()) | {"complete": ["weight"]},
    json.loads(POLICY.dumps()) | {"min_rows": 20, "min_count": 5, "complete": ["weight", "town"]},
    {
        "format": "feltalgo/policy/v1",
        "single_dataset": True,
        "columns": ["age", "visits"],
        "learners": ["Ridge"],
    },
    json.loads(POLICY.dumps())
    | {
        "analyst_key": ANALYST.public.hex,
        "roster": ["1" * 64, "2" * 64],
        "drop": ["town"],
        "filters": {
            "age": {"clip": [18, None], "round": 5},
            "dose": {"bin": [0, 0.5, 1]},
            "seen": {"clip": ["2020-01-01", "2030-01-01"], "bin": ["2020-01-01", "2021-01-01"]},
        },
    },
]


def table(seed, n=60):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 90, n),
            "dose": random.random(n).round(3),
            "weight": np.where(np.arange(n) % 7, random.normal(70, 9, n).round(1), np.nan),
            "seen": pd.date_range("2020-01-01", periods=n).astype(str),
            "town": random.choice(["a", "b"], n),
            "grade": random.choice(["x", "y", "z"], n),
            "visits": random.poisson(3, n),
            # A level that is rare at all sites together, and a code far from the other values.
            "ward": ["rare", *random.choice(["east", "west"], n - 1)],
            "cost": np.where(np.arange(n) % 9, random.normal(50, 9, n).round(2), 1e12),
        }
    )


@dataclass(frozen=True)
class Round:
    asked: dict
    """The job of JOBS that it is a round of."""
    job: dict
    state: State | None
    updates: list[bytes]
    model: bytes


@cache
def sites():
    return [open_dataset(table(seed)) for seed in (0, 1)]


@cache
def runs():
    """Every round of every job, and each job's stand-alone model."""
    rounds, models = [], []
    for one in JOBS:
        plan = Training(Job.parse(one), weights=True)
        asks = plan.rounds()
        ask = next(asks)
        try:
            while True:
                rounds.append(_round(one, plan.job.values, ask.state))
                ask = asks.send((unmask(io.BytesIO(rounds[-1].model), ANALYST, "model"), ask.state))
        except StopIteration as end:
            models.append(json.loads(end.value.dumps()))
    return rounds, models


def vertical_updates(folder):
    """The updates of each round of a vertical job."""
    rows = table(0, 400).assign(person=range(400))
    AGGREGATOR.save(folder / "aggregation.key")
    asked = VERTICAL_JOB | {"vertical": {"id": "person", "where": {"town": _WHERE["town"]}}}
    tables = [rows[["person", "age", "town"]], rows[["person", "dose", "visits"]]]
    ANALYST.save(folder / "analyst.key")
    run(
        asked,
        tables,
        folder=folder / "run",
        key=folder / "analyst.key",
        aggregator=folder / "aggregation.key",
    )
    return [
        [path.read_bytes() for path in sorted(one.iterdir())] for one in sorted(folder.glob("run/*/updates"))
    ]


def _round(asked, values, state):
    total, updates, model = Total(), [], io.BytesIO()
    for site in sites():
        train(site, Job.parse(values), state, POLICY, update := io.BytesIO())
        updates.append(update.getvalue())
        total.add(Opened(io.BytesIO(updates[-1]), AGGREGATOR, "update"))
    total.write(model)
    return Round(asked, values, state, updates, model.getvalue())
