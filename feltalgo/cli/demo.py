"""Three clinics, one model: the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004)."""

from argparse import ArgumentParser, Namespace

import numpy as np
import polars as pl
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from feltalgo import api


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    study = load_diabetes(scaled=False)
    table = pl.DataFrame(study.data, schema=study.feature_names).with_columns(progression=study.target)
    held_out = np.arange(len(table)) % 4 == 0
    test, pooled = table.filter(held_out), table.filter(~held_out).sort("age", maintain_order=True)
    sites = list(pooled.iter_slices(len(pooled) // 3 + 1))

    job = {
        "model_definition": {"model_type": "sklearn", "model_name": "Ridge"},
        "target_column": "progression",
    }
    federated = api.run(job, sites, progress=None)

    def alone(rows: pl.DataFrame) -> Ridge:
        return Ridge().fit(rows.drop("progression"), rows["progression"])

    models = {
        f"clinic {i + 1} alone (ages {s['age'][0]:.0f} to {s['age'][-1]:.0f})": alone(s)
        for i, s in enumerate(sites)
    }
    models |= {"pooled, as if one clinic had all rows": alone(pooled)}
    models |= {f"federated, in {federated.report_['rounds']} round": federated}
    print(f"Ridge on the diabetes table: {len(pooled)} patients at {len(sites)} clinics, split by age.")
    print(f"R2 on {len(test)} other patients:")
    for name, model in models.items():
        print(f"  {name:<40}{model.score(test.drop('progression'), test['progression']):.4f}")
