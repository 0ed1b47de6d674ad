"""The training job: one table becomes one masked update, sealed to the aggregator.

A job with no round state is one pass by hand. `feltalgo run` sends a state that names the round's step:

open   the profile, and beside it the job's query if the site can answer without a shared schema
fit    the job's query, on the shared schema
score  the scores of the analyst's model

All that leaves a site is in the `Reply` that one of those steps returns.
"""

from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

from feltalgo.documents import OBJECT, Document, one_of
from feltalgo.errors import MISFITS, JobError, PolicyError, ProtocolError, TableError, quoted
from feltalgo.jobs.job import Job
from feltalgo.protocol import framing
from feltalgo.protocol.state import State, salt_of
from feltalgo.protocol.update import Terms, Update, digest, table_tag
from feltalgo.queries.base import Query, Request
from feltalgo.queries.choice import query_for
from feltalgo.rows.cells import NoCategory
from feltalgo.rows.labels import no_classes
from feltalgo.rows.schema import Schema
from feltalgo.site import notes, profile, selection
from feltalgo.site.fixed import fixed_view
from feltalgo.site.pack import Dataset
from feltalgo.site.policy import Policy
from feltalgo.site.view import View
from feltalgo.sums.layout import Sums, to_ring
from feltalgo.tables import Table, column_key


class Part(NamedTuple):
    legend: dict[str, Any]
    sums: Sums
    optional: bool = True
    """The aggregator drops an optional part that any site lacks."""
    names: tuple[str, ...] = ()


@dataclass
class Reply:
    parts: list[Part] = field(default_factory=list)
    context: dict[str, Any] = field(default_factory=dict)
    """For the analyst, in the site's envelope."""
    agree: dict[str, Any] = field(default_factory=dict)
    """For the aggregator, as digests."""


def check(job: Job, state: State | None, policy: Policy) -> None:
    """Refuse, before the table is opened, a job or a round that the policy does not allow."""
    policy.check(job)
    if job.public_key is None:
        raise JobError(
            'The job has no "public_key". Write the hex that `feltalgo keygen` prints for the analyst.'
        )
    if state is not None and job.vertical is None:
        has_request = state.values.get("request") is not None and job.model.query != "summary"
        if has_request or state.values.get("step") == "score":
            policy.check_weights("This round sends weights to the site")


def train(dataset: Dataset, job: Job, state: State | None, policy: Policy, out: BinaryIO) -> None:
    check(job, state, policy)
    signer = dataset.signing_key
    if policy.roster and not (signer and bytes(signer.verify_key).hex() in policy.roster):
        raise PolicyError(
            "This table is not packed with a key on the policy's roster. Use the roster's own tables."
        )
    reply = (
        _first_round(dataset, job, policy, None, by_hand=True)
        if state is None
        else _round(dataset, job, policy, state)
    )

    assert job.public_key
    salt = salt_of(job.values, state)
    update = Update(job.public_key, salt)
    for part in reply.parts:
        layout, wide, narrow = to_ring(part.sums)
        update.add(part.legend | {"layout": layout}, wide, narrow, optional=part.optional, names=part.names)
    context = {"salt": salt, "lead": job.is_first_site, "version": framing.VERSION, **reply.context}
    signer = dataset.signer()
    if policy.aggregation_key is None:
        # With one dataset the result is a sum of one, which only the analyst can unmask.
        write = import_module("feltalgo.protocol.global_model").write
        write(out, list(update.parts.values()), [update.envelope(context)], framing.VERSION)
        return
    agree = {name: digest(salt, name, value) for name, value in {"job": None, **reply.agree}.items()}
    terms = Terms(
        agree, table_tag(policy.aggregation_key, dataset.table.digest()), policy.min_sites, policy.roster
    )
    update.seal(out, context, terms, to=policy.aggregation_key, signer=signer if policy.roster else None)


def _round(dataset: Dataset, job: Job, policy: Policy, state: State) -> Reply:
    values = Document(state.values, "The round state", ProtocolError, "Start the job with `feltalgo run`.")
    values.allow_only(["step", "nonce", "schema", "request", "fitted", "rows"])
    step, asked = values.get("step", one_of("open", "fit", "score")), values.get("request", OBJECT, None)
    request = None if asked is None else Request(asked, state.weights)
    try:
        if step == "open":
            return _first_round(dataset, job, policy, request, by_hand=False)
        return _later_round(dataset.table, job, policy, request, values)
    except MISFITS:
        if request is None and step != "score":  # Then the analyst chose nothing, and the fault is ours.
            raise
        raise values.fault("does not fit the job's model") from None


