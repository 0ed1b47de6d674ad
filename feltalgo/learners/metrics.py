"""Scores of a model on the sites' rows, from sums alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.errors import JobError, quoted
from feltalgo.learners import histograms
from feltalgo.learners.base import Batch, Learner, Rows
from feltalgo.learners.moments import Moments
from feltalgo.learners.regressors import scores
from feltalgo.learners.sampling import sample
from feltalgo.learners.sums import Sums, Tensor
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

_METRICS = {
    "regression": ("r2", "rmse", "mae"),
    "classification": ("accuracy", "log_loss", "auc", "confusion_matrix"),
}
_BINS = 8192
_ERRORS = histograms.ladder(2.0**82, 152)
_EPS = np.finfo(float).eps
MAX_AUC_CLASSES = 100


def check(learner: Learner, wanted: bool | list[str]) -> None:
    """Refuse, before any round is spent, a metric that the model cannot have."""
    if learner.task not in _METRICS:
        raise JobError(f'{learner.name} predicts no target, so it has no score. Remove "evaluate".')
    fitting = list(_METRICS[learner.task])
    # The classes are not known yet, but for those that the job gives a weight.
    so_far = Schema((), classes=tuple(learner.params.get("class_weight") or ()))
    if "log_loss" in fitting and not hasattr(learner.blank(so_far), "predict_proba"):
        fitting.remove("log_loss")
    for name in wanted if isinstance(wanted, list) else ():
        if name not in fitting:
            raise JobError(
                f"The metric {quoted(name)} does not fit {learner.name}. Choose from {', '.join(fitting)}."
            )


def contribute(estimator: Any, rows: Rows, schema: Schema, min_count: int) -> Sums:
    return _classes(estimator, rows, schema) if schema.classes else _errors(estimator, rows, min_count)


def _errors(estimator: Any, rows: Rows, min_count: int) -> Sums:
    target, sums = Moments.empty(1), np.zeros(3)

    def errors() -> Iterator[Batch]:
        nonlocal target, sums
        for X, y, _ in rows:
            error = estimator.predict(X) - y
            target, sums = target + Moments.of(y), sums + [error @ error, np.abs(error).sum(), error.sum()]
            yield Batch(error[:, None], y)

    drawn, n_rows = sample(errors(), histograms.SAMPLE_CELLS)
    counts = histograms.counts_at(_ERRORS, drawn.X[:, 0], n_rows, sums[2] / n_rows, min_count)
    return {"target": target, "errors": sums[:2], "histogram": Tensor(counts, narrow=True)}


def _classes(estimator: Any, rows: Rows, schema: Schema) -> Sums:
    n = len(schema.classes)
    ranked = range(n == 2, n if n <= MAX_AUC_CLASSES else 0)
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
        for one, k in zip(bins, ranked, strict=True):
            at, within = _binned(values[:, k - n], centres[k - n])
            at += _BINS * (y == k)
            one += [np.bincount(at, weights, 2 * _BINS) for weights in (None, within, within**2)]
    has_chances = {"log_loss": log_loss} if hasattr(estimator, "predict_proba") else {}
    return {"confusion": confusion.reshape(n, n), "bins": Tensor(bins, narrow=True), **has_chances}


def _scores(estimator: Any, X: Floats) -> tuple[Floats | None, Floats]:
    """Any probabilities, and what ranks the rows for each class. Of two classes, the second's may stand alone."""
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


def finish(total: Sums, schema: Schema, wanted: bool | list[str]) -> dict[str, Any]:
    if not schema.classes:
        n_rows = total["target"].count
        found = scores(total["errors"][0], total["target"]) | {"mae": total["errors"][1] / n_rows}
        extra: dict[str, Any] = {
            "target_std": np.sqrt(total["target"].squares[0] / n_rows),
            "errors": histograms.histogram(_ERRORS, total["histogram"].values),
        }
    else:
        confusion = np.rint(total["confusion"]).astype(int)
        n_rows = confusion.sum()
        found = {"accuracy": confusion.trace() / n_rows, "confusion_matrix": confusion}
        found |= {"log_loss": total["log_loss"] / n_rows} if "log_loss" in total else {}
        extra = {"classes": schema.classes}
        ranked = schema.classes[1:] if len(schema.classes) == 2 else schema.classes
        curves = [_curve(bins.reshape(3, 2, -1)) for bins in total["bins"].values]
        if curves and all(curves):
            found["auc"] = np.mean([curve["auc"] for curve in curves])
            extra["roc"] = [{"class": label, **curve} for label, curve in zip(ranked, curves, strict=True)]
        elif not isinstance(wanted, list) or "auc" in wanted:
            why = (
                "a class has no row among those scored"
                if curves
                else f"there are over {MAX_AUC_CLASSES} classes"
            )
            extra["warnings"] = [f"There is no AUC: {why}."]
    shown = {name: value for name, value in found.items() if not isinstance(wanted, list) or name in wanted}
    return {"n_rows": round(n_rows), **shown, **extra}


def _curve(bins: Floats) -> dict[str, Any]:
    """One class against the rest. Within a bin, the scores of each side are taken to be normal."""
    from scipy.special import ndtr

    counts = np.rint(bins[0])
    if not counts.sum(axis=1).all():
        return {}
    means = bins[1] / np.maximum(counts, 1)
    spread = np.sqrt(np.maximum(bins[2] / np.maximum(counts, 1) - means**2, 0).sum(axis=0))
    ahead = ndtr((means[1] - means[0]) / (spread + 1e-3))
    shares = counts / counts.sum(axis=1, keepdims=True)
    auc = shares[1] @ (shares[0].cumsum() - shares[0] + ahead * shares[0])
    false, true = np.pad(shares[:, ::-1][:, counts.any(axis=0)[::-1]].cumsum(axis=1), ((0, 0), (1, 0)))
    # The corners on either side of each hundredth of the way are enough to draw it.
    passes = np.diff(np.floor(50 * (false + true))) > 0
    kept = np.append(True, passes) | np.append(passes, True)
    return {"auc": auc, "false_positive_rate": false[kept], "true_positive_rate": true[kept]}
