"""Classifiers that are solved from each class's count, mean and variance, and one matrix of products."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from feltalgo.documents import NOT_NEGATIVE, NULL, POSITIVE, list_of, one_of
from feltalgo.errors import JobError
from feltalgo.learners.base import Fit, Rows, Step
from feltalgo.learners.by_class import ByClass, Classes
from feltalgo.learners.job import Job
from feltalgo.learners.moments import Moments
from feltalgo.learners.regressors import RIDGE, FromMoments, intercept, ridge
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

PRIORS = list_of(POSITIVE, least=2)


class Classifier(FromMoments):
    task = "classification"
    products = False

    @abstractmethod
    def attributes(self, classes: Classes) -> dict[str, Any]: ...

    def contribute(self, rows: Rows, step: Step) -> Sums:
        return ByClass(step.schema, products=self.products).of(rows)

    def finish(self, total: Sums, step: Step) -> Fit:
        # A class that the job lists but no site has is left out, as a pooled fit would.
        present = np.array([total[f"class/{k}"].count > 0 for k in range(len(step.schema.classes))])
        if present.sum() < 2:
            raise JobError("The sites have only one class between them. Add sites, or choose another target.")
        return Fit(self.attributes(Classes.of(total, np.flatnonzero(present).tolist())), classes=present)

    def priors(self, classes: Classes, default: str = "empirical") -> Floats:
        given = self.params.get("priors") or default
        priors = (
            classes.counts
            if given == "empirical"
            else np.ones(len(classes.counts))
            if given == "uniform"
            else given
        )
        if len(priors) != len(classes.counts):
            raise JobError(
                f"'priors' needs a number for each of the {len(classes.counts)} classes. Correct it."
            )
        return np.array(priors) / np.sum(priors)


class NearestCentroid(Classifier):
    estimator = "sklearn.neighbors.NearestCentroid"
    parameters = {
        "metric": one_of("euclidean"),
        "shrink_threshold": POSITIVE | NULL,
        "priors": one_of("uniform", "empirical") | PRIORS,
    }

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
            "class_prior_": self.priors(classes, "uniform"),
        }


class GaussianNB(Classifier):
    estimator = "sklearn.naive_bayes.GaussianNB"
    parameters = {"priors": PRIORS | NULL, "var_smoothing": NOT_NEGATIVE}

    def attributes(self, classes: Classes) -> dict[str, Any]:
        variance = (classes.squares.sum(axis=0) + classes.counts @ classes.deviations**2) / classes.n_rows
        epsilon = self.params.get("var_smoothing", 1e-9) * variance.max()
        return {
            "theta_": classes.centre + classes.means,
            "var_": classes.squares / classes.counts[:, None] + epsilon,
            "epsilon_": epsilon,
            "class_count_": classes.counts,
            "class_prior_": self.priors(classes),
        }


class RidgeClassifier(Classifier):
    estimator = "sklearn.linear_model.RidgeClassifier"
    parameters = RIDGE | {"class_weight": NULL}
    products = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.drop_first = self.params.get("alpha") == 0 and self.params.get("fit_intercept", True)

    def attributes(self, classes: Classes) -> dict[str, Any]:
        # Ridge on a target of 1 for the class and -1 for the rest, whose moments follow from the classes'.
        assert classes.scatter is not None
        codes = 2 * np.eye(len(classes.counts))[:, len(classes.counts) == 2 :] - 1
        mean = classes.counts @ codes / classes.n_rows
        weighted = (codes - mean) * classes.counts[:, None]
        cross = classes.deviations.T @ weighted
        scatter = np.block([[classes.scatter, cross], [cross.T, (codes - mean).T @ weighted]])
        moments = Moments(classes.n_rows, np.append(classes.centre, mean), np.zeros(len(scatter)), scatter)
        coef = ridge(moments, len(cross), self.params.get("alpha", 1.0), self.params)
        return {
            "coef_": coef.T if len(mean) > 1 else coef[:, 0],
            "intercept_": intercept(moments, coef, self.params),
        }

    def local_fit(self, rows: Rows, step: Step) -> dict[str, Any]:
        return self.attributes(Classes.of(self.contribute(rows, step), list(range(len(step.schema.classes)))))

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        from sklearn.preprocessing import LabelBinarizer

        estimator = super().build(attributes, schema)
        estimator._label_binarizer = LabelBinarizer(neg_label=-1).fit(estimator.classes_)
        return estimator