def _first_round(
    dataset: Dataset, job: Job, policy: Policy, request: Request | None, *, by_hand: bool
) -> Reply:
    """A round before any schema is shared."""
    table, query = dataset.table, query_for(job, request)
    chosen, header = selection.from_job(table, job, policy, dataset.unshared)
    if query.any_order:
        chosen = replace(chosen, features=sorted(chosen.features, key=column_key))
    try:
        view = _view(table, policy, job, chosen, query)
        schema = profile.own_schema(view, job)
    except NoCategory as error:
        raise no_classes(chosen.target) if error.column == chosen.target else error from None

    excluded = {column_key(name) for name in job.exclude if isinstance(name, str)}
    reply = Reply(_profile(view, job, is_whole=not by_hand or bool(job.scale)))
    reply.context = {
        "header": header,
        "target": chosen.target,
        "named": table.has_header,
        "excluded": sorted(excluded & set(map(column_key, table.names))),
        "floors": policy.min_count > 1,
    }
    # Columns without names are matched by position, which means nothing if a table has more.
    reply.agree = {"header": table.has_header or len(table.names), "target": schema.target}
    if job.drops_gaps:
        reply.agree["gaps"] = "drop"
    obstacle = profile.obstacle(view, query, schema)
    if obstacle and by_hand:
        raise obstacle
    if not obstacle:
        reply.parts += _fit(view, query, schema, shared=False, optional=not by_hand)
    if by_hand:
        levels = [(column.kind, column.levels) for column in schema.columns]
        reply.agree |= {"columns": schema.names, "classes": schema.classes, "categories": levels}
    return reply


def _later_round(table: Table, job: Job, policy: Policy, request: Request | None, state: Document) -> Reply:
    """A round on the analyst's schema."""
    schema, task = Schema.read(state.inner(state.get("schema", OBJECT))), job.model.task
    has_its_classes = len(schema.classes) > 1 if task == "classification" else not schema.classes
    has_its_target = (schema.target is None) == (task == "features")
    has_its_features = (schema.n_features == 0) == (task == "target")
    if not (has_its_classes and has_its_target and has_its_features):
        raise state.fault("does not fit the job's model")
    chosen = selection.from_schema(table, job, policy, schema)
    if state.values["step"] == "fit":
        query = query_for(job, request)
        return Reply(
            _fit(_view(table, policy, job, chosen, query), query, schema, shared=True, optional=False)
        )
    query = import_module("feltalgo.queries.score").Score(job, state)
    chosen = replace(chosen, rows=state.get("rows", one_of("all", "held_out")))
    return Reply(
        _answer(_view(table, policy, job, chosen, query), query, schema, {"part": "score"}, optional=False)
    )


def _view(table: Table, policy: Policy, job: Job, chosen: selection.Selection, query: Query) -> View:
    if query.needs_weights:
        policy.check_weights(f"{job.name} asks for more than fixed sums")
    if policy.weights:
        return import_module("feltalgo.site.trusted").TrustedView(table, policy, job, chosen, query)
    return fixed_view(table, policy, job, chosen, query)


def _profile(view: View, job: Job, *, is_whole: bool) -> list[Part]:
    """By hand it has only the counts of levels, unless the job scales."""
    parts, chosen = [], view.selection
    for i, name in enumerate([*chosen.features, *filter(None, [chosen.target])]):
        column, is_category = {"column": column_key(name)}, name in chosen.categories
        # A column without a value here may be a category at other sites, and only a part that all send is kept.
        if is_category or view.columns.kinds[view.places[i]] == "empty":
            levels = profile.counted_levels(view, i) if is_category else []
            parts.append(Part({"part": "levels", **column}, {}, names=tuple(levels)))
        if not is_category and job.model.query == "summary":
            parts.append(Part({"part": "bulk", **column}, profile.bulk_part(view, i)))
        # The moments of a numeric target are the query's to send, unless the job scales.
        if is_whole and (name != chosen.target or is_category or job.scale):
            sums, levels = profile.column_part(view, i)
            parts.append(Part({"part": "column", **column}, sums, names=tuple(levels)))
    return parts


def _fit(view: View, query: Query, schema: Schema, *, shared: bool, optional: bool) -> list[Part]:
    legend = {
        "part": "fit",
        "shared": shared,
        "job": query.job.values,
        # A site's own schema leaves its version to the envelope, so that updates of either release add up.
        "schema": (schema if shared else replace(schema, version=1)).to_json(),
        "request": query.request and query.request.values,
    }
    return _answer(
        view, query, schema.unscaled() if query.scaled_afterwards else schema, legend, optional=optional
    )


def _answer(
    view: View, query: Query, schema: Schema, legend: dict[str, Any], *, optional: bool
) -> list[Part]:
    sums = query.answer(view, schema)
    if query.job.model.counts and view.census().low[view.places[view.roles["target"]]] < 0:
        raise TableError(f"Column {quoted(schema.target)} has values below 0, so it is no count. Use Ridge.")
    counts = {f"site/{name}": count for name, count in notes.counts(view).items()}
    about = {
        "part": "notes",
        "columns": list(map(column_key, view.selection.names)),
        "classes": schema.classes,
    }
    return [Part(legend, {**sums, **counts}, optional), Part(about, notes.notes(view, schema))]
