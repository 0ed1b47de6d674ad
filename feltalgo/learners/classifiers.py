"""Classifiers that are solved from each class's count, mean and variance, and one matrix of products."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from feltalgo.documents import BOOLEAN, FRACTION, NOT_NEGATIVE, NULL, POSITIVE, list_of, one_of
from feltalgo.errors import JobError
from feltalgo.learners.base import COUNT, Fit, Rows, Step
from feltalgo.learners.job import Job
from feltalgo.learners.moments import Moments
from feltalgo.learners.regressors import RIDGE, FromMoments, intercept, ridge
from feltalgo.learners.solving import solve
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import Label, Lookup
from feltalgo.rows.one_hot import select
from feltalgo.rows.schema import LacksClass, Schema

_PRIORS = list_of(POSITIVE, least=2)


def class_moments(rows: Rows, schema: Schema, *, products: bool, products_by_class: bool = False) -> Sums:
    """Each class's moments and, with `products`, the full moments of all rows together."""
    classes = [Moments.empty(schema.n_features, diagonal=not products_by_class)] * len(schema.classes)
    together = Moments.empty(schema.n_features if products else 0)
    for X, y, _ in rows:
        order = np.argsort(y.astype(np.int16), kind="stable")
        for k, members in enumerate(np.split(order, np.bincount(y).cumsum()[:-1])):
            if len(members):
                classes[k] += Moments.of(select(X, members), diagonal=not products_by_class)
        if products:
            together += Moments.of(X)
    return {f"class/{k}": moments for k, moments in enumerate(classes)} | (
        {"rows": together} if products else {}
    )


def class_weights(given: Mapping[str, float], schema: Schema) -> dict[Label, float]:
    """The weight of each class, from a job's "class_weight", whose keys JSON has turned into text."""
    weights, lookup = dict.fromkeys(schema.classes, 1.0), Lookup(schema.classes)
    for label, weight in given.items():
        if lookup.find(label) < 0:
            raise LacksClass(
                "'class_weight' names a class that is not here. Correct it, or list the \"classes\"."
            )
        weights[schema.classes[lookup.find(label)]] = weight
    return weights


@dataclass(frozen=True, eq=False)
class Classes:
    """The pooled moments by class. Means are measured from `centre`, the mean of all rows."""

    centre: Floats
    counts: Floats
    means: Floats
    squares: Floats
    scatter: Floats | None

    @classmethod
    def of(cls, total: Sums, which: list[int]) -> "Classes":
        classes = [total[f"class/{k}"] for k in which]
        centre = reduce(add, classes).mean
        return cls(
            centre,
            np.array([moments.count for moments in classes]),
            np.array([moments.mean_from(centre) * (moments.count > 0) for moments in classes]),
            np.array([moments.squares for moments in classes]),
            total["rows"].scatter if "rows" in total else None,
        )

    @property
    def n_rows(self) -> float:
        return self.counts.sum()

    @property
    def deviations(self) -> Floats:
        """The class means less their own exact mean, which `centre` is only to a float's precision."""
        return self.means - self.counts @ self.means / self.n_rows

    def within(self) -> Floats:
        """The covariance within the classes."""
        assert self.scatter is not None
        squares = self.squares.sum(axis=0)
        within = self.scatter - (self.deviations.T * self.counts) @ self.deviations
        within *= np.outer(squares > 0, squares > 0)
        np.fill_diagonal(within, squares)
        return within / self.n_rows


class Classifier(FromMoments):
    task = "classification"
    products = False

    @abstractmethod
    def attributes(self, classes: Classes) -> dict[str, Any]: ...

    def contribute(self, rows: Rows, step: Step) -> Sums:
        return class_moments(rows, step.schema, products=self.products)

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
        "priors": one_of("uniform", "empirical") | _PRIORS,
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
    parameters = {"priors": _PRIORS | NULL, "var_smoothing": NOT_NEGATIVE}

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


