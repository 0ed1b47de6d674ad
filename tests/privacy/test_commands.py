"""`feltalgo policy`, `feltalgo pack`, and a policy in plain words."""

import hashlib
import json
import shlex
import stat
from dataclasses import fields

import pytest

from feltalgo.cli import main
from feltalgo.cli.explain import explain
from feltalgo.protocol.keys import PrivateKey
from feltalgo.site import policy_file
from feltalgo.site.pack import open_dataset
from feltalgo.site.policy import Policy
from tests.privacy.tools import people

KEY, ANALYST = (PrivateKey(bytes([byte]) * 32).public.hex for byte in (1, 2))
ROSTER = ["a" * 64, "b" * 64, "c" * 64]
CLOSED = ["--analyst-key", ANALYST, "--roster", *ROSTER]
OFFER = {"id": "person", "features": ["age"]}


@pytest.fixture
def write(tmp_path):
    def write(*flags):
        key = () if "--single-dataset" in flags else ("--aggregation-key", KEY)
        path = tmp_path / "out" / "policy.json"
        return main(["policy", "--out", str(path), *key, *map(str, flags)]), path

    return write


def test_every_field_has_a_flag_and_the_hash_pins_the_file(write, tmp_path, capfd):
    (tmp_path / "offer.json").write_text(json.dumps(OFFER))
    _, path = write(
        *CLOSED,
        *shlex.split("--min-sites 3 --min-rows 50 --min-count 5 --learners Ridge Mean --weights --drop name"),
        *shlex.split(
            "--columns age --columns seen --clip age -5 none --round age 2.5 --bin seen 2020-01-01 2021-01-01"
        ),
        *("--complete", "age", "--vertical", tmp_path / "offer.json"),
    )
    written = json.loads(path.read_text())
    assert written == {
        "format": "feltalgo/policy/v2",
        "aggregation_key": KEY,
        "single_dataset": False,
        "min_sites": 3,
        "min_rows": 50,
        "min_count": 5,
        "learners": ["Ridge", "Mean"],
        "columns": ["age", "seen"],
        "drop": ["name"],
        "filters": {"age": {"clip": [-5, None], "round": 2.5}, "seen": {"bin": ["2020-01-01", "2021-01-01"]}},
        "weights": True,
        "analyst_key": ANALYST,
        "roster": ROSTER,
        "vertical": OFFER,
        "complete": ["age"],
    }
    assert set(written) == {"format", *(one.name for one in fields(Policy))} - {"version"}
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    assert (
        capfd.readouterr().out
        == f"SHA-256: {sha256}\nEntrypoint: /entrypoints/train --policy-sha256 {sha256}\n"
    )


def test_with_only_a_key_it_is_the_default_policy(write):
    assert policy_file.load(write()[1]) == Policy(aggregation_key=PrivateKey(b"\1" * 32).public)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--min-sites 1", "'min_sites' to be a whole number from 2"),
        ("--min-rows 0", "'min_rows' to be a whole number from 1"),
        ("--learners Rigde", "'Rigde' is unknown"),
        ("--analyst-key abc", "64 hex digits"),
        ("--analyst-key " + "0" * 64, "not usable"),
        (f"--analyst-key {KEY}", "Use two keys"),
        (f"--roster {ROSTER[0]} {ROSTER[1]}", "needs the analyst's key"),
        (f"--analyst-key {ANALYST} --roster {ROSTER[0]}", "at least 2"),
        (f"--analyst-key {ANALYST} --roster {ROSTER[0]} {ROSTER[0].upper()}", "each site once"),
        ("--drop age --complete age", "must be complete is not offered"),
        ("--clip age 9 1", "edges of a filter to rise"),
        ("--clip age low 1", "'clip' to be"),
        ("--clip age nan 1", "'clip' to be"),
        ("--clip age none none", "changes nothing"),
        ("--round age none", "changes nothing"),
        ("--round age 0", "a number above 0"),
        ("--bin age 5", "'bin' to be"),
        ("--round age 1 --round age 2", "given twice"),
        ("--round age 1 --clip AGE 1 2", "two filters for one column"),
    ],
)
def test_a_bad_flag_writes_no_policy(write, refused, flags, cause):
    assert cause in refused(write(*flags.split()))


def test_a_bad_offer_writes_no_policy(write, refused, tmp_path):
    (tmp_path / "offer.json").write_text(json.dumps(OFFER | {"featuers": []}))
    assert "'featuers'" in refused(write("--vertical", tmp_path / "offer.json"))


TIGHT = [*CLOSED, "--columns", "age", "--learners", "Ridge"]


