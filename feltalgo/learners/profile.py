"""The profile: what the sites must agree on before they can add anything else.

Each column is a part of its own, so the sum keeps just the columns that every site has. The names of
categories and classes go to the analyst one by one, tied to no site.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feltalgo.documents import TEXT
from feltalgo.errors import ProtocolError, TableError, quoted
from feltalgo.learners.base import Learner
from feltalgo.learners.job import is_class_list
from feltalgo.learners.moments import ColumnMoments, Moments
from feltalgo.learners.sums import Sums, from_ring
from feltalgo.protocol.global_model import Summed
from feltalgo.protocol.ring import Floats
from feltalgo.rows.cells import Cells, free_text
from feltalgo.rows.labels import LABEL, MAX_LEVELS, Label, loose, ordered
from feltalgo.rows.schema import Column, Schema
from feltalgo.tables.names import column_key

_KINDS = ("number", "date", "category")


class Profile:
    """A site's side: what its columns hold after the floors."""

    def __init__(self, cells: Cells, categorical: Sequence[bool]) -> None:
        self._cells = cells
        self._moments = ColumnMoments(len(categorical))
        self._values = {i: np.empty(0) for i, is_category in enumerate(categorical) if is_category}

    def add(self, block: Floats) -> None:
        self._moments.add(block)
        for i, seen in self._values.items():
            self._values[i] = np.union1d(seen, block[:, i])

    def levels(self, name: str) -> tuple[Label, ...]:
        i = self._cells.names.index(name)
        return ordered(self._cells.label(i, value) for value in self._values[i].tolist())

    def part(self, name: str) -> tuple[Sums, list[str]]:
        """A column's sums, and its levels as names."""
        i = self._cells.names.index(name)
        present = self._moments[i]
        kind = "category" if i in self._values else self._cells.kinds[i].replace("boolean", "number")
        levels = [level for level in self.levels(name) if level is not None] if kind == "category" else []
        sums = {
            "kinds": [kind == one for one in _KINDS],
            "gaps": self._moments.n_rows - present.count,
            # The moments of a category's codes would tell how its levels are ordered in the table.
            "values": Moments.empty(1, diagonal=True) if kind == "category" else present,
            "case_matters": len(set(map(loose, levels))) < len(levels),
        }
        return sums, [json.dumps(level, ensure_ascii=False) for level in levels]


def check_classes(classes: tuple[Label, ...], target: str) -> None:
    if not is_class_list(classes):
        raise TableError(
            f"Column {quoted(target)} does not hold classes: there must be 2 to {MAX_LEVELS:,}, all text or all "
            "whole numbers, each with enough rows. Choose another target, or a regressor."
        )


class Pooled:
    """The analyst's side: the sum of the sites' profiles."""

    def __init__(self, parts: Sequence[Summed], learner: Learner) -> None:
        self._learner, self._job = learner, learner.job
        self._parts = {part.legend.get("column", TEXT): part for part in parts}

    def schema(self, header: Sequence[str], target: str | None) -> Schema:
        """The shared schema, with the columns spelt and ordered as in one site's `header`."""
        found = list(self._columns(header))
        if not found and self._learner.task != "target":
            raise TableError("The sites have no feature in common. Give their columns the same names.")
        classes = self._job.classes
        if self._learner.task == "classification" and target is not None and not classes:
            check_classes(classes := self._levels(target), target)
        columns = tuple(column for column, _ in found)
        schema = Schema(columns, target, classes, self._learner.drop_first, any(gaps for _, gaps in found))
        if columns and not schema.n_features:
            raise TableError("No column varies, so there is no feature to fit. Choose other columns.")
        if self._job.scale and self._learner.task == "regression" and target is not None:
            return replace(
                schema, target_scaling=_scaling(from_ring(self._parts[column_key(target)])["values"])
            )
        return schema

    def classes_differ(self, schema: Schema, n_sites: int) -> bool:
        part = self._parts.get(column_key(schema.target or ""))
        return part is not None and len(part.names) < n_sites * len(schema.classes)

    def _columns(self, header: Sequence[str]) -> Iterator[tuple[Column, bool]]:
        for name in header:
            if (key := column_key(name)) not in self._parts:
                continue
            sums = from_ring(self._parts[key])
            kinds = [kind for kind, sites in zip(_KINDS, sums["kinds"], strict=True) if sites] or ["number"]
            if len(kinds) > 1:
                raise TableError(
                    f"Column {quoted(name)} is a {kinds[0]} at some sites and a {kinds[1]} at others. Save it alike, "
                    'or list it under "exclude", or under "categories" with null for its levels.'
                )
            if kinds == ["category"]:
                levels = self._job.categories.get(key) or self._levels(name) + (None,) * bool(sums["gaps"])
                yield Column(name, "category", levels), False
                continue
            fill = self._job.fill.get(key, float(sums["values"].mean[0]))
            filled = sums["values"] + Moments(sums["gaps"], np.array([fill]), np.zeros(1), np.zeros(1))
            column = Column(name, kinds[0], fill=fill)
            if self._job.scale:
                centre, spread = _scaling(filled)
                column = replace(column, centre=centre, spread=spread)
            yield column, bool(sums["gaps"])

    def _levels(self, name: str) -> tuple[Label, ...]:
        part = self._parts[column_key(name)]
        sites = Counter(map(_label, part.names))
        if not from_ring(part)["case_matters"]:
            # No site tells two spellings apart, so they are one level, spelt as most sites do.
            by_use = sorted(ordered(sites), key=lambda label: -sites[label])
            sites = Counter({loose(label): label for label in reversed(by_use)}.values())
        if len(sites) > MAX_LEVELS:
            raise free_text(name)
        mixed = len({isinstance(label, str) for label in sites}) > 1
        return ordered(map(str, sites) if mixed else sites)


def _scaling(moments: Moments) -> tuple[float, float]:
    return float(moments.mean[0]), float(np.sqrt(moments.squares[0] / moments.count)) or 1.0


def _label(name: str) -> Any:
    try:
        if LABEL.holds(label := json.loads(name)):
            return label
    except (ValueError, RecursionError):
        pass
    raise ProtocolError("A site sent a name that is no label. Train all sites with one image.")
