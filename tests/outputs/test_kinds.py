"""No output replaces a file of another kind."""

import json
from itertools import product
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feltalgo
from feltalgo import FeltError, outputs
from feltalgo.cli import main
from feltalgo.protocol.keys import PrivateKey
from tests.support import job

STORED = Path(__file__).parents[1] / "formats" / "v1"
WRITERS = {
    "model": "run --model Ridge --target y a.csv b.csv --out",
    "model by export": "export m.json --format json --out",
    "onnx": "export m.json --format onnx --out",
    "skops": "export m.json --format skops --out",
    "report": "show m.json --html",
    "predictions": "predict m.json a.csv --out",
    "policy": "policy --single-dataset --out",
}
KINDS = [kind for kind in vars(outputs).values() if isinstance(kind, outputs.Kind)]


def accepts(kind, content):
    Path("old").write_bytes(content)
    try:
        kind.check("old")
    except FeltError:
        return False
    return True


def test_each_command_replaces_only_an_empty_file_or_its_own_kind(model, refusal):
    made = {name: (STORED / name).read_bytes() for name in ("global-model", "update-1", "table.csv")}
    for name, line in WRITERS.items():
        Path("out").write_bytes(b"")
        assert main([*line.split(), "out"]) == 0
        made[name] = Path("out").read_bytes()
    for (name, line), (other, content) in product(WRITERS.items(), made.items()):
        Path("out").write_bytes(content)
        if name.split()[0] == other.split()[0]:
            assert main([*line.split(), "out"]) == 0
        else:
            assert "would overwrite out" in refusal(f"{line} out")


@pytest.mark.parametrize(
    "line",
    [
        "download 00 --node http://127.0.0.1:1 --out b.csv",
        "submit . --key-file a.csv --out b.csv",
        "vertical predict m.json a.csv a.csv --out b.csv",
    ],
)
def test_a_table_is_refused_before_anyone_is_asked(model, refusal, line):
    assert "b.csv, which is not" in refusal(line)


@pytest.mark.parametrize(
    ("text", "by_predict", "by_vertical_predict"),
    [
        ("prediction\n1.5\n", True, True),
        ('prediction,probability_a,"probability_b,c"\na,0.9,0.1\n', True, True),
        ("component_1,component_2\n1,2\n", True, True),
        ("Mean,Std\n1,2\n", True, False),
        ("id,prediction\n7,1.5\n", False, True),
        ("id,component_1\n7,1.5\n", False, True),
        ("Mean,Std\n1,2\n3,4\n", False, False),
        ("prediction,age\n1,2\n", False, False),
        ("id,prediction,age\n1,2,3\n", False, False),
        ("prediction;age\n1;2\n", False, False),
        ("component_1,weight\n1,2\n", False, False),
        ("id\n1\n", False, False),
        ("\nprediction\n", False, False),
    ],
)
def test_predictions_are_known_by_all_their_columns(text, by_predict, by_vertical_predict):
    assert accepts(outputs.PREDICTIONS, text.encode()) == by_predict
    assert accepts(outputs.JOINED_PREDICTIONS, text.encode()) == by_vertical_predict


def test_a_later_version_is_the_same_kind():
    assert accepts(outputs.MODEL, b'{\n "format": "feltalgo/model/v2"}')
    assert accepts(outputs.GLOBAL_MODEL, b"feltalgo/global/v12\n")
    assert not accepts(outputs.MODEL, b'{"notes": {"format": "feltalgo/model/v1"}}')


@given(st.binary(min_size=1), st.sampled_from([b"", b"PK\3\4", b"{", b'"', b"feltalgo/"]))
def test_no_kind_takes_arbitrary_bytes(content, start):
    assert not any(accepts(kind, start + content) for kind in KINDS)


def test_the_functions_keep_a_table(model):
    before, lines = Path("a.csv").read_bytes(), []
    frames = [pl.read_csv(name).with_row_index("id") for name in ("a.csv", "b.csv")]
    frames = [frames[0].drop("x"), frames[1].drop("y")]
    vertical = job("Ridge", "y", vertical={"id": "id"})
    Path("v.json.joint").write_bytes(before)
    for call in (
        lambda: feltalgo.save_model(feltalgo.load_model(model), "a.csv"),
        lambda: feltalgo.run(job("Ridge", "y"), ["a.csv", "b.csv"], out="a.csv", progress=lines.append),
        lambda: feltalgo.join(vertical, frames, out="a.csv", progress=lines.append),
        lambda: feltalgo.join(vertical, frames, progress=None).save("a.csv"),
        lambda: feltalgo.run(vertical, frames, out="v.json", progress=lines.append),
    ):
        with pytest.raises(FeltError, match="would overwrite"):
            call()
    assert Path("a.csv").read_bytes() == Path("v.json.joint").read_bytes() == before
    assert not lines


def test_a_file_that_appears_meanwhile_is_kept():
    with pytest.raises(FeltError), outputs.MODEL.writing("out"):
        Path("out").write_text("notes")
    assert Path("out").read_text() == "notes"
    assert not list(Path().glob(".*"))


def test_the_entry_commands_replace_only_their_own_results(refusal):
    key, analyst = PrivateKey.generate(), PrivateKey.generate().public
    key.save("key")
    for site in "ab":
        Path(site).mkdir()
        Path(f"{site}.csv").rename(f"{site}/table.csv")
        Path(site, "algoCustomData.json").write_text(json.dumps(job("Ridge", "y", public_key=analyst.hex)))
    train = f"train --aggregation-key {key.public.hex} --inputs"
    aggregate = "aggregate --key-file key --inputs updates --outputs"
    for line in 2 * [f"{train} a --outputs updates/a", f"{train} b --outputs updates/b", f"{aggregate} sum"]:
        assert main(line.split()) == 0
    assert "not an update" in refusal(f"{train} a --outputs sum")
    assert "not a global model" in refusal(f"{aggregate} updates/a")


@pytest.mark.parametrize("out", [".", "new/", "a.csv/m.json", "loop", "x" * 300])
def test_an_impossible_path_is_refused_before_the_first_round(refusal, out):
    Path("loop").symlink_to("loop")
    refusal(f"{WRITERS['model']} {out}")


def test_a_read_only_place_is_refused_before_the_first_round(model, refusal, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: False)  # Permissions do not bind root.
    assert "read-only" in refusal(f"{WRITERS['model']} m.json")
    assert "read-only" in refusal(f"{WRITERS['model']} new/m.json")
