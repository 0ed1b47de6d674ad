"""Standard errors, confidence intervals and p-values of an unpenalised fit."""

from typing import Any

import numpy as np

from feltalgo.protocol.ring import Floats
from feltalgo.solvers.least_squares import solve

INTERCEPT = "(intercept)"


def unavailable(why: str) -> dict[str, Any]:
    return {"warnings": [f"There are no standard errors: {why}."]}


def inference(
    terms: list[str], estimates: Floats, information: Floats, contrasts: Floats, degrees: float | None = None
) -> dict[str, Any]:
    """The report's entry for estimates = contrasts @ parameters, given the parameters' information matrix.

    With `degrees` of freedom the tests are Student's, and otherwise normal.
    """
    from scipy import special

    product, rank = solve(information, contrasts.T)
    if rank < len(information):
        return unavailable("the fit is singular. Leave out a column that is constant or repeats others")
    errors = np.sqrt(np.einsum("ij,ji->i", contrasts, product))
    statistics = estimates / errors
    if degrees is None:
        p_values, reach = 2 * special.ndtr(-np.abs(statistics)), special.ndtri(0.975)
    else:
        p_values, reach = 2 * special.stdtr(degrees, -np.abs(statistics)), special.stdtrit(degrees, 0.975)
    columns = {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistics,
        "p_value": p_values,
        "ci_low": estimates - reach * errors,
        "ci_high": estimates + reach * errors,
    }
    return {
        "inference": [{"term": term} | {k: v[i] for k, v in columns.items()} for i, term in enumerate(terms)]
    }


def uncentring(centre: Floats) -> Floats:
    """Takes (slopes, intercept at `centre`) to (slopes, intercept at 0)."""
    matrix = np.eye(len(centre) + 1)
    matrix[-1, :-1] = -centre
    return matrix
