"""Which columns a job uses at a site, and the schema that the site has before any is shared."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from feltalgo.errors import JobError, TableError, quoted
from feltalgo.jobs.policy import Policy
from feltalgo.jobs.site import Selection, Site
from feltalgo.learners.base import Learner
from feltalgo.learners.job import Position
from feltalgo.learners.profile import Profile, check_classes
from feltalgo.rows.schema import MAX_COLUMNS, Column, LacksLevel, Schema, find_columns
from feltalgo.tables import Table, column_key


def from_job(table: Table, learner: Learner, policy: Policy) -> Selection:
    job = learner.job
    named = job.target is not None or learner.task != "features"
    target = _find(-1 if job.target is None else job.target, table) if named else None
    # A column to exclude may be at only some sites. The analyst checks that it is at one.
    unwanted = {column_key(name if isinstance(name, str) else _find(name, table)) for name in job.exclude}
    if learner.task == "target":
        features = []
    elif job.features:
        features = [_find(column, table) for column in job.features]
    else:
        features = [name for name in table.names if name != target and policy.offers(name)]
    features = [name for name in features if column_key(name) not in unwanted]
    if len(features) > MAX_COLUMNS or (not features and learner.task != "target"):
        raise TableError(
            f'The job needs 1 to {MAX_COLUMNS:,} features, not {len(features):,}. List its "features".'
        )
    for name in sorted({*job.categories, *job.fill} - set(map(column_key, features))):
        raise JobError(
            f'"categories" or "fill" names {quoted(name)}, which is no feature here. Correct the job.'
        )
    target = None if learner.task == "features" else target
    for name in features:  # Before a message about its kind can tell anything of it.
        policy.check_column(name)
    categories = {
        name for name in features if column_key(name) in job.categories or table.kind(name) == "text"
    }
    if target is not None and learner.task == "classification":
        categories.add(target)
    return Selection(features, target, frozenset(categories)).for_training(job)


def from_schema(table: Table, schema: Schema, policy: Policy) -> Selection:
    features = find_columns(schema.names, table.names)
    target = None if schema.target is None else find_columns([schema.target], table.names)[0]
    categories = {target} if target is not None and schema.classes else set()
    for name, column in zip(features, schema.columns, strict=True):
        policy.check_column(name)
        if column.kind == "category":
            categories.add(name)
        elif table.kind(name) != "empty" and (table.kind(name) == "date") != (column.kind == "date"):
            raise TableError(
                f"Column {quoted(name)} is not a {column.kind} here, as the model has it. Save it so."
            )
    return Selection(features, target, frozenset(categories))


def own_schema(site: Site, learner: Learner, profile: Callable[[], Profile]) -> Schema:
    """What the job declares, and for the rest the levels of a profile, which is made only if needed."""
    profile = cache(profile)
    job, selection = learner.job, site.selection
    columns = []
    for name, kind in zip(selection.features, site.cells.kinds, strict=False):
        key = column_key(name)
        if name in selection.categories:
            columns.append(Column(key, "category", job.categories.get(key) or profile().levels(name)))
        else:
            columns.append(Column(key, "date" if kind == "date" else "number", fill=job.fill.get(key)))
    schema = Schema(
        tuple(columns), selection.target and column_key(selection.target), job.classes, learner.drop_first
    )
    if selection.features and not schema.n_features:
        raise LacksLevel("No column varies, so there is no feature to fit. Choose other columns.")
    if selection.target is None or selection.target not in selection.categories or job.classes:
        return schema
    classes = profile().levels(selection.target)
    if len(classes) == 1:
        raise LacksLevel(
            f'Column {quoted(selection.target)} has one class here. List all under "classes" in the job.'
        )
    check_classes(classes, selection.target)
    return replace(schema, classes=classes)


def _find(column: str | int, table: Table) -> str:
    if isinstance(column, str):
        return find_columns([column], table.names)[0]
    found = {table.names[column]} if -len(table.names) <= column < len(table.names) else set()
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
        f"The table has no column {column}: its {len(table.names)} columns count from 0, or back from -1. "
        "Correct the job."
    )
