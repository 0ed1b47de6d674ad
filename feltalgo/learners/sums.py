"""What a learner adds up, by name, and how that is laid out in one vector of the ring."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, OBJECT, TEXT, Document, list_of, one_of, whole
from feltalgo.learners.moments import Moments
from feltalgo.protocol import ring
from feltalgo.protocol.global_model import Summed
from feltalgo.protocol.ring import Exact, Floats

Sums = Mapping[str, Any]
"""Each value is a number, an array, `Moments` or `Tensor`, of the same shape at every site."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array that says how it travels."""

    values: Floats
    by_feature: bool = False
    """It has a row for each feature."""
    narrow: bool = False
    """8 bytes a value are enough for it, not 48."""


def to_ring(sums: Sums) -> tuple[list[dict[str, Any]], Exact, Floats]:
    """The layout, the wide values and the narrow values."""
    layout, wide = [], [np.empty(0, object)]
    narrow: list[Floats] = [np.empty(0)]
    for name, value in sorted(sums.items()):
        if isinstance(value, Moments):
            layout.append({"name": name, "as": "moments", "shape": list(value.scatter.shape)})
            wide.append(value.to_ring())
            continue
        tensor = value if isinstance(value, Tensor) else Tensor(np.asarray(value, np.float64))
        entry: dict[str, Any] = {"name": name, "as": "array", "shape": list(tensor.values.shape)}
        if isinstance(value, Tensor):
            entry |= {"as": "tensor", "by_feature": tensor.by_feature, "narrow": tensor.narrow}
        layout.append(entry)
        if tensor.narrow:
            narrow.append(tensor.values.ravel())
        else:
            wide.append(ring.exact(tensor.values))
    return layout, np.concatenate(wide), np.concatenate(narrow)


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
            sums[name] = Moments.from_ring(
                take(entry, Moments.ring_size(width, diagonal)), width, diagonal=diagonal
            )
            continue
        values = take(entry, math.prod(shape))
        sums[name] = (ring.real(values) if values.dtype == object else values).reshape(shape)[()]
        if kind == "tensor":
            sums[name] = Tensor(sums[name], entry.get("by_feature", BOOLEAN), entry.get("narrow", BOOLEAN))
    return sums


def reordered(sums: Sums, features: NDArray[np.int64]) -> Sums:
    """The same sums with the features in another order. Moments must start with the features."""

    def moved(value: Any) -> Any:
        if isinstance(value, Moments):
            return value.take(np.concatenate([features, np.arange(len(features), len(value.origin))]))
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
