"""What the analyst asks for, round by round: to train a model, or to score one."""

import os
from dataclasses import replace
from typing import Any

from feltalgo.errors import JobError
from feltalgo.learners import metrics
from feltalgo.learners.attributes import plain
from feltalgo.learners.base import Request
from feltalgo.learners.job import Job
from feltalgo.learners.profile import Pooled
from feltalgo.learners.registry import learner_for
from feltalgo.learners.sums import from_ring
from feltalgo.models.outcome import Outcome, conclude, first_schema, left_out, parts_of
from feltalgo.models.standalone import Model
from feltalgo.protocol.global_model import Unmasked
from feltalgo.protocol.state import State
from feltalgo.rows.schema import Schema

_STEPS = {"open": "profile, and training if the sites need none", "fit": "training", "score": "scoring"}


def _state(step: str, schema: Schema | None = None, request: Request | None = None, **more: Any) -> State:
    values = {"step": step, "nonce": os.urandom(16).hex(), "schema": schema and schema.to_json(), **more}
    return State(plain(values | {"request": request and request.values}), (request or Request()).weights)


class Scoring:
    """One round that scores a model on the sites' rows."""

    most_rounds = 1

    def __init__(
        self, model: Model, job: dict[str, Any], wanted: bool | list[str], rows: str = "all"
    ) -> None:
        metrics.check(model.learner, wanted)
        self.job, self._model, self._wanted, self._rows = job, model, wanted, rows
        self._scores: dict[str, Any] = {}

    def start(self) -> State:
        return _state("score", self._model.schema, fitted=self._model.attributes, rows=self._rows)

    def describe(self, state: State | None) -> str:
        return _STEPS["score"]

    def advance(self, summed: Unmasked, state: State | None) -> None:
        scores = metrics.finish(from_ring(parts_of(summed, "score")[0]), self._model.schema, self._wanted)
        self._scores = plain({"rows": self._rows, "n_sites": len(summed.contexts), **scores})

    def result(self) -> dict[str, Any]:
        return self._scores


class Training:
    """The first round carries a profile and, hopefully, the learner's sums: if the sites turn out to agree
    on a schema without being told one, no round is spent on the profile."""

    def __init__(self, job: dict[str, Any], *, weights: bool) -> None:
        """`weights` says whether all sites accept them. Without, there is one training round."""
        parsed = Job.parse(job)
        if parsed.round or parsed.state:
            raise JobError('"round" and "state" are for `feltalgo run` to set. Remove them from the job.')
        learner = learner_for(parsed)
        if parsed.evaluate:
            metrics.check(learner, parsed.evaluate)
        self._weights, self._scoring_rounds = weights, int(bool(parsed.evaluate))
        self._training_rounds = (parsed.rounds or learner.rounds) if weights and learner.rounds > 1 else 1
        self.most_rounds = min(parsed.rounds or 10**6, 1 + self._training_rounds + self._scoring_rounds)
        self._left = self.most_rounds - self._scoring_rounds
        if self._left < 1 or (self._left < 2 and learner.keeps_gaps):
            raise JobError('This job needs at least 2 rounds. Raise "rounds", or leave it out.')
        scale = learner.keeps_gaps or (learner.scale and parsed.scale is None and self._left > 1)
        self.job = job | ({"scale": True} if scale else {})
        self._learner = learner_for(Job.parse(self.job))
        self._spent = 0
        self._left_out: list[str] = []
        self._outcome: Outcome | None = None
        self._scoring: Scoring | None = None

    def start(self) -> State | None:
        # With one round there is no second try, so the sites refuse at once what the job does not declare.
        return None if self._left == 1 else _state("open", request=self._first_request(classes_differ=False))

    def describe(self, state: State | None) -> str:
        return _STEPS[state.values["step"] if state else "fit"]

    def advance(self, summed: Unmasked, state: State | None) -> State | None:
        self._spent += 1
        self._left -= 1
        if self._scoring:
            self._scoring.advance(summed, state)
            return None
        if self._spent == 1 and not parts_of(summed, "fit"):
            schema = first_schema(summed, self._learner)
            self._left_out = left_out(summed, schema)
            differ = Pooled(parts_of(summed, "column"), self._learner).classes_differ(
                schema, len(summed.contexts)
            )
            return _state("fit", schema, self._first_request(classes_differ=differ))
        self._training_rounds -= 1
        self._outcome = conclude(
            summed, state.weights if state else None, self._outcome and self._outcome.fit.memo
        )
        if self._outcome.fit.request and self._left and self._training_rounds:
            return _state("fit", self._outcome.schema, self._outcome.fit.request)
        if self._scoring_rounds:
            self._scoring = Scoring(self._outcome.model, self.job, self._learner.job.evaluate, "held_out")
            return self._scoring.start()
        return None

    def result(self) -> Model:
        assert self._outcome
        report = dict(self._outcome.model.report)
        report.update(rounds=self._spent, columns_left_out=self._left_out)
        notes = []
        if self._left_out:
            notes.append(
                f"Not every site has {', '.join(map(repr, self._left_out))}, so the model does without."
            )
        if report.get("converged") is False:
            remedy = 'Raise "rounds"' if self._weights else "More rounds need sites that accept weights"
            notes.append(
                f"The run ran out of rounds before it was known to be at the pooled optimum. {remedy}."
            )
        elif self._learner.rounds > 1 and not self._weights:
            notes.append("Not every site accepts weights, so there was only one round of training.")
        if self._scoring:
            report["evaluation"] = self._scoring.result()
            notes += report["evaluation"].pop("warnings", [])
        return replace(self._outcome.model, report=report | {"warnings": [*notes, *report["warnings"]]})

    def _first_request(self, *, classes_differ: bool) -> Request | None:
        rounds = min(self._left, self._training_rounds)
        return self._learner.first_request(rounds, classes_differ=classes_differ) if self._weights else None
