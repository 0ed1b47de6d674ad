"""Which of a table's columns a job uses, and in which roles."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

from feltalgo.errors import JobError, TableError, quoted
from feltalgo.jobs.job import Job, Position
from feltalgo.rows.labels import words_of
from feltalgo.rows.schema import MAX_COLUMNS, Schema, find_columns
from feltalgo.site.policy import Policy
from feltalgo.tables import Table, column_key


@dataclass(frozen=True)
class Selection:
    """The columns of a job, as this table spells them, and which of its rows."""

    features: Sequence[str]
    roles: dict[str, str]
    """The column that is the "target", "weight", "offset", "time" or "group"."""
    categories: frozenset[str]
    """Those that are taken as labels."""
    rows: Literal["all", "training", "held_out"] = "all"
    schema: Schema | None = None
    """The shared schema, once there is one."""

    @property
    def target(self) -> str | None:
        return self.roles.get("target")

    @property
    def names(self) -> list[str]:
        return [*self.features, *self.roles.values()]

    def words(self, job: Job) -> dict[str, list[str]]:
        """For each category, the texts that the model or else the job names as its levels."""
        target = column_key(self.target or "")
        levels, same = {**job.categories, target: job.classes}, job.same_levels
        if schema := self.schema:
            levels = {column_key(one.name): one.levels for one in schema.columns} | {target: schema.classes}
            same = {column_key(one.name): one.same for one in schema.columns} | {target: schema.same_classes}
        keys = {name: column_key(name) for name in self.categories}
        return {name: words_of(levels.get(key, ()), same.get(key, ())) for name, key in keys.items()}


def from_job(table: Table, job: Job, policy: Policy, unshared: Set[str]) -> tuple[Selection, list[str]]:
    """The selection of a first round, and its features together with the `unshared` ones that it does without."""
    task = job.model.task
    target = None
    if job.target is not None or task != "features":
        target = _find(-1 if job.target is None else job.target, table)
    roles = _roles(table, job)
    header: list[str] = []
    if task != "target" and job.features:
        header = [_find(column, table) for column in job.features]
    elif task != "target":
        header = [
            name for name in table.names if name not in (target, *roles.values()) and policy.offers(name)
        ]
    # A column to exclude may be at only some sites. The analyst checks that it is at one.
    unwanted = {column_key(name if isinstance(name, str) else _find(name, table)) for name in job.exclude}
    header = [name for name in header if column_key(name) not in unwanted]
    if len(header) > MAX_COLUMNS or (not header and task != "target"):
        raise TableError(
            f'The job needs 1 to {MAX_COLUMNS:,} features, not {len(header):,}. List its "features".'
        )
    if target is not None and task != "features":
        roles = {"target": target} | roles
    keys = set(map(column_key, header))
    labelled = keys | {column_key(target)} if target and task == "classification" else keys
    if unknown := sorted({*job.categories, *job.fill} - keys | job.same_levels.keys() - labelled):
        raise JobError(
            f'"categories", "same_levels" or "fill" names {quoted(unknown[0])}, which is no feature here. '
            "Correct the job."
        )
    features = [name for name in header if job.features or column_key(name) not in unshared]
    for name in (*features, *roles.values()):  # Before a message about its kind can tell anything of it.
        policy.check_column(name)
    declared = {*job.categories, *job.same_levels}
    categories = {name for name in features if column_key(name) in declared or table.kind(name) == "text"}
    return _completed(table, job, Selection(features, roles, frozenset(categories))), header


def from_schema(table: Table, job: Job, policy: Policy, schema: Schema) -> Selection:
    features = find_columns(schema.names, table.names)
    roles = _roles(table, job)
    if schema.target is not None:
        roles = {"target": find_columns([schema.target], table.names)[0]} | roles
    for name in (*features, *roles.values()):
        policy.check_column(name)
    categories = set()
    for name, column in zip(features, schema.columns, strict=True):
        if column.kind == "category":
            categories.add(name)
        elif table.kind(name) != "empty" and (table.kind(name) == "date") != (column.kind == "date"):
            raise TableError(
                f"Column {quoted(name)} is not a {column.kind} here, as the model has it. Save it so."
            )
    return _completed(table, job, Selection(features, roles, frozenset(categories), schema=schema))


def _completed(table: Table, job: Job, selection: Selection) -> Selection:
    """With the roles that hold labels among its categories, and without the hold-out if the job keeps one."""
    labelled = ("group", "target") if job.model.task == "classification" else ("group",)
    categories = selection.categories | {name for role, name in selection.roles.items() if role in labelled}
    if len(set(selection.names)) < len(selection.names):
        raise TableError("A column is used twice, or as both feature and target. Name each column once.")
    is_version_1 = selection.schema is not None and selection.schema.version == 1
    for name in selection.names:
        if name not in categories and table.kind(name) == "text" and not is_version_1:
            raise table.not_numbers(name)
    return replace(selection, categories=categories, rows="training" if job.evaluate else "all")


def _roles(table: Table, job: Job) -> dict[str, str]:
    return {role: _find(name, table) for role, name in job.roles.items()}


def _find(column: str | int, table: Table) -> str:
    if isinstance(column, str):
        return find_columns([column], table.names)[0]
    names = table.names_by_position
    found = set(find_columns([names[column]], table.names)) if -len(names) <= column < len(names) else set()
    if not isinstance(column, Position):
        found |= {str(column)} & set(table.names)  # Such as a year.
    if len(found) > 1:
        raise TableError(
            f"{column} is one column's position and another's name. Write name:{column} or position:{column} "
            f'on the command line; in a job, "{column}" or {{"position": {column}}}.'
        )
    if found:
        return found.pop()
    raise TableError(
        f"The table has no column {column}: its {len(names)} columns count from 0, or back from -1. "
        "Correct the job."
    )
