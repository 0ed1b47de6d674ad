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
    training = table.filter(~held_out)
    models = _by_columns(training) if args.vertical else _by_rows(training)
    print(f"R2 on {len(test)} other patients:")
    for name, model in models.items():
        score = model.score(test.select(model.feature_names_in_), test[TARGET])
        print(f"  {name:<40}{score:.4f}")


def _by_rows(table: pl.DataFrame) -> dict[str, Any]:
    sites = list(table.sort("age", maintain_order=True).iter_slices(len(table) // 3 + 1))
    federated = api.run(JOB, sites, progress=None)
    print(f"Ridge on the diabetes table: {len(table)} patients at {len(sites)} clinics, split by age.")
    models = {}
    for number, site in enumerate(sites, start=1):
        youngest, oldest = site["age"][0], site["age"][-1]
        models[f"clinic {number} alone (ages {youngest:.0f} to {oldest:.0f})"] = _alone(site)
    models["pooled, as if one clinic had all rows"] = _alone(table)
    models[f"federated, in {federated.report_['rounds']} round"] = federated
    return models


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
