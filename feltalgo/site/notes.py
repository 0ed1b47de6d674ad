"""What the analyst must know of a site's rows to judge a sum. It is added under the mask, like all else.

Each flag says that something is so at this site, and its sum at how many sites. No entry depends on which class
or level a changed row had, since that would be one of its cells.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

from feltalgo.protocol.ring import MAX_SITES, Floats
from feltalgo.rows.schema import Schema
from feltalgo.site.view import View
from feltalgo.sums.census import Census
from feltalgo.sums.layout import Sums, Tensor

_SMALLEST_SIZE, _N_POWERS = 1e-5, 16
_FEWEST_VALUES = 5
_NINES = [int(digit * n + last) for digit in "789" for last in "789" for n in range(1, 9)]
_CODES = np.sort([*_NINES, *np.negative(_NINES), -25567, 2932896])
"""Usual codes for a gap. The last two are the dates 1900-01-01 and 9999-12-31."""


def counts(view: View) -> dict[str, float]:
    census, target = view.census(), view.roles.get("target")
    n_gaps = 0 if target is None else census.gaps[view.places[target]]
    n_dropped = 0 if target is None else view.gaps_left_out[view.places[target]]
    recodings = [recoding for recoding in view.recodings if recoding.column in view.places]
    floor = view.columns.policy.min_count
    return {
        "n_rows": census.n_rows - n_gaps,
        "n_rows_without_target": n_gaps + n_dropped,
        "n_recoded": sum(recoding.most_cells(floor) for recoding in recodings),
        "n_gaps_recoded": sum(recoding.n_gaps for recoding in recodings),
    }


def notes(view: View, schema: Schema) -> Sums:
    census, places = view.census(), view.places
    no_value = (census.gaps == census.n_rows) & (census.n_rows > 0) | (view.gaps_left_out == view.n_read)
    recoded = {recoding.column for recoding in view.recodings}
    flags = {
        "values": census.gaps[places] < census.n_rows,
        "gaps": census.gaps[places] > 0,
        "gaps_left_out": view.gaps_left_out[places] > 0,
        "no_value": no_value[places],
        "recoded": [place in recoded for place in places],
        "isolating": [place in view.isolating for place in places],
        "sentinel": np.zeros(len(places)),
        "unknown": np.zeros(len(places)),
        "magnitudes": np.zeros((len(places), _N_POWERS)),
    }

    def blocks() -> Iterable[Floats]:
        return (block.cells for block in view.rows())

    for i, (name, place) in enumerate(zip(view.selection.names, places, strict=True)):
        if name not in view.selection.categories:
            flags["sentinel"][i] = has_sentinel(census, place, blocks, view.min_count)
            if view.columns.kinds[place] == "number":
                flags["magnitudes"][i] = _magnitude(census.sampled(place), view.min_count)
        elif name in view.selection.features:
            flags["unknown"][i] = -1 in schema.level_positions(i, list(view.level_counts(i)), unseen=True)
    return {
        **{name: Tensor(np.array(values, float), narrow=True) for name, values in flags.items()},
        "n_left_out": len(view.left_out),
        "n_incomplete": view.n_incomplete,
        "lacks_classes": view.lacks_classes,
        **(_outcome(view, schema) if "target" in view.roles else {}),
    }


def _outcome(view: View, schema: Schema) -> Sums:
    """How many rows' outcomes the floors may have changed, and how many rows that is to be held against."""
    census, column = view.census(), view.roles["target"]
    place, floor = view.places[column], view.columns.policy.min_count
    recodings = [recoding for recoding in view.recodings if recoding.column == place]
    sizes, has_lost_class = np.zeros(len(schema.classes) or 1), False
    if schema.classes:
        held = view.level_counts(column)
        for k, n_rows in zip(schema.class_positions(list(held)), held.values(), strict=True):
            sizes[k] += n_rows if k >= 0 else 0
        # With more rare classes than the schema has beyond this site's own, one of them is not in the model.
        has_lost_class = sum(len(recoding.values) for recoding in recodings) > int(
            np.count_nonzero(sizes == 0)
        )
    else:
        # In a flag, or a number that is mostly the same, the rows that differ are the events.
        n_rows, values = census.n_rows - census.gaps[place], census.sampled(place)
        n_usual = max(census.counts[place].values(), default=0) if place in census.counts else 0
        n_usual = n_usual or n_rows * np.count_nonzero(values == 0) // max(len(values), 1)
        sizes[0] = n_rows - n_usual if 2 * n_usual > n_rows else n_rows
    return {
        "outcomes": sizes,
        "outcomes_changed": len(view.left_out) + sum(recoding.most_cells(floor) for recoding in recodings),
        "outcome_lost": has_lost_class or (place in view.outlying and not schema.classes),
    }


def _magnitude(values: Floats, min_count: int) -> Floats:
    """A vote for a column's usual size, in steps of half a power of ten.

    There is an entry for each power. Its whole part counts the lower half, and its fraction the upper.
    """
    vote, sizes = np.zeros(_N_POWERS), np.sort(np.abs(values[values != 0]))
    if len(sizes) >= max(2 * min_count, _FEWEST_VALUES):
        power = np.clip(np.log10(sizes[len(sizes) // 2] / _SMALLEST_SIZE), 0, _N_POWERS - 0.1)
        vote[int(power)] = 1 if power % 1 < 0.5 else 1 / MAX_SITES
    return vote


def has_sentinel(census: Census, place: int, blocks: Callable[[], Iterable[Floats]], min_count: int) -> bool:
    """Whether a column's lowest or highest value looks like a code for a gap, such as -999."""
    values, low, high = census.sampled(place), census.low[place], census.high[place]
    is_listed = _CODES.take(np.searchsorted(_CODES, values), mode="clip") == values
    for extreme in (low, high):
        digits = f"{abs(extreme):f}".rstrip("0").replace(".", "")
        is_code = extreme in _CODES or re.fullmatch(r"(7*|8*|9*)[789]", digits) is not None
        # The other extreme may be wild too, and there may be several codes.
        inner = values[(values != low) & (values != high)]
        plain = values[(values != extreme) & ~is_listed]
        is_far = _distance(extreme, inner) > (0.5 if is_code else 5) or _distance(extreme, plain) > 5
        if extreme in _CODES and not 0 < extreme < 999 and (plain == plain[:1]).all():
            is_far = True  # The column holds hardly anything but codes.
        if is_far and extreme != 0 and np.count_nonzero(values == extreme) > 1:
            return True
        # Under floors, a note on a value that one row holds would give away that row's cell.
        counts = (np.count_nonzero(cells[:, place] == extreme) for cells in blocks())
        if is_far and is_code and (min_count == 1 or sum(counts) > 1):
            return True
    return False


def _distance(value: float, others: Floats) -> float:
    """How far a value lies outside some sorted ones, in units of their range. It is 0 if they have none."""
    if len(others) < _FEWEST_VALUES or others[0] == others[-1]:
        return 0
    return max(others[0] - value, value - others[-1]) / (others[-1] - others[0])
