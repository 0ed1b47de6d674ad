"""Linear discriminant analysis from the classes' pooled moments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feltalgo.documents import BOOLEAN, FRACTION, NOT_NEGATIVE, NULL, one_of
from feltalgo.errors import JobError
from feltalgo.learners.base import COUNT, Rows, Step
from feltalgo.learners.by_class import Classes
from feltalgo.learners.classifiers import PRIORS, Classifier
from feltalgo.learners.job import Job
from feltalgo.learners.solving import solve
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema


class LinearDiscriminantAnalysis(Classifier):
    estimator = "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
    parameters = {
        "solver": one_of("svd", "lsqr", "eigen"),
        "shrinkage": FRACTION | NULL,
        "priors": PRIORS | NULL,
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
