"""A number on the command line may be a column's name or its position."""

import re

import numpy as np
import polars as pl
import pytest

import feltalgo
from feltalgo.cli import main

RUN = "run --model Ridge --out m.json a.csv b.csv --header"


@pytest.fixture(autouse=True)
def _numbered_tables(_tables):
    for seed, name in enumerate(("a.csv", "b.csv")):
        cells = np.random.default_rng(seed).normal(size=(40, 4))
        pl.DataFrame(cells, schema=["2", "x", "third", "name:y"]).write_csv(name)


def features(flags):
    assert main(f"{RUN} {flags}".split()) == 0
    return list(feltalgo.load_model("m.json").feature_names_in_)


def test_both_pieces_of_advice_work(capsys):
    assert main(f"{RUN} --target 2".split()) == 1
    by_name, by_position = re.findall(r"\w+:2", capsys.readouterr().err)
    assert features(f"--target {by_name}") == ["x", "third", "name:y"]
    assert features(f"--target {by_position}") == ["2", "x", "name:y"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--feature 2", ["2"]),
        ("--feature name:2", ["2"]),
        ("--feature position:2", ["third"]),
        ("--exclude name:2", ["x", "third"]),
        ("--exclude position:-2", ["2", "x"]),
    ],
)
def test_features_by_name_and_by_position(flags, expected):
    assert features(f"--target name:y {flags}") == expected
