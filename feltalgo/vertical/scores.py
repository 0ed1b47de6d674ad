"""A model's scores for a row as a sum of one share from each site."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import JobError, ProtocolError
from feltalgo.protocol.ring import Floats

BATCH_ROWS = 1 << 15
MAX_SCORES = 4_000_000


@dataclass(frozen=True, eq=False)
class Terms:
    """score = constant + the sum over features of slope * x - weight * (x - centre)**2, for each class or output."""

    values: Floats
    """Slopes, weights and centres; each has a row for a feature and a column for a score."""

    @classmethod
    def read(cls, weights: Floats, n_features: int, n_rows: int) -> "Terms":
        if not n_features or not len(weights) or len(weights) % (3 * n_features):
            raise ProtocolError("The round state's weights do not fit its columns. Use `feltalgo vertical`.")
        if n_rows * len(weights) // (3 * n_features) > MAX_SCORES:
            raise JobError(
                f"A prediction gives at most {MAX_SCORES:,} scores, one for each row and class. Select fewer rows."
            )
        return cls(weights.reshape(3, n_features, -1))

    @classmethod
    def of(cls, estimator: Any) -> tuple["Terms", Floats]:
        """An estimator's terms and constants. Of several classes, the one with the highest score is predicted."""
        if hasattr(estimator, "coef_"):
            slopes, constant = np.atleast_2d(estimator.coef_), estimator.intercept_
        elif hasattr(estimator, "components_"):
            constant = estimator.transform(np.zeros((1, estimator.n_features_in_)))[0]
            spread = np.sqrt(estimator.explained_variance_[:, None]) if estimator.whiten else 1
            slopes = estimator.components_ / np.maximum(spread, np.finfo(float).eps)
        else:
            centres, weights, constant = _distances(estimator)
            return cls(
                np.stack([0 * centres.T, np.broadcast_to(weights, centres.shape).T, centres.T])
            ), constant
        return cls(np.stack([slopes.T, 0 * slopes.T, 0 * slopes.T])), np.asarray(constant)

    def contrasts(self) -> Floats:
        """The slopes of each score less the first, or of the only one. Squares with equal weights cancel."""
        slopes = self.values[0] + 2 * self.values[1] * self.values[2]
        return slopes[:, 1:] - slopes[:, :1] if slopes.shape[1] > 1 else slopes

    def share(self, X: Floats, features: NDArray[np.int64]) -> Floats:
        slopes, weights, centres = self.values[:, features]
        share = X @ slopes
        for k in np.flatnonzero(weights.any(axis=0)):
            share[:, k] -= (X - centres[:, k]) ** 2 @ weights[:, k]
        return share


def _distances(estimator: Any) -> tuple[Floats, Any, Any]:
    priors = estimator.class_prior_
    if hasattr(estimator, "theta_"):
        return estimator.theta_, 0.5 / estimator.var_, np.log(priors) - np.log(estimator.var_).sum(axis=1) / 2
    if np.isclose(priors, 1 / len(priors)).all():
        return estimator.centroids_, 1.0, np.zeros(len(priors))
    spread = estimator.within_class_std_dev_
    return estimator.centroids_, np.where(spread > 0, spread, 1) ** -2.0, 2 * np.log(priors)
