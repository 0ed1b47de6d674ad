"""A summary of all columns: counts, gaps, mean, spread, correlations, levels and histograms.

It needs the profile's mean and spread, to which the sites standardise. A site bins each column on a grid
that only its own rows decide, and merges the bins that are below its floor. Whatever grid the analyst
asks for shows no more than that one histogram.
"""

from typing import Any

import numpy as np

from feltalgo.learners.base import Fit, Learner, Rows, Step
from feltalgo.learners.moments import ColumnMoments
from feltalgo.learners.sums import Sums, Tensor
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Column

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_BINS = 512
_OWN_BINS = 1024
_SHOWN_BINS = 32


class Summary(Learner):
    estimator = "feltalgo.learners.estimators.Summary"
    task = "features"
    scale = True
    keeps_gaps = True

    def contribute(self, rows: Rows, step: Step) -> Sums:
        schema = step.schema
        columns = [column for column in schema.columns if column.kind != "category"]
        numeric = schema.starts[:-1][[column.kind != "category" for column in schema.columns]]
        centre, spread = np.array([[c.centre for c in columns], [c.spread for c in columns]])
        own, sums, pairs = (
            ColumnMoments(len(columns)),
            np.zeros(schema.n_features),
            np.zeros((4, *[len(columns)] * 2)),
        )
        for X, _, _ in rows:
            sums += np.nansum(X, axis=0)
            own.add(X[:, numeric])
            scaled = (X[:, numeric] - centre) / spread
            present, scaled = 1.0 * ~np.isnan(scaled), np.nan_to_num(scaled, copy=False)
            pairs += [present.T @ present, scaled.T @ present, (scaled**2).T @ present, scaled.T @ scaled]
        sums[numeric] = 0

        # About half of Scott's width, so that the bins of a small site are wide.
        counts = np.maximum(own.counts, 1)
        width = _power_of_two(2 * np.sqrt(own.squares / counts) / np.cbrt(counts))
        first = np.floor(own.mean / width) - _OWN_BINS // 2
        binned = np.zeros((len(columns), _OWN_BINS))
        for X, _, _ in rows:
            at = np.clip(np.floor(X[:, numeric] / width) - first, 0, _OWN_BINS - 1) + _OWN_BINS * np.arange(
                len(columns)
            )
            binned += np.bincount(at[~np.isnan(at)].astype(np.int64), minlength=binned.size).reshape(
                binned.shape
            )
        histograms = np.zeros((len(columns), _BINS))
        for i, column in enumerate(columns):
            places, sizes = _merged(binned[i], step.min_count)
            # A constant column has no width of its own to go by.
            middles = (
                (first[i] + places + 0.5) * width[i] if own.squares[i] else np.full(len(places), own.mean[i])
            )
            start, size = _grid(column)
            np.add.at(histograms[i], np.clip((middles - start) // size, 0, _BINS - 1).astype(int), sizes)
        return {
            "sums": sums,
            "pairs": pairs,
            "histograms": Tensor(histograms, narrow=True),
            "n_rows": own.n_rows,
        }

    def finish(self, total: Sums, step: Step) -> Fit:
        schema, n_rows = step.schema, round(total["n_rows"])
        counts, sums, squares, products = total["pairs"]
        with np.errstate(all="ignore"):
            scatter = np.maximum(squares - sums**2 / counts, 0)
            scatter[scatter < 1e-12 * counts] = 0
            correlation = np.clip((products - sums * sums.T / counts) / np.sqrt(scatter * scatter.T), -1, 1)
        correlation[(scatter * scatter.T == 0) | (counts < 3)] = np.nan
        entries = []
        numeric: list[str] = []
        for column, start in zip(schema.columns, schema.starts.tolist(), strict=False):
            if column.kind == "category":
                levels = {level: round(total["sums"][start + k]) for k, level in enumerate(column.levels)}
                count = n_rows - levels.pop(None, 0)
                rest: dict[str, Any] = {
                    "levels": [{"level": level, "count": n} for level, n in levels.items()]
                }
            else:
                i = len(numeric)
                numeric.append(column.name)
                count, rest = round(counts[i, i]), {}
                if count > 1:
                    mean = column.centre + column.spread * sums[i, i] / count
                    rest = {"mean": mean, "std": column.spread * np.sqrt(scatter[i, i] / (count - 1))}
                    rest |= _distribution(total["histograms"].values[i], column, count, rest["std"] == 0)
            entries.append(
                {"name": column.name, "kind": column.kind, "count": count, "gaps": n_rows - count, **rest}
            )
        return Fit(
            {}, {"summary": {"columns": entries, "correlation": {"columns": numeric, "matrix": correlation}}}
        )


def _power_of_two(width: Any) -> Any:
    return 2.0 ** np.floor(np.log2(np.where(width > 0, width, 1)))


def _grid(column: Column) -> tuple[float, float]:
    """The first edge and the width of the bins that all sites share."""
    width = float(_power_of_two(column.spread / 16))
    return (np.floor(column.centre / width) - _BINS // 2) * width, width


def _merged(counts: Floats, min_count: int) -> tuple[Floats, Floats]:
    """Neighbouring bins, merged until each has `min_count` rows: where each stands, and its rows.

    A group stands at its median, so the outermost rows of a column never decide a bin.
    """
    filled = np.flatnonzero(counts)
    ends, last = [], 0.0
    reached = counts[filled].cumsum()
    for rows in reached.tolist():
        if rows - last >= min_count and (reached[-1] - rows >= min_count or rows == reached[-1]):
            ends.append(last := rows)
    sizes = np.diff([0, *ends])
    return filled[np.searchsorted(reached, np.array(ends) - (sizes - 1) // 2 - (sizes % 2 == 0))], sizes


def _distribution(counts: Floats, column: Column, n_rows: int, constant: bool) -> dict[str, Any]:
    if not counts.any():
        return {}
    start, width = _grid(column)
    filled = np.flatnonzero(counts)
    # A bin's rows are spread up to the middle of the space to its neighbours, if that space is only the grid's.
    reach = np.minimum(np.diff(filled), max(32 / np.cbrt(n_rows), 1)) / 2
    low, high = filled + 0.5 - np.append(0.5, reach), filled + 0.5 + np.append(reach, 0.5)
    shares = counts[filled].cumsum() / counts.sum()
    places = np.interp(QUANTILES, np.append(0, shares.repeat(2)[:-1]), np.column_stack([low, high]).ravel())
    quantiles = np.full(len(QUANTILES), column.centre) if constant else start + width * places
    group = 1
    while filled[-1] // group - filled[0] // group >= min(_SHOWN_BINS, 3 * np.cbrt(n_rows)):
        group *= 2
    shown = np.bincount(filled // group - filled[0] // group, counts[filled])
    edges = start + width * group * (filled[0] // group + np.arange(len(shown) + 1))
    return {
        "histogram": {"edges": edges, "counts": np.rint(shown).astype(int)},
        "quantiles": dict(zip(map(str, QUANTILES), quantiles, strict=True)),
    }
