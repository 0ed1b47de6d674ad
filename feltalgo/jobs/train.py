"""The training job: one table becomes one masked update, sealed to the aggregator.

A job with no round state is one pass by hand. `feltalgo run` sends a state that names the round's step:

open   the profile, and beside it the learner's sums if the site can do without a shared schema
fit    the learner's sums, on the shared schema
score  the scores of the analyst's model
"""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, BinaryIO

from feltalgo.documents import OBJECT, Document, one_of
from feltalgo.errors import MISFITS, JobError, PolicyError, ProtocolError
from feltalgo.jobs import columns
from feltalgo.jobs.pack import Dataset
from feltalgo.jobs.policy import Policy
from feltalgo.jobs.rows import SiteRows
from feltalgo.jobs.site import Site
from feltalgo.learners import metrics
from feltalgo.learners.attributes import read_attributes
from feltalgo.learners.base import Learner, Request, Step
from feltalgo.learners.job import Job
from feltalgo.learners.registry import learner_for
from feltalgo.learners.sums import Sums, to_ring
from feltalgo.protocol import global_model
from feltalgo.protocol.state import State, salt_of
from feltalgo.protocol.update import Terms, Update, digest, table_tag
from feltalgo.rows.schema import Schema, Undeclared, Unlisted
from feltalgo.tables import Table, column_key


def train(dataset: Dataset, job: Job, state: State | None, policy: Policy, out: BinaryIO) -> None:
    policy.check(job)
    if job.public_key is None:
        raise JobError(
            'The job has no "public_key". Write the hex that `feltalgo keygen` prints for the analyst.'
        )
    if policy.roster and not (
        dataset.signing_key and bytes(dataset.signing_key.verify_key).hex() in policy.roster
    ):
        raise PolicyError(
            "This table is not packed with a key on the policy's roster. Use the roster's own tables."
        )
    salt = salt_of(job.values, state)
    work = _Work(dataset.table, learner_for(job), policy, Update(job.public_key, salt))
    work.run(state)
    context = {"salt": salt, "lead": job.lead, **work.context}
    signer = dataset.signer()
    if policy.aggregation_key is None:
        # One dataset: a sum of one, which only the analyst can unmask.
        global_model.write(out, list(work.update.parts.values()), [work.update.envelope(context)])
        return
    agree = {name: digest(salt, name, value) for name, value in {"job": None, **work.agree}.items()}
    terms = Terms(
        agree, table_tag(policy.aggregation_key, dataset.table.digest()), policy.min_sites, policy.roster
    )
    work.update.seal(out, context, terms, to=policy.aggregation_key, signer=signer if policy.roster else None)


