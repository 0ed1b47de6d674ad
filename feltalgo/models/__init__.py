"""The analyst's result: from a global model to a scikit-learn estimator, and its stand-alone file."""

from feltalgo.models.loading import load_model

__all__ = ["load_model"]
