"""The sum of the sites' profiles, and the shared schema that follows from it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from feltalgo.analyst import levels
from feltalgo.documents import BOOLEAN, NULL, TEXT, Document, list_of
from feltalgo.errors import JobError, TableError, listed, quoted
from feltalgo.jobs.job import Job
from feltalgo.protocol.global_model import Summed, Unmasked
from feltalgo.queries.base import Request
from feltalgo.rows.cells import no_category
from feltalgo.rows.labels import (
    MAX_LEVELS,
    POOLED_FLOOR,
    Label,
    answers_among,
    is_class_list,
    no_classes,
)
from feltalgo.rows.schema import KINDS, Column, Schema
from feltalgo.sums.moments import Moments
from feltalgo.sums.reading import from_ring
from feltalgo.tables.names import column_key

TRUSTED = "The job would work at the trusted level: a policy with --weights and no floors."


def parts_of(summed: Unmasked, kind: str) -> list[Summed]:
    return [part for part in summed.parts if part.legend.values.get("part") == kind]


@dataclass(frozen=True)
class _Holdings:
    """The levels that were learnt for a column, and how many sites hold each."""

    levels: tuple[Label, ...]
    n_holders: list[int]
    n_as_category: int
    n_as_number: int
    """How many sites read the column as each kind, whether or not they have a row that the job can use."""


class PooledProfile:
    """What a first round says. `own` is the schema that all sites had by themselves, if they did."""

    def __init__(self, summed: Unmasked, job: Job, own: Schema | None = None) -> None:
        self._job, self._contexts = job, summed.contexts
        self._columns, self._counted, self._bulks = (
            {part.legend.get("column", TEXT): part for part in parts_of(summed, kind)}
            for kind in ("column", "levels", "bulk")
        )
        self._version = 2 if all("version" in context.values for context in summed.contexts) else 1
        self._notes_parts = parts_of(summed, "notes")
        self._check_excluded()
        self.with_rare_levels: list[str] = []
        self.has_rare_classes = False
        self.with_unused_levels: list[str] = []
        """The columns of which a declared level is left out, since no row has it."""
        self.has_new_reference = False
        """Whether one of those levels was to be the reference."""
        self._holdings: dict[str, _Holdings] = {}
        self._spelt_twice: list[str] = []
        self.schema = self._schema(own)
        """With the columns spelt and ordered as at the first site, and no level under the pooled floor."""
        seen = {
            column_key(name): name for one in summed.contexts for name in one.get("header", list_of(TEXT), ())
        }
        self.left_out = sorted(seen[key] for key in seen.keys() - set(map(column_key, self.schema.names)))
        """The columns that only some sites have."""

    def notes(self, n_sites_with_values: Mapping[str, int]) -> list[str]:
        """`n_sites_with_values` is by column, for those of which it is known."""
        notes = []
        if self.left_out:
            notes.append(f"Not every site has {listed(self.left_out)}, so the model does without.")
        if self.with_rare_levels:
            notes.append(rare_levels_note(self.with_rare_levels))
        if self.with_unused_levels:
            notes.append(unused_levels_note(self.with_unused_levels, drop_first=self.schema.drop_first))
        if self.has_rare_classes:
            notes.append(rare_class_note(self.schema.target))
        remedy = (
            'If some are one level, say so with --same-level COLUMN LEVEL AS, or "same_levels" in the job.'
        )
        if disagreeing := self._disagreeing(n_sites_with_values):
            notes.append(
                f"The sites share no level of {listed(disagreeing)}, or seem to spell one differently. {remedy}"
            )
        if self._spelt_twice:
            notes.append(
                f"A site has levels of {listed(self._spelt_twice)} that differ only in spelling. {remedy}"
            )
        return notes

    def classes_differ(self) -> bool:
        part = self._columns.get(column_key(self.schema.target or ""))
        return part is not None and len(part.names) < len(self._contexts) * len(self.schema.classes)

    def bulks(self) -> Request | None:
        """For a Summary: the middle and spread of the bulk of each column whose spread a few huge cells decide."""
        found = {}
        for column in self.schema.columns:
            if part := self._bulks.get(column_key(column.name)):
                n_sites, weight, weighted_middle = from_ring(part)["bulk"]
                middle, spread = (weighted_middle / weight, n_sites / weight) if weight > 0 else (0.0, 1.0)
                if column.spread > 2**26:  # Beyond this, the usual grid would not keep 0 and 1 apart.
                    spread = min(spread, 1.0)
                if column.spread > 32 * spread:
                    found[column.name] = [middle, spread]
        return Request(found) if found else None

    def _disagreeing(self, n_sites_with_values: Mapping[str, int]) -> list[str]:
        """The columns whose levels the sites seem to spell differently."""
        names = []
        for name, held in self._holdings.items():
            n_sites = held.n_as_category
            if name in n_sites_with_values:
                n_sites = min(n_sites, n_sites_with_values[name] - held.n_as_number)
            are_classes = name == self.schema.target
            if levels.may_be_spelt_twice(held.levels, held.n_holders, n_sites, are_classes=are_classes):
                names.append(name)
        return names

    def _check_excluded(self) -> None:
        found = {key for context in self._contexts for key in context.get("excluded", list_of(TEXT))}
        for name in self._job.exclude:
            if isinstance(name, str) and column_key(name) not in found:
                raise JobError(f'"exclude" names {quoted(name)}, which no site has. Correct the job.')

    def _schema(self, own: Schema | None) -> Schema:
        job, first = self._job, _first_site(self._contexts)
        header, target = first.get("header", list_of(TEXT)), first.get("target", TEXT | NULL)
        owns = {column.name: column for column in own.columns} if own else {}
        columns, has_gaps = [], False
        for name in header:
            key = column_key(name)
            if key in self._columns:
                column, n_gaps = self._column(name, owns.get(key))
                has_gaps |= n_gaps > 0 and column.kind != "category"
            elif key in owns:
                column = replace(owns[key], name=name)
                has_gaps |= column.fill is not None
            else:
                continue
            if column.kind == "category":
                is_declared = bool(job.categories.get(key))
                column = self._without_unused_levels(column) if is_declared else self._above_floor(column)
            columns.append(column)
        if not columns and job.model.task != "target":
            raise TableError("The sites have no feature in common. Give their columns the same names.")
        is_classifier = job.model.task == "classification" and target is not None
        has_scaled_target = job.scale and job.model.task == "regression" and target is not None
        schema = Schema(
            tuple(columns),
            target,
            self._classes(target, own) if is_classifier else (),
            job.drop_first,
            bool(has_gaps),
            first.get("named", BOOLEAN),
            _scaling(from_ring(self._columns[column_key(target)])["values"]) if has_scaled_target else None,
            job.same_levels.get(column_key(target), ()) if is_classifier else (),
            bool(self.with_rare_levels) or self.has_rare_classes,
            self._version,
        )
        if columns and not schema.n_features:
            raise TableError("No column varies, so there is no feature to fit. Choose other columns.")
        return schema

    def _column(self, name: str, own: Column | None) -> tuple[Column, float]:
        """A column of the schema, and how many gaps it has."""
        key = column_key(name)
        sums = from_ring(self._columns[key])
        kinds = [kind for kind, n_sites in zip(KINDS, sums["kinds"], strict=True) if n_sites] or ["number"]
        answers = self._as_answers(key, sums["values"]) if kinds == ["number", "category"] else []
        if len(kinds) > 1 and not answers:
            if set(levels.labels_in(self._columns[key].names)) == {"None"}:
                raise TableError(
                    f"Column {quoted(name)} is a {kinds[0]} at some sites, and holds only the word None at others. "
                    f"If that stands for a gap, their owners give --gap-in {quoted(name)} None, or --gap None for "
                    "all columns."
                )
            raise TableError(
                f"Column {quoted(name)} is a {kinds[0]} at some sites and a {kinds[1]} at others. Save it alike, "
                f'or list it under "exclude". If its numbers are codes, have it read with --text {quoted(name)}, or '
                'list it under "categories" with null for its levels; "same_levels" can then say which are the same.'
            )
        if "category" in kinds:
            found = self._job.categories.get(key) or self._levels(name, answers)
            if sums["gaps"] and not self._job.categories.get(key):
                found = (*found, None)
            same = self._job.same_levels.get(key, ())
            return Column(name, "category", own.levels if own else found, same=same), sums["gaps"]
        fill = self._job.fill.get(key, float(sums["values"].mean[0]))
        column = Column(name, kinds[0], fill=fill)
        if self._job.scale:
            centre, spread = _scaling(
                sums["values"] + Moments(sums["gaps"], np.array([fill]), np.zeros(1), np.zeros(1))
            )
            column = replace(column, centre=centre, spread=spread)
        return column, sums["gaps"]

    def _as_answers(self, key: str, numbers: Moments) -> list[Label]:
        """If some sites write yes and no where the others write 1 and 0, the numbers that those others hold."""
        words = levels.labels_in(self._columns[key].names)
        mean, answers = numbers.mean[0], answers_among(words)
        is_flag = 0 <= mean <= 1 and np.isclose(
            numbers.squares[0], numbers.count * mean * (1 - mean), 1e-9, 0
        )
        if self._version == 1 or not is_flag or not any(str(word).casefold() in answers for word in words):
            return []
        return [number for number, is_held in ((0, mean < 1), (1, mean > 0)) if is_held]

    def _levels(self, name: str, more: list[Label]) -> tuple[Label, ...]:
        """The levels that the sites hold, with `more` that some hold as numbers."""
        key = column_key(name)
        part, same = self._columns[key], self._job.same_levels.get(key, ())
        sums, labels = from_ring(part), levels.labels_in(part.names)
        n_by_kind = dict(zip(KINDS, map(round, sums["kinds"]), strict=True))
        found = levels.merged(
            [*labels, *more],
            same,
            self._version,
            case_matters=bool(sums["case_matters"]),
            one_a_site=len(labels) <= n_by_kind["category"],
        )
        if len(found) > MAX_LEVELS:
            raise no_category(name)
        n_holders = levels.holders(found, same, labels)
        self._holdings[name] = _Holdings(found, n_holders, n_by_kind["category"], n_by_kind["number"])
        if sums["case_matters"] and not same:
            self._spelt_twice.append(name)
        return found

    def _above_floor(self, column: Column) -> Column:
        key = column_key(column.name)
        if key not in self._counted:
            return column
        rare = levels.rare(column.levels, column.same, self._counted[key].names)
        if rare:
            self.with_rare_levels.append(column.name)
        return replace(column, levels=tuple(level for level in column.levels if level not in rare))

    def _without_unused_levels(self, column: Column) -> Column:
        """A declared level that no row has can be no reference, and leaves a fit without standard errors."""
        key = column_key(column.name)
        if not (self._job.drop_first or self._job.inference) or key not in self._counted:
            return column
        unused = levels.unused(column.levels, column.same, self._counted[key].names)
        if not self._may_have_gaps(key):
            unused.add(None)
        used = tuple(level for level in column.levels if level not in unused)
        if not used or used == column.levels:
            return column
        self.with_unused_levels.append(column.name)
        if self._job.drop_first and column.levels[0] in unused:
            self.has_new_reference = True
        return replace(column, levels=used)

    def _may_have_gaps(self, key: str) -> bool:
        """One pass by hand has no part for the column, and then only the sites' notes tell."""
        if key in self._columns:
            return bool(from_ring(self._columns[key])["gaps"])
        if not self._notes_parts:
            return True
        part = self._notes_parts[0]
        position = part.legend.get("columns", list_of(TEXT)).index(key)
        return bool(from_ring(part)["gaps"].values[position])

    def _classes(self, target: str, own: Schema | None) -> tuple[Label, ...]:
        key, declared = column_key(target), self._job.classes
        same = self._job.same_levels.get(key, ())
        if declared and (own or key not in self._columns):
            return declared
        if declared:
            n_holders = levels.holders(declared, same, levels.labels_in(self._columns[key].names))
            classes = tuple(label for label, n in zip(declared, n_holders, strict=True) if n)
        else:
            found = self._levels(target, []) if key in self._columns else ()
            classes = own.classes if own else found
            rare = levels.rare(classes, same, self._counted[key].names) if key in self._counted else set()
            if len(rare) > len(classes) / 2 + 1:
                raise no_classes(target)
            self.has_rare_classes = bool(rare)
            classes = tuple(label for label in classes if label not in rare)
            if not own and key in self._columns:
                classes = levels.spelt_to_sort(classes, levels.labels_in(self._columns[key].names))
        if len(classes) < 2:
            raise only_one_class(
                target, has_floors=any(one.values.get("floors", True) for one in self._contexts)
            )
        if not is_class_list(classes):
            raise no_classes(target)
        return classes