class LinearDiscriminantAnalysis(Classifier):
    estimator = "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
    parameters = {
        "solver": one_of("svd", "lsqr", "eigen"),
        "shrinkage": FRACTION | NULL,
        "priors": _PRIORS | NULL,
        "n_components": COUNT | NULL,
        "store_covariance": BOOLEAN,
        "tol": NOT_NEGATIVE,
        "covariance_estimator": NULL,
    }
    products = True

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._solver = self.params.get("solver", "svd")
        self._covariance = self._solver != "svd" or self.params.get("store_covariance")
        if self._solver == "svd" and self.params.get("shrinkage") is not None:
            raise JobError("'shrinkage' needs the 'solver' \"lsqr\" or \"eigen\". Set one.")
        if self._covariance and self.params.get("priors"):
            raise JobError(
                "'priors' would need each class's own covariance here, which no site sends. Use the 'solver' "
                "\"svd\" without 'store_covariance'."
            )

    def attributes(self, classes: Classes) -> dict[str, Any]:
        most = min(len(classes.counts) - 1, len(classes.centre))
        if (wanted := self.params.get("n_components") or most) > most:
            raise JobError(
                f"'n_components' is more than the {most} that these classes and columns have. Lower it."
            )
        priors, means, within = (
            self.priors(classes),
            classes.centre + classes.means,
            self._shrunk(classes.within()),
        )
        found = {"priors_": priors, "means_": means} | ({"covariance_": within} if self._covariance else {})
        if self._solver == "lsqr":
            coef, origin = solve(within, means.T)[0].T, 0 * classes.centre
        else:
            origin = priors @ means if self._solver == "svd" else 0 * classes.centre
            scalings, strengths = self._directions(classes, within, priors)
            coef = (classes.means + (classes.centre - origin)) @ scalings @ scalings.T
            found |= {
                "scalings_": scalings,
                "explained_variance_ratio_": strengths[:wanted] / (strengths.sum() or 1),
            }
            found |= {"xbar_": origin} if self._solver == "svd" else {}
        constant = np.log(priors) - np.einsum("kj,kj->k", coef, (means + origin) / 2)
        if len(priors) == 2:
            coef, constant = coef[1:] - coef[:1], constant[1:] - constant[:1]
        return found | {"coef_": coef, "intercept_": constant}

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        estimator = super().build(attributes, schema)
        most = min(len(schema.classes) - 1, schema.n_features)
        estimator._max_components = estimator._n_features_out = self.params.get("n_components") or most
        return estimator

    def local_fit(self, rows: Rows, step: Step) -> dict[str, Any]:
        fit = self.finish(self.contribute(rows, step), step)
        if fit.classes is not None and not fit.classes.all():
            raise JobError('This site lacks a class, so it has no discriminant to average. Remove "method".')
        return fit.attributes

    def _shrunk(self, covariance: Floats) -> Floats:
        share = self.params.get("shrinkage") or 0
        return (1 - share) * covariance + share * covariance.diagonal().mean() * np.eye(len(covariance))

    def _directions(self, classes: Classes, within: Floats, priors: Floats) -> tuple[Floats, Floats]:
        """The discriminant directions, strongest first, and their strengths."""
        tol = self.params.get("tol", 1e-4)
        spread = np.sqrt(within.diagonal())
        unit = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        values, vectors = np.linalg.eigh(within * np.outer(unit, unit))
        kept = values > max(tol**2, 1e-13)
        if not kept.any():
            raise JobError(
                "No column varies within the classes, so there is no discriminant. Add other columns."
            )
        whiten = unit[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        if self._solver == "eigen":
            assert classes.scatter is not None
            between = self._shrunk(classes.scatter / classes.n_rows) - within
            strengths, turn = np.linalg.eigh(whiten.T @ between @ whiten)
            return whiten @ turn[:, ::-1], strengths[::-1]
        centred = (classes.means - priors @ classes.means) * np.sqrt(priors)[:, None]
        _, singular, turn = np.linalg.svd(centred @ whiten, full_matrices=False)
        return whiten @ turn[singular > tol * singular[0]].T, singular**2
