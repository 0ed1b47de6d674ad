"""A model's scores for a row as a sum of one share from each site."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import JobError, ProtocolError
from feltalgo.protocol.ring import Floats

ROWS_IN_A_PART = 1 << 15
MAX_SCORES = 4_000_000


@dataclass(frozen=True, eq=False)
class ScoreTerms:
    """score_k(x) = constant_k + sum over the features j of slope_jk x_j - weight_jk (x_j - centre_jk)^2.

    Each array has a row for a feature and a column for a score. The constants stay with the analyst.
    """

    slopes: Floats
    weights: Floats
    centres: Floats

    @classmethod
    def read(cls, values: Floats, n_features: int, n_rows: int) -> "ScoreTerms":
        if not n_features or not len(values) or len(values) % (3 * n_features):
            raise ProtocolError("The round state's weights do not fit its columns. Use `feltalgo vertical`.")
        terms = cls(*values.reshape(3, n_features, -1))
        terms.check_size(n_rows)
        return terms

    def flat(self) -> Floats:
        return np.stack([self.slopes, self.weights, self.centres]).ravel()

    def check_size(self, n_rows: int) -> None:
        if n_rows * self.slopes.shape[1] > MAX_SCORES:
            raise JobError(
                f"A prediction gives at most {MAX_SCORES:,} scores, one for each row and class. Select fewer rows."
            )

    def contrasts(self) -> Floats:
        """The slopes of each score less the first, or of the only one.

        -w (x - c)^2 = -w x^2 + 2 w c x - w c^2, and where all scores have the same w, the squares cancel.
        """
        slopes = self.slopes + 2 * self.weights * self.centres
        return slopes[:, 1:] - slopes[:, :1] if slopes.shape[1] > 1 else slopes

    def share(self, X: Floats, features: NDArray[np.int64]) -> Floats:
        """What the columns X, which are these `features`, add to each score."""
        weights, centres = self.weights[features], self.centres[features]
        share = X @ self.slopes[features]
        for k in np.flatnonzero(weights.any(axis=0)):
            share[:, k] -= (X - centres[:, k]) ** 2 @ weights[:, k]
        return share


def terms_of(estimator: Any) -> tuple[ScoreTerms, Floats]:
    """An estimator's terms and constants. Of several classes, the one with the highest score is predicted."""
    if hasattr(estimator, "coef_"):
        return _linear(np.atleast_2d(estimator.coef_)), np.asarray(estimator.intercept_)
    if hasattr(estimator, "components_"):
        return _of_components(estimator)
    if hasattr(estimator, "theta_"):
        return _of_naive_bayes(estimator)
    return _of_centroids(estimator)


def _of_components(pca: Any) -> tuple[ScoreTerms, Floats]:
    """score_k = v_k'(x - mean), which whitening divides by the component's spread."""
    spreads = np.sqrt(pca.explained_variance_[:, None]) if pca.whiten else 1.0
    at_zero = pca.transform(np.zeros((1, pca.n_features_in_)))[0]
    return _linear(pca.components_ / np.maximum(spreads, np.finfo(float).eps)), at_zero


def _of_naive_bayes(estimator: Any) -> tuple[ScoreTerms, Floats]:
    """score_k = log prior_k - sum_j (log var_kj + (x_j - mean_kj)^2 / var_kj) / 2."""
    constants = np.log(estimator.class_prior_) - np.log(estimator.var_).sum(axis=1) / 2
    return _quadratic(estimator.theta_, 0.5 / estimator.var_), constants


def _of_centroids(estimator: Any) -> tuple[ScoreTerms, Floats]:
    """score_k = 2 log prior_k - |(x - centroid_k) / spread|^2. With equal priors scikit-learn does not scale."""
    priors, spreads = estimator.class_prior_, estimator.within_class_std_dev_
    if np.isclose(priors, 1 / len(priors)).all():
        return _quadratic(estimator.centroids_, np.ones_like(spreads)), np.zeros(len(priors))
    return _quadratic(estimator.centroids_, np.where(spreads > 0, spreads, 1) ** -2.0), 2 * np.log(priors)


def _linear(slopes: Floats) -> ScoreTerms:
    """As in scikit-learn, the argument has a row for each score."""
    zeros = np.zeros_like(slopes.T)
    return ScoreTerms(slopes.T, zeros, zeros)


def _quadratic(centres: Floats, weights: Floats) -> ScoreTerms:
    return ScoreTerms(np.zeros_like(centres.T), np.broadcast_to(weights, centres.shape).T, centres.T)
