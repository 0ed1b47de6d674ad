"""From a round's unmasked sum to the answer that a learner takes."""

from dataclasses import dataclass, replace

from feltalgo.analyst.notes import Notes
from feltalgo.analyst.profile import PooledProfile, only_one_class, parts_of
from feltalgo.documents import BOOLEAN, OBJECT
from feltalgo.errors import JobError, ProtocolError, listed
from feltalgo.jobs.job import Job
from feltalgo.learners.built_in import Answer
from feltalgo.protocol.global_model import Summed, Unmasked
from feltalgo.protocol.ring import Floats
from feltalgo.queries.base import Query, Request
from feltalgo.queries.choice import query_for
from feltalgo.rows.feature_order import places_in
from feltalgo.rows.labels import POOLED_FLOOR
from feltalgo.rows.schema import Schema
from feltalgo.sums.reading import from_ring, reordered, rescaled


@dataclass(frozen=True, eq=False)
class Decoded:
    answer: Answer
    notes: Notes
    profile: PooledProfile | None = None
    """Of a first round."""


def job_of(summed: Unmasked) -> Job:
    return Job.parse(_fit_part(summed).legend.get("job", OBJECT))


def first_profile(summed: Unmasked, job: Job) -> tuple[PooledProfile, bool]:
    """The profile of a first round, and whether the sums that came beside it can be used."""
    if not parts_of(summed, "fit"):
        return PooledProfile(summed, job), False
    part = _fit_part(summed)
    profile = PooledProfile(summed, job, _schema(part))
    query = query_for(job, _request(part, None))
    if _keeps_the_floor(profile, query) and _can_leave_out_unused_levels(profile, query):
        return profile, True
    return PooledProfile(summed, job), False


def decode(
    summed: Unmasked, job: Job, weights: Floats | None = None, profile: PooledProfile | None = None
) -> Decoded:
    """A training round. `weights` are those that it started from, and `profile` its own, where they are at hand."""
    part = _fit_part(summed)
    sent, request, sums = _schema(part), _request(part, weights), from_ring(part)
    query, schema = query_for(job, request), sent
    if not part.legend.get("shared", BOOLEAN):
        profile = profile or PooledProfile(summed, job, sent)
        schema = profile.schema
    notes = Notes.of(summed, sums, schema)
    notes.check_outcomes(schema.target, has_classes=bool(schema.classes))
    if profile and not _keeps_the_floor(profile, query):
        names = profile.with_rare_levels or [str(schema.target)]
        raise JobError(
            f"A level of {listed(names)} has fewer than {POOLED_FLOOR} rows at all sites together, and one pass cannot "
            'leave it out. Use `feltalgo run` with more rounds, or list the "categories" or "classes" in the job.'
        )
    if profile and not _can_leave_out_unused_levels(profile, query):
        raise JobError(
            f'"categories" lists a level of {listed(profile.with_unused_levels)} that no row has, and one pass of this '
            "job cannot leave it out. Remove it from the list, or use `feltalgo run` with more rounds."
        )
    if profile and query.any_order:
        sums = dict(reordered(sums, places_in(schema, sent), sent.n_features))
    if schema.scaling and query.scaled_afterwards and "local/loss" not in sums:
        sums = dict(rescaled(sums, *schema.scaling))
    answer = Answer(schema, sums, request)
    if "class/0" in sums and "local/loss" not in sums and not job.plugin:
        answer = _without_empty_classes(answer)
    return Decoded(answer, notes, profile)


def _keeps_the_floor(profile: PooledProfile, query: Query) -> bool:
    """A rare level's feature can be taken out of moments afterwards, but a rare class's rows cannot."""
    return not profile.has_rare_classes and (_is_moments(query) or not profile.with_rare_levels)


def _can_leave_out_unused_levels(profile: PooledProfile, query: Query) -> bool:
    """A feature of zeros can be taken out of any sums that go by feature, but only moments allow a new reference."""
    if profile.has_new_reference:
        return _is_moments(query)
    return query.any_order or not profile.with_unused_levels


def _is_moments(query: Query) -> bool:
    return query.scaled_afterwards and query.any_order


def _without_empty_classes(answer: Answer) -> Answer:
    """A class that the job lists but no site has is left out, as a pooled fit would."""
    held = [k for k in range(len(answer.schema.classes)) if answer.sums[f"class/{k}"].count]
    if len(held) < 2:
        raise only_one_class(answer.schema.target, has_floors=False)
    sums = {name: value for name, value in answer.sums.items() if not name.startswith("class/")}
    sums |= {f"class/{new}": answer.sums[f"class/{old}"] for new, old in enumerate(held)}
    return replace(
        answer,
        schema=replace(answer.schema, classes=tuple(answer.schema.classes[k] for k in held)),
        sums=sums,
    )


def _fit_part(summed: Unmasked) -> Summed:
    if not parts_of(summed, "fit"):
        raise ProtocolError(
            "This global model holds only a profile or scores. Load that of a training round."
        )
    return parts_of(summed, "fit")[0]


def _schema(part: Summed) -> Schema:
    return Schema.read(part.legend.inner(part.legend.get("schema", OBJECT)))


def _request(part: Summed, weights: Floats | None) -> Request | None:
    asked = part.legend.get("request", OBJECT, None)
    if asked is None:
        return None
    return Request(asked) if weights is None else Request(asked, weights)
