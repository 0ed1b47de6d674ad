"""A marker in the table reaches no log, output or model, however far each is opened."""

import base64
import io
import json
import os
import re
import sys

import pytest

import feltalgo
from feltalgo.errors import PolicyError
from feltalgo.protocol.opening import Opened
from feltalgo.sums.census import Census
from tests.privacy.tools import people, with_state
from tests.support import command, job, run

CANARY = "CANARY-4711"
TOWNS = {"town": ["city", "port"] * 100, "grade": ["a"] * 100 + ["b"] * 100}
LINES = people().assign(**TOWNS).to_csv(index=False).splitlines()
FAULTS = {
    "numeric cell": (f"{CANARY},1,0,1,city,a", "Column 'age', line {}: the cell is not a number"),
    "long row": (f"1,1,0,1,city,a,{CANARY}", "line {} has 7 cells"),
    "short row": (f"1,{CANARY}", "line {} has 2 cells"),
    "open quote": (f'1,1,0,1,"{CANARY},a', "quote that opens on line {}"),
}


def table(row, line=100):
    return "\n".join([*LINES[: line - 1], row, *LINES[line - 1 :]]) + "\n"


def has_marker(content):
    return b"canary" in (content if isinstance(content, bytes) else str(content).encode()).lower()


def opened_by_the_analyst(by_hand, content):
    """The content, and all in it that is sealed to the analyst: seeds, legends and names."""
    sealed = re.findall(rb'"([A-Za-z0-9+/]{100,}=*)"', content)
    assert sealed
    return b"".join([content, *(by_hand.analyst.open(base64.b64decode(one)) for one in sealed)])


def everything(by_hand, asked, text, *policy):
    """A pass by hand: the site's output opened with both keys, the global model, and the final one or its refusal."""
    updates = by_hand.updates(asked, [text, people(1).assign(**TOWNS)], *policy)
    opened = Opened(io.BytesIO(updates[0].read_bytes()), by_hand.aggregator, "update")
    _, path = by_hand.aggregate(updates)
    try:
        feltalgo.save_model(feltalgo.load_model(path, by_hand.analyst_file), by_hand.root / "final.json")
        final = (by_hand.root / "final.json").read_bytes()
    except PolicyError as refusal:
        final = str(refusal)
    return {
        "output": updates[0].read_bytes(),
        "opened update": opened_by_the_analyst(by_hand, json.dumps(opened.header.values).encode())
        + opened.read(opened.size // 8).tobytes(),
        "global model": opened_by_the_analyst(by_hand, path.read_bytes()),
        "final model": final,
    }


@pytest.mark.parametrize("line", [2, 100, 202])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_row_is_named_by_its_place_and_never_quoted(by_hand, capfd, fault, line):
    row, message = FAULTS[fault]
    code, output = by_hand.train(job("Ridge", "cost"), table(row, line))
    log = capfd.readouterr()
    assert code == 1 and not log.out and not any(output.parent.glob("*"))
    assert message.format(line) in log.err and log.err.count("\n") == 1 and not has_marker(log.err)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_first_row_is_not_taken_for_column_names(by_hand, capfd, fault):
    _, output = by_hand.train(job("Ridge", 3), "\n".join([FAULTS[fault][0], *LINES[1:]]), "--single-dataset")
    assert not has_marker(capfd.readouterr())
    assert not output.exists() or not has_marker(opened_by_the_analyst(by_hand, output.read_bytes()))


@pytest.mark.parametrize("name", ["GaussianNB", "LogisticRegression", "SGDClassifier"])
@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("rare_class", [False, True])
def test_a_rare_label_is_in_no_log_output_or_model(by_hand, policy, capfd, name, profile, rare_class):
    pinned = policy("--weights", "--min-count", 3) if name == "SGDClassifier" else ()
    grade = CANARY if rare_class else "a"
    asked = with_state(job(name, "grade"), step="open") if profile else job(name, "grade")
    found = everything(by_hand, asked, table("\n".join([f"50,1,0,160,{CANARY},{grade}"] * 2)), *pinned)
    assert ("no result" in str(found["final model"])) == rare_class
    assert not [where for where, content in found.items() if has_marker(content)]
    assert not has_marker(capfd.readouterr())


def test_a_label_above_the_floor_reaches_the_analyst_and_not_the_aggregator(by_hand, capfd):
    """So the search above does find what is there."""
    text = table("\n".join([f"1,1,0,1,{CANARY},a"] * 3))
    (update,) = by_hand.updates(with_state(job("Ridge", "cost"), step="open"), [text])
    header = json.dumps(Opened(io.BytesIO(update.read_bytes()), by_hand.aggregator, "update").header.values)
    assert has_marker(opened_by_the_analyst(by_hand, header.encode()))
    assert not has_marker([header, update.read_bytes(), capfd.readouterr()]) and '"town' not in header


@pytest.mark.parametrize("asked", [job("Summary"), job("LogisticRegression", "grade", evaluate=True)])
def test_a_rare_label_is_in_no_model_or_progress_of_a_run(tmp_path, asked):
    (tmp_path / "site").write_text(table(f"1,1,0,1,{CANARY},{CANARY}"))
    lines = []
    run(asked, [tmp_path / "site", people(1).assign(**TOWNS)], out=tmp_path / "model", progress=lines.append)
    assert lines and not has_marker([lines, (tmp_path / "model").read_text()])


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("MLPClassifier", "grade"),
        ("MLPRegressor", "cost"),
        ("SGDClassifier", "grade"),
        ("LogisticRegression", "grade"),
        ("PoissonRegressor", "ill"),
        ("LassoLars", "cost"),
    ],
)
def test_a_verbose_learner_prints_no_loss(by_hand, policy, capfd, name, target):
    pinned = policy("--weights", "--min-count", 3)
    asked = job(name, target, {"verbose": 10, "max_iter": 2}, method="average")
    found = everything(by_hand, asked, table(f"1,1,0,1,{CANARY},{CANARY}"), *pinned)
    log = capfd.readouterr()
    assert re.fullmatch(r"(Wrote \S+/model( from 2 updates)?\n){3}", log.out) and not log.err
    assert not any(map(has_marker, found.values()))


def test_the_whole_log_of_a_process_is_one_line(by_hand):
    asked = job(
        "MLPClassifier", "grade", {"verbose": True, "max_iter": 2}, public_key=by_hand.analyst.public.hex
    )
    inputs = by_hand.folder({"algoCustomData.json": json.dumps(asked), "table": table(f"1,1,0,1,{CANARY},a")})
    done = command(
        "train", "--inputs", inputs, "--outputs", "out", "--single-dataset", "--weights", cwd=by_hand.root
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "Wrote out/model\n", "")


@pytest.mark.parametrize("fault", [ValueError, OSError, SystemExit, BaseException])
def test_a_librarys_message_or_print_is_withheld(by_hand, capfd, monkeypatch, fault):
    def leaky(*_):
        print(CANARY)
        print(CANARY, file=sys.stderr)
        os.write(2, CANARY.encode())  # As a library in C or Rust would.
        raise fault(CANARY)

    monkeypatch.setattr(Census, "add", leaky)
    assert by_hand.train(job("Ridge", "cost"), people())[0] == 1
    log = capfd.readouterr()
    assert f"failed with {fault.__name__}" in log.err and not has_marker(log)
