"""Federated averaging, or FedAvg, of SGDClassifier and the MLPs.

From a random start, sites with different classes pull apart, and averaging takes dozens of rounds to mend that.
So where it has a round to spare, the analyst first asks for moments, and trains the common start on made-up
rows that have them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from feltalgo.learners.averaging import average, measurements
from feltalgo.learners.base import Fit, Request
from feltalgo.learners.built_in import Answer, BuiltIn, Fits
from feltalgo.protocol.ring import Floats
from feltalgo.queries.choice import START
from feltalgo.solvers.classes import Classes
from feltalgo.solvers.epochs import Epoch, Network, flat
from feltalgo.solvers.made_up import gaussian

_MADE_UP_ROWS = 10_000


class FederatedAveraging(BuiltIn):
    def first_request(self, rounds: int, *, classes_differ: bool) -> Request | None:
        return Request(START) if rounds > 1 or classes_differ else None

    def fits(self, answer: Answer) -> Fits:
        report: dict[str, Any] = {"measurements": []}
        while True:
            fit = self.estimate(answer)
            report = (
                report | fit.report | {"measurements": report["measurements"] + fit.report["measurements"]}
            )
            answer = yield replace(fit, report=report)

    def estimate(self, answer: Answer) -> Fit:
        network = Network(self.job, answer.schema)
        report: dict[str, Any] = {"measurements": []}
        if answer.request and answer.request.values == START:
            start = network.random_start()
            n_epochs = int(np.clip(4e6 / len(start), 3, 40))
            tensors, rows_seen = network.train(start, 0, islice(_made_up(answer, network.seed), n_epochs))
            report["start"] = "trained on made-up rows with the pooled moments"
        else:
            asked = answer.request or Request({"rows_seen": 0}, network.random_start())
            tensors, rows_seen = average(answer.sums), asked.values["rows_seen"] + answer.sums["rows_seen"]
            if len(asked.weights):
                report["measurements"] = [measurements(answer.sums, asked.weights)]
        centre, spread = answer.schema.target_scaling or (0, 1)
        unscaled = [*tensors[:-2], tensors[-2] * spread, tensors[-1] * spread + centre]
        return Fit(
            network.attributes(unscaled, rows_seen), report, Request({"rows_seen": rows_seen}, flat(tensors))
        )


def _made_up(answer: Answer, seed: int) -> Iterator[Epoch]:
    """New rows for each epoch, so that there is nothing to learn by heart."""
    total, n_classes, random = answer.sums, len(answer.schema.classes), np.random.default_rng(seed)
    if not n_classes:
        return ([(rows[:, :-1], rows[:, -1])] for rows in gaussian(total["rows"], _MADE_UP_ROWS, random))
    groups = [total[f"class/{k}"] for k in range(n_classes)]
    if "rows" in total:
        within = Classes.of(total, n_classes).within()
        groups = [replace(group, scatter=within * group.count) for group in groups]
    share = _MADE_UP_ROWS / sum(group.count for group in groups)
    sources = [gaussian(group, int(share * group.count) + 1, random) for group in groups]
    return ([_labelled(tables)] for tables in zip(*sources, strict=True))


def _labelled(tables: tuple[Floats, ...]) -> tuple[Floats, np.ndarray]:
    return np.vstack(tables), np.repeat(np.arange(len(tables)), [len(table) for table in tables])
