"""The diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), split by rows or by columns."""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from feltalgo import api

TARGET = "progression"
JOB = {"model_definition": {"model_type": "sklearn", "model_name": "Ridge"}, "target_column": TARGET}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--vertical", action="store_true", help="split the table by columns, not by rows")


def run(args: Namespace) -> None:
    study = load_diabetes(scaled=False)
    table = pl.DataFrame(study.data, schema=study.feature_names).with_columns(pl.Series(TARGET, study.target))
    held_out = np.arange(len(table)) % 4 == 0
    test = table.filter(held_out)
    models = (_by_columns if args.vertical else _by_rows)(table.filter(~held_out))
    print(f"R2 on {len(test)} other patients:")
    for name, model in models.items():
        print(f"  {name:<40}{model.score(test.select(model.feature_names_in_), test[TARGET]):.4f}")


def _by_rows(table: pl.DataFrame) -> dict[str, Any]:
    sites = list(table.sort("age", maintain_order=True).iter_slices(len(table) // 3 + 1))
    federated = api.run(JOB, sites, progress=None)
    print(f"Ridge on the diabetes table: {len(table)} patients at {len(sites)} clinics, split by age.")
    return {
        **{
            f"clinic {i + 1} alone (ages {s['age'][0]:.0f} to {s['age'][-1]:.0f})": _alone(s)
            for i, s in enumerate(sites)
        },
        "pooled, as if one clinic had all rows": _alone(table),
        f"federated, in {federated.report_['rounds']} round": federated,
    }


def _by_columns(table: pl.DataFrame) -> dict[str, Any]:
    table = table.with_row_index("patient")
    clinic = table.select("patient", "age", "sex", "bmi", "bp", TARGET)[:-20]
    laboratory = table.select("patient", "^s\\d$")[20:].reverse()
    federated = api.run(JOB | {"vertical": {"id": "patient"}}, [clinic, laboratory], progress=None)
    joined = clinic.join(laboratory, on="patient").drop("patient")
    print(
        "Ridge on the diabetes table: a clinic has 4 columns and the outcome, a laboratory 6 blood tests. "
        f"They share {federated.report_['n_rows']} patients."
    )
    return {
        "clinic alone": _alone(clinic.drop("patient")),
        "laboratory alone, if it had the outcome": _alone(joined.select("^s\\d$", TARGET)),
        "joined, as if one site had all columns": _alone(joined),
        f"federated, in {federated.report_['rounds']} rounds": federated,
    }


def _alone(rows: pl.DataFrame) -> Ridge:
    return Ridge().fit(rows.drop(TARGET), rows[TARGET])
