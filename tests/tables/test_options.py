import argparse
import json
import os
from dataclasses import fields

import pytest

from feltalgo import cores
from feltalgo.cli import reading
from feltalgo.errors import TableError
from feltalgo.tables import ReadOptions, column_key, stored_options
from feltalgo.tables.options import STORED_KEYS
from feltalgo.tables.per_table import FLAGS


def parse(line):
    parser = argparse.ArgumentParser()
    reading.configure(parser)
    parser.add_argument("sites", nargs="*")
    return reading.options(parser.parse_args(line.split()))


def test_flags_survive_json():
    options = parse("--no-header --separator tab --month-first --skip-lines 0 --text a --text b site.csv")
    document = {"header": False, "separator": "\t", "day_first": False, "skip_lines": 0, "text": ["a", "b"]}
    assert stored_options.to_json(options) == document
    assert (
        stored_options.to_json(stored_options.from_json(json.loads(json.dumps(document)), ReadOptions))
        == document
    )
    assert stored_options.to_json(parse("")) == {}


def test_stored_keys_keep_their_order():
    options = ReadOptions(text=["a"], sheet="s", day_first=True, decimal=",", encoding="cp1252", header=True)
    assert json.dumps(stored_options.to_json(options)) == (
        '{"header": true, "encoding": "cp1252", "decimal": ",", "day_first": true, "sheet": "s", "text": ["a"]}'
    )


def test_every_option_has_a_flag_and_a_stored_key():
    assert {field.name for field in fields(ReadOptions)} == set(STORED_KEYS.values())
    assert {flag.key for flag in FLAGS.values()} == set(STORED_KEYS)
    options = ReadOptions(gaps=[-999, "x"], gaps_in={"a": [9]}, not_gaps_in={"b": ["NA"]}, drop_lines=[4])
    assert (
        stored_options.from_json(json.loads(json.dumps(stored_options.to_json(options))), ReadOptions)
        == options
    )
    flags = "--gap -999 --gap x --gap-in a 9 --not-gap-in b NA --drop-line 4"
    assert stored_options.to_json(parse(flags)) == stored_options.to_json(options)


@pytest.mark.parametrize(
    "document",
    [
        *([], {"rows": 1}, {"header": 1}, {"separator": ";;"}, {"separator": '"'}, {"decimal": ""}),
        *({"encoding": "hex"}, {"encoding": None}, {"text": "a"}, {"text": [1]}, {"skip_lines": -1}),
        *({"gaps": "x"}, {"gaps_in": {"a": 1}}, {"not_gaps": [1]}, {"latest_year": 25}, {"drop_lines": [0]}),
    ],
)
def test_bad_options_are_refused(document):
    with pytest.raises(TableError):
        stored_options.from_json(document, ReadOptions)


def test_names_match_whatever_their_case_spaces_or_form():
    assert column_key("\ufeff Cafe\u0301\u00a0 GRÖSSE ") == column_key("café größe")
    assert column_key("a b") != column_key("ab")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "150000 100000"}, 2),
        ({"a/cpu.max": "50000 100000", "a/b/cpu.max": "300000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_are_the_quota_and_not_the_host(tmp_path, monkeypatch, files, expected):
    for name, content in (files | {"membership": "0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "environ", {})
    assert cores.available() == expected
    cores.limit_threads()
    assert os.environ["POLARS_MAX_THREADS"] == str(min(expected, cores.MAX_THREADS))
