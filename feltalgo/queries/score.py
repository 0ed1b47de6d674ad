"""The sums from which the analyst works out a model's scores on the sites' rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.documents import Document
from feltalgo.estimators.attributes import read_attributes
from feltalgo.estimators.build import build
from feltalgo.jobs.job import Job
from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Query, Source
from feltalgo.queries.rows import EncodedRows, Rows
from feltalgo.rows.schema import Schema
from feltalgo.sums import histograms
from feltalgo.sums.layout import Sums, Tensor
from feltalgo.sums.moments import Moments
from feltalgo.sums.sampling import Sampler

ERROR_POINTS = histograms.ladder(2.0**82, 152)
MAX_AUC_CLASSES = 100
_BINS = 8192
_EPS = np.finfo(float).eps


class Score(Query):
    def __init__(self, job: Job, state: Document) -> None:
        super().__init__(job, None)
        self._attributes = read_attributes(state)

    def answer(self, source: Source, schema: Schema) -> Sums:
        estimator, rows = build(self.job, self._attributes, schema), EncodedRows(source, schema, unseen=True)
        return (
            _of_classifier(estimator, rows, schema)
            if schema.classes
            else _of_regressor(estimator, rows, source.min_count)
        )


def _of_regressor(estimator: Any, rows: Rows, min_count: int) -> Sums:
    target, squares, distances, total = Moments.empty(1), 0.0, 0.0, 0.0
    sampler = Sampler(histograms.SAMPLE_CELLS / 5, 1)
    for X, y, _ in rows:
        errors = estimator.predict(X) - y
        target += Moments.of(y)
        squares += errors @ errors
        distances += np.abs(errors).sum()
        total += errors.sum()
        sampler.add(errors[:, None])
    mean = total / max(sampler.n_rows, 1)
    counts = histograms.counts_at(ERROR_POINTS, sampler.rows()[:, 0], sampler.n_rows, mean, min_count)
    return {"target": target, "errors": [squares, distances], "histogram": Tensor(counts, narrow=True)}


def _of_classifier(estimator: Any, rows: Rows, schema: Schema) -> Sums:
    """The confusion matrix, the log-loss, and for each ranked class the count, sum and squares in each score's bin."""
    n = len(schema.classes)
    ranked = [1] if n == 2 else list(range(n if n <= MAX_AUC_CLASSES else 0))
    confusion, log_loss, bins = np.zeros(n * n), 0.0, np.zeros((len(ranked), 3, 2 * _BINS))
    usual = np.repeat([column.fill or 0.0 for column in schema.columns], np.diff(schema.starts))
    usual = (usual - schema.scaling[0]) / schema.scaling[1] if schema.scaling else usual
    _, (centres,) = _scores(estimator, usual[None])
    for X, y, _ in rows:
        predicted = np.searchsorted(estimator.classes_, estimator.predict(X))
        confusion += np.bincount(n * y + predicted, minlength=n * n)
        chances, values = _scores(estimator, X)
        if chances is not None:
            log_loss -= np.log(np.clip(chances[np.arange(len(y)), y], _EPS, 1 - _EPS)).sum()
        for own_bins, k in zip(bins, ranked, strict=True):
            # Counted from the end, since of two classes the second's scores may stand alone.
            at, within = _binned(values[:, k - n], centres[k - n])
            at[y == k] += _BINS
            own_bins += [np.bincount(at, weights, 2 * _BINS) for weights in (None, within, within**2)]
    sums = {"confusion": confusion.reshape(n, n), "bins": Tensor(bins, narrow=True)}
    return {**sums, "log_loss": log_loss} if hasattr(estimator, "predict_proba") else sums


def _scores(estimator: Any, X: Floats) -> tuple[Floats | None, Floats]:
    """Any probabilities, and what ranks the rows for each class."""
    if not hasattr(estimator, "predict_proba"):
        return None, estimator.decision_function(X).reshape(len(X), -1)
    chances = estimator.predict_proba(X)
    return chances, np.log(np.maximum(chances, 1e-320)) - np.log(np.maximum(1 - chances, 1e-17))


def _binned(values: Floats, centre: float) -> tuple[NDArray[np.int64], Floats]:
    """Each score's bin, and its place in it.

    No one knows the scores' scale beforehand. So bins widen with the distance from 0, and from the score of
    a usual row, to which a weak model keeps very close.
    """
    stretched = np.arcsinh(values) + np.arcsinh((values - centre) * 1e12)
    within, at = np.modf(np.clip(stretched * (_BINS / 200) + (_BINS + 1) / 2, 0, _BINS - 0.5))
    return at.astype(np.int64), within
