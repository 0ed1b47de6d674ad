"""Small tables with planted rows, and all that the jobs on one of them give its analyst."""

import io
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from feltalgo.errors import FeltError
from feltalgo.jobs.catalogue import MODELS
from feltalgo.jobs.job import Job
from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.state import State
from feltalgo.site.pack import open_dataset
from feltalgo.site.train import train
from feltalgo.sums.reading import from_ring
from tests.support import job

ANALYST = PrivateKey(b"\1" * 32)
N_ROWS = 110
TOWNS = ["city", "port", "village"]


def _lone_level(table, row):
    table.loc[row, "town"] = "hamlet"


def _lone_flag(table, row):
    table["flag"] = (table.index == row).astype(float)


def _lone_gap(table, row):
    table.loc[row, "age"] = np.nan


def _twin_flags(table, row):
    table["cough"] = table.ill.mask(table.index == row, 1 - table.ill)


def _twin_text(table, row):
    table["coast"] = np.where((table.town == "port") != (table.index == row), "yes", "no")


def _twin_numbers(table, row):
    table["doubled"] = 2 * table.dose + 0.01 * (table.index == row)


def _twin_gaps(table, row):
    table["repeat"] = table.dose.abs().where(table.lab.notna() != (table.index == row))


def _twin_code(table, row):
    """Only the levels of `stage`, and not the number itself, give this flag."""
    table["middle"] = ((table.stage == 2) != (table.index == row)).astype(float)


def _outlier(table, row):
    table["cost"] = table.dose.rank().mask(table.index == row, 1e6)


PLANTS = [
    *(_lone_level, _lone_flag, _lone_gap),
    *(_twin_flags, _twin_text, _twin_numbers, _twin_gaps, _twin_code, _outlier),
]


def planted(seed):
    """A table with a `secret` for each row, and the three rows that something in it sets apart."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "secret": random.normal(size=N_ROWS),
            "age": random.integers(20, 80, N_ROWS).astype(float),
            "dose": random.normal(size=N_ROWS).round(3),
            "lab": np.where(random.random(N_ROWS) < 0.25, np.nan, random.gamma(4, size=N_ROWS).round(2)),
            "ill": random.integers(0, 2, N_ROWS).astype(float),
            "stage": random.integers(1, 4, N_ROWS).astype(float),
            "town": random.choice(TOWNS, N_ROWS),
        }
    )
    # With a value of `lab`, so that no planted row is one that `--complete lab` removes.
    rows = random.choice(table.index[table.lab.notna()], 3, replace=False)
    # Any three seeds in a row from a multiple of 3 use each plant once.
    plants = np.random.default_rng(seed // 3).permutation(len(PLANTS)).reshape(-1, 3)[seed % 3]
    for plant, row in zip(plants, rows, strict=True):
        PLANTS[plant](table, row)
    return table, set(rows.tolist())


def _models(task):
    """One model for each way in which a site is asked, less the networks, which are slow."""
    asked = {entry.query: name for name, entry in MODELS.items() if entry.task == task}
    return [name for query, name in asked.items() if query != "local training"]


def every_job(table):
    """Pairs of a job and a round state: each target and query, fills, categories, merged levels and scales."""
    numbers = list(table.select_dtypes("number"))
    codes = [name for name in table if table[name].nunique() <= 4]
    fills = [{name: value for name in numbers if table[name].isna().any()} for value in (0.0, 37.5)]
    jobs = [job("Mean", name, scale=True) for name in numbers]
    for fill in fills:
        jobs.append(job("PCA", fill=fill, scale=True))
        jobs += [job("PCA", categories={name: None}, fill=_less(fill, name)) for name in numbers]
        jobs += [job("Ridge", name, fill=_less(fill, name)) for name in numbers]
        for model in _models("classification"):
            jobs += [job(model, name, fill=fill) for name in codes]
    fill, others = fills[0], [name for name in codes if name != "town"]
    jobs += [
        job("PoissonRegressor", "stage", fill=fill),
        job("LinearRegression", "secret", fill=fill),
        job("Ridge", "secret", gaps="drop"),
        job("Ridge", "secret", features=["age", "dose"], gaps="drop"),
        job("PCA", fill=fill, categories=dict.fromkeys(others)),
        job("PCA", fill=fill, categories={"town": [*TOWNS, "hamlet", None]}),
        job("PCA", fill=fill, same_levels={"town": {"port": "city"}, "stage": {"3": 1}}),
        job("GaussianNB", "town", fill=fill, categories=dict.fromkeys(others)),
        job("GaussianNB", "town", fill=fill, same_levels={"town": {"port": "city"}}),
        job("GaussianNB", "town", fill=fill, classes=[*TOWNS, "hamlet"]),
        job("Summary", scale=True),
    ]
    asked = [(one, {"step": "open"}) for one in jobs]
    for centre, spread in ((0.0, 1.0), (3.7, 64.0)):
        columns = [{"name": name, "centre": centre, "spread": spread} for name in numbers]
        columns.append({"name": "town", "kind": "category", "levels": TOWNS})
        schema = {"columns": columns, "classes": [], "drop_first": False, "gaps": True, "named": True}
        asked.append((job("Summary"), {"step": "fit", "schema": schema | {"others": True, "version": 2}}))
    return asked


def _less(fill, name):
    return {column: value for column, value in fill.items() if column != name}


@dataclass
class Release:
    """One part of one job's answer."""

    job: int
    legend: dict
    sums: dict
    names: list


def released(table, policy, jobs):
    """Every part of each job that a single-dataset policy allows. No other site's rows hide these."""
    dataset, found = open_dataset(table), []
    for number, (asked, values) in enumerate(jobs):
        parsed = Job.parse(asked | {"public_key": ANALYST.public.hex, "round": 1})
        with suppress(FeltError), io.BytesIO() as file:
            train(dataset, parsed, State(values, np.empty(0)), policy, file)
            file.seek(0)
            parts = unmask(file, ANALYST, "model").parts
            found += [Release(number, one.legend.values, from_ring(one), sorted(one.names)) for one in parts]
    return found
