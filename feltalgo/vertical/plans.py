"""What the analyst asks for in the two rounds of a vertical job: a match, and then moments or predictions."""

import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from feltalgo.documents import BOOLEAN, OBJECT, TEXT, Document, list_of, object_of, whole
from feltalgo.errors import PolicyError, ProtocolError
from feltalgo.jobs.job import Job
from feltalgo.models.features import unknown_level_notes
from feltalgo.models.standalone import Model
from feltalgo.protocol import ring
from feltalgo.protocol.global_model import Unmasked
from feltalgo.protocol.ring import Floats
from feltalgo.protocol.state import State
from feltalgo.rounds.loop import Ask, Rounds
from feltalgo.rows.labels import Label
from feltalgo.vertical.assembly import assemble
from feltalgo.vertical.ids import Spelling, check_spellings
from feltalgo.vertical.job_schema import rare_classes
from feltalgo.vertical.joint import Joint
from feltalgo.vertical.origin import left_out_note
from feltalgo.vertical.planning import Offers, job_for_sites
from feltalgo.vertical.scores import terms_of

_COUNT = whole(0, 10**9)


class _Matched(NamedTuple):
    n_rows: int
    has_withheld_rows: bool
    values: dict[str, Any]
    """The round's state with the aggregator's list, which the second round starts from."""


def _match(values: dict[str, Any], version: int = 1) -> Rounds[_Matched]:
    state = State({"step": "match", "nonce": os.urandom(16).hex(), **values}, version=version)
    summed, sent = yield Ask(state, "matching ids")
    assert sent
    told = [context for context in summed.contexts if "spelling" in context.values]
    check_spellings(
        [Spelling.read(one.inner(one.get("spelling", OBJECT))) for one in told], len(summed.contexts)
    )
    # A version 1 global model has the reply as its part's only name.
    text = summed.reply or "".join(name for part in summed.parts for name in part.names).encode()
    reply = Document.parse(text, "The aggregator's reply", ProtocolError, "Aggregate again.")
    listed = sent.values | {"list": reply.get("list", TEXT)}
    return _Matched(reply.get("n_rows", _COUNT), reply.get("withheld", BOOLEAN), listed)


class Joined(NamedTuple):
    joint: Joint
    n_rounds: int


class Joining:
    """A match and its moments. In an exact run, two more rounds leave out the rows of any rare class."""

    def __init__(self, job: Job, offers: Offers, *, is_exact: bool) -> None:
        """`is_exact` says that the tables have no policy, so that the job may leave out rows."""
        self.job = job_for_sites(job, offers, predicting=False)
        if job.gaps == "drop" and not is_exact and not any(offer.complete for offer in offers.values()):
            raise PolicyError(
                '"gaps": "drop" leaves out rows, which under a vertical offer only the owners do. Remove it, or ask '
                "them for policies with --complete COLUMN..."
            )
        self._asked, self._is_exact = job, is_exact
        has_rounds = job.rounds is None or job.rounds >= 4
        self._may_repeat = is_exact and has_rounds and job.model.task == "classification" and not job.classes
        self.most_rounds = 4 if self._may_repeat else 2

    def rounds(self) -> Rounds[Joined]:
        joint = yield from self._join([])
        if self._may_repeat and (rare := rare_classes(joint, self._asked)):
            joint = yield from self._join(rare)
            return Joined(joint, 4)
        return Joined(joint, 2)

    def _join(self, without_classes: Sequence[Label]) -> Rounds[Joint]:
        values: dict[str, Any] = {"predicting": False}
        if self._is_exact:
            values |= {"complete": self._asked.drops_gaps, "without_classes": without_classes}
        matched = yield from _match(values)
        state = State(matched.values | {"step": "cross"})
        summed, _ = yield Ask(state, f"training on {matched.n_rows:,} matched rows")
        return assemble(
            summed,
            self.job,
            has_withheld_rows=matched.has_withheld_rows,
            lacks_rare_classes=bool(without_classes),
        )


class Predicted(NamedTuple):
    rows: pl.DataFrame
    """An "id" and a "prediction" for each matched row, or for PCA its components."""
    notes: list[str]


class Predicting:
    """A match, and the sum of the sites' shares of each matched row's scores."""

    most_rounds = 2

    def __init__(self, model: Model, job: Job, offers: Offers) -> None:
        self.job, self._schema = job_for_sites(job, offers, predicting=True), model.schema
        self._terms, self._constants = terms_of(model.final_step())

    def rounds(self) -> Rounds[Predicted]:
        # The state has the schema's version, so a site that would read cells otherwise refuses in round 1.
        version = self._schema.version
        matched = yield from _match({"predicting": True}, version)
        self._terms.check_size(matched.n_rows)
        values = matched.values | {"step": "predict", "schema": self._schema.to_json()}
        state = State(values, self._terms.flat(), version)
        summed, _ = yield Ask(state, f"prediction on {matched.n_rows:,} matched rows")

        (ids,) = filter(None, (context.get("ids", TEXT, None) for context in summed.contexts))
        parts = sorted(summed.parts, key=lambda part: part.legend.get("start", _COUNT))
        shares = np.concatenate([ring.real(part.wide) for part in parts])
        scores = shares.reshape(matched.n_rows, -1) + self._constants
        rows = pl.DataFrame({"id": json.loads(ids), **self._columns(scores)})
        return Predicted(rows.sort("id"), _prediction_notes(summed))

    def _columns(self, scores: Floats) -> dict[str, Any]:
        if self._schema.target is None:
            return {f"component_{k}": column for k, column in enumerate(scores.T, 1)}
        if not self._schema.classes:
            return {"prediction": scores[:, 0]}
        # A lone score is the second class's lead over the first.
        best = scores.argmax(axis=1) if scores.shape[1] > 1 else np.where(scores[:, 0] > 0, 1, 0)
        return {"prediction": pl.Series(self._schema.classes, strict=False).gather(best)}


def _prediction_notes(summed: Unmasked) -> list[str]:
    n_unknown: dict[str, int] = {}
    with_gaps: list[str] = []
    for context in summed.contexts:
        n_unknown |= context.get("unknown", object_of(_COUNT), {})
        with_gaps += context.get("gaps_left_out", list_of(TEXT), [])
    notes = unknown_level_notes(dict(sorted(n_unknown.items())))
    return [*notes, left_out_note(sorted(with_gaps))] if with_gaps else notes
