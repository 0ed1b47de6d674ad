"""The profile: what the sites must agree on before they can add anything else, and a site's own schema until then.

Each column is a part of its own, so the sum keeps just the columns that every site has. The names of categories
and classes go to the analyst one by one, tied to no site.
"""

import json
from collections.abc import Sequence

import numpy as np

from feltalgo.errors import TableError, quoted
from feltalgo.jobs.job import Job
from feltalgo.queries.base import Query
from feltalgo.rows.labels import (
    POOLED_FLOOR,
    Aliases,
    Label,
    Lookup,
    is_class_list,
    no_classes,
    ordered,
    renamed,
)
from feltalgo.rows.schema import KINDS, Column, Schema, unfilled
from feltalgo.site.view import View
from feltalgo.sums.histograms import power_of_two
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments
from feltalgo.tables import column_key


def column_part(view: View, column: int) -> tuple[Sums, list[str]]:
    """A column's kind, gaps and moments, and its levels as names."""
    kind = _kind(view, column)
    levels = [level for level in view.level_counts(column) if level is not None] if kind == "category" else []
    sums = {
        "kinds": [kind == one for one in KINDS],
        "gaps": view.census().gaps[view.places[column]],
        # The moments of a category's codes would tell how its levels are ordered in the table.
        "values": Moments.empty(1, diagonal=True) if kind == "category" else view.present(column),
        "case_matters": _has_twin_spellings(levels),
    }
    return sums, [json.dumps(level, ensure_ascii=False) for level in levels]


def counted_levels(view: View, column: int) -> list[str]:
    """Each level as a name with its count, up to the pooled floor, so that the analyst can keep that floor."""
    counts = view.level_counts(column).items()
    return [
        json.dumps([level, min(n, POOLED_FLOOR)], ensure_ascii=False)
        for level, n in counts
        if level is not None
    ]


def bulk_part(view: View, column: int) -> Sums:
    """For a Summary's grid: roughly where most of a number's values lie.

    The middle is weighted by 1 / spread, so that a site whose own values are mostly wild hardly counts.
    """
    values = view.census().sampled(view.places[column])
    if len(values) < 2 * view.min_count:
        return {"bulk": [0, 0, 0]}
    # A code for a gap is the lowest or highest value, and may fill most of the column.
    inner = values[(values > values[0]) & (values < values[-1])]
    inner = inner if len(inner) >= view.min_count else values
    middle = inner[len(inner) // 2]
    distances = np.sort(np.abs(values[values != middle] - middle))
    if len(distances) < view.min_count:
        return {"bulk": [0, 0, 0]}
    nearest = min(max(len(inner) // 4, view.min_count - 1), len(distances) - 1)
    spread = power_of_two(max(distances[nearest], abs(middle) * 2.0**-52, 2.0**-100))
    return {"bulk": [1, 1 / spread, np.rint(middle / spread)]}


def own_schema(view: View, job: Job) -> Schema:
    """What the job declares, and for the rest the levels that this site has."""
    columns = []
    for i, key in enumerate(map(column_key, view.selection.features)):
        if _kind(view, i) == "category":
            same = job.same_levels.get(key, ())
            columns.append(
                Column(key, "category", job.categories.get(key) or _levels(view, i, same), same=same)
            )
        else:
            columns.append(
                Column(key, "date" if _kind(view, i) == "date" else "number", fill=job.fill.get(key))
            )
    target = view.selection.target and column_key(view.selection.target)
    if job.model.task != "classification":
        schema = Schema(tuple(columns), target, drop_first=job.drop_first)
    else:
        same = job.same_levels.get(target or "", ())
        classes = job.classes or _levels(view, view.roles["target"], same)
        if len(classes) > 1 and not is_class_list(classes):
            raise no_classes(view.selection.target)
        schema = Schema(tuple(columns), target, classes, job.drop_first, same_classes=same)
        schema.class_positions(list(view.level_counts(view.roles["target"])))
    for i, column in enumerate(columns):
        if column.kind == "category":
            # This refuses a level that the job leaves out.
            schema.level_positions(i, list(view.level_counts(i)))
    return schema


def obstacle(view: View, query: Query, schema: Schema) -> TableError | None:
    """Why this site cannot answer on its own schema, if it cannot. A profile round removes each of these."""
    if error := query.obstacle(schema):
        return error
    if query.job.model.task == "classification" and len(schema.classes) < 2:
        name = quoted(view.selection.target)
        return TableError(f'Column {name} has one class here. List all under "classes" in the job.')
    if query.job.model.task != "target" and not schema.n_features:
        return TableError("No column varies, so there is no feature to fit. Choose other columns.")
    for column, place in zip(schema.columns, view.places, strict=False):
        if column.kind != "category" and column.fill is None and view.census().gaps[place]:
            return unfilled(column.name)
    return None


def _kind(view: View, column: int) -> str:
    if view.selection.names[column] in view.selection.categories:
        return "category"
    kind = view.columns.kinds[view.places[column]]
    return "number" if kind == "boolean" else kind


def _levels(view: View, column: int, same: Aliases) -> tuple[Label, ...]:
    return ordered(renamed(list(view.level_counts(column)), same))


def _has_twin_spellings(levels: Sequence[Label]) -> bool:
    """Whether this site tells apart two levels that would otherwise be taken as one."""
    seen = Lookup((), among=levels)
    for position, level in enumerate(levels):
        if seen.find(level) >= 0:
            return True
        seen.add(level, position)
    return False
