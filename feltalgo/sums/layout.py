"""What a site adds up, by name, and how that is laid out in one vector of the ring."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feltalgo.protocol import ring
from feltalgo.protocol.ring import Exact, Floats
from feltalgo.sums.moments import Moments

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
