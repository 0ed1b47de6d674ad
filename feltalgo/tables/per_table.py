"""Reading options for each table of a local run, and advice that concerns one table alone."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from feltalgo.errors import TableError, quoted
from feltalgo.tables import stored_options
from feltalgo.tables.options import STORED_KEYS, ReadOptions

Read = ReadOptions | Sequence[ReadOptions | None] | Mapping[Any, ReadOptions] | None
"""One set of options for all tables, a list with one for each, or a mapping from some tables' paths."""


@dataclass(frozen=True)
class Flag:
    """A flag of the command line, and the stored key of the option that it sets."""

    key: str
    help: str
    values: tuple[str, ...] = ()  # What follows it. With nothing, it sets the option to `constant`.
    constant: bool = True
    is_number: bool = False
    repeats: bool = False


FLAGS = {
    "--header": Flag("header", "the first row holds column names"),
    "--no-header": Flag("header", "the first row is data", constant=False),
    "--skip-lines": Flag("skip_lines", "the table starts after N lines", ("N",), is_number=True),
    "--separator": Flag("separator", "between cells: one character, or 'tab'", ("CHARACTER",)),
    "--encoding": Flag("encoding", "of the text, such as cp1252 (default: UTF-8)", ("NAME",)),
    "--decimal": Flag("decimal", "the decimal mark: '.' or ','", ("MARK",)),
    "--day-first": Flag("day_first", "01/02/2024 is in February"),
    "--month-first": Flag("day_first", "01/02/2024 is in January", constant=False),
    "--latest-year": Flag("latest_year", "no two-digit year means a later one", ("YEAR",), is_number=True),
    "--sheet": Flag("sheet", "the sheet of a workbook", ("NAME",)),
    "--text": Flag("text", "read this column as text", ("COLUMN",), repeats=True),
    "--number": Flag("numbers", "read this column as numbers, 007 too", ("COLUMN",), repeats=True),
    "--gap": Flag("gaps", "this value, such as -999, is a gap", ("VALUE",), repeats=True),
    "--gap-in": Flag("gaps_in", "the same, in one column", ("COLUMN", "VALUE"), repeats=True),
    "--not-gap": Flag("not_gaps", "in text, this word, such as NA, is no gap", ("WORD",), repeats=True),
    "--not-gap-in": Flag("not_gaps_in", "the same, in one column", ("COLUMN", "WORD"), repeats=True),
    "--skip-footer": Flag(
        "skip_footer", "leave out the last N rows that are not blank", ("N",), is_number=True
    ),
    "--drop-line": Flag("drop_lines", "leave out the row on line N", ("N",), is_number=True, repeats=True),
    "--skip-repeated-headers": Flag("skip_repeated_headers", "leave out rows that repeat the header"),
    "--keep-rows": Flag("keep_rows", "rows that look like totals or notes are data"),
}


def with_flag(document: Mapping[str, Any], name: str, values: Sequence[Any]) -> dict[str, Any]:
    """Stored options, after one more flag and its values."""
    flag = FLAGS[name]
    held = document.get(flag.key)
    value: Any
    if not flag.values:
        value = flag.constant
    elif len(flag.values) == 2:
        column, cell = values
        by_column = held or {}
        value = {**by_column, column: [*by_column.get(column, ()), cell]}
    elif flag.repeats:
        value = [*(held or ()), values[0]]
    elif name == "--separator" and values[0] in ("tab", r"\t"):
        value = "\t"
    else:
        value = values[0]
    return {**document, flag.key: value}


@dataclass(frozen=True, kw_only=True)
class CommandOptions(ReadOptions):
    """A table's options as a command took them. `table` is its name, if the command has other tables too."""

    table: str | None = None
    is_local = True

    def advice(self, *choices: str) -> str:
        if self.table is None:
            return super().advice(*choices)
        scoped = [f"`--for {shlex.quote(self.table)} {flags}`" for flags in choices]
        return f"add {' or '.join(scoped)} at the end of this command."


@dataclass(frozen=True, kw_only=True)
class _CallOptions(ReadOptions):
    """The options of table number `site` in a call from Python, beside the paths and options of all."""

    site: int
    paths: list[str | None] = field(hash=False)
    documents: list[dict[str, Any]] = field(hash=False)
    is_local = True

    def advice(self, *choices: str) -> str:
        return f"pass {' or '.join(f'`read={self._argument(flags)}`' for flags in choices)}."

    def _argument(self, flags: str) -> str:
        """The whole of `read=` with `flags` added for this table, so that nothing given so far is lost."""
        documents = list(self.documents)
        words = shlex.split(flags)
        while words:
            name, joined, value = words.pop(0).partition("=")
            values: list[Any] = [value] if joined else [words.pop(0) for _ in FLAGS[name].values]
            if FLAGS[name].is_number and values[0].isdecimal():
                values = [int(values[0])]
            documents[self.site] = with_flag(documents[self.site], name, values)
        if len(documents) == 1:
            return _as_python(documents[0])
        if None in self.paths:
            return f"[{', '.join(_as_python(one) if one else 'None' for one in documents)}]"
        entries = [
            f"{path!r}: {_as_python(one)}" for path, one in zip(self.paths, documents, strict=True) if one
        ]
        return "{" + ", ".join(entries) + "}"


def _as_python(document: Mapping[str, Any]) -> str:
    return f"ReadOptions({', '.join(f'{STORED_KEYS[key]}={value!r}' for key, value in document.items())})"


def for_sites(read: Read, sources: Sequence[Any]) -> list[ReadOptions]:
    """The options with which to open each of `sources`. Their errors say how to change that table's alone."""
    given = _one_for_each(read, sources)
    paths = [_path(source) for source in sources]
    documents = [stored_options.to_json(options) for options in given]
    found: list[ReadOptions] = []
    for site, options in enumerate(given):
        if isinstance(options, CommandOptions):
            found.append(options)
        else:
            fields = {name: getattr(options, name) for name in STORED_KEYS.values()}
            found.append(_CallOptions(**fields, site=site, paths=paths, documents=documents))
    return found


def identity(read: Read, sources: Sequence[Any]) -> Any:
    """What a run's folder keeps of `read`. It is empty or None if no table has an option."""
    if read is None:
        return None
    documents = [stored_options.to_json(options) for options in _one_for_each(read, sources)]
    return documents[0] if all(one == documents[0] for one in documents) else documents


def sites_at(path: Any, sources: Sequence[Any]) -> list[int]:
    """Which of `sources` are the file at `path`, however the two are spelled."""
    wanted = _path(path)
    sites = []
    for site, source in enumerate(map(_path, sources)):
        if wanted is not None and source is not None and os.path.realpath(source) == os.path.realpath(wanted):
            sites.append(site)
    if not sites:
        raise TableError(
            f"Reading options are given for {quoted(wanted or path)}, which is none of the tables. "
            "Name a table by its path, as among the sites."
        )
    return sites


def _one_for_each(read: Read, sources: Sequence[Any]) -> list[ReadOptions]:
    given: list[Any]
    if isinstance(read, Mapping):
        given = [None] * len(sources)
        for path, options in read.items():
            for site in sites_at(path, sources):
                given[site] = options
    elif isinstance(read, list | tuple):
        given = list(read)
    else:
        given = [read] * len(sources)
    if len(given) != len(sources) or not all(isinstance(one, ReadOptions | None) for one in given):
        raise TableError(
            f"read= must be a ReadOptions, a list of {len(sources)} (one for each site, or None), or a mapping "
            "from paths to ReadOptions."
        )
    return [options or ReadOptions() for options in given]


def _path(source: Any) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None
