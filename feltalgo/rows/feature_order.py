"""How the features of two schemas correspond."""

import numpy as np
from numpy.typing import NDArray

from feltalgo.rows.labels import Label
from feltalgo.rows.schema import Schema
from feltalgo.tables.names import column_key


def places_in(schema: Schema, other: Schema) -> NDArray[np.int64]:
    """Where each feature of `schema` stands in `other`, which has them all, perhaps in another order."""
    places = {feature: place for place, feature in enumerate(_features(other))}
    return np.array([places[feature] for feature in _features(schema)], np.int64)


def _features(schema: Schema) -> list[tuple[str, Label]]:
    return [
        (column_key(column.name), level)
        for column in schema.columns
        for level in (schema.coded_levels(column) if column.kind == "category" else [None])
    ]
