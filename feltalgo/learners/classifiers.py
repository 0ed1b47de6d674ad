"""Classifiers that are solved from each class's count, mean and variance, and one matrix of products."""

from typing import Any

import numpy as np

from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, BuiltIn
from feltalgo.solvers.classes import Classes, ridge_classifier
from feltalgo.solvers.discriminant import discriminant
from feltalgo.solvers.linear import Params


def nearest_centroid(classes: Classes, params: Params) -> dict[str, Any]:
    """With the shrunken centroids of Tibshirani, Hastie, Narasimhan and Chu (2002)."""
    spread = np.sqrt(classes.squares.sum(axis=0) / max(classes.n_rows - len(classes.counts), 1))
    unit = np.outer(np.sqrt(1 / classes.counts - 1 / classes.n_rows), spread + np.median(spread))
    deviations = np.divide(classes.deviations, unit, out=np.zeros_like(unit), where=unit > 0)
    means = classes.means
    if threshold := params.get("shrink_threshold"):
        deviations = np.sign(deviations) * np.maximum(np.abs(deviations) - threshold, 0)
        means = np.where(unit > 0, unit * deviations, means)
    return {
        "centroids_": classes.centre + means,
        "deviations_": deviations,
        "within_class_std_dev_": spread,
        "class_prior_": classes.priors(params.get("priors") or "uniform"),
    }


def gaussian_naive_bayes(classes: Classes, params: Params) -> dict[str, Any]:
    variance = (classes.squares.sum(axis=0) + classes.counts @ classes.deviations**2) / classes.n_rows
    epsilon = params.get("var_smoothing", 1e-9) * variance.max()
    return {
        "theta_": classes.centre + classes.means,
        "var_": classes.squares / classes.counts[:, None] + epsilon,
        "epsilon_": epsilon,
        "class_count_": classes.counts,
        "class_prior_": classes.priors(params.get("priors") or "empirical"),
    }


_SOLVERS = {
    "NearestCentroid": nearest_centroid,
    "GaussianNB": gaussian_naive_bayes,
    "RidgeClassifier": ridge_classifier,
    "LinearDiscriminantAnalysis": discriminant,
}


class Classifier(BuiltIn):
    def estimate(self, answer: Answer) -> Fit:
        classes = Classes.of(answer.sums, len(answer.schema.classes))
        return Fit(_SOLVERS[self.job.name](classes, self.params))
