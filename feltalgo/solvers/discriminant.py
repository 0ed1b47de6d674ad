"""Linear discriminant analysis from the classes' moments.

With W the covariance within classes, class k scores x' W^-1 m_k - m_k' W^-1 m_k / 2 + log(prior_k)
(Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 4.3).
"""

from typing import Any

import numpy as np

from feltalgo.errors import JobError
from feltalgo.protocol.ring import Floats
from feltalgo.solvers.classes import Classes
from feltalgo.solvers.least_squares import solve
from feltalgo.solvers.linear import Params


def discriminant(classes: Classes, params: Params) -> dict[str, Any]:
    """The fitted attributes that scikit-learn's `solver` would have."""
    solver, most = params.get("solver", "svd"), min(len(classes.counts) - 1, len(classes.centre))
    if (wanted := params.get("n_components") or most) > most:
        raise JobError(
            f"'n_components' is more than the {most} that these classes and columns have. Lower it."
        )
    priors = classes.priors(params.get("priors") or "empirical")
    means, within = classes.centre + classes.means, _shrunk(classes.within(), params)
    origin = priors @ means if solver == "svd" else np.zeros(len(classes.centre))
    found = {"priors_": priors, "means_": means}
    if solver != "svd" or params.get("store_covariance"):
        found["covariance_"] = within
    if solver == "svd":
        found["xbar_"] = origin
    if solver == "lsqr":
        coef = solve(within, means.T)[0].T
    else:
        scalings, strengths = _directions(classes, within, priors, params)
        coef = (classes.means + (classes.centre - origin)) @ scalings @ scalings.T
        found["scalings_"] = scalings
        found["explained_variance_ratio_"] = strengths[:wanted] / (strengths.sum() or 1)
    constant = np.log(priors) - np.einsum("kj,kj->k", coef, (means + origin) / 2)
    if len(priors) == 2:
        coef, constant = coef[1:] - coef[:1], constant[1:] - constant[:1]
    return found | {"coef_": coef, "intercept_": constant}


def _shrunk(covariance: Floats, params: Params) -> Floats:
    share = params.get("shrinkage") or 0
    return (1 - share) * covariance + share * covariance.diagonal().mean() * np.eye(len(covariance))


def _directions(classes: Classes, within: Floats, priors: Floats, params: Params) -> tuple[Floats, Floats]:
    """The discriminant directions, strongest first, and their strengths."""
    tol = params.get("tol", 1e-4)
    spread = np.sqrt(within.diagonal())
    unit = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    values, vectors = np.linalg.eigh(within * np.outer(unit, unit))
    kept = values > max(tol**2, 1e-13)
    if not kept.any():
        raise JobError("No column varies within the classes, so there is no discriminant. Add other columns.")
    whiten = unit[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    if params.get("solver") == "eigen":
        assert classes.scatter is not None
        between = _shrunk(classes.scatter / classes.n_rows, params) - within
        strengths, turn = np.linalg.eigh(whiten.T @ between @ whiten)
        return whiten @ turn[:, ::-1], strengths[::-1]
    centred = (classes.means - priors @ classes.means) * np.sqrt(priors)[:, None]
    _, singular, turn = np.linalg.svd(centred @ whiten, full_matrices=False)
    return whiten @ turn[singular > tol * singular[0]].T, singular**2
