"""What the analyst asks for, round by round: to train a model, or to score one."""

import os
from dataclasses import replace
from typing import Any

from feltalgo.analyst import scores
from feltalgo.analyst.decoding import decode, first_profile
from feltalgo.analyst.notes import Notes
from feltalgo.analyst.outcome import first_fit, make_model, next_fit
from feltalgo.analyst.profile import parts_of
from feltalgo.errors import JobError, listed
from feltalgo.estimators.attributes import plain
from feltalgo.jobs.changes import setting
from feltalgo.jobs.job import MAX_ROUNDS, Job
from feltalgo.learners.built_in import learner_for
from feltalgo.models.standalone import Model
from feltalgo.protocol.global_model import Unmasked
from feltalgo.protocol.state import State
from feltalgo.queries.base import Request
from feltalgo.rounds.loop import Ask, Rounds
from feltalgo.rows.schema import Schema
from feltalgo.sums.reading import from_ring

_PURPOSES = {"open": "profile, and training if the sites need none", "fit": "training", "score": "scoring"}
_MOST_PAID_ROUNDS = 12
"""Of training, unless the job asks for more. A run needs funds for every round that it may take."""


def _ask(step: str, schema: Schema | None = None, request: Request | None = None, **more: Any) -> Ask:
    values = {
        "step": step,
        "nonce": os.urandom(16).hex(),
        "schema": schema and schema.to_json(),
        "request": request and request.values,
        **more,
    }
    state = State(plain(values), (request or Request()).weights, schema.version if schema else 1)
    return Ask(state, _PURPOSES[step])


def _ask_for_scores(model: Model, rows: str) -> Ask:
    schema = model.schema
    if rows == "held_out" and schema.version > 1:  # A rare class may be among the held-out rows alone.
        schema = replace(schema, others=True)
    return _ask("score", schema, fitted=model.attributes, rows=rows)


def _scores(summed: Unmasked, model: Model, job: Job, rows: str) -> dict[str, Any]:
    schema, total = model.schema, from_ring(parts_of(summed, "score")[0])
    notes = Notes.of(summed, total, schema)
    notes.check_outcomes(schema.target, has_classes=bool(schema.classes))
    if not notes.counts["n_rows"]:
        raise JobError(
            "The sites have no row to score with a target that the model knows. Add sites, or more rows."
        )
    if schema.classes:
        found = scores.of_classifier(total, schema.classes, model.report.get("positive_class"), job.evaluate)
    else:
        found = scores.of_regressor(total, job.evaluate)
    warnings = found.pop("warnings", []) + notes.report(job, schema)["warnings"]
    if unknown := notes.flagged("unknown"):
        warnings.append(f"Some scored rows have a level of {listed(unknown)} that the model does not know.")
    if warnings:
        found["warnings"] = warnings
    return plain({"rows": rows, "n_sites": notes.n_sites, **found})


class Scoring:
    """One round that scores a model on all of the sites' rows."""

    most_rounds = 1

    def __init__(self, model: Model, job: Job, metrics: list[str]) -> None:
        scores.check(job, metrics or True)
        self.job, self._model, self._metrics = job, model, metrics

    def rounds(self) -> Rounds[dict[str, Any]]:
        summed, _ = yield _ask_for_scores(self._model, "all")
        return _scores(summed, self._model, replace(self.job, evaluate=self._metrics or True), "all")


class Training:
    """A profile, rounds of training, and then any scoring.

    The profile comes with the job's first query. If the sites turn out to agree on a schema without being told
    one, their answer counts, and no round is spent on the profile.
    """

    def __init__(self, job: Job, *, weights: bool, may_cost: bool = False) -> None:
        """`weights` says whether all sites accept them. Without, there is one round of training."""
        if job.round or job.state:
            raise JobError('"round" and "state" are for `feltalgo run` to set. Remove them from the job.')
        if job.evaluate:
            scores.check(job, job.evaluate)
        model, n_scoring = job.model, 1 if job.evaluate else 0
        self._weights, self._most_training = weights, 1
        if weights and model.rounds > 1 and not job.fits_locally:
            self._most_training = job.rounds or learner_for(job).most_rounds()
            if may_cost and not job.rounds and not job.plugin:
                self._most_training = min(self._most_training, _MOST_PAID_ROUNDS)
        self.most_rounds = min(job.rounds or MAX_ROUNDS, 1 + self._most_training + n_scoring)
        self._before_scoring = self.most_rounds - n_scoring
        if self._before_scoring < (2 if job.keeps_gaps else 1):
            raise JobError('This job needs at least 2 rounds. Raise "rounds", or leave it out.')
        scales = job.keeps_gaps or (model.scale and job.scale is None and self._before_scoring > 1)
        self.job = setting(job, "scale", True) if scales else job

    def rounds(self) -> Rounds[Model]:
        job = self.job
        if self._before_scoring == 1:
            # There is no second try, so the sites refuse at once what the job does not declare.
            summed, sent = yield Ask(None, _PURPOSES["fit"])
        else:
            summed, sent = yield _ask("open", request=self._first_request(self._before_scoring, False))
        profile, has_answer = first_profile(summed, job) if sent else (None, True)
        spent = 1
        if profile and not has_answer:
            request = profile.bulks() or self._first_request(
                self._before_scoring - 1, profile.classes_differ()
            )
            summed, sent = yield _ask("fit", profile.schema, request)
            spent += 1
        decoded = decode(summed, job, sent.weights if sent else None, profile if has_answer else None)
        profile = profile or decoded.profile
        fit, fits = first_fit(job, decoded)

        last_training = min(self._before_scoring, spent - 1 + self._most_training)
        while True:
            model = make_model(job, replace(decoded, profile=profile), fit, spent)
            if fit.request and spent < last_training:
                summed, sent = yield _ask("fit", decoded.answer.schema, fit.request)
            elif job.evaluate:
                summed, sent = yield _ask_for_scores(model, "held_out")
            else:
                return self._finished(model, is_unfinished=fit.request is not None)
            spent += 1
            # A stored run may have asked for other rounds than we would now, and what it sent counts.
            if parts_of(summed, "score"):
                model.report.update(rounds=spent, evaluation=_scores(summed, model, job, "held_out"))
                return self._finished(model, is_unfinished=fit.request is not None)
            decoded = decode(summed, job, sent.weights if sent else None)
            if fit.request:
                fit = next_fit(job, fits, decoded.answer)
            else:
                fit, fits = first_fit(job, decoded)

    def _first_request(self, rounds_left: int, classes_differ: bool) -> Request | None:
        if not self._weights:
            return None
        return learner_for(self.job).first_request(
            min(rounds_left, self._most_training), classes_differ=classes_differ
        )

    def _finished(self, model: Model, *, is_unfinished: bool) -> Model:
        report = model.report
        notes = report["warnings"] + report.get("evaluation", {}).pop("warnings", [])
        if is_unfinished and report.get("converged") is False and self._weights:
            notes.insert(
                0,
                'The run ran out of rounds before it was known to be at the pooled optimum. Raise "rounds".',
            )
        elif is_unfinished and not self._weights and not report.get("approximation"):
            notes.insert(0, "Not every site accepts weights, so there was only one round of training.")
        report["warnings"] = list(dict.fromkeys(notes))
        return model
