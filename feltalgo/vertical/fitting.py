"""From the joint moments to a job's model. The job's own query and learner do the work, as in any run."""

import math
from typing import Any

import numpy as np

from feltalgo.analyst.decoding import Decoded
from feltalgo.analyst.notes import Notes
from feltalgo.analyst.outcome import first_fit, make_model
from feltalgo.analyst.profile import rare_class_note
from feltalgo.errors import JobError
from feltalgo.jobs.job import Job
from feltalgo.learners.built_in import Answer
from feltalgo.models.standalone import Model
from feltalgo.protocol.ring import Floats
from feltalgo.queries.choice import query_for
from feltalgo.queries.moments import AllRows, ClassVariances
from feltalgo.rows.schema import Schema
from feltalgo.solvers.least_squares import solve
from feltalgo.sums.layout import Tensor
from feltalgo.sums.reading import rescaled
from feltalgo.tables.names import column_key
from feltalgo.vertical.job_schema import schema_for
from feltalgo.vertical.joint import Joint
from feltalgo.vertical.options import VerticalOptions
from feltalgo.vertical.origin import left_out_note
from feltalgo.vertical.scores import terms_of


def fit(joint: Joint, job: Job, rounds: int) -> Model:
    """The model of a job over the joint's columns or some of them. `rounds` is what was spent to get here."""
    required = VerticalOptions.of(job).required_score
    _check_serves(joint, job)
    schema, on_levels = schema_for(joint, job)
    query = query_for(job, None)
    assert isinstance(query, AllRows | ClassVariances)
    sums = query.answer(joint, schema.unscaled())
    if schema.scaling:
        sums = rescaled(sums, *schema.scaling)
    decoded = Decoded(Answer(schema, sums), _notes(joint, schema))
    model = make_model(job, decoded, first_fit(job, decoded)[0], rounds)

    score = _score(joint, job, model)
    if required is not None:
        score |= {"required": required, "met": score["value"] >= required}
    model.report.update(score=score, vertical=joint.origin.selection)
    model.report["warnings"] += [*on_levels, *_warnings(joint)]
    del model.report["n_rows_without_target"]  # Nobody knows how many of them would have been matched.
    return model


def _check_serves(joint: Joint, job: Job) -> None:
    held, asked = joint.schema, job.vertical or {}
    if job.model.task != "features":
        has_kind = held.target is not None and bool(held.classes) == (job.model.task == "classification")
        has_name = job.target is None or column_key(str(job.target)) == column_key(held.target or "")
        if not (has_kind and has_name):
            raise JobError(
                "These joint moments are of another target, or kind of target. Run the job on the sites."
            )
    if job.model.own_variances and not joint.squares.size:
        raise JobError(f"These joint moments lack the variances that {job.name} needs. Run it on the sites.")
    if any(asked.get(key) not in (None, joint.origin.selection.get(key)) for key in ("where", "sample")):
        raise JobError("These joint moments are of another selection of rows. Run the job on the sites.")


def _notes(joint: Joint, schema: Schema) -> Notes:
    """What the sites said of the job's columns, and of any other column that cost rows."""
    origin = joint.origin
    counts = {
        "n_rows": round(joint.overall.count),
        "n_recoded": 10 * math.ceil(origin.n_recoded / 10),
        "n_gaps_recoded": origin.n_gaps_recoded,
    }
    if origin.notes is None:
        return Notes(origin.n_sites, counts)
    used = [*schema.names, *filter(None, [schema.target])]
    columns = list(dict.fromkeys([*used, *origin.notes.gaps_left_out]))
    flagged = {flag: set(names) & set(used) for flag, names in origin.notes.to_json().items()}
    flagged["gaps_left_out"] = set(origin.notes.gaps_left_out)
    if not flagged["recoded"]:
        counts["n_recoded"] = 0
    flags = {flag: Tensor(np.isin(columns, list(names)).astype(float)) for flag, names in flagged.items()}
    return Notes(origin.n_sites, counts, columns, flags)


def _warnings(joint: Joint) -> list[str]:
    origin, warnings = joint.origin, []
    if origin.notes and origin.notes.gaps_left_out:
        warnings.append(left_out_note(origin.notes.gaps_left_out))
    if origin.notes is None and joint.schema.gaps:
        warnings.append(
            "Gaps are filled with the mean. Sites of the first release do not say in which columns."
        )
    if origin.lacks_rare_classes:
        warnings.append(rare_class_note(joint.schema.target))
    if origin.has_withheld_rows:
        warnings.append("Some selected rows are left out, as they are in a group of only a few.")
    return warnings


def _score(joint: Joint, job: Job, model: Model) -> dict[str, Any]:
    if job.model.task == "features":
        share = model.attributes["explained_variance_ratio_"].sum()
        return {"name": "explained_variance", "value": float(share)}
    if job.model.task == "regression":
        return {"name": "r2", "value": model.report["training"]["r2"]}
    return {"name": "class_r2", "value": _class_r2(joint, job, model)}


def _class_r2(joint: Joint, job: Job, model: Model) -> float:
    """Accuracy is no function of moments, so a classifier has the R2 of its one-hot classes C on its scores X W.

    With S for centred products, that is trace(S_CX W (W' S_XX W)^-1 W' S_XC) / trace(S_CC).
    """
    schema, n = model.schema, model.schema.n_features
    slopes: Floats = np.eye(n)  # Where the scores are not linear, the features stand in for them.
    if not job.model.own_variances:
        terms, _ = terms_of(model.final_step())
        slopes = terms.contrasts() / schema.scaling[1][:, None] if schema.scaling else terms.contrasts()
    moments = joint.moments(schema, with_target=True)
    with_classes = slopes.T @ moments.scatter[:n, n:]
    coefficients, *_ = solve(slopes.T @ moments.scatter[:n, :n] @ slopes, with_classes)
    return float((with_classes * coefficients).sum() / moments.squares[n:].sum())
