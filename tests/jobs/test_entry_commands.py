"""`train` and `aggregate` as Ocean runs them, and the bad input that they refuse."""

import importlib.util
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import feltalgo
from feltalgo.cli import main
from feltalgo.protocol.keys import PrivateKey
from tests.support import bundled, command, cut, job

ROOT = Path(__file__).parents[2]
RIDGE = job("Ridge", -1)
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "y"])


def assert_pooled(model, table):
    assert model.coef_ == pytest.approx(Ridge().fit(table.iloc[:, :-1], table.iloc[:, -1]).coef_, rel=1e-9)


def as_tar(update, name="outputs/model"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(update.parent, "outputs", recursive=False)
        archive.add(update, name)
    return file.getvalue()


def test_every_layout_of_inputs_and_results(by_hand):
    table = bundled("diabetes")
    names = ["site.csv", "site", "8f3a0c/0", "g[1].csv", "../persistentStorage/bucket-1/table"]
    updates = by_hand.updates(
        RIDGE, [{name: site} for name, site in zip(names, cut(table, [1] * 5), strict=True)]
    )
    inputs = by_hand.folder(
        {
            "algoCustomData.json": "null",
            "outputs.tar": as_tar(updates[0]),
            "computeResult": as_tar(updates[1]),
        }
        | dict(zip(["model", "ab12/0", "../persistentStorage/b/u"], updates[2:], strict=True))
    )
    outputs = inputs.parent / "outputs"
    environment = os.environ | {"FELTALGO_AGGREGATION_KEY": by_hand.aggregator.dumps()}
    assert command("aggregate", "--inputs", inputs, "--outputs", outputs, env=environment).returncode == 0
    assert [path.name for path in outputs.iterdir()] == ["model"]
    (by_hand.root / "outputs.tar").write_bytes(as_tar(outputs / "model"))
    assert_pooled(feltalgo.load_model(by_hand.root / "outputs.tar", by_hand.analyst_file), table)


def imported_by(*args):
    code = "import sys, feltalgo.cli as c; assert not c.main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def imported_by_train(by_hand, asked, *flags):
    document = json.dumps({"public_key": by_hand.analyst.public.hex, **asked})
    inputs = by_hand.folder({"algoCustomData.json": document, "table": bundled("wine")})
    return imported_by("train", "--inputs", inputs, "--outputs", inputs.parent, *flags)


def test_fixed_sums_take_the_same_few_lines_of_code_for_every_model(by_hand):
    flags = ("--aggregation-key", by_hand.aggregator.public.hex)
    names = [
        "Ridge",
        "Lasso",
        "GaussianNB",
        "LogisticRegression",
        "PoissonRegressor",
        "PCA",
        "Std",
    ]
    first, *others = (imported_by_train(by_hand, job(name, -1), *flags) for name in names)
    ours = {name for name in first if name.startswith("feltalgo")}
    assert all({name for name in modules if name.startswith("feltalgo")} == ours for modules in others)
    assert not set.union(first, *others) & {"sklearn", "scipy", "pandas", "httpx"}
    paths = [Path(importlib.util.find_spec(name).origin) for name in [*ours, "feltalgo.__main__"]]
    assert sum(len(path.read_text().splitlines()) for path in paths) <= 5745
    # The map of the code lists each of them for the owner to read.
    reading = (ROOT / "docs" / "code-map.md").read_text().partition("## Auditing")[2].partition("\n## ")[0]
    listed = {
        f"{folder}{name}"
        for line in reading.splitlines()
        for folder in re.findall(r"`(\w+/)`", line) or [""]
        for name in re.findall(r"`(\w+\.py)`", line)
    }
    to_read = {path.relative_to(ROOT / "feltalgo").as_posix() for path in paths if path.name != "__init__.py"}
    assert to_read <= listed


@pytest.mark.parametrize(
    "asked",
    [
        job("MLPClassifier", -1, {"max_iter": 1}),
        job("LogisticRegression", -1, method="average"),
        job("Lasso", 0, method="average"),
        job("Ridge", 0, cross_validate=True),
    ],
)
def test_a_trusted_site_imports_nothing_of_the_analysts(by_hand, asked):
    modules = imported_by_train(by_hand, asked, *by_hand.trusted)
    theirs = ("learners", "analyst", "ocean", "service", "vertical", "rounds", "models", "api")
    assert "feltalgo.site.trusted" in modules and not modules & {f"feltalgo.{name}" for name in theirs}


def test_aggregation_imports_no_learner_and_no_table_reader(by_hand):
    inputs = by_hand.folder(dict(zip("ab", by_hand.updates(RIDGE, cut(TABLE, (1, 1))), strict=True)))
    modules = imported_by(
        "aggregate", "--inputs", inputs, "--outputs", inputs.parent, "--key-file", by_hand.aggregator_file
    )
    assert not modules & {"sklearn", "polars", "feltalgo.learners", "feltalgo.tables", "feltalgo.vertical"}


def test_one_dataset_only_where_the_entrypoint_says_so(by_hand, refused):
    code, model = by_hand.train(RIDGE, TABLE, "--single-dataset")
    assert code == 0
    assert_pooled(feltalgo.load_model(model, by_hand.analyst_file), TABLE)
    with pytest.raises(feltalgo.FeltError, match="wrong key"):
        feltalgo.load_model(model, by_hand.aggregator_file)
    assert "unknown key 'single_dataset'" in refused(by_hand.train(RIDGE | {"single_dataset": True}, TABLE))
    with pytest.raises(feltalgo.FeltError, match="is an update, not a global model"):
        feltalgo.load_model(by_hand.train(RIDGE, TABLE)[1], by_hand.analyst_file)


@pytest.mark.parametrize(
    ("document", "inputs", "words"),
    [
        (RIDGE, {}, "exactly one table, and this one has 0"),
        (RIDGE, {"one": TABLE, "two": TABLE}, "exactly one table, and this one has 2"),
        (RIDGE, "a,b,y\n", "no rows"),
        (job("Ridge", 7), TABLE, "no column 7"),
        (job("Ridge", -4), TABLE, "no column -4"),
        (job("Ridge", "z"), TABLE, "no column 'z'"),
        (job("Ridge", True), TABLE, "'target_column'"),
        (job("os.system", -1), TABLE, "'os.system' is unknown"),
        (RIDGE | {"colour": 1}, TABLE, "unknown key 'colour'"),
        (
            RIDGE | {"seed": 42},
            TABLE,
            'is public and each site draws its own. Remove it, and write "public_key"',
        ),
        (RIDGE | {"public_key": None}, TABLE, 'no "public_key"'),
        (RIDGE | {"public_key": "00" * 32}, TABLE, "not usable"),
        (RIDGE | {"features": ["a", "y"]}, TABLE, "both feature and target"),
        (RIDGE | {"round": 2}, TABLE, "needs one round state"),
        (
            RIDGE,
            TABLE.assign(a=TABLE.a * 1e200),
            "Column 'a' has values above 1e+24, which do not fit the ring",
        ),
        (RIDGE, TABLE.assign(b=TABLE.b * 1e-30), "Column 'b' has values that differ by less than 1e-21"),
        (RIDGE, TABLE.assign(a=TABLE.a.mask(TABLE.a > 0)), "Column 'a' has gaps"),
        (RIDGE, TABLE.assign(y=["low", "high"] * 20), "Column 'y' is text"),
        (RIDGE, TABLE.assign(a=[f"person {i}" for i in range(40)]), "Column 'a' is an id"),
        (job("GaussianNB", -1), TABLE, "If it is a measurement, use a regressor"),
        (job("GaussianNB", -1), TABLE.assign(y=[0.5, 1.5] * 20), "Column 'y' does not hold classes"),
        (job("GaussianNB", -1), TABLE.assign(y=1), 'one class here. List all under "classes"'),
        (
            job("GaussianNB", -1, classes=[1, 2]),
            TABLE.assign(y=[1, 3] * 20),
            "has a class that the model does not",
        ),
        (job("PoissonRegressor", -1), TABLE, "values below 0"),
        (
            job("Ridge", 1),
            TABLE.rename(columns={"a": "1"}).to_parquet(),
            "one column's position and another's name",
        ),
        (job("LinearRegression", "y", features=["a"]), TABLE.assign(a="same"), "No column varies"),
        (job("GaussianNB", -1), TABLE.assign(y=[2**60, 2**60 + 1] * 20), "codes too long"),
        (
            job("LogisticRegression", -1, classes=[0, 1], method="average"),
            TABLE.assign(y=1),
            "no fit of its own",
        ),
        (job("PoissonRegressor", -1, method="average"), TABLE.assign(y=0), "no fit of its own"),
        (RIDGE, TABLE.assign(a=[f"model {i // 2}" for i in range(40)]), "Column 'a' is an id"),
        (job("Ridge", -1, {"alpha": -1}), TABLE, "honours 'alpha' only as a number from 0 up"),
        (job("Ridge", -1, {"gamma": 1}), TABLE, "cannot honour init_params 'gamma'"),
        (job("LassoLars", -1, {"jitter": 0.1}), TABLE, "'jitter'"),
        (job("NearestCentroid", -1, {"metric": "manhattan"}), TABLE, "'metric'"),
        (
            job("LinearDiscriminantAnalysis", -1, {"solver": "lsqr", "shrinkage": "auto"}),
            TABLE,
            "'shrinkage'",
        ),
        (job("LogisticRegression", -1, {"penalty": "l1"}), TABLE, "'penalty'"),
        (job("MLPRegressor", -1, {"hidden_layer_sizes": [9999, 9999]}), TABLE, "weights. Make it smaller"),
        (job("GaussianNB", -1, method="average"), TABLE, "no linear weights to average"),
        (job("Ridge", -1, weighting="equal"), TABLE, 'it needs "method": "average"'),
    ],
)
def test_train_refuses(by_hand, refused, document, inputs, words):
    needs_weights = "method" in document or "MLP" in document["model_definition"]["model_name"]
    for flags in [by_hand.trusted] if needs_weights else [(), by_hand.trusted]:
        assert words in refused(by_hand.train(document, inputs, *flags))


def test_aggregate_refuses_a_wrong_set_of_updates(by_hand, refused):
    labelled = TABLE.assign(y=[1, 2] * 20)
    first, again, other = by_hand.updates(RIDGE, [TABLE[:20], TABLE[:20], TABLE[20:]])

    def message(*updates):
        return refused(by_hand.aggregate(updates))

    assert "Too few updates: 0" in message()
    assert "Too few updates: 1" in message(first)
    assert "the same update" in message(first, other, first)
    assert "the same table" in message(first, again, other)
    assert "different jobs" in message(first, *by_hand.updates(job("Ridge", -1, {"alpha": 2}), [TABLE[20:]]))
    assert "different columns" in message(
        first, *by_hand.updates(RIDGE, [TABLE[20:].rename(columns={"a": "c"})])
    )
    assert "different target" in message(first, *by_hand.updates(RIDGE, [TABLE[20:][["y", "a", "b"]]]))
    classes = by_hand.updates(job("GaussianNB", -1), [labelled, labelled.assign(y=[1, 3] * 20)])
    assert 'different classes. List them all under "classes"' in message(*classes)
    levels = by_hand.updates(RIDGE, [TABLE.assign(a=list(pair) * 20) for pair in ("uv", "uw")])
    assert 'List them all under "categories"' in message(*levels)
    unnamed = [table.to_csv(header=False, index=False) for table in (TABLE, TABLE.drop(columns="b"))]
    assert "their widths differ" in message(*by_hand.updates(job("Ridge", 0), unnamed))
    assert "wrong key" in refused(by_hand.aggregate([first, other], by_hand.analyst_file))
    assert "not an update" in message(first, other, b"a,b\n1,2\n")
    assert 'holds 0 files named "model"' in message(first, as_tar(other, "outputs/other"))


def test_aggregate_refuses_a_damaged_update(by_hand, refused):
    first, second = by_hand.updates(RIDGE, cut(TABLE, (1, 1)))
    raw = second.read_bytes()
    flipped = [raw[:i] + bytes([raw[i] ^ 1]) + raw[i + 1 :] for i in range(19, len(raw), 97)]
    for damaged in [
        *flipped,
        *(raw[:size] for size in (19, 21, 60, len(raw) - 1)),
        raw + b"\n",
        as_tar(second)[:3000],
    ]:
        assert "altered" in refused(by_hand.aggregate([first, damaged]))
    assert "format version 3" in refused(by_hand.aggregate([first, raw.replace(b"/v2\n", b"/v3\n", 1)]))


def test_a_damaged_or_newer_model_is_refused(by_hand):
    path = by_hand.aggregate(by_hand.updates(RIDGE, cut(TABLE, (1, 1))))[1]
    raw, alone = path.read_bytes(), by_hand.root / "alone"
    feltalgo.save_model(feltalgo.load_model(path, by_hand.analyst_file), alone)
    for damaged, words in [
        (raw[:-50] + bytes([raw[-50] ^ 1]) + raw[-49:], "truncated or altered"),
        (raw[:-1], "truncated or altered"),
        (raw.replace(b"/v2\n", b"/v7\n", 1), "format version 7"),
        (alone.read_bytes().replace(b"model/v2", b"model/v3"), "format version 3"),
        (alone.read_bytes()[:-20], "not valid JSON"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(feltalgo.FeltError, match=words):
            feltalgo.load_model(path, by_hand.analyst_file)


def test_keygen_prints_only_the_public_key_and_never_overwrites(tmp_path, capsys):
    path = tmp_path / "my.key"
    assert main(["keygen", str(path)]) == 0
    assert capsys.readouterr().out == PrivateKey.load(path).public.hex + "\n"
    assert path.stat().st_mode & 0o777 == 0o600
    before = path.read_bytes()
    assert main(["keygen", str(path)]) == 1
    assert "never overwritten" in capsys.readouterr().err
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
