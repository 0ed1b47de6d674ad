"""A site's rows in a vertical job: whose they are, which group they are in, and the matched ones' cells."""

from collections.abc import Iterator, Sequence, Set
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feltalgo.errors import PolicyError, TableError, quoted
from feltalgo.jobs.site import Selection, Site
from feltalgo.learners.profile import Profile
from feltalgo.protocol.ring import Floats
from feltalgo.rows.one_hot import select
from feltalgo.rows.schema import Column, Schema, find_columns
from feltalgo.site.filters import check_edges
from feltalgo.site.floors import Census, Numbered, Recoder
from feltalgo.site.policy import Policy
from feltalgo.tables import Table
from feltalgo.vertical.criteria import Criterion
from feltalgo.vertical.link import LinkKey
from feltalgo.vertical.offer import Offer


class People:
    """The rows that can be matched, in the order of their keyed hashes, which says nothing of the table's.

    Training never takes a row without the offered target, whether or not the job uses that target: two jobs
    would otherwise differ by those rows.
    """

    def __init__(self, table: Table, offer: Offer, link: LinkKey, *, predicting: bool) -> None:
        needed = [offer.id] if predicting or offer.target is None else [offer.id, offer.target]
        name, *target = find_columns(needed, table.names)
        hashes, usable, self.ids = [], [], pl.Series(dtype=pl.String)
        for frame in table.frames([name, *target], text=[name]):
            if frame[name].has_nulls():
                raise TableError(f"Column {quoted(name)} has an empty id. Fill it in, or remove its row.")
            # A spreadsheet or a frame with gaps writes the id 7 as 7.0.
            ids = frame[name].str.replace(r"^(\d+)\.0$", "$1")
            hashes.append(link.hashes(ids.to_list()))
            usable.append(frame[[name, *target][-1]].is_not_null().to_numpy())
            if predicting:
                self.ids.append(ids)
        found = np.concatenate(hashes)
        order = np.argsort(found)
        found = found[order]
        if (found[1:] == found[:-1]).any():
            raise TableError(f"Column {quoted(name)} has a repeated id. Give each person one row.")
        kept = np.concatenate(usable)[order]
        self.n_rows, self.hashes, self.positions = len(found), found[kept], order[kept]


class Columns(Site):
    """Some columns, checked against the policy and filtered as it says."""

    def __init__(self, table: Table, policy: Policy, names: Sequence[str], categories: Set[str]) -> None:
        super().__init__(table, policy, Selection(names, None, frozenset(categories)))
        self.names, self.categories = list(names), [name for name in names if name in categories]

    def _read(self) -> Iterator[Floats]:
        return map(self._filtered, self.cells) if self.names else iter(())

    def widths(self) -> dict[str, int]:
        """The most features that each category can make, whichever rows are matched."""
        least = self._policy.min_count
        census = Census(self.names, self._categorical, least)
        for block in self._read():
            census.count(block)
        held = {name: [*census.counts[i].values(), int(census.gaps[i])] for i, name in enumerate(self.names)}
        return {name: max(sum(n >= least for n in counts), 1) for name, counts in held.items()}

    def groups(self, criteria: Sequence[Criterion], n_rows: int) -> NDArray[np.int64]:
        """Each row's group in each column, a row of the result for each column."""
        for name, kind, criterion in zip(self.names, self.cells.kinds, criteria, strict=True):
            if kind == "text" and not criterion.values:
                raise PolicyError(f"Column {quoted(name)} is text, and has no range. Select on its values.")
            check_edges(name, kind, criterion.edges)
        found, end = np.empty((len(criteria), n_rows), np.int64), 0
        for block in self._read():
            rows = slice(end, end := end + len(block))
            for i, criterion in enumerate(criteria):
                found[i, rows] = criterion.groups(block[:, i], partial(self.cells.label, i))
        return found

    def matrix(self, positions: NDArray[np.int64], n_rows: int, recoder: Recoder | None) -> Floats:
        """The cells of the rows at `positions`, in that order. The recoder sees these rows alone."""
        ranks = np.full(n_rows, -1)
        ranks[positions] = np.arange(len(positions))
        cells, matched = np.empty((len(positions), len(self.names))), ranks[ranks >= 0]

        def numbered() -> Iterator[Numbered]:
            end = found = 0
            for block in self._read():
                if (mine := ranks[end : (end := end + len(block))] >= 0).any():
                    yield select(block, mine), np.arange(found, found := found + int(mine.sum()))

        self._profile = Profile(self.cells, self._categorical)
        for block, at in recoder(block for block, _ in numbered()) if recoder else numbered():
            self._profile.add(block)
            cells[matched[at]] = block
        return cells

    def recoder(self) -> Recoder:
        return Recoder(self.names, self._categorical, self._policy.min_count, self.cells.label)

    def schema(self) -> Schema:
        """After `matrix`: each column is this site's alone, so there is nothing to agree on with others."""
        assert self._profile
        columns, gaps = [], False
        for name, kind in zip(self.names, self.cells.kinds, strict=True):
            if name in self.categories:
                columns.append(Column(name, "category", self._profile.levels(name)))
            else:
                sums = self._profile.part(name)[0]
                fill, gaps = float(sums["values"].mean[0]), gaps or bool(sums["gaps"])
                columns.append(Column(name, "date" if kind == "date" else "number", fill=fill))
        return Schema(tuple(columns), gaps=gaps)
