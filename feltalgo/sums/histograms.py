"""Histograms that keep the floors.

A site sorts a column and cuts it into groups of equal size, none below its floor. Its own rows alone decide
the groups, and it tells only roughly where the middle of each is. So no grid that an analyst might ask
for shows more than that, and the outermost rows of a column decide nothing.
"""

from typing import Any

import numpy as np

from feltalgo.protocol.ring import Floats

SAMPLE_CELLS = 8_000_000
_GROUPS = 1024
_STEPS = 32


def power_of_two(size: Any) -> Any:
    """The largest that is no larger than `size`."""
    return np.ldexp(0.5, np.frexp(size)[1])


def ladder(top: float, octaves: int) -> Floats:
    """Points from -top to top like floats of a few digits: dense near 0, and small whole numbers among them."""
    steps = np.arange(_STEPS, 2 * _STEPS) / _STEPS
    rungs = np.outer(power_of_two(top) * 2.0 ** np.arange(-octaves, 0), steps).ravel()
    rungs = np.concatenate([rungs[0] * (steps[1:] - 1), rungs])
    return np.concatenate([-rungs[::-1], [0], rungs])


def counts_at(points: Floats, sample: Floats, n_rows: float, mean: float, floor: int) -> Floats:
    """How many of a column's `n_rows` stand at each of the sorted points, going by a sample of them."""
    values = np.sort(sample[~np.isnan(sample)])
    n_groups = min(len(values) // floor, _GROUPS)
    places, sizes = np.array([mean]), np.array([n_rows])
    if n_groups > 1:
        ends = np.arange(n_groups + 1) * len(values) // n_groups
        places = values[np.clip((ends[:-1] + ends[1:]) // 2, floor - 1, len(values) - floor)]
        sizes = np.diff(np.rint(ends * n_rows / len(values)))
    if n_groups > 1 and floor > 1:
        # A middle is one row's value. It stays exact only where the next group's is the same.
        apart = np.diff(places, prepend=-np.inf, append=np.inf)
        step = np.minimum(apart[:-1], apart[1:])
        unit = power_of_two(step / 2)
        places = np.where(step > 0, np.rint(places / unit) * unit, places)
    nearest = np.searchsorted((points[:-1] + points[1:]) / 2, places)
    return np.bincount(nearest, sizes, len(points)).astype(float)
