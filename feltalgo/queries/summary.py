"""The sums of a Summary: level counts, each number's histogram, and the moments of each pair of numbers.

The site's rows alone decide its groups and sums. The analyst's centres, spreads and grids are applied to those.
"""

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Query, Source
from feltalgo.rows.schema import Column, Schema
from feltalgo.sums.histograms import SAMPLE_CELLS, counts_at, ladder, power_of_two
from feltalgo.sums.layout import Sums, Tensor
from feltalgo.sums.sampling import Sampler

FINE = 2.0**31


class Summary(Query):
    needs_weights = False
    any_order = False

    def answer(self, source: Source, schema: Schema) -> Sums:
        places = [i for i, column in enumerate(schema.columns) if column.kind != "category"]
        columns = [schema.columns[i] for i in places]
        pairs = _Pairs(len(places), gaps=schema.gaps)
        sampler = Sampler(SAMPLE_CELLS / (source.width + 4), len(places))
        for block in source.blocks():
            numbers = block.cells if len(places) == block.cells.shape[1] else block.cells[:, places]
            pairs.add(numbers)
            sampler.add(numbers)
        sample = sampler.rows()
        counts = [
            counts_at(self.points(column), sample[:, j], *pairs.count_and_mean(j), source.min_count)
            for j, column in enumerate(columns)
        ]
        return {
            "n_rows": sampler.n_rows,
            "levels": _level_counts(source, schema),
            # The grids are of one length, unless the request has made some longer.
            "histograms": Tensor(np.concatenate(counts) if self.request else np.array(counts), narrow=True),
            **pairs.standardised(columns, source.min_count),
        }

    def points(self, column: Column) -> Floats:
        """Where the sites may place their rows: dense near the column's mean, and near 0 for a skewed column.

        Where huge cells have moved the mean and spread, the request gives the bulk's own middle and spread too.
        """
        unit = power_of_two(column.spread)
        ladders, more = [_ladder_about(column.centre, unit)], 0
        if self.request and column.name in self.request.values:
            middle, spread = self.request.values[column.name]
            more = int(np.clip(np.log2(unit / spread), 0, 150))
            ladders.append(_ladder_about(middle, unit / 2.0**more, wider=more))
        return np.sort(np.concatenate([*ladders, ladder(64 * unit, 28 + more)]), kind="stable")


def _ladder_about(centre: float, unit: float, wider: int = 0) -> Floats:
    return np.rint(centre / unit) * unit + ladder(1024 * unit * 2.0**wider, 11 + wider)


def _level_counts(source: Source, schema: Schema) -> Floats:
    counts = np.zeros(schema.n_features)
    for i, column in enumerate(schema.columns):
        if column.kind == "category":
            held = source.level_counts(i)
            for level, count in zip(schema.level_positions(i, list(held)), held.values(), strict=True):
                if level >= 0:
                    counts[schema.starts[i] + level] += count
    return counts


class _Pairs:
    """At [i, j]: the count, sum and sum of squares of column i, over the rows where column j has a value too.

    Without `gaps` these are the same for every j, and are kept once.
    """

    def __init__(self, width: int, *, gaps: bool) -> None:
        self._gaps, self._origin = gaps, np.full(width, np.nan)
        self._totals, self._products = np.zeros((3, width)), np.zeros((width, width))
        self._in_gaps = np.zeros((3, width, width if gaps else 1))

    def add(self, X: Floats) -> None:
        # Rounding about a point that the analyst chose could single out rows, so the site takes its own.
        if (unset := np.isnan(self._origin)).any():
            self._origin[unset] = np.fmin.reduce(X[:, unset])
        values = X - self._origin
        if self._gaps and (gaps := np.isnan(values)).any():
            np.putmask(values, gaps, 0)
            gappy = np.flatnonzero(gaps.any(axis=0))
            missing = gaps[:, gappy].astype(float)
            self._in_gaps[:, :, gappy] += [power.T @ missing for power in (~gaps, values, values**2)]
            self._totals[0, gappy] -= missing.sum(axis=0)
        self._totals[0] += len(X)
        self._totals[1:] += [values.sum(axis=0), np.einsum("ij,ij->j", values, values)]
        self._products += values.T @ values

    def count_and_mean(self, i: int) -> tuple[float, float]:
        count, total, _ = self._totals[:, i]
        return count, self._origin[i] + total / count if count else 0.0

    def standardised(self, columns: list[Column], min_count: int) -> Sums:
        """The sums in the pooled scale. A pair that too few rows share is withheld."""
        centre, spread = np.array([[c.centre for c in columns], [c.spread for c in columns]])[:, :, None]
        (counts, sums, squares), products = self._totals[:, :, None] - self._in_gaps, self._products
        # The origin is one row's cell. By way of the mean, no rounding about `centre` can show it.
        origin = np.nan_to_num(self._origin)[:, None]
        mean = origin + (self._totals[1] / np.maximum(self._totals[0], 1))[:, None]
        for shift in (origin - mean, mean - centre):
            moved = sums + counts * shift
            products = products + shift * sums.T + moved * shift.T
            sums, squares = moved, squares + shift * (sums + moved)
        is_shared = counts >= min_count
        unit = np.where(is_shared, 1 / spread, 0)
        return {
            "counts": Tensor(np.where(is_shared, counts, 0), narrow=True),
            "sums": _in_two(sums * unit),
            "squares": _in_two(squares * unit**2),
            "products": _in_two((products * unit * unit.T)[np.triu_indices(len(columns))]),
        }


def _in_two(values: Floats) -> Tensor:
    """Standardised sums fit two narrow values, which are far quicker than a wide one."""
    whole = np.rint(values)
    return Tensor(np.array([whole, (values - whole) * FINE]), narrow=True)