class _Work:
    """Fills an update. All that leaves the site is in the update's parts, `context` and `agree`."""

    def __init__(self, table: Table, learner: Learner, policy: Policy, update: Update) -> None:
        self._table, self._learner, self._job, self._policy = table, learner, learner.job, policy
        self.update = update
        self.context: dict[str, Any] = {}
        """For the analyst, in the site's envelope."""
        self.agree: dict[str, Any] = {}
        """For the aggregator, as digests."""

    def run(self, state: State | None) -> None:
        if state is None:
            return self._first(None, opening=False)
        values = Document(
            state.values, "The round state", ProtocolError, "Start the job with `feltalgo run`."
        )
        values.allow_only(["step", "nonce", "schema", "request", "fitted", "rows"])
        step, asked = values.get("step", one_of("open", "fit", "score")), values.get("request", OBJECT, None)
        chosen = asked is not None or step == "score"
        if chosen:
            self._policy.check_weights("This round sends weights to the site")
        request = None if asked is None else Request(asked, state.weights)
        try:
            if step == "open":
                self._first(request, opening=True)
            else:
                self._later(values, request)
        except MISFITS:
            if not chosen:  # Then the fault is ours.
                raise
            raise values.fault("does not fit the job's model") from None

    def _later(self, state: Document, request: Request | None) -> None:
        """A round on the analyst's schema."""
        schema, task = Schema.read(state.inner(state.get("schema", OBJECT))), self._learner.task
        has = (len(schema.classes) > 1, schema.target is not None, schema.n_features > 0)
        if (
            has != (task == "classification", task != "features", task != "target")
            or len(schema.classes) == 1
        ):
            raise state.fault("does not fit the job's model")
        selection = columns.from_schema(self._table, schema, self._policy)
        if state.values["step"] == "fit":
            site = Site(self._table, self._policy, selection.for_training(self._job))
            return self._fit(site, schema, request, shared=True)
        site = Site(
            self._table, self._policy, replace(selection, rows=state.get("rows", one_of("all", "held_out")))
        )
        estimator = self._learner.build(read_attributes(state), schema)
        self._add(
            {"part": "score"},
            metrics.contribute(
                estimator, SiteRows(site, schema, unseen=True), schema, self._policy.min_count
            ),
            site,
        )

    def _first(self, request: Request | None, *, opening: bool) -> None:
        """A round before any schema is shared."""
        learner, job = self._learner, self._job
        selection = columns.from_job(self._table, learner, self._policy)
        excluded = {column_key(name) for name in job.exclude if isinstance(name, str)}
        self.context = {
            "header": selection.features,
            "target": selection.target,
            "named": self._table.has_header,
            "excluded": sorted(excluded & set(map(column_key, self._table.names))),
        }
        self.agree = {
            # Columns without names are matched by position, which means nothing if a table has more.
            "header": self._table.has_header or len(self._table.names),
            "target": selection.target and column_key(selection.target),
        }
        if learner.any_order:
            selection = replace(selection, features=sorted(selection.features, key=column_key))
        profiled = opening or bool(job.scale)
        site = Site(self._table, self._policy, selection, profiled=profiled)
        with suppress(Undeclared) if opening else nullcontext():
            self._fit_alone(site, request, opening=opening)
        if profiled:
            # The moments of a numeric target are the learner's to send, unless the job scales.
            for name in (
                selection.names
                if job.scale or selection.target in selection.categories
                else selection.features
            ):
                sums, levels = site.profile().part(name)
                self._add({"part": "column", "column": column_key(name)}, sums, optional=True, names=levels)

    def _fit_alone(self, site: Site, request: Request | None, *, opening: bool) -> None:
        """Fit on the site's own schema."""
        learner = self._learner
        if learner.keeps_gaps or (self._job.scale and not learner.sends_only_moments(request)):
            raise Undeclared(
                f"{learner.name} needs the pooled scale of each column here, which takes a profile round. Use "
                '`feltalgo run`, with one more of "rounds".'
            )
        try:
            # The first rows mostly show every level, and then the table is read only once.
            schema = columns.own_schema(site, learner, site.glimpse)
            self._fit(site, schema, request, shared=False, optional=opening)
        except Unlisted:
            schema = columns.own_schema(site, learner, site.profile)
            self._fit(site, schema, request, shared=False, optional=opening)
        if not opening:
            levels = [(column.kind, column.levels) for column in schema.columns]
            self.agree |= {"columns": schema.names, "classes": schema.classes, "categories": levels}

    def _fit(
        self, site: Site, schema: Schema, request: Request | None, *, shared: bool, optional: bool = False
    ) -> None:
        # The analyst can scale moments afterwards. Here, the rounding of x - centre could pick out a row.
        unscaled = schema.unscaled() if self._learner.sends_only_moments(request) else schema
        rows = SiteRows(
            site, unscaled, keep_gaps=self._learner.keeps_gaps, one_hot=self._learner.takes_one_hot
        )
        sums = self._learner.contribute(rows, Step(schema, request, min_count=self._policy.min_count))
        legend = {"job": self._job.values, "schema": schema.to_json(), "request": request and request.values}
        self._add({"part": "fit", "shared": shared, **legend}, sums, site, optional=optional)

    def _add(self, legend: dict[str, Any], sums: Sums, site: Site | None = None, **options: Any) -> None:
        if site:
            if not site.counts:  # The floors are checked at the table's end, which a learner need not reach.
                site.profile()
            sums = {**sums, **{f"site/{name}": count for name, count in site.counts.items()}}
        layout, wide, narrow = to_ring(sums)
        self.update.add(legend | {"layout": layout}, wide, narrow, **options)