@pytest.mark.parametrize(
    ("flags", "risk"),
    [
        (["--single-dataset"], "no other site's rows hide yours"),
        ([], "make up the other sites"),
        ([], "includes the aggregator"),
        ([], "names, addresses and free text"),
        (CLOSED[:-1], "the other site can subtract itself"),
        ([*TIGHT, "--min-rows", 9], "below the usual 10"),
        ([*TIGHT, "--min-count", 1], "only 1 row goes to the analyst by name"),
        ([*TIGHT, "--min-count", 2], "only 2 rows goes to the analyst by name"),
        ([*TIGHT, "--weights"], "single out any row"),
    ],
)
def test_each_loose_setting_is_explained_with_what_it_gives_away(write, flags, risk):
    def risks(flags):
        return " ".join(
            line for line in explain(policy_file.load(write(*flags)[1])) if line.startswith("Risk: ")
        )

    assert risk in risks(flags) and risk not in risks(TIGHT)


def test_the_explanation_has_every_setting(write):
    flags = "--min-rows 50 --min-count 7 --columns name a\nb --drop name --clip age 18 90 --round age 5 --bin x 0 1"
    lines = explain(policy_file.load(write(*TIGHT, *flags.split(" "))[1]))
    assert all(line.isprintable() for line in lines)
    for words in (
        *(KEY, ANALYST, *ROSTER, "at least 50 rows", "fewer than 7 rows", "these learners: 'Ridge'."),
        r"these columns: 'age', 'a\nb'.",
        "'age' is raised to at least 18, then lowered to at most 90, then rounded to a multiple of 5.",
        "'x' is moved to the lower edge of its bin, the edges being 0, 1.",
    ):
        assert words in " ".join(lines)


@pytest.mark.parametrize(
    ("flags", "level", "floors"),
    [
        ([], "fixed sums", "fewer than 3 rows hold"),
        (["--min-count", 1], "fixed sums", "stands alone is left out"),
        (["--weights"], "trusted", "Rare values are left as they are"),
        (["--weights", "--min-count", 5], "trusted", "fewer than 5 rows hold"),
    ],
)
def test_show_names_the_level(write, capfd, flags, level, floors):
    _, path = write(*flags)
    capfd.readouterr()
    assert main(["show", str(path)]) == 0
    shown = capfd.readouterr().out
    assert shown.startswith(f"Level: {level}.") and floors in shown and "version 1" not in shown


@pytest.mark.parametrize(
    ("settings", "level", "floor"),
    [
        ({}, "fixed sums", 3),
        ({"weights": True}, "trusted", 3),
        ({"weights": True, "min_count": 4}, "trusted", 4),
    ],
)
def test_show_says_that_a_version_1_policy_keeps_its_floors(tmp_path, capfd, settings, level, floor):
    path = tmp_path / "policy.json"
    path.write_text(json.dumps({"format": "feltalgo/policy/v1", "aggregation_key": KEY, **settings}))
    assert main(["show", str(path)]) == 0
    shown = capfd.readouterr().out
    assert shown.startswith(f"Level: {level}.") and "version 1 policy, and it keeps its floors" in shown
    assert f"fewer than {floor} rows hold" in shown and "at least 10 rows" in shown
    assert "every query exactly" not in shown


def test_a_vertical_offer_is_explained(write, tmp_path):
    (tmp_path / "offer.json").write_text(json.dumps(OFFER))
    assert "matched on 'person'" in " ".join(
        explain(policy_file.load(write("--vertical", tmp_path / "offer.json")[1]))
    )


def test_a_pack_holds_the_table_its_reading_and_its_keys(packed, tmp_path):
    link = PrivateKey.generate()
    link.save(tmp_path / "link.key")
    text = "2019;2020\n1,5;007\n2,5;008\n"
    path, entry = packed(text, "--header", "--text", "2020", "--link-key", tmp_path / "link.key")
    dataset = open_dataset(path)
    assert next(dataset.table.frames(["2019", "2020"])).rows() == [(1.5, "007"), (2.5, "008")]
    assert (bytes(dataset.signer().verify_key).hex(), dataset.link_key) == (entry, link.raw)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_packing_prints_only_a_new_public_key_and_overwrites_nothing(tmp_path, capfd):
    people().to_csv(tmp_path / "table", index=False)

    def pack(table, out):
        return main(["pack", str(tmp_path / table), "--out", str(tmp_path / out)]), *capfd.readouterr()

    first, second = pack("table", "a"), pack("table", "b")
    assert first[1] == f"{bytes(open_dataset(tmp_path / 'a').signing_key.verify_key).hex()}\n" != second[1]
    before = (tmp_path / "a").read_bytes()
    assert "exists" in pack("table", "a")[2] and (tmp_path / "a").read_bytes() == before
    assert "already one of feltalgo's files" in pack("a", "c")[2]
    (tmp_path / "years").write_text("2019,2020,2021\n1,2,3\n")
    assert "--header or --no-header" in pack("years", "c")[2] and not (tmp_path / "c").exists()
