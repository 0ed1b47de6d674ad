"""An estimator's fitted attributes as JSON: numbers and arrays of numbers, and never code."""

import math
import re
from typing import Any

import numpy as np

from feltalgo.documents import OBJECT, Document


def plain(value: Any) -> Any:
    """JSON's own types, with null for a figure that does not exist."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all()):
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_attributes(document: Document) -> dict[str, Any]:
    attributes = {}
    for name, value in document.get("fitted", OBJECT).items():
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "if" or not re.fullmatch(r"[a-z]\w{0,80}_", name):
            raise document.fault("has a fitted attribute that is not a number or an array of numbers")
        attributes[name] = array if array.ndim else value
    return attributes
