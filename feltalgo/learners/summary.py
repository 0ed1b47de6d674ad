"""A summary of all columns: counts, gaps, mean, spread, correlations, levels and histograms."""

from typing import Any

import numpy as np

from feltalgo.learners import histograms
from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, BuiltIn
from feltalgo.protocol.ring import Floats
from feltalgo.queries import summary
from feltalgo.rows.labels import POOLED_FLOOR
from feltalgo.rows.schema import Column
from feltalgo.sums.layout import Sums


class Summary(BuiltIn):
    def estimate(self, answer: Answer) -> Fit:
        schema, total, n_rows = answer.schema, answer.sums, round(answer.sums["n_rows"])
        numbers = [column for column in schema.columns if column.kind != "category"]
        counts, offsets, scatter, correlation = _pooled(total)
        query, unread = summary.Summary(self.job, answer.request), total["histograms"].values.ravel()
        figures: dict[str, dict[str, Any]] = {}
        for i, column in enumerate(numbers):
            points, count = query.points(column), round(counts[i])
            placed, unread = unread[: len(points)], unread[len(points) :]
            figures[column.name] = {"count": count, "gaps": n_rows - count}
            if count >= POOLED_FLOOR:
                mean = column.centre + column.spread * offsets[i]
                points = points if scatter[i] else np.full(len(placed), mean)
                figures[column.name] |= {
                    "mean": mean,
                    "std": column.spread * np.sqrt(scatter[i] / (count - 1)),
                    "quantiles": histograms.quantiles(points, placed),
                    "histogram": histograms.histogram(points, placed),
                }
        for column, start in zip(schema.columns, schema.starts.tolist(), strict=False):
            if column.kind == "category":
                figures[column.name] = _levels(column, total["levels"][start:], n_rows)
        entries = [
            {"name": column.name, "kind": column.kind, **figures[column.name]} for column in schema.columns
        ]
        correlations = {"columns": [column.name for column in numbers], "matrix": correlation}
        return Fit({}, {"summary": {"columns": entries, "correlation": correlations}})


def _levels(column: Column, counts: Floats, n_rows: int) -> dict[str, Any]:
    levels = {level: round(counts[k]) for k, level in enumerate(column.levels)}
    n_gaps = levels.pop(None, 0)
    entries = [{"level": level, "count": count} for level, count in levels.items()]
    return {"count": n_rows - n_gaps, "gaps": n_gaps, "levels": entries}


def _pooled(total: Sums) -> tuple[Floats, Floats, Floats, Floats]:
    """In the pooled scale, each column's count, mean and sum of squares; and each pair's correlation."""
    sums, squares, triangle = (
        total[name].values[0] + total[name].values[1] / summary.FINE
        for name in ("sums", "squares", "products")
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
        is_shown = (spread > 0) & (counts >= POOLED_FLOOR)
        correlation = np.where(is_shown, np.clip((products - sums * means.T) / spread, -1, 1), np.nan)
    return counts.diagonal(), means.diagonal(), scatter.diagonal(), correlation
