"""Links, pipes and permissions."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from feltalgo import FeltError, outputs
from feltalgo.cli import main

OLD, NEW = b"prediction\n1\n2\n3\n", b"prediction\n4\n"


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through_but_not_on_failure(link):
    Path("real").write_bytes(OLD)
    link("real", "link")
    with pytest.raises(ZeroDivisionError), outputs.PREDICTIONS.writing("link") as file:
        file.write(NEW)
        raise ZeroDivisionError
    assert Path("real").read_bytes() == OLD
    outputs.PREDICTIONS.write("link", NEW)
    assert Path("real").read_bytes() == NEW and os.path.samefile("real", "link")


def test_a_dangling_link_gets_its_file():
    os.symlink("real", "link")
    outputs.PREDICTIONS.write("link", NEW)
    assert Path("real").read_bytes() == NEW and Path("link").is_symlink()


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_a_table_is_a_table(link):
    link("a.csv", "link")
    with pytest.raises(FeltError, match="would overwrite"):
        outputs.PREDICTIONS.write("link", NEW)


@pytest.mark.parametrize("before", [0o600, 0o640, 0o666])
def test_a_file_keeps_its_mode_unless_its_content_is_private(before):
    for name in ("public", "private"):
        Path(name).touch()
        Path(name).chmod(before)
        os.utime(name, (0, 0))
    outputs.PREDICTIONS.write("public", NEW)
    outputs.JOINT.write("private", b"feltalgo/joint/v1\n")
    assert (mode("public"), mode("private")) == (before, 0o600)
    assert os.stat("public").st_mtime > 0


def test_a_pipe_gets_the_predictions(model):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        code = pool.submit(main, ["predict", "m.json", "a.csv", "--out", "pipe"])
        received = pl.read_csv(Path("pipe").read_bytes())
    assert code.result() == 0 and Path("pipe").is_fifo()
    assert received["prediction"].to_list() == pytest.approx(pl.read_csv("a.csv")["y"].to_list())


def test_a_pipe_gets_nothing_on_failure():
    reader, writer = os.pipe()
    with pytest.raises(ZeroDivisionError), outputs.PREDICTIONS.writing(f"/dev/fd/{writer}") as file:
        file.write(NEW)
        raise ZeroDivisionError
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""


def test_a_descriptor_that_is_open_for_reading_is_refused():
    with open("a.csv") as table, pytest.raises(FeltError, match="read-only"):
        outputs.PREDICTIONS.check(f"/dev/fd/{table.fileno()}")


def test_a_pipe_that_no_one_reads_is_an_error(monkeypatch):
    monkeypatch.setattr(outputs, "PIPE_PATIENCE_SECONDS", 0.1)
    os.mkfifo("pipe")
    with pytest.raises(FeltError, match="Nothing reads"):
        outputs.PREDICTIONS.write("pipe", NEW)


def test_standard_output_gets_the_model_alone_after_what_it_holds():
    Path("log").write_text("earlier\n")
    line = "-m feltalgo run --model Mean --target y --out /dev/stdout a.csv b.csv"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with open("log", "ab") as log:
        subprocess.run([sys.executable, *line.split()], stdout=log, env=environment, check=True)
    earlier, written = Path("log").read_text().splitlines()
    assert earlier == "earlier" and json.loads(written)["report"]["n_rows"] == 80
    assert sorted(os.listdir()) == ["a.csv", "b.csv", "log"]
