"""Poisson regression."""

from typing import Any

from numpy.typing import NDArray

from feltalgo.documents import NOT_NEGATIVE, one_of
from feltalgo.errors import TableError, quoted
from feltalgo.learners.base import Step
from feltalgo.learners.families import Family, Poisson
from feltalgo.learners.glm import SOLVING, Newton
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema


class PoissonRegressor(Newton):
    estimator = "sklearn.linear_model.PoissonRegressor"
    task = "regression"
    parameters = SOLVING | {"alpha": NOT_NEGATIVE, "solver": one_of("lbfgs", "newton-cholesky")}

    def family(self, schema: Schema) -> Family:
        return Poisson()

    def penalty(self, n_rows: float) -> float:
        return self.params.get("alpha", 1.0) * n_rows

    def row_weights(self, y: NDArray[Any], step: Step) -> Floats:
        if y.min(initial=0) < 0:
            raise TableError(
                f"Column {quoted(step.schema.target)} has values below 0, so it is no count. Use Ridge."
            )
        return super().row_weights(y, step)

    def attributes(self, at: Floats) -> dict[str, Any]:
        return {"coef_": at[:-1, 0], "intercept_": at[-1, 0]}

    def build(self, attributes: Any, schema: Schema) -> Any:
        estimator = super().build(attributes, schema)
        estimator._base_loss = estimator._get_loss()
        return estimator
