"""What there is to say about a model, as tables. The text and the page both show these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feltalgo.learners.histograms import QUANTILES
from feltalgo.learners.inference import INTERCEPT
from feltalgo.models.standalone import Model
from feltalgo.rows.schema import Schema

MAX_ACROSS = 24
SCORES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "accuracy": "Accuracy",
    "log_loss": "Log-loss",
    "auc": "AUC",
    "explained_variance": "Explained variance",
}
_MATRICES = {
    "coef_": "Coefficients",
    "centroids_": "Centroids",
    "theta_": "Class means",
    "components_": "Components",
}
_INFERENCE = {
    "estimate": "Estimate",
    "std_error": "Std. error",
    "ci_low": "95% from",
    "ci_high": "to",
    "p_value": "p",
}


@dataclass(frozen=True)
class Section:
    kind: str
    title: str
    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    note: str = ""


def shown(value: Any) -> str:
    """A figure to five digits, or anyone's text with all that could steer a terminal escaped."""
    if isinstance(value, float):
        # Adding 0 turns -0 into 0.
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e13 else f"{value + 0:.5g}"
    if type(value) is int:
        return f"{value:,}"
    text = "-" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def in_kind(value: Any, kind: str) -> Any:
    """Days since 1970 as a date, and any other value as it is."""
    if kind != "date" or value is None:
        return value
    return str(np.datetime64(round(value * 86400), "s").astype("datetime64[D]"))


def title(model: Model) -> str:
    name, target = model.report["model"], model.schema.target
    return shown(f"{name} of {target}" if target else str(name))


def facts(model: Model) -> dict[str, Any]:
    report = model.report
    found = {
        "Sites": report.get("n_sites"),
        "Rows": report.get("n_rows"),
        "Rounds": report.get("rounds"),
        "Columns": len(model.schema.columns),
        "Rows without a target": report.get("n_rows_without_target"),
        "Rare cells recoded, at most": report.get("n_recoded"),
    }
    return {name: value for name, value in found.items() if value}


def sections(model: Model) -> Iterator[Section]:
    report = model.report
    if "statistics" in report:
        yield Section("statistics", "Statistics", ["Statistic", "Value"], list(report["statistics"].items()))
    yield from _scores(report)
    if found := report.get("cross_validation"):
        rows = [[float(one["alpha"]), one["r2"], one["rmse"]] for one in found["search"]]
        note = f"Means over {len(found['folds'])} folds. The model has alpha {shown(float(found['alpha']))}."
        yield Section("search", "Cross-validation", ["alpha", "R²", "RMSE"], rows, note)
    yield from _weights(model)
    if steps := report.get("progress"):
        yield _history("progress", "Progress by Newton step", "Step", steps)
    if steps := report.get("measurements"):
        yield _history("measurements", "Updates by round of averaging", "Round", steps)
    if "summary" in report:
        yield from _summary(report["summary"])


def _history(kind: str, name: str, unit: str, steps: list[dict[str, Any]]) -> Section:
    return Section(kind, name, [unit, *steps[0]], [[i, *step.values()] for i, step in enumerate(steps, 1)])


def _scores(report: dict[str, Any]) -> Iterator[Section]:
    sources = {
        "training": "Training rows",
        "cross_validation": "Cross-validation",
        "evaluation": "Held-out rows",
    }
    found = {name: report[key] for key, name in sources.items() if key in report}
    if metrics := [metric for metric in SCORES if any(metric in scores for scores in found.values())]:
        rows = [[name, *map(scores.get, metrics)] for name, scores in found.items()]
        held = report.get("evaluation", {}).get("n_rows")
        note = f"{shown(held)} rows were held out, and the model never saw them." if held else ""
        if "required" in (score := report.get("score", {})):
            verdict = "met" if score["met"] else "not met"
            note += f" The required score of {shown(score['required'])} is {verdict}."
        yield Section("scores", "Scores", ["", *map(SCORES.get, metrics)], rows, note)
    if matrix := report.get("evaluation", {}).get("confusion_matrix"):
        labels = [str(label) for label in report["evaluation"]["classes"]]
        note = "A row for each true class, and a column for each predicted one."
        yield _matrix("confusion", "Confusion matrix", labels, labels, matrix, note)


