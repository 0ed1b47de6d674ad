"""The average of what the sites have trained, and how far it moved."""

import numpy as np

from feltalgo.learners.base import Fit
from feltalgo.learners.built_in import Answer, BuiltIn
from feltalgo.protocol.ring import Floats
from feltalgo.solvers.epochs import flat
from feltalgo.sums.layout import Sums


def average(total: Sums) -> list[Floats]:
    names = [name for name in total if name.startswith("tensor/")]
    return [total[f"tensor/{i}"].values / total["weight"][0] for i in range(len(names))]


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


class AverageOfFits(BuiltIn):
    """`"method": "average"` of a linear model."""

    def estimate(self, answer: Answer) -> Fit:
        coef, intercept = average(answer.sums)
        report = {"measurements": [measurements(answer.sums, np.zeros(1))]}
        return Fit({"coef_": coef.T, "intercept_": intercept}, report)
