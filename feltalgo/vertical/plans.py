"""What the analyst asks for in the two rounds of a vertical job: a match, and then moments or predictions."""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from feltalgo.errors import FeltError, JobError, PolicyError, quoted
from feltalgo.jobs.job import Job
from feltalgo.learners.registry import learner_for
from feltalgo.models.standalone import Model
from feltalgo.protocol import ring
from feltalgo.protocol.global_model import Unmasked
from feltalgo.protocol.state import State
from feltalgo.rounds.parties import blaming
from feltalgo.site.policy import Policy
from feltalgo.tables.names import column_key
from feltalgo.vertical.joint import Joint, choose
from feltalgo.vertical.offer import Ask, Offer
from feltalgo.vertical.scores import Terms


def offers_of(policies: Sequence[Policy], names: Sequence[str]) -> dict[str, Offer]:
    if len(policies) < len(names):
        raise FeltError("A vertical job needs every one of its sites. Run it without --skip-failed-sites.")
    offers = {}
    for name, policy in zip(names, policies, strict=True):
        with blaming(name):
            offers[name] = Offer.of(policy)
    return offers


def _planned(given: dict[str, Any], offers: dict[str, Offer], *, predicting: bool) -> dict[str, Any]:
    """The job with its features and target spelt out. All that the policies show is refused here, unpaid."""
    job = Job.parse(given)
    ask, supervised = Ask.of(job), learner_for(job).task != "features" and not predicting
    for name, offer in offers.items():
        with blaming(name):
            offer.check(job, predicting=predicting)
            if offer.sites != len(offers):
                raise PolicyError(
                    f"The owner's policy is for a join of {offer.sites} sites. Name all of them."
                )
    for name in sorted(ask.where.keys() - {key for offer in offers.values() for key in offer.where}):
        raise JobError(f'No site offers a selection on {quoted(name)}. Remove it from "where".')
    targets = [
        o.target for o in offers.values() if o.target and (job.target is None or o.has_target(job.target))
    ]
    if supervised and len(targets) != 1:
        raise JobError(
            f"Exactly one site must offer the job's target, and {len(targets)} do. Name a column that one offers."
        )
    features = choose(
        job, [name for offer in offers.values() for name in offer.features], "No site offers the"
    )
    for feature in features + targets * supervised:
        holders = [name for name, offer in offers.items() if offer.features_among([feature])]
        holders += [name for name, offer in offers.items() if supervised and offer.has_target(feature)]
        if len(holders) > 1:
            raise JobError(
                f"Column {quoted(feature)} is at both {holders[0]} and {holders[1]}. Rename one, or list it "
                'under "exclude".'
            )
    if len(set(map(column_key, features))) < len(features):
        raise JobError('"features" lists a column twice. Name each once.')
    rest = {key: value for key, value in job.values.items() if key != "target_column"}
    return rest | {"features": features} | ({"target_column": targets[0]} if supervised else {})


class _Matching:
    most_rounds = 2

    def __init__(self, job: dict[str, Any], offers: dict[str, Offer], *, predicting: bool) -> None:
        self.job, self._predicting = _planned(job, offers, predicting=predicting), predicting
        self._reply: dict[str, Any] = {}

    def start(self) -> State:
        return State({"step": "match", "predicting": self._predicting, "nonce": os.urandom(16).hex()})

    def describe(self, state: State | None) -> str:
        step = "prediction" if self._predicting else "training"
        return f"{step} on {self._reply['n_rows']:,} matched rows" if self._reply else "matching ids"

    def advance(self, summed: Unmasked, state: State | None) -> State | None:
        assert state
        if self._reply:
            self._summed = summed
            return None
        self._reply = json.loads(summed.parts[0].names[0])
        return self._second(state.values | {"list": self._reply["list"]})

    def _second(self, values: dict[str, Any]) -> State:
        return State(values | {"step": "cross"})


class Joining(_Matching):
    def __init__(self, job: dict[str, Any], offers: dict[str, Offer]) -> None:
        super().__init__(job, offers, predicting=False)

    def result(self) -> Joint:
        return Joint.of(self._summed, Job.parse(self.job), withheld=self._reply["withheld"])


class Predicting(_Matching):
    def __init__(self, model: Model, job: dict[str, Any], offers: dict[str, Offer]) -> None:
        super().__init__(job, offers, predicting=True)
        self._schema, self._estimator = model.schema, model.final_step()
        self._terms, self._constant = Terms.of(self._estimator)

    def _second(self, values: dict[str, Any]) -> State:
        weights = self._terms.values.ravel()
        Terms.read(weights, self._schema.n_features, self._reply["n_rows"])  # Refuses too many, unpaid.
        return State(values | {"step": "predict", "schema": self._schema.to_json()}, weights)

    def result(self) -> pl.DataFrame:
        """An "id" and a "prediction" for each matched row, or for PCA its components."""
        parts = sorted(self._summed.parts, key=lambda part: part.legend.values["start"])
        ids = json.loads(next(filter(None, (context.values["ids"] for context in self._summed.contexts))))
        scores = (
            np.concatenate([ring.real(part.wide) for part in parts]).reshape(len(ids), -1) + self._constant
        )
        if self._schema.classes:
            best = scores.argmax(axis=1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)
            columns: dict[str, Any] = {
                "prediction": pl.Series(self._schema.classes, strict=False).gather(best)
            }
        elif self._schema.target is None:
            columns = {f"component_{k}": column for k, column in enumerate(scores.T, 1)}
        else:
            columns = {"prediction": scores[:, 0]}
        return pl.DataFrame({"id": ids, **columns}).sort("id")
