"""Federated averaging over many rounds, for models that are trained in epochs.

From a random start, sites with different classes pull apart, and averaging takes dozens of rounds to
mend that. So where it may, the analyst first asks for moments, and trains the common start on made-up
rows that have them.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from feltalgo.errors import JobError
from feltalgo.learners.averaging import average, flat, measurements, weigh
from feltalgo.learners.base import Batch, Fit, Learner, Request, Rows, Step
from feltalgo.learners.by_class import ByClass, Classes
from feltalgo.learners.moments import Moments
from feltalgo.learners.sampling import gaussian, sample
from feltalgo.learners.sums import Sums
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

MAX_WEIGHTS = 15_000_000
_CELLS_IN_MEMORY = 26_000_000
_ROW_VISITS = 5_000_000
_MADE_UP_ROWS = 10_000
_MOMENTS = {"moments": True}


class Epochs(Learner):
    """A request tells how many rows the start has seen. Weights are exchanged for the scaled target."""

    job_options = frozenset(["weighting"])
    rounds = 5
    scale = True
    any_order = True
    narrow: bool
    later_epochs: int
    """From a trained start, a site that goes on for long only drifts away from the others."""

    @abstractmethod
    def shapes(self, schema: Schema) -> list[tuple[int, ...]]:
        """Of the weights. The first has a row for each feature, and the last is the output's intercept."""

    @abstractmethod
    def random_start(self, schema: Schema) -> list[Floats]: ...

    @abstractmethod
    def attributes(self, tensors: list[Floats], rows_seen: float) -> dict[str, Any]: ...

    @abstractmethod
    def tensors(self, estimator: Any) -> list[Floats]: ...

    @abstractmethod
    def epoch(self, estimator: Any, batch: Batch) -> float:
        """Train once on some rows, and return the loss."""

    def first_request(self, rounds: int, *, classes_differ: bool) -> Request | None:
        return Request(_MOMENTS) if rounds > 1 or classes_differ else None

    def sends_only_moments(self, request: Request | None) -> bool:
        return request is not None and request.values == _MOMENTS

    def contribute(self, rows: Rows, step: Step) -> Sums:
        if self.sends_only_moments(step.request):
            return _moments(rows, step.schema)
        start, (held, n_rows) = self._start(step), sample(rows, _CELLS_IN_MEMORY)
        epochs = self.later_epochs if step.request else 10**9
        if step.request and _is_skewed(held, step.schema):
            epochs = min(epochs, 2)  # It would soon forget the rows that are unlike this site's.
        # A table too large for memory is streamed. It may be sorted, so each epoch ends on the sample.
        passes = (chain(rows if len(held.y) < n_rows else (), [held]) for _ in range(epochs))
        tensors, visits = self._train(start, passes, step.schema)
        share = weigh(tensors, start.weights, n_rows, equal=self.job.equal_weights, narrow=self.narrow)
        return {**share, "rows_seen": visits}

    def finish(self, total: Sums, step: Step) -> Fit:
        if self.sends_only_moments(step.request):
            start = self._start(replace(step, request=None))
            made_up = _made_up(
                total, step.schema, np.random.default_rng(self.params.get("random_state") or 0)
            )
            epochs = int(np.clip(4e6 / len(start.weights), 3, 40))
            tensors, visits = self._train(start, ([rows] for rows in islice(made_up, epochs)), step.schema)
            report: dict[str, Any] = {"start": "trained on made-up rows with the pooled moments"}
        else:
            start, report = self._start(step), dict(step.memo or {})
            tensors, visits = average(total), total["rows_seen"]
            if len(start.weights):
                report["measurements"] = [*report.get("measurements", []), measurements(total, start.weights)]
        request = Request({"rows_seen": start.values["rows_seen"] + visits}, flat(tensors))
        centre, spread = step.schema.target_scaling or (0, 1)
        unscaled = [*tensors[:-2], tensors[-2] * spread, tensors[-1] * spread + centre]
        return Fit(self.attributes(unscaled, request.values["rows_seen"]), report, request, report)

    def _start(self, step: Step) -> Request:
        if sum(np.prod(shape, dtype=float) for shape in self.shapes(step.schema)) > MAX_WEIGHTS:
            raise JobError(f"The model would have over {MAX_WEIGHTS:,} weights. Make it smaller.")
        return step.request or Request({"rows_seen": 0}, flat(self.random_start(step.schema)))

    def _train(self, start: Request, epochs: Iterator[Rows], schema: Schema) -> tuple[list[Floats], int]:
        """The new weights, and how many rows were visited."""
        shapes, seen = self.shapes(schema), start.values["rows_seen"]
        centre, spread = schema.target_scaling or (0, 1)
        pieces = np.split(start.weights.copy(), np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        tensors = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        estimator = self.build(self.attributes(tensors, seen), schema)
        # With a number for its seed, every epoch would shuffle the rows alike.
        random = np.random.RandomState(((self.params.get("random_state") or 0) + int(seen)) % 2**32)
        estimator.set_params(verbose=0, random_state=random)

        def train_on(batch: Batch) -> tuple[float, int]:
            y = estimator.classes_[batch.y] if schema.classes else (batch.y - centre) / spread
            try:
                return self.epoch(estimator, Batch(batch.X, y)), len(y)
            except ValueError:
                remedy = 'Set "scale" in the job, or lower the learning rate.'
                raise JobError(f"Training {self.name} diverged. {remedy}") from None

        best, patience, visits = np.inf, 0, 0
        for rows in islice(epochs, estimator.max_iter):
            losses, sizes = zip(*map(train_on, rows), strict=True)
            loss, visits = losses[-1], visits + sum(sizes)
            patience = patience + 1 if estimator.tol is not None and loss > best - estimator.tol else 0
            best = min(best, loss)
            if patience > estimator.n_iter_no_change or visits >= _ROW_VISITS:
                break
        return self.tensors(estimator), visits


def _is_skewed(rows: Batch, schema: Schema) -> bool:
    if schema.classes:
        return len(np.unique(rows.y)) < len(schema.classes)
    centre, spread = schema.target_scaling or (rows.y.mean(), 0)
    return bool(abs(rows.y.mean() - centre) > spread / 2 or rows.y.std() < spread / 2)


def _moments(rows: Rows, schema: Schema) -> Sums:
    if not schema.classes:
        return {"rows": sum((Moments.of(X, y) for X, y, _ in rows), Moments.empty(schema.n_features + 1))}
    by_class = len(schema.classes) * schema.n_features**2 <= 2_000_000
    return ByClass(schema, products=not by_class, products_by_class=by_class).of(rows)


def _made_up(total: Sums, schema: Schema, random: np.random.Generator) -> Iterator[Batch]:
    """New rows for each epoch, so that there is nothing to learn by heart."""
    if not schema.classes:
        return (Batch(rows[:, :-1], rows[:, -1]) for rows in gaussian(total["rows"], _MADE_UP_ROWS, random))
    groups = [total[f"class/{k}"] for k in range(len(schema.classes))]
    if "rows" in total:
        within = Classes.of(total, list(range(len(groups)))).within()
        groups = [replace(group, scatter=within * group.count) for group in groups]
    share = _MADE_UP_ROWS / sum(group.count for group in groups)
    sources = {k: gaussian(g, int(share * g.count) + 1, random) for k, g in enumerate(groups) if g.count}
    return (
        Batch(np.vstack(tables), np.repeat(list(sources), [len(table) for table in tables]))
        for tables in zip(*sources.values(), strict=True)
    )
