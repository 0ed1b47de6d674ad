"""Quantiles and bins from a summed histogram, none of which shows fewer rows than the pooled floor."""

from itertools import pairwise
from typing import Any

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import POOLED_FLOOR
from feltalgo.sums.histograms import power_of_two

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MOST_BINS = 32


def quantiles(points: Floats, counts: Floats) -> dict[str, float]:
    counts = _without_tails(counts)
    found = points[np.searchsorted(counts.cumsum(), np.multiply(QUANTILES, counts.sum()))]
    return dict(zip(map(str, QUANTILES), found.tolist(), strict=True))


def histogram(points: Floats, counts: Floats) -> dict[str, Any]:
    """Bins of one width. Rows too few for a bin of their own are counted in the next one that has any."""
    counts = _without_tails(counts)
    points, counts = points[counts > 0], counts[counts > 0]
    width = 1.0
    if points[-1] > points[0]:
        least = 2 * (points[-1] - points[0]) / min(_MOST_BINS, 4 * np.cbrt(counts.sum()))
        width = power_of_two(max(least, np.diff(np.unique(points)).min()))
    bins = np.floor(points / width + 0.5)
    shown = np.rint(np.bincount((bins - bins[0]).astype(int), counts)).astype(int)
    filled = np.flatnonzero(shown)
    for here, following in pairwise(filled):
        if shown[here] < POOLED_FLOOR:
            shown[following] += shown[here]
            shown[here] = 0
    return {"edges": width * (bins[0] - 0.5 + np.arange(len(shown) + 1)), "counts": shown}


def _without_tails(counts: Floats) -> Floats:
    """The outermost rows at each end move in, to where the floor is reached."""
    so_far = np.rint(counts).cumsum()
    floor = min(POOLED_FLOOR, (so_far[-1] + 1) // 2)
    so_far = np.where(so_far < floor, 0, np.where(so_far > so_far[-1] - floor, so_far[-1], so_far))
    return np.diff(so_far, prepend=0)