def rare_levels_note(names: list[str]) -> str:
    return (
        f"A level of {listed(names)} has fewer than {POOLED_FLOOR} rows at all sites together, so it is not named and "
        'has no feature. To keep it, list the levels under "categories" in the job.'
    )


def unused_levels_note(names: list[str], *, drop_first: bool) -> str:
    note = f'"categories" lists a level of {listed(names)} that none of the model\'s rows has, so it is left out.'
    return f"{note} The reference is the first level that some row has." if drop_first else note


def rare_class_note(target: str | None) -> str:
    return (
        f"A class of {quoted(target)} has fewer than {POOLED_FLOOR} rows at all sites together, so "
        'those rows are left out. To keep it, list the "classes" in the job.'
    )


def only_one_class(target: str | None, *, has_floors: bool) -> JobError:
    cause = f"The sites have only one class of {quoted(target)} between them, of {POOLED_FLOOR} rows or more."
    if has_floors:
        return JobError(
            f"{cause} Their floors hide a class that is rare at each. {TRUSTED} Or choose another target."
        )
    return JobError(f"{cause} Add sites, or choose another target.")


def _scaling(moments: Moments) -> tuple[float, float]:
    return float(moments.mean[0]), float(np.sqrt(moments.squares[0] / max(moments.count, 1))) or 1.0


def _first_site(contexts: list[Document]) -> Document:
    """The site whose header the model follows: the one that the run named first, or else the commonest header's."""

    def header(context: Document) -> str:
        return repr([context.values.get("header"), context.values.get("target")])

    uses = Counter(map(header, contexts))
    return min(
        contexts,
        key=lambda context: (not context.values.get("lead"), -uses[header(context)], header(context)),
    )
