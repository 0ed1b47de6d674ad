"""What the sites say of the rows behind a sum: whether its outcomes are true, and what the analyst should know."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feltalgo.analyst.profile import TRUSTED, parts_of
from feltalgo.documents import TEXT, list_of
from feltalgo.errors import PolicyError, counted, listed, quoted
from feltalgo.jobs.job import Job
from feltalgo.protocol.global_model import Unmasked
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import POOLED_FLOOR
from feltalgo.rows.schema import Schema
from feltalgo.sums.reading import from_ring
from feltalgo.tables.names import column_key

MOST_CHANGED = 0.01
"""The share of a class's rows, or of a target's, that floors may change before there is no model."""
_STEPS_APART = 3
"""A step is half a power of ten, so sizes that are this many apart differ by over ten times."""


@dataclass(frozen=True, eq=False)
class Notes:
    n_sites: int
    counts: dict[str, int]
    """The "site/" entries of a fit or a score."""
    columns: list[str] = field(default_factory=list)
    sums: dict[str, Any] = field(default_factory=dict)
    """The part that `site.notes` makes, by those columns. Sites of the first release send none."""

    @classmethod
    def of(cls, summed: Unmasked, total: dict[str, Any], schema: Schema) -> "Notes":
        """The notes of a round. Their counts are taken out of `total`."""
        names = [name for name in total if name.startswith("site/")]
        counts = {name.removeprefix("site/"): round(total.pop(name)) for name in names}
        parts = parts_of(summed, "notes")
        if not parts:
            return cls(len(summed.contexts), counts)
        spelt = {column_key(name): name for name in filter(None, [*schema.names, schema.target])}
        columns = [spelt.get(key, key) for key in parts[0].legend.get("columns", list_of(TEXT))]
        return cls(len(summed.contexts), counts, columns, from_ring(parts[0]))

    def check_outcomes(self, target: str | None, *, has_classes: bool) -> None:
        """Refuse a result whose outcomes the floors may have falsified."""
        if "outcomes" not in self.sums:
            return
        # One far row can be most of a sum or a variance. A model of the other rows is still of use, with a note.
        is_statistic = self.columns == [target]
        if self.sums["outcome_lost"] and is_statistic:
            raise PolicyError(
                f"A site left out a row whose {quoted(target)} is far from all others, so the result would be false. "
                f"{TRUSTED} Or the owner can --clip the column."
            )
        has_lost_class = has_classes and self.sums["outcome_lost"]
        if has_lost_class or self.sums["outcomes_changed"] > MOST_CHANGED * self.sums["outcomes"].min():
            what = "the rows of a class" if has_classes else "the values"
            raise PolicyError(
                f"To protect rare values and lone rows, the sites may have changed or left out over {MOST_CHANGED:.0%} "
                f"of {what} of {quoted(target)}, so there is no result. {TRUSTED}"
            )

    def n_sites_with(self, name: str) -> dict[str, int]:
        """For each column, at how many sites something is so. It is empty if the sites do not say."""
        if name not in self.sums:
            return {}
        return dict(zip(self.columns, map(round, self.sums[name].values), strict=True))

    def flagged(self, name: str) -> list[str]:
        """The columns of which something is so at some site."""
        return [column for column, n_sites in self.n_sites_with(name).items() if n_sites]

    def report(self, job: Job, schema: Schema) -> dict[str, Any]:
        """The report's entries on the rows, with its "warnings"."""
        numbers = {column.name for column in schema.columns if column.kind != "category"}
        filled = [] if job.keeps_gaps else [name for name in self.flagged("gaps") if name in numbers]
        n_recoded = self.counts["n_recoded"]
        return {
            "n_sites": self.n_sites,
            "n_rows": self.counts["n_rows"],
            "n_rows_without_target": self.counts.get("n_rows_without_target", 0),
            "n_recoded": 10 * math.ceil(n_recoded / 10) if self.sums else n_recoded,
            "gaps_filled": filled,
            "gaps_dropped": self.flagged("gaps_left_out"),
            "columns_recoded": self.flagged("recoded"),
            "warnings": [
                *self._on_gaps(job, schema, filled),
                *self._on_floors(schema),
                *self._on_disagreement(),
            ],
        }

    def _on_gaps(self, job: Job, schema: Schema, filled: list[str]) -> list[str]:
        notes = []
        n_without_target = self.counts.get("n_rows_without_target", 0)
        if n_without_target:
            verb = "has no target, and is" if n_without_target == 1 else "have no target, and are"
            notes.append(f"{counted(n_without_target, 'row')} {verb} not in the model.")
        n_incomplete = round(self.sums.get("n_incomplete", 0))
        if n_incomplete > n_without_target:
            where = listed(self.flagged("gaps_left_out")) or "a column that an owner wants complete"
            how_many = f"{n_incomplete:,}" if n_incomplete >= POOLED_FLOOR else f"fewer than {POOLED_FLOOR}"
            notes.append(f"Rows with a gap in {where} are left out: {how_many} in all.")
        if filled:
            notes.append(
                f"Gaps in {listed(filled)} are filled with {'a set value or ' if job.fill else ''}the mean."
            )
        if job.inference and (
            filled or (schema.gaps and not self.sums) or (schema.gaps and schema.version == 1)
        ):
            notes.append(
                "The standard errors take filled gaps for measured values, and may be far too small. For complete "
                'rows, run the job anew with "gaps": "drop".'
            )
        if empty := self.flagged("no_value"):
            notes.append(f"A whole site has no value of {listed(empty)}.")
        return notes

    def _on_floors(self, schema: Schema) -> list[str]:
        notes = []
        if recoded := self.flagged("recoded"):
            notes.append(
                f"The floors recoded a few cells of {listed(recoded)}, for holding a category, class, flag or gap that "
                "is rare at its site. What is rare at every site is not in the model."
            )
        elif self.counts["n_recoded"]:
            notes.append(
                "The floors recoded some cells that are rare at their site. Sites of the first release do not say in "
                "which columns, so outcomes may be among them."
            )
        if self.sums.get("n_left_out"):
            where = listed(self.flagged("isolating")) or "columns that this job does not use"
            notes.append(f"The sites left out rows that would stand alone in their sums, through {where}.")
        if self.sums.get("outcome_lost"):
            notes.append(
                f"One of those rows has a {quoted(schema.target)} far from the others at its site, so the model may "
                "differ much from one of all rows. To keep it, its owner can --clip the column or allow --weights."
            )
        if self.sums.get("lacks_classes"):
            notes.append("Rows of a class that the model does not have are left out.")
        return notes

    def _on_disagreement(self) -> list[str]:
        notes = []
        if "magnitudes" in self.sums:
            votes = dict(zip(self.columns, self.sums["magnitudes"].values, strict=True))
            if apart := [name for name in self.columns if _widest_step(votes[name]) >= _STEPS_APART]:
                notes.append(
                    f"The sites hold {listed(apart)} on different scales, over ten times apart. "
                    "Have their owners check the units, per cent signs, and marks for decimals and thousands."
                )
        if coded := self.flagged("sentinel"):
            notes.append(
                f"A site has a value of {listed(coded)} far from its others, which may be a code for a gap. If so, "
                "its owner can name it with the reading option --gap."
            )
        return notes


def _widest_step(votes: Floats) -> int:
    """The largest distance between neighbouring sizes that sites voted for. `site.notes` has the layout."""
    by_step = np.column_stack(np.divmod(votes, 1)).ravel()
    return int(np.diff(np.flatnonzero(by_step)).max(initial=0))
