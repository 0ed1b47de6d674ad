"""Estimators for the results that scikit-learn has no class for."""

from typing import Any

from sklearn.base import BaseEstimator

from feltalgo.errors import FeltError


class _Result(BaseEstimator):
    def fit(self, X: Any = None, y: Any = None) -> Any:
        raise FeltError("This result is computed across sites. Use feltalgo.run to compute it again.")


class Statistics(_Result):
    """`predict(None)` gives the value of one statistic, or a list of the values of several."""

    def __init__(self, statistics: str | tuple[str, ...] = "Mean", ddof: int = 0) -> None:
        self.statistics = statistics
        self.ddof = ddof

    def predict(self, X: Any = None) -> float | list[float]:
        values = self.values_.tolist()
        return values[0] if isinstance(self.statistics, str) else values


class Summary(_Result):
    """`predict(None)` gives the summary of the columns, which is also in `report_`."""

    def predict(self, X: Any = None) -> dict[str, Any]:
        return self.report_["summary"]
