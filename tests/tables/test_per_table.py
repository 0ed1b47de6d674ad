"""Each table of a run has its own options, and an error's advice works when it is followed."""

import argparse
import re
import shlex

import polars as pl
import pytest

from feltalgo.cli import reading
from feltalgo.errors import TableError
from feltalgo.tables import ReadOptions, open_table, per_table, stored_options
from tests.tables.test_formats import workbook

PLAIN = "n,v\n1,Zürich\n"
FAULTY = [
    PLAIN.encode("cp1252"),
    "n,v\n1,2\n".encode("utf-16-le"),
    "n,v\nunit,x\na,1\nb,2\nc,5\n",
    "n,v\n1,01/02/2020\n",
    "n,v\n1,13/02/67\n",
    'n,v\n1,"1,234"\n',
    "n,it's $v\n1,1\n2,2\n3,x\n",
    'n,"-v\nw"\n1,1\n2,2\n3,x\n',
    "n,v\na,1\nb,2\nc,4\nTotal,7\n",
    "n,v\n1,1\n2,2\nn,v\n3,3\n",
    "2019,2020,2021\n1.5,2.5,3.5\n",
    workbook(**{"St Mary's": [["a", "b"], [1, 2]], "Other": [["a", "b"], [3, 4]]}),
]


def from_flags(words):
    parser = argparse.ArgumentParser()
    parser.add_argument("sites", nargs="+")
    reading.configure(parser, several_tables=True)
    args = parser.parse_args(words)
    return per_table.for_sites(reading.options_for_each(args, args.sites), args.sites)


def read_all(sources, options):
    for source, one in zip(sources, options, strict=True):
        table = open_table(source, one)
        list(table.frames(table.names))


def advice(sources, options):
    with pytest.raises(TableError) as caught:
        read_all(sources, options)
    choices = re.findall("`(.*?)`", str(caught.value))
    assert choices
    return [choice.replace("VALUE", "x") for choice in choices]


@pytest.mark.parametrize("content", FAULTY, ids=range(len(FAULTY)))
def test_each_flag_that_an_error_shows_works_and_spares_the_other_table(saved, content):
    paths = [str(saved(PLAIN)), str(saved(content))]
    for choice in advice(paths, from_flags(paths)):
        options = from_flags([*paths, *shlex.split(choice)])
        read_all(paths, options)
        assert stored_options.to_json(options[0]) == {}


@pytest.mark.parametrize("content", FAULTY, ids=range(len(FAULTY)))
@pytest.mark.parametrize("beside_a_frame", [False, True])
def test_each_argument_that_an_error_shows_works_and_keeps_the_other_options(saved, content, beside_a_frame):
    sources = [pl.DataFrame({"n": [1]}) if beside_a_frame else saved(PLAIN), saved(content)]
    for choice in advice(sources, per_table.for_sites(ReadOptions(gaps=[-9]), sources)):
        options = per_table.for_sites(eval(choice.removeprefix("read=")), sources)
        read_all(sources, options)
        assert stored_options.to_json(options[0]) == {"gaps": ["-9"]}


def test_a_flag_for_all_that_misfits_one_table_is_overridden_for_it(saved):
    paths = [str(saved("n,v\n1,01/02/2020\n")), str(saved("n,v\n1,02/13/2020\n"))]
    words = [*paths, "--day-first"]
    choice = advice(paths, from_flags(words))[0]
    assert choice.endswith("--month-first")
    read_all(paths, from_flags([*words, *shlex.split(choice)]))


def test_flags_before_any_for_are_for_all():
    words = "a b c --day-first --text t --for ./b --month-first --text u --for c --gap -999"
    assert [stored_options.to_json(options) for options in from_flags(words.split())] == [
        {"day_first": True, "text": ["t"]},
        {"day_first": False, "text": ["t", "u"]},
        {"day_first": True, "text": ["t"], "gaps": ["-999"]},
    ]


def test_options_for_all_tables_keep_the_identity_of_a_stored_run():
    options = ReadOptions(day_first=True)
    assert per_table.identity(None, "ab") is None
    assert per_table.identity(from_flags(["a", "b"]), "ab") == {}
    assert per_table.identity(options, "ab") == {"day_first": True}
    assert per_table.identity(from_flags(["a", "b", "--day-first"]), "ab") == {"day_first": True}
    assert per_table.identity({"b": options}, "ab") == [{}, {"day_first": True}]


@pytest.mark.parametrize("read", [[ReadOptions()], {"c": ReadOptions()}, {"a": "cp1252"}, "cp1252"])
def test_options_that_fit_no_table_are_refused(read):
    with pytest.raises(TableError):
        per_table.for_sites(read, ["a", "b"])
