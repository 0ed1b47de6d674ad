from pathlib import Path

import numpy as np
import polars as pl
import pytest

from feltalgo.cli import main


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    """Each test works in a folder with two sites' tables, in which y is 2x + 1."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("a.csv", "b.csv")):
        x = np.random.default_rng(seed).normal(size=40)
        pl.DataFrame({"x": x, "y": 2 * x + 1}).write_csv(name)


@pytest.fixture
def model():
    assert (
        main(["run", "--model", "LinearRegression", "--target", "y", "--out", "m.json", "a.csv", "b.csv"])
        == 0
    )
    return Path("m.json")


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail with one line, before any round and with no file changed. Returns the line."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def run(line):
        before = contents()
        capsys.readouterr()
        assert main(line.split()) == 1
        message = capsys.readouterr().err
        assert message.count("\n") == 1, message
        assert contents() == before
        return message

    return run
