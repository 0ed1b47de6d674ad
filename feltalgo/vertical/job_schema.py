"""The schema of one job over the joint moments.

The sites send every level that their floors leave. So "categories", "classes" and "same_levels", and the pooled
floor, are applied here, and no choice of the analyst's touches a row.
"""

from dataclasses import replace

import numpy as np

from feltalgo.analyst import levels
from feltalgo.analyst.profile import only_one_class, rare_levels_note, unused_levels_note
from feltalgo.errors import JobError, TableError, listed, quoted
from feltalgo.jobs.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import POOLED_FLOOR, Aliases, Label, Lookup, is_class_list, no_classes
from feltalgo.rows.schema import Column, Schema
from feltalgo.tables.names import column_key
from feltalgo.vertical.joint import Joint
from feltalgo.vertical.planning import check_named_columns, chosen_features


def schema_for(joint: Joint, job: Job) -> tuple[Schema, list[str]]:
    """The schema, and notes on the levels that it leaves out."""
    names = chosen_features(job, joint.schema.names, "The joint moments have no", joint.origin.excluded)
    check_named_columns(job, names, joint.schema.target)
    _check_complete(joint, job, names)
    columns, with_rare_levels, with_unused_levels = [], [], []
    for name in names:
        column = _column(joint, job, name)
        if rare := _rare_levels(joint, job, column):
            with_rare_levels.append(column.name)
        if unused := _unused_levels(joint, job, column):
            with_unused_levels.append(column.name)
        kept = tuple(level for level in column.levels if level not in rare | unused)
        columns.append(replace(column, levels=kept))
    schema = replace(
        joint.schema,
        columns=tuple(columns),
        drop_first=job.drop_first,
        others=bool(with_rare_levels) or joint.origin.lacks_rare_classes,
    )
    if not schema.n_features:
        raise TableError("No column varies, so there is no feature to fit. Choose other columns.")
    if job.model.task == "features":
        schema = replace(schema, target=None, classes=())
    elif job.model.task == "classification":
        schema = replace(schema, classes=_classes(joint, job), same_classes=_same_classes(joint, job))
    notes = [rare_levels_note(with_rare_levels)] if with_rare_levels else []
    if with_unused_levels:
        notes.append(unused_levels_note(with_unused_levels, drop_first=job.drop_first))
    return schema, notes


def rare_classes(joint: Joint, job: Job) -> list[Label]:
    """The classes under the pooled floor, as their site spells them. Those that the job lists are exempt."""
    held, same = joint.schema.classes, _same_classes(joint, job)
    if job.classes or joint.schema.version == 1:
        return []
    classes = _distinct(held, same)
    rare = _under_the_floor(classes, same, held, joint.counts(joint.schema.n_features, len(held)))
    if len(rare) > len(classes) / 2 + 1:
        raise no_classes(joint.schema.target)
    if held and len(classes) - len(rare) < 2:
        raise only_one_class(joint.schema.target, has_floors=False)
    lookup = Lookup(classes, same)
    return [label for label in held if classes[lookup.find(label)] in rare]


def _classes(joint: Joint, job: Job) -> tuple[Label, ...]:
    target, held, same = joint.schema.target, joint.schema.classes, _same_classes(joint, job)
    if rare_classes(joint, job):
        raise JobError(
            f"A class of {quoted(target)} has fewer than {POOLED_FLOOR} matched rows, and they cannot be taken out of "
            'the sums. To keep it, list the "classes" in the job; or have its owner remove those rows.'
        )
    classes = _distinct(held, same)
    if job.classes:
        positions = Schema((), target, job.classes, same_classes=same).class_positions(held)
        classes = tuple(job.classes[k] for k in np.unique(positions))
        if joint.origin.lacks_rare_classes and len(classes) < len(job.classes):
            raise JobError(
                "These joint moments are without the rows of a rare class. Run the job on the sites."
            )
    if not is_class_list(classes):
        raise only_one_class(target, has_floors=False)
    return classes


def _same_classes(joint: Joint, job: Job) -> Aliases:
    return job.same_levels.get(column_key(joint.schema.target or ""), ())


def _column(joint: Joint, job: Job, name: str) -> Column:
    (own, start), key = joint.place_of(name), column_key(name)
    if own.kind == "category":
        same = job.same_levels.get(key, ())
        column = replace(own, levels=job.categories.get(key) or _distinct(own.levels, same), same=same)
        Schema((column,)).level_positions(0, own.levels)  # This refuses a level that the job leaves out.
        return column
    if key in job.categories or key in job.same_levels:
        raise JobError(
            f'"categories" or "same_levels" names {quoted(name)}, but a vertical job takes only text as a category. '
            "Have its table read with --text for that column, and run the job on the sites."
        )
    if not job.scale:
        return own
    spread = np.sqrt(joint.overall.squares[start] / joint.overall.count)
    return replace(own, centre=float(joint.overall.mean[start]), spread=float(spread) or 1.0)


def _rare_levels(joint: Joint, job: Job, column: Column) -> set[Label]:
    # Version 1 was made under the sites' floors, and gives the models that it always gave.
    if job.categories.get(column_key(column.name)) or joint.schema.version == 1:
        return set()
    own, start = joint.place_of(column.name)
    return _under_the_floor(column.levels, column.same, own.levels, joint.counts(start, len(own.levels)))


def _unused_levels(joint: Joint, job: Job, column: Column) -> set[Label]:
    """A declared level that no row has can be no reference, and leaves a fit without standard errors."""
    if not (job.drop_first or job.inference):
        return set()
    own, _ = joint.place_of(column.name)
    held = set(map(Lookup(column.levels, column.same).find, own.levels))
    return {level for k, level in enumerate(column.levels) if k not in held}


def _under_the_floor(
    merged: tuple[Label, ...], same: Aliases, held: tuple[Label, ...], counts: Floats
) -> set[Label]:
    """Which of the `merged` levels are rare, where the levels `held` have these `counts`. A gap names nothing."""
    positions = np.array(list(map(Lookup(merged, same).find, held)), np.int64)
    totals = np.bincount(positions, counts, len(merged))
    return {level for level, n in zip(merged, totals, strict=True) if level is not None and n < POOLED_FLOOR}


def _distinct(held: tuple[Label, ...], same: Aliases) -> tuple[Label, ...]:
    """The levels that are left once the job's `same` ones are one."""
    if not same:
        return held
    named = [label for label in held if label is not None]
    merged = levels.merged(named, same, 2, case_matters=True)
    return (*merged, None) if None in held else merged


def _check_complete(joint: Joint, job: Job, names: list[str]) -> None:
    """Rows cannot be taken out of a sum, so a job that wants complete rows needs a sum of none but those."""
    notes = joint.origin.notes
    if notes is not None and job.drops_gaps:
        with_gaps = set(map(column_key, notes.gaps))
        where = listed(name for name in names if column_key(name) in with_gaps)
    elif notes is None and job.gaps == "drop":
        has_gaps = joint.schema.gaps or any(None in joint.place_of(name)[0].levels for name in names)
        where = "some columns" if has_gaps else ""
    else:
        return
    if where:
        option = '"gaps": "drop"' if job.gaps else '"inference"'
        raise JobError(
            f"{option} takes complete rows, but these rows have gaps in {where}. Run the job on the sites, where any "
            'policy must list those columns under --complete. Or "exclude" them, or set "gaps": "fill".'
        )
