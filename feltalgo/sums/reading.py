"""The analyst's side of a layout: from an unmasked vector back to named sums."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, OBJECT, TEXT, Document, list_of, one_of, whole
from feltalgo.protocol import ring
from feltalgo.protocol.global_model import Summed
from feltalgo.protocol.ring import Exact, Floats
from feltalgo.sums.layout import Sums, Tensor
from feltalgo.sums.moments import Moments, from_means, pairs


def moments_from_ring(values: Exact, width: int, *, diagonal: bool = False) -> Moments:
    count, sums = values[0], values[1 : 1 + width]
    if count <= 0:
        return Moments.empty(width, diagonal=diagonal)
    left, right = pairs(width, diagonal)
    means = (sums << ring.FRACTION_BITS) // count
    origin = ring.real(means)
    products = ring.real(values[1 + width :] - from_means(sums, count, left, right))
    # All that is left of a constant column is the ring's own rounding.
    varies = products[left == right] > 2.0**-170 * (1 + np.abs(origin))
    scatter = products = products * (varies[left] & varies[right])
    if not diagonal:
        scatter = np.empty((width, width))
        scatter[left, right] = scatter[right, left] = products
    return Moments(count / ring.ONE, origin, ring.real(means - ring.exact(origin)), scatter)


def from_ring(part: Summed) -> dict[str, Any]:
    left: dict[bool, NDArray[Any]] = {False: part.wide, True: part.narrow}

    def take(entry: Document, size: int) -> NDArray[Any]:
        narrow = entry.get("narrow", BOOLEAN, False)
        if size > len(left[narrow]):
            raise entry.fault("does not fit its own layout")
        values, left[narrow] = left[narrow][:size], left[narrow][size:]
        return values

    sums: dict[str, Any] = {}
    for entry in map(part.legend.inner, part.legend.get("layout", list_of(OBJECT))):
        name, kind = entry.get("name", TEXT), entry.get("as", one_of("moments", "array", "tensor"))
        shape = entry.get("shape", list_of(whole(0, 1 << 30), least=int(kind == "moments"), most=8))
        if kind == "moments":
            width, diagonal = shape[0], len(shape) == 1
            sums[name] = moments_from_ring(
                take(entry, Moments.ring_size(width, diagonal)), width, diagonal=diagonal
            )
            continue
        values = take(entry, math.prod(shape))
        sums[name] = (ring.real(values) if values.dtype == object else values).reshape(shape)[()]
        if kind == "tensor":
            sums[name] = Tensor(sums[name], entry.get("by_feature", BOOLEAN), entry.get("narrow", BOOLEAN))
    return sums


def reordered(sums: Sums, features: NDArray[np.int64], n_features: int) -> Sums:
    """The sums of these `features`, in their order. Moments must start with all `n_features`."""

    def moved(value: Any) -> Any:
        if isinstance(value, Moments):
            return value.take(np.concatenate([features, np.arange(n_features, len(value.origin))]))
        if isinstance(value, Tensor) and value.by_feature:
            return replace(value, values=value.values[features])
        return value

    return {name: moved(value) for name, value in sums.items()}


def rescaled(sums: Sums, centre: Floats, spread: Floats) -> Sums:
    """The same moments, as if the sites had scaled their features."""

    def scaled(moments: Moments) -> Moments:
        others = (0, len(moments.origin) - len(centre))
        return moments.scaled(np.pad(centre, others), np.pad(spread, others, constant_values=1))

    return {name: scaled(value) if isinstance(value, Moments) else value for name, value in sums.items()}
