"""The values of a category or a class, and how they are matched across sites."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import BOOLEAN, NULL, NUMBER, TEXT

Label = str | int | float | bool | None
"""None is a gap."""

LABEL = TEXT | NUMBER | BOOLEAN | NULL
MAX_LEVELS = 1000
MAX_LABEL_BYTES = 250


def loose(label: Label) -> Label:
    """What is left of a label when letter case and the spelling of a number do not count."""
    if not isinstance(label, str):
        return label
    text = label.strip().casefold()
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return {"true": True, "false": False}.get(text, text)


def ordered(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Distinct labels as scikit-learn sorts them, with the gap last."""
    return tuple(sorted(set(labels), key=lambda label: (label is None, isinstance(label, str), label)))


def as_classes(labels: Sequence[Label]) -> NDArray[Any]:
    return np.array(labels, object if any(isinstance(label, str) for label in labels) else None)


class Lookup:
    """Finds a label among levels: as it is spelt, or else loosely if only one level fits."""

    def __init__(self, levels: Sequence[Label]) -> None:
        self._exact = {level: position for position, level in enumerate(levels)}
        seen = Counter(map(loose, levels))
        self._loose = {loose(level): at for level, at in self._exact.items() if seen[loose(level)] == 1}

    def find(self, label: Label) -> int:
        """The label's position, or -1."""
        return self._exact[label] if label in self._exact else self._loose.get(loose(label), -1)
