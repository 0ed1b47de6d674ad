"""Scores of a model on the sites' rows, from the sums of `queries.score`."""

from typing import Any

import numpy as np

from feltalgo.errors import JobError, quoted
from feltalgo.estimators.build import blank
from feltalgo.jobs.job import Job
from feltalgo.learners.histograms import histogram
from feltalgo.learners.regressors import scores
from feltalgo.protocol.ring import Floats
from feltalgo.queries.score import ERROR_POINTS, MAX_AUC_CLASSES
from feltalgo.rows.labels import Label
from feltalgo.rows.schema import Schema
from feltalgo.sums.layout import Sums

_METRICS = {
    "regression": ("r2", "rmse", "mae"),
    "classification": ("accuracy", "log_loss", "auc", "confusion_matrix"),
}
Wanted = bool | list[str]
"""Some metrics by name, or all that fit."""


def check(job: Job, wanted: Wanted) -> None:
    """Refuse, before any round is spent, a metric that the model cannot have."""
    if job.model.task not in _METRICS:
        raise JobError(f'{job.name} predicts no target, so it has no score. Remove "evaluate".')
    if not isinstance(wanted, list):
        return
    fitting = list(_METRICS[job.model.task])
    if "log_loss" in fitting and not hasattr(blank(job, Schema(())), "predict_proba"):
        fitting.remove("log_loss")
    for name in wanted:
        if name not in fitting:
            raise JobError(
                f"The metric {quoted(name)} does not fit {job.name}. Choose from {', '.join(fitting)}."
            )


def of_regressor(total: Sums, wanted: Wanted) -> dict[str, Any]:
    n_rows = total["target"].count
    found = scores(total["errors"][0], total["target"]) | {"mae": total["errors"][1] / n_rows}
    return {
        "n_rows": round(n_rows),
        **_chosen(found, wanted),
        "target_std": np.sqrt(total["target"].squares[0] / n_rows),
        "errors": histogram(ERROR_POINTS, total["histogram"].values),
    }


def of_classifier(total: Sums, classes: tuple[Label, ...], positive: Label, wanted: Wanted) -> dict[str, Any]:
    confusion = np.rint(total["confusion"]).astype(int)
    n_rows = confusion.sum()
    found = {"accuracy": confusion.trace() / n_rows, "confusion_matrix": confusion}
    if "log_loss" in total:
        found["log_loss"] = total["log_loss"] / n_rows
    extra: dict[str, Any] = {"classes": classes}
    ranked, sides = classes, [bins.reshape(3, 2, -1) for bins in total["bins"].values]
    if len(classes) == 2 and positive == classes[0]:
        # The sides change places, and so does the order of the bins and of the places within each.
        counts, sums, squares = sides[0][:, ::-1, ::-1]
        ranked, sides = classes[:1], [np.array([counts, -sums, squares])]
    elif len(classes) == 2:
        ranked = classes[1:]
    curves = [_curve(bins) for bins in sides]
    if curves and all(curves):
        found["auc"] = np.mean([curve["auc"] for curve in curves])
        extra["roc"] = [{"class": label, **curve} for label, curve in zip(ranked, curves, strict=True)]
    elif not isinstance(wanted, list) or "auc" in wanted:
        too_many = f"there are over {MAX_AUC_CLASSES} classes"
        why = "a class has no row among those scored" if curves else too_many
        extra["warnings"] = [f"There is no AUC: {why}."]
    return {"n_rows": n_rows, **_chosen(found, wanted), **extra}


def _chosen(found: dict[str, Any], wanted: Wanted) -> dict[str, Any]:
    return {name: value for name, value in found.items() if not isinstance(wanted, list) or name in wanted}


def _curve(bins: Floats) -> dict[str, Any]:
    """The ROC curve of one class against the rest.

    The AUC is the chance that a row of the class scores above another row. Within a bin, the scores of each side
    are taken to be normal, so that chance is Phi((m1 - m0) / sqrt(v0 + v1)).
    """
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
