"""The flags with which a table's owner says how it is read."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields

from feltalgo.tables.options import ReadOptions


def configure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading tables", "Needed only where a table is ambiguous.")
    add = group.add_argument
    add("--header", action="store_const", const=True, help="the first row holds column names")
    add("--no-header", action="store_const", const=False, dest="header", help="the first row is data")
    add("--skip-lines", type=int, metavar="N", help="the table starts after N lines")
    add("--separator", metavar="CHARACTER", help="between cells: one character, or 'tab'")
    add("--encoding", metavar="NAME", help="of the text, such as cp1252 or utf-16 (default: UTF-8)")
    add("--decimal", metavar="MARK", help="the decimal mark: '.' or ','")
    add("--day-first", action="store_const", const=True, help="01/02/2024 is in February")
    add("--month-first", action="store_const", const=False, dest="day_first", help="01/02/2024 is in January")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    # One name a flag, so that it cannot swallow the tables that follow it.
    add("--text", action="append", metavar="COLUMN", help="read this column as text; repeat for more")


def options(args: Namespace) -> ReadOptions:
    given = {field.name: getattr(args, field.name) for field in fields(ReadOptions)}
    if given["separator"] in ("tab", r"\t"):
        given["separator"] = "\t"
    return ReadOptions.from_json({name: value for name, value in given.items() if value is not None})