def _weights(model: Model) -> Iterator[Section]:
    fitted, schema = model.attributes, model.schema
    note = "Numeric columns are standardised." if schema.scaling else ""
    if len(schema.classes) == 2 and "coef_" in fitted:
        negative, positive = schema.classes
        if model.report.get("positive_class", positive) == negative:
            negative, positive = positive, negative
            fitted = fitted | {name: -np.asarray(fitted[name]) for name in ("coef_", "intercept_")}
        note = f"Above 0 speaks for {positive}, against {negative}. {note}"
    if references := _references(schema):
        note = f"{note.strip()} Reference levels: {references}."
    if terms := model.report.get("inference"):
        rows = [[term["term"], *map(term.get, _INFERENCE)] for term in terms]
        yield Section("intervals", "Coefficients", ["Term", *_INFERENCE.values()], rows, note)
    elif name := next((name for name in _MATRICES if name in fitted), None):
        values, terms = np.atleast_2d(fitted[name]).T.astype(float), schema.feature_names
        across = [str(label) for label in schema.classes]
        if name == "components_":
            across = [f"{k} ({share:.1%})" for k, share in enumerate(fitted["explained_variance_ratio_"], 1)]
        elif name == "coef_":
            values, terms = np.vstack([values, np.ravel(fitted["intercept_"])]), [*terms, INTERCEPT]
        if name == "coef_" and values.shape[1] == 1:
            yield _matrix("coefficients", "Coefficients", terms, ["Estimate"], values.tolist(), note)
        else:
            yield _matrix("matrix", _MATRICES[name], terms, across, values.tolist(), note)
    elif layers := [values for name, values in fitted.items() if name.startswith("coefs_")]:
        rows = [[i, *layer.shape, float(np.abs(layer).max())] for i, layer in enumerate(layers, 1)]
        yield Section("layers", "Network", ["Layer", "Inputs", "Outputs", "Largest weight"], rows, note)


def _references(schema: Schema) -> str:
    """Each category's level that has no term, and against which the others are measured."""
    categories = [column for column in schema.columns if column.levels] if schema.drop_first else []
    firsts = {column.name: "(gap)" if column.levels[0] is None else column.levels[0] for column in categories}
    return ", ".join(f"{name}={level}" for name, level in firsts.items())


def _matrix(kind: str, name: str, down: list[str], across: list[str], values: Any, note: str) -> Section:
    rows = [[label, *row[:MAX_ACROSS]] for label, row in zip(down, values, strict=True)]
    if len(across) > MAX_ACROSS:
        note += f" These are the first {MAX_ACROSS} of {len(across):,} columns; the model's file has all."
    return Section(kind, name, ["True" if kind == "confusion" else "Term", *across[:MAX_ACROSS]], rows, note)


def _summary(summary: dict[str, Any]) -> Iterator[Section]:
    numbers, levels = [], []
    for column in summary["columns"]:
        start = [column["name"], column["count"], column["gaps"]]
        if "levels" in column:
            listed = ", ".join(f"{one['level']} ({one['count']:,})" for one in commonest(column))
            levels.append([*start, len(column["levels"]), listed])
        else:
            places = column["quantiles"].values() if column.get("quantiles") else [None] * len(QUANTILES)
            quantiles = [in_kind(value, column["kind"]) for value in places]
            mean = in_kind(column.get("mean"), column["kind"])
            numbers.append([*start, mean, column.get("std"), *quantiles])
    yield Section("columns", "Columns", [], [])
    if numbers:
        header = ["Column", "Count", "Gaps", "Mean", "Std", "5%", "25%", "50%", "75%", "95%"]
        yield Section("numbers", "Numbers and dates", header, numbers, "Quantiles are approximate.")
    if levels:
        yield Section("levels", "Categories", ["Column", "Count", "Gaps", "Levels", "Commonest"], levels)
    if pairs := strongest(summary["correlation"], 10):
        yield Section("correlation", "Strongest correlations", ["Column", "With", "Correlation"], pairs)


def commonest(column: dict[str, Any]) -> list[dict[str, Any]]:
    return sorted(column["levels"], key=lambda one: -one["count"])[:5]


def strongest(correlation: dict[str, Any], most: int) -> list[tuple[str, str, float]]:
    names = correlation["columns"]
    left, right = np.triu_indices(len(names), 1)
    values = np.array(correlation["matrix"], float).reshape(len(names), len(names))[left, right]
    order = np.argsort(-np.abs(values))[:most]
    return [(names[left[k]], names[right[k]], float(values[k])) for k in order if not np.isnan(values[k])]
