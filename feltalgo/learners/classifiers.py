"""Classifiers that are solved from each class's count, mean and variance, and one matrix of products."""

from abc import abstractmethod
from typing import Any

import numpy as np

from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, BuiltIn
from feltalgo.solvers.classes import Classes, ridge_classifier
from feltalgo.solvers.discriminant import discriminant


class Classifier(BuiltIn):
    @abstractmethod
    def attributes(self, classes: Classes) -> dict[str, Any]: ...

    def estimate(self, answer: Answer) -> Fit:
        return Fit(self.attributes(Classes.of(answer.sums, len(answer.schema.classes))))


class NearestCentroid(Classifier):
    """With the shrunken centroids of Tibshirani, Hastie, Narasimhan and Chu (2002)."""

    def attributes(self, classes: Classes) -> dict[str, Any]:
        spread = np.sqrt(classes.squares.sum(axis=0) / max(classes.n_rows - len(classes.counts), 1))
        unit = np.outer(np.sqrt(1 / classes.counts - 1 / classes.n_rows), spread + np.median(spread))
        deviations = np.divide(classes.deviations, unit, out=np.zeros_like(unit), where=unit > 0)
        means = classes.means
        if threshold := self.params.get("shrink_threshold"):
            deviations = np.sign(deviations) * np.maximum(np.abs(deviations) - threshold, 0)
            means = np.where(unit > 0, unit * deviations, means)
        return {
            "centroids_": classes.centre + means,
            "deviations_": deviations,
            "within_class_std_dev_": spread,
            "class_prior_": classes.priors(self.params.get("priors") or "uniform"),
        }


class GaussianNB(Classifier):
    def attributes(self, classes: Classes) -> dict[str, Any]:
        variance = (classes.squares.sum(axis=0) + classes.counts @ classes.deviations**2) / classes.n_rows
        epsilon = self.params.get("var_smoothing", 1e-9) * variance.max()
        return {
            "theta_": classes.centre + classes.means,
            "var_": classes.squares / classes.counts[:, None] + epsilon,
            "epsilon_": epsilon,
            "class_count_": classes.counts,
            "class_prior_": classes.priors(self.params.get("priors") or "empirical"),
        }


class RidgeClassifier(Classifier):
    def attributes(self, classes: Classes) -> dict[str, Any]:
        return ridge_classifier(classes, self.params)


class LinearDiscriminantAnalysis(Classifier):
    def attributes(self, classes: Classes) -> dict[str, Any]:
        return discriminant(classes, self.params)
