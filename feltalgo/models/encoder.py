"""The first step of a model's Pipeline."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from feltalgo.models.features import Features
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema
from feltalgo.tables import open_table


class Encoder(TransformerMixin, BaseEstimator):
    """Raw columns to features: dates as days, gaps as the pooled mean, text one-hot, then any scaling.

    Columns are found by name, whatever their order or letter case.
    An unseen level sets no feature, and is counted in a warning.
    """

    def __init__(self, schema: Schema, keep_gaps: bool = False) -> None:
        self.schema = schema
        self.keep_gaps = keep_gaps

    def fit(self, X: Any = None, y: Any = None) -> "Encoder":
        """The schema was learnt across the sites, and stays as it is."""
        return self

    def transform(self, X: Any) -> Floats:
        features = Features(open_table(X, keep_empty_rows=True), self.schema, keep_gaps=self.keep_gaps)
        matrix = np.concatenate(list(features))
        for note in features.notes():
            warnings.warn(note, stacklevel=2)
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        return np.array(self.schema.feature_names, object)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return np.array(self.schema.names, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.schema.columns)

    def __sklearn_is_fitted__(self) -> bool:
        return True
