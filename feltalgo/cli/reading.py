"""The flags with which a table's owner says how it is read."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from feltalgo.tables import per_table, stored_options
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.per_table import CommandOptions


class _InOrder(Action):
    """Keeps the flags in the order given, since each belongs to the --for before it."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None
    ) -> None:
        namespace.reading = [*namespace.reading, (self.option_strings[0], values)]


def configure(parser: ArgumentParser, *, several_tables: bool = False) -> None:
    group = parser.add_argument_group("reading tables", "Needed only where a table is ambiguous.")
    shared: dict[str, Any] = {"action": _InOrder, "dest": "reading", "default": []}
    if several_tables:
        purpose = "the reading flags after this are for TABLE alone; those before any --for are for all"
        group.add_argument("--for", nargs=1, metavar="TABLE", help=purpose, **shared)
    for name, flag in per_table.FLAGS.items():
        # A flag takes a fixed number of values, so that it cannot swallow the tables that follow it.
        group.add_argument(
            name,
            nargs=len(flag.values),
            metavar=flag.values or None,
            type=int if flag.is_number else str,
            help=f"{flag.help}; repeat for more" if flag.repeats else flag.help,
            **shared,
        )


def options(args: Namespace) -> ReadOptions:
    """For a command with one table."""
    document: dict[str, Any] = {}
    for name, values in args.reading:
        document = per_table.with_flag(document, name, values)
    return stored_options.from_json(document, CommandOptions)


def options_for_each(args: Namespace, tables: Sequence[str]) -> list[ReadOptions]:
    """For a command with `several_tables`. A table's own flag overrides one for all, or adds to its list."""
    documents: list[dict[str, Any]] = [{} for _ in tables]
    sites = list(range(len(tables)))
    for name, values in args.reading:
        if name == "--for":
            sites = per_table.sites_at(values[0], tables)
        else:
            for site in sites:
                documents[site] = per_table.with_flag(documents[site], name, values)
    found = [stored_options.from_json(document, CommandOptions) for document in documents]
    if len(tables) == 1:
        return list(found)
    return [replace(one, table=table) for one, table in zip(found, tables, strict=True)]
