"""The pooled moments of each class, and the ridge classifier that follows from them."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from feltalgo.errors import JobError
from feltalgo.protocol.ring import Floats
from feltalgo.solvers.linear import Params, intercept, ridge
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments


@dataclass(frozen=True, eq=False)
class Classes:
    """The pooled moments by class. Means are measured from `centre`, the mean of all rows."""

    centre: Floats
    counts: Floats
    means: Floats
    squares: Floats
    scatter: Floats | None

    @classmethod
    def of(cls, total: Sums, n_classes: int) -> "Classes":
        classes = [total[f"class/{k}"] for k in range(n_classes)]
        centre = reduce(add, classes).mean
        return cls(
            centre,
            np.array([moments.count for moments in classes]),
            np.array([moments.mean_from(centre) if moments.count else 0 * centre for moments in classes]),
            np.array([moments.squares for moments in classes]),
            total["rows"].scatter if "rows" in total else None,
        )

    @property
    def n_rows(self) -> float:
        return self.counts.sum()

    @property
    def deviations(self) -> Floats:
        """The class means less their own exact mean, which `centre` is only to a float's precision."""
        return self.means - self.counts @ self.means / self.n_rows

    def within(self) -> Floats:
        """The covariance within the classes."""
        assert self.scatter is not None
        squares = self.squares.sum(axis=0)
        within = self.scatter - (self.deviations.T * self.counts) @ self.deviations
        within *= np.outer(squares > 0, squares > 0)
        np.fill_diagonal(within, squares)
        return within / self.n_rows

    def priors(self, given: Any) -> Floats:
        """The share of each class: "empirical", "uniform", or in proportion to a list."""
        if given == "empirical":
            return self.counts / self.n_rows
        weights = np.ones(len(self.counts)) if given == "uniform" else np.array(given)
        if len(weights) != len(self.counts):
            raise JobError(f"'priors' needs a number for each of the {len(self.counts)} classes. Correct it.")
        return weights / weights.sum()


def ridge_classifier(classes: Classes, params: Params) -> dict[str, Any]:
    """Ridge regression on a target of 1 for a class and -1 for the rest, whose moments follow from the classes'."""
    assert classes.scatter is not None
    codes = 2 * np.eye(len(classes.counts)) - 1
    if len(codes) == 2:  # Then only the second class has a target.
        codes = codes[:, 1:]
    mean = classes.counts @ codes / classes.n_rows
    weighted = (codes - mean) * classes.counts[:, None]
    cross = classes.deviations.T @ weighted
    scatter = np.block([[classes.scatter, cross], [cross.T, (codes - mean).T @ weighted]])
    moments = Moments(classes.n_rows, np.append(classes.centre, mean), np.zeros(len(scatter)), scatter)
    coef = ridge(moments, len(cross), params.get("alpha", 1.0), params)
    return {"coef_": coef.T if len(mean) > 1 else coef[:, 0], "intercept_": intercept(moments, coef, params)}
