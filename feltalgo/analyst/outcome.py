"""From a learner's fit to the finished model, with its report."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo.analyst.decoding import Decoded
from feltalgo.analyst.profile import only_one_class
from feltalgo.errors import JobError, quoted
from feltalgo.estimators.attributes import plain
from feltalgo.estimators.build import unknown_weighted_class
from feltalgo.jobs.job import Job
from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, Fits, learner_for
from feltalgo.models.standalone import Model
from feltalgo.rows.labels import POOLED_FLOOR, Label
from feltalgo.rows.schema import Schema


def first_fit(job: Job, decoded: Decoded) -> tuple[Fit, Fits]:
    """The fit of one round by itself, and the learner's fits to come."""
    if decoded.notes.counts["n_rows"] < (POOLED_FLOOR if decoded.notes.sums else 1):
        raise JobError(
            f"The sites have fewer than {POOLED_FLOOR} rows between them with a value in each column that the job "
            "needs. Add sites, or leave out columns with many gaps."
        )
    if error := unknown_weighted_class(job, decoded.answer.schema):
        raise error
    positive_class(job, decoded.answer.schema)  # A wrong one is refused before more rounds are spent.
    fits = learner_for(job).fits(decoded.answer)
    return _checked(job, lambda: next(fits)), fits


def next_fit(job: Job, fits: Fits, answer: Answer) -> Fit:
    return _checked(job, lambda: fits.send(answer))


def _checked(job: Job, make: Callable[[], Fit]) -> Fit:
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        fit = make()
    if not all(np.isfinite(value).all() for value in fit.attributes.values()):
        raise JobError(
            f'{job.name} has no finite fit on these tables. Set "scale" in the job, or add a penalty.'
        )
    if any(warning.category.__name__ == "ConvergenceWarning" for warning in caught):
        note = "The solver stopped before it converged, as it would on the pooled table. Raise 'max_iter'."
        return replace(fit, report=fit.report | {"warnings": [*fit.report.get("warnings", []), note]})
    return fit


def make_model(job: Job, decoded: Decoded, fit: Fit, rounds: int) -> Model:
    schema, notes, attributes = decoded.answer.schema, decoded.notes, fit.attributes
    if notes.counts["n_gaps_recoded"] and any(column.fill is not None for column in schema.columns):
        schema = replace(schema, gaps=True)
    held = fit.classes
    if schema.classes and "weight" in decoded.answer.sums and "outcomes" in notes.sums and not job.plugin:
        held = notes.sums["outcomes"] > 0
        attributes = _with_outputs_for(attributes, held, schema)
    if held is not None:
        schema = replace(
            schema, classes=tuple(label for label, has in zip(schema.classes, held, strict=True) if has)
        )

    on_rows = notes.report(job, schema)
    sentences = decoded.profile.notes(notes.n_sites_with("values")) if decoded.profile else []
    sentences += fit.report.get("warnings", [])
    if fit.report.get("approximation"):
        sentences.append(
            f"This is an approximation of {job.name}, from moments alone, and not the pooled optimum. That takes "
            "more rounds, under a policy with --weights."
        )
    report = {
        "model": job.name,
        "target": schema.target,
        "features": schema.feature_names,
        "rounds": rounds,
        **on_rows,
        "columns_left_out": decoded.profile.left_out if decoded.profile else [],
        "measurements": [],
        **fit.report,
        "warnings": sentences + on_rows["warnings"],
    }
    if (positive := positive_class(job, schema)) is not None:
        report["positive_class"] = positive
        if positive == schema.classes[0] and "inference" in report:
            report["inference"] = [_turned_round(term) for term in report["inference"]]
    kept = {key: value for key, value in job.values.items() if key in ("model_definition", "method")}
    return Model(kept, schema, attributes, plain(report))


def positive_class(job: Job, schema: Schema) -> Label:
    """The class that the job names as positive, as the schema spells it."""
    if job.positive_class is None:
        return None
    position = schema.class_lookup.find(job.positive_class)
    if len(schema.classes) != 2 or position < 0:
        raise JobError(
            f'"positive_class" must be one of just two classes of {quoted(schema.target)}. Correct or remove it.'
        )
    return schema.classes[position]


def _turned_round(term: dict[str, Any]) -> dict[str, Any]:
    """A term of the inference for the other class."""
    return term | {
        "estimate": -term["estimate"],
        "statistic": -term["statistic"],
        "ci_low": -term["ci_high"],
        "ci_high": -term["ci_low"],
    }


def _with_outputs_for(attributes: dict[str, Any], held: NDArray[np.bool_], schema: Schema) -> dict[str, Any]:
    """An average of weights, without the outputs of the listed classes that no site has."""
    if held.all():
        return attributes
    if held.sum() < 2:
        raise only_one_class(schema.target, has_floors=False)
    kept, is_linear = np.eye(len(held))[:, held], "coef_" in attributes
    if held.sum() == 2:
        # Two classes share one output. In a linear model each stood against the rest, so theirs are opposites.
        kept = (kept[:, 1:] - kept[:, :1]) / (2 if is_linear else 1)
    if is_linear:
        return attributes | {
            "coef_": kept.T @ attributes["coef_"],
            "intercept_": attributes["intercept_"] @ kept,
        }
    last = len(attributes) // 2 - 1
    return attributes | {name: attributes[name] @ kept for name in (f"coefs_{last}_", f"intercepts_{last}_")}
