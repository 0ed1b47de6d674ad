"""Small tables, and a view of what the analyst can read from a global model."""

import base64
import os

import numpy as np
import pandas as pd

from feltalgo.analyst.profile import parts_of
from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.state import KEY_VARIABLE, State
from feltalgo.sums.reading import from_ring


def people(seed=0, n=200):
    random = np.random.default_rng(seed)
    age, dose = random.uniform(20, 80, n).round(2), random.normal(size=n).round(4)
    return pd.DataFrame(
        {
            "age": age,
            "dose": dose,
            "ill": (dose + random.normal(size=n) > 0).astype(int),
            "cost": (3 * age + 10 * dose + random.normal(size=n)).round(2),
        }
    )


def two_sites():
    return [people(0), people(1)]


def schema(*columns, target, classes=()):
    columns = [{"name": column} if isinstance(column, str) else column for column in columns]
    flags = {"drop_first": False, "gaps": False, "named": True}
    return {"columns": columns, "target": target, "classes": list(classes), **flags}


def with_state(job, weights=(), **values):
    """The job with a hand-made round state, whose key is put in the environment as a launcher would."""
    encrypted, os.environ[KEY_VARIABLE] = State(values, np.array(weights, float)).encrypt()
    return job | {"round": 1, "state": base64.b64encode(encrypted).decode()}


def unmasked(by_hand, path):
    with open(path, "rb") as file:
        return unmask(file, by_hand.analyst, "model")


def sums(by_hand, job, tables, *policy, part="fit"):
    """The raw sums of a job over some sites, which the analyst can always read."""
    code, path = by_hand.aggregate(by_hand.updates(job, tables, *policy))
    assert code == 0
    (found,) = parts_of(unmasked(by_hand, path), part)
    return from_ring(found)


def products(moments):
    """The raw sums of products, with the count and the plain sums in the last row and column."""
    mean = np.append(moments.mean, 1)
    return np.pad(moments.scatter, (0, 1)) + moments.count * np.outer(mean, mean)


def rare_events(labels=(0, 1)):
    """Ten sites of 60 rows: 2 events at each of nine, and 6 at the tenth."""
    sites = [people(seed, 60)[["age", "dose"]] for seed in range(10)]
    n_events = [2] * 9 + [6]
    return [
        site.assign(event=np.where(site.index < n, labels[1], labels[0]))
        for site, n in zip(sites, n_events, strict=True)
    ]
