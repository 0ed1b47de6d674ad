"""Federated averaging: each site trains from a common start, and the sum is of its weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feltalgo.errors import JobError
from feltalgo.learners.base import Fit, Learner, Rows, Step
from feltalgo.learners.sampling import Watched
from feltalgo.learners.sums import Sums, Tensor
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

# Any equal weight gives the same average. A large one uses more of the narrow ring's bits.
_EQUAL_WEIGHT = 1 << 14


def flat(tensors: Sequence[Floats]) -> Floats:
    return np.concatenate([np.ravel(tensor) for tensor in tensors])


def weigh(
    tensors: Sequence[Floats], start: Floats, n_rows: int, *, equal: bool, narrow: bool = False
) -> Sums:
    """A site's share of the average. The first tensor has a row for each feature."""
    weight = _EQUAL_WEIGHT if equal else n_rows
    norm = float(np.linalg.norm(flat(tensors) - start))
    shares = {f"tensor/{i}": Tensor(weight * np.asarray(t), i == 0, narrow) for i, t in enumerate(tensors)}
    # The norm's moments would be taken for the features' if they were sent as Moments.
    return shares | {"weight": [weight, weight**2], "norm": [weight * norm, weight * norm**2]}


def average(total: Sums) -> list[Floats]:
    n_tensors = sum(name.startswith("tensor/") for name in total)
    return [total[f"tensor/{i}"].values / total["weight"][0] for i in range(n_tensors)]


def measurements(total: Sums, start: Floats) -> dict[str, float]:
    """How far the sites moved from the start, and how far their average did."""
    (weight, squared_weights), (norms, squared_norms) = total["weight"], total["norm"]
    mean = norms / weight
    # A lone site has no spread to estimate.
    freedom = 1 - squared_weights / weight**2
    variance = max(squared_norms / weight - mean**2, 0) / freedom if freedom > 1e-12 else 0.0
    update = flat(average(total)) - start
    return {
        "average_client_norm": mean,
        "std_dev_client_norm": np.sqrt(variance),
        "server_update_max": update.max(),
        "server_update_min": update.min(),
        "server_update_norm": float(np.linalg.norm(update)),
    }


class LocalFits(Learner):
    """`"method": "average"`: the average of each site's own fit of a linear model.

    Those fits are exact, whatever they start from, so a second round would change nothing.
    """

    job_options = frozenset(["weighting"])
    any_order = True

    def __init__(self, inner: Any) -> None:
        if not hasattr(inner, "local_fit"):
            raise JobError(f'{inner.name} has no linear weights to average. Remove "method" from the job.')
        self._inner, self.job, self.params = inner, inner.job, inner.params
        self.task, self.drop_first, self.takes_one_hot = inner.task, inner.drop_first, inner.takes_one_hot

    def contribute(self, rows: Rows, step: Step) -> Sums:
        sizes: list[int] = []
        fitted = self._inner.local_fit(Watched(rows, lambda batch: sizes.append(len(batch.y))), step)
        tensors = [fitted["coef_"].T, fitted["intercept_"]]
        return weigh(tensors, np.zeros(1), sum(sizes), equal=self.job.equal_weights)

    def finish(self, total: Sums, step: Step) -> Fit:
        coef, intercept = average(total)
        return Fit(
            {"coef_": coef.T, "intercept_": intercept}, {"measurements": [measurements(total, np.zeros(1))]}
        )

    def blank(self, schema: Schema, **params: Any) -> Any:
        return self._inner.blank(schema, **params)

    def build(self, attributes: Mapping[str, Any], schema: Schema) -> Any:
        return self._inner.build(attributes, schema)
