"""What one round's unmasked sum tells the analyst."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feltalgo.documents import BOOLEAN, NULL, OBJECT, TEXT, Document, list_of
from feltalgo.errors import JobError, ProtocolError, quoted
from feltalgo.learners.attributes import plain
from feltalgo.learners.base import Fit, Learner, Request, Step
from feltalgo.learners.job import Job
from feltalgo.learners.profile import Pooled
from feltalgo.learners.registry import learner_for
from feltalgo.learners.sums import from_ring, reordered, rescaled
from feltalgo.models.standalone import Model
from feltalgo.protocol.global_model import Summed, Unmasked
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema
from feltalgo.tables.names import column_key


@dataclass(frozen=True, eq=False)
class Outcome:
    schema: Schema
    """The one to share in later rounds."""
    fit: Fit
    model: Model


def parts_of(summed: Unmasked, kind: str) -> list[Summed]:
    return [part for part in summed.parts if part.legend.values.get("part") == kind]


def first_schema(summed: Unmasked, learner: Learner, own: Schema | None = None) -> Schema:
    """The shared schema after a first round: from its profile, or else the one that all sites had (`own`)."""
    for name in learner.job.exclude:
        found = (key for context in summed.contexts for key in context.get("excluded", list_of(TEXT)))
        if isinstance(name, str) and column_key(name) not in found:
            raise JobError(f'"exclude" names {quoted(name)}, which no site has. Correct the job.')
    lead = _lead(summed.contexts)
    header, target = lead.get("header", list_of(TEXT)), lead.get("target", TEXT | NULL)
    if own is None or parts_of(summed, "column"):
        schema = Pooled(parts_of(summed, "column"), learner).schema(header, target)
    else:
        columns = {column.name: column for column in own.columns}
        spelt = tuple(replace(columns[column_key(name)], name=name) for name in header)
        schema = replace(
            own, columns=spelt, target=target, gaps=any(column.fill is not None for column in spelt)
        )
    return replace(schema, named=lead.get("named", BOOLEAN))


def left_out(summed: Unmasked, schema: Schema) -> list[str]:
    """The columns of a first round that only some sites have."""
    seen = {
        column_key(name): name
        for context in summed.contexts
        for name in context.get("header", list_of(TEXT), ())
    }
    return sorted(seen[key] for key in seen.keys() - set(map(column_key, schema.names)))


def conclude(summed: Unmasked, weights: Floats | None = None, memo: Any = None) -> Outcome:
    """The model of a round. `weights` are those that the round started from, where they are at hand."""
    if not parts_of(summed, "fit"):
        raise ProtocolError(
            "This global model holds only a profile or scores. Load that of a training round."
        )
    part = parts_of(summed, "fit")[0]
    legend, total = part.legend, from_ring(part)
    learner = learner_for(Job.parse(legend.get("job", OBJECT)))
    schema = Schema.read(legend.inner(legend.get("schema", OBJECT)))
    counts = {name[5:]: round(total.pop(name)) for name in list(total) if name.startswith("site/")}
    if not legend.get("shared", BOOLEAN):
        own, schema = schema, first_schema(summed, learner, schema)
        if learner.any_order:
            total = dict(reordered(total, schema.features_in(own)))
    asked = legend.get("request", OBJECT, None)
    request = None if asked is None else Request(asked) if weights is None else Request(asked, weights)
    if schema.scaling and learner.sends_only_moments(request):
        total = dict(rescaled(total, *schema.scaling))
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        fit = learner.finish(total, Step(schema, request, memo))
    if not all(np.isfinite(value).all() for value in fit.attributes.values()):
        raise JobError(
            f'{learner.name} has no finite fit on these tables. Set "scale" in the job, or add a penalty.'
        )

    notes = list(fit.report.get("warnings", []))
    if any(warning.category.__name__ == "ConvergenceWarning" for warning in caught):
        notes.append(
            "The solver stopped before it converged, as it would on the pooled table. Raise 'max_iter'."
        )
    had_gaps = counts.pop("n_gaps_recoded") > 0 and any(column.fill is not None for column in schema.columns)
    kept = replace(schema, gaps=schema.gaps or had_gaps)
    if recoded := counts["n_recoded"]:
        notes.append(
            f"The floors recoded {recoded:,} cell{'s' * (recoded > 1)}, for holding a category, class, flag or gap "
            "that is rare at its site. What is rare at every site is not in the model."
        )
    if counts.get("n_rows_without_target"):
        notes.append(f"{counts['n_rows_without_target']:,} rows have no target, and are not in the model.")
    if fit.classes is not None:
        kept = replace(
            kept, classes=tuple(label for label, has in zip(schema.classes, fit.classes, strict=True) if has)
        )
    report = {
        "model": learner.name,
        "target": schema.target,
        "features": schema.feature_names,
        "rounds": learner.job.round or 1,
        "n_sites": len(summed.contexts),
        **counts,
        "measurements": [],
        **fit.report,
        "warnings": notes,
    }
    job = {key: value for key, value in learner.job.values.items() if key in ("model_definition", "method")}
    return Outcome(schema, fit, Model(job, kept, fit.attributes, plain(report)))


def _lead(contexts: list[Document]) -> Document:
    """The site whose header the model follows: the one that leads, or else one with the commonest header."""

    def header(context: Document) -> str:
        return repr([context.values.get("header"), context.values.get("target")])

    uses = Counter(map(header, contexts))
    return min(
        contexts,
        key=lambda context: (not context.values.get("lead"), -uses[header(context)], header(context)),
    )
