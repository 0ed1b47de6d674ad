"""A run or a service takes over no folder, and removes only what it made."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import feltalgo
from feltalgo.cli import main
from tests.support import job

RUN = "run --model Ridge --target y a.csv b.csv --out m.json"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes", "x"),
        ("lock", "x"),
        ("run.json", "{}"),
        ("run.json", "[1]"),
        ("run.json", "x"),
        ("round-1", ""),
    ],
)
def test_a_folder_of_other_files_is_refused(refusal, name, content):
    Path("mine").mkdir()
    Path("mine", name).write_text(content)
    assert "not a run's folder" in refusal(f"{RUN} --folder mine")


def test_a_file_is_no_folder(refusal):
    assert "not a run's folder" in refusal(f"{RUN} --folder a.csv")
    Path("m.json.run").write_text("mine")
    assert "--folder" in refusal(RUN)


@pytest.mark.parametrize("out", ["run", "run/run.json", "run/round-1/global-model"])
def test_the_output_is_none_of_the_folders_own_paths(refusal, out):
    assert "needs the path" in refusal(f"{RUN} --folder run --out {out}")


@pytest.mark.parametrize("left", [[], ["lock", ".run.json.0123456789ab.partial"]])
def test_an_unused_folder_is_taken_and_resumes(left, capsys):
    Path("run").mkdir()
    for name in left:
        Path("run", name).touch()
    for _ in range(2):
        assert main(f"{RUN} --folder run --out run/m.json".split()) == 0
    assert "done before" in capsys.readouterr().err


def test_a_run_leaves_only_its_model(model):
    assert sorted(os.listdir()) == ["a.csv", "b.csv", "m.json"]


def test_an_empty_folder_that_was_there_stays():
    Path("m.json.run").mkdir()
    assert main(RUN.split()) == 0
    assert os.listdir("m.json.run") == []


def test_a_file_put_in_the_folder_meanwhile_stays():
    def add_notes(line):
        (next(Path("m.json.run").iterdir()) / "notes").write_text("mine")

    feltalgo.run(job("Ridge", "y"), ["a.csv", "b.csv"], out="m.json", progress=add_notes)
    assert [path.name for path in Path("m.json.run").glob("*/*")] == ["notes"]


@pytest.mark.parametrize("action", ["--port 0", "--issue north", "--list"])
def test_the_service_refuses_a_folder_of_other_files(refusal, action):
    Path("mine/scratch").mkdir(parents=True)
    Path("mine/scratch/notes").write_text("mine")
    assert "not a service's" in refusal(f"serve --data mine {action}")


def test_the_service_refuses_another_programs_database(refusal):
    Path("mine").mkdir()
    with closing(sqlite3.connect("mine/service.sqlite")) as database:
        database.execute("CREATE TABLE notes (text)")
    assert "not a service's" in refusal("serve --data mine --issue north")
