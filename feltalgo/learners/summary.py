"""A summary of all columns: counts, gaps, mean, spread, correlations, levels and histograms.

It needs the profile's mean and spread of each column, about which the sites' sums meet.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feltalgo.learners import histograms
from feltalgo.learners.base import Batch, Fit, Learner, Rows, Step
from feltalgo.learners.sampling import sample
from feltalgo.learners.sums import Sums, Tensor
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Column

_FINE = 2.0**31


class Summary(Learner):
    estimator = "feltalgo.learners.estimators.Summary"
    task = "features"
    scale = True
    keeps_gaps = True

    def contribute(self, rows: Rows, step: Step) -> Sums:
        schema = step.schema
        columns = [column for column in schema.columns if column.kind != "category"]
        is_level = np.repeat([column.kind == "category" for column in schema.columns], np.diff(schema.starts))
        pairs, levels = _Pairs(len(columns), gaps=schema.gaps), np.zeros(schema.n_features)

        def numbers() -> Iterator[Batch]:
            for X, y, _ in rows:
                if is_level.any():
                    levels[is_level] += X[:, is_level].sum(axis=0)
                    X = X[:, ~is_level]
                pairs.add(X)
                yield Batch(X, y)

        drawn, n_rows = sample(numbers(), histograms.SAMPLE_CELLS)
        counts = [
            histograms.counts_at(_points(column), drawn.X[:, i], *pairs.count_and_mean(i), step.min_count)
            for i, column in enumerate(columns)
        ]
        return {
            "n_rows": n_rows,
            "levels": levels,
            "histograms": Tensor(np.array(counts), narrow=True),
            **pairs.standardised(columns, step.min_count),
        }

    def finish(self, total: Sums, step: Step) -> Fit:
        schema, n_rows = step.schema, round(total["n_rows"])
        numeric = {c.name: i for i, c in enumerate(c for c in schema.columns if c.kind != "category")}
        counts, offsets, scatter, correlation = _pooled(total)
        entries = []
        for column, start in zip(schema.columns, schema.starts.tolist(), strict=False):
            rest: dict[str, Any] = {}
            if column.kind == "category":
                levels = {level: round(total["levels"][start + k]) for k, level in enumerate(column.levels)}
                count = n_rows - levels.pop(None, 0)
                rest["levels"] = [{"level": level, "count": n} for level, n in levels.items()]
            elif (count := round(counts[i := numeric[column.name]])) > 1:
                mean, placed = column.centre + column.spread * offsets[i], total["histograms"].values[i]
                points = _points(column) if scatter[i] else np.full(len(placed), mean)
                rest = {
                    "mean": mean,
                    "std": column.spread * np.sqrt(scatter[i] / (count - 1)),
                    "quantiles": histograms.quantiles(points, placed),
                    "histogram": histograms.histogram(points, placed),
                }
            entries.append(
                {"name": column.name, "kind": column.kind, "count": count, "gaps": n_rows - count, **rest}
            )
        correlations = {"columns": list(numeric), "matrix": correlation}
        return Fit({}, {"summary": {"columns": entries, "correlation": correlations}})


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
            missing = 1.0 * gaps[:, gappy]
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
        unit = (counts >= min_count) / spread
        return {
            "counts": Tensor(counts * (counts >= min_count), narrow=True),
            "sums": _in_two(sums * unit),
            "squares": _in_two(squares * unit**2),
            "products": _in_two((products * unit * unit.T)[np.triu_indices(len(columns))]),
        }


def _in_two(values: Floats) -> Tensor:
    """Standardised sums fit two narrow values, which are far quicker than a wide one."""
    whole = np.rint(values)
    return Tensor(np.array([whole, (values - whole) * _FINE]), narrow=True)


def _pooled(total: Sums) -> tuple[Floats, Floats, Floats, Floats]:
    """In the pooled scale, each column's count, mean and sum of squares; and each pair's correlation."""
    sums, squares, triangle = (
        total[name].values[0] + total[name].values[1] / _FINE for name in ("sums", "squares", "products")
    )
    products = np.zeros((len(sums), len(sums)))
    upper = np.triu_indices(len(sums))
    products[upper] = products.T[upper] = triangle
    counts, sums, squares, _ = np.broadcast_arrays(total["counts"].values, sums, squares, products)
    with np.errstate(all="ignore"):
        means = sums / counts
        scatter = squares - sums * means
        # All that is left of a constant is rounding.
        scatter = np.where(scatter > 1e-13 * (1 + squares.diagonal()[:, None]), scatter, 0)
        spread = np.sqrt(scatter * scatter.T)
        correlation = np.where(spread > 0, np.clip((products - sums * means.T) / spread, -1, 1), np.nan)
    return counts.diagonal(), means.diagonal(), scatter.diagonal(), correlation


def _points(column: Column) -> Floats:
    """Where the sites may place their rows: dense near the column's mean, and near 0 for a skewed column."""
    unit = histograms.power_of_two(column.spread)
    near_mean = np.rint(column.centre / unit) * unit + histograms.ladder(1024 * unit, 11)
    return np.sort(np.concatenate([near_mean, histograms.ladder(64 * unit, 28)]), kind="stable")
