"""Scores of a model on the sites' rows, from sums alone."""

from typing import Any

import numpy as np

from feltalgo.errors import JobError, quoted
from feltalgo.learners.base import Learner, Rows
from feltalgo.learners.moments import Moments
from feltalgo.learners.regressors import scores
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.labels import Lookup
from feltalgo.rows.schema import Schema

_METRICS = {
    "regression": ("r2", "rmse", "mae"),
    "classification": ("accuracy", "log_loss", "auc", "confusion_matrix"),
}
# Scores are binned by their inverse hyperbolic sine, which suits any scale.
_EDGES = np.sinh(np.linspace(-20, 20, 513)[:-1])
MAX_AUC_CLASSES = 100


def check(learner: Learner, wanted: bool | list[str]) -> None:
    """Refuse, before any round is spent, a metric that the model cannot have."""
    if learner.task not in _METRICS:
        raise JobError(f'{learner.name} predicts no target, so it has no score. Remove "evaluate".')
    fitting = list(_METRICS[learner.task])
    if "log_loss" in fitting and not hasattr(learner.blank(Schema(())), "predict_proba"):
        fitting.remove("log_loss")
    for name in wanted if isinstance(wanted, list) else ():
        if name not in fitting:
            raise JobError(
                f"The metric {quoted(name)} does not fit {learner.name}. Choose from {', '.join(fitting)}."
            )


def contribute(estimator: Any, rows: Rows, schema: Schema) -> Sums:
    if not schema.classes:
        target, errors = Moments.empty(1), np.zeros(2)
        for X, y, _ in rows:
            error = estimator.predict(X) - y
            target, errors = target + Moments.of(y), errors + [error @ error, np.abs(error).sum()]
        return {"target": target, "errors": errors}
    n = len(schema.classes)
    ranked = [1] if n == 2 else list(range(n if n <= MAX_AUC_CLASSES else 0))
    lookup = Lookup(schema.classes)
    confusion, log_loss, bins = np.zeros(n * n), 0.0, np.zeros((len(ranked), 3, 2 * len(_EDGES)))
    for X, y, _ in rows:
        labels, which = np.unique(estimator.predict(X), return_inverse=True)
        predicted = np.array([lookup.find(label) for label in labels.tolist()])[which]
        confusion += np.bincount(n * y + predicted, minlength=n * n)
        if hasattr(estimator, "predict_proba"):
            chances, eps = estimator.predict_proba(X), np.finfo(float).eps
            log_loss -= np.log(np.clip(chances[np.arange(len(y)), y], eps, 1 - eps)).sum()
            score = np.log(np.maximum(chances, 1e-320)) - np.log(np.maximum(1 - chances, 1e-17))
        else:
            score = estimator.decision_function(X).reshape(len(y), -1)
        for one, k in zip(bins, ranked, strict=True):
            values = np.clip(score[:, -1 if n == 2 else k], _EDGES[0], 2 * _EDGES[-1])
            at = np.searchsorted(_EDGES, values, side="right") - 1
            for power in range(3):
                one[power] += np.bincount(
                    at + len(_EDGES) * (y == k), (values - _EDGES[at]) ** power, one.shape[1]
                )
    has_chances = {"log_loss": log_loss} if hasattr(estimator, "predict_proba") else {}
    return {"confusion": confusion.reshape(n, n), "bins": bins, **has_chances}


def finish(total: Sums, schema: Schema, wanted: bool | list[str]) -> dict[str, Any]:
    if not schema.classes:
        n_rows = total["target"].count
        found = scores(total["errors"][0], total["target"]) | {"mae": total["errors"][1] / n_rows}
        extra: dict[str, Any] = {"target_std": np.sqrt(total["target"].squares[0] / n_rows)}
    else:
        confusion = np.rint(total["confusion"]).astype(int)
        n_rows = confusion.sum()
        found = {"accuracy": confusion.trace() / n_rows, "confusion_matrix": confusion}
        found |= {"log_loss": total["log_loss"] / n_rows} if "log_loss" in total else {}
        extra = {"classes": schema.classes}
        ranked = schema.classes[1:] if len(schema.classes) == 2 else schema.classes
        curves = [_curve(bins.reshape(3, 2, -1)) for bins in total["bins"]]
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
    ahead = ndtr((means[1] - means[0]) / (spread + 1e-12 * (1 + np.abs(_EDGES))))
    shares = counts / counts.sum(axis=1, keepdims=True)
    auc = shares[1] @ (shares[0].cumsum() - shares[0] + ahead * shares[0])
    false, true = np.pad(shares[:, ::-1][:, counts.any(axis=0)[::-1]].cumsum(axis=1), ((0, 0), (1, 0)))
    return {"auc": auc, "false_positive_rate": false, "true_positive_rate": true}
