"""Pooled optima that hold with wild cells, where scikit-learn's solvers stop early. Nothing here is feltalgo's.

Each is plain Newton's method on the raw rows, in extended precision, until no row's score moves.
"""

import numpy as np
import pandas as pd

Long = np.longdouble


def design(features, least_rows=1):
    """The numbers with their gaps filled by the mean, a flag for each level that has `least_rows`, and for gaps."""
    numbers = features.select_dtypes("number").dropna(axis=1, how="all")
    parts = [numbers.fillna(numbers.mean())]
    for _, cells in features.select_dtypes(exclude="number").items():
        levels = pd.get_dummies(cells)
        parts += [levels.loc[:, levels.sum() >= least_rows], cells.isna()]
    return pd.concat(parts, axis=1).to_numpy(float)


def scores(X, point):
    return X @ point[:-1] + point[-1]


def ridge(X, y, alpha=1.0):
    """The predictions of the optimum."""

    def rows(score):
        return (score[:, 0] - y) ** 2 / 2, y[:, None] - score, np.ones((len(y), 1, 1))

    return scores(X, _newton(X, rows, 1, alpha, np.ones(len(y)), True, 1e-9 * y.std()))[:, 0]


def poisson(X, y, alpha=1.0, *, intercept=True):
    """The coefficients, with the intercept in the last row."""

    def rows(score):
        mean = np.exp(np.minimum(score, 1000))
        return (mean - y[:, None] * score)[:, 0], y[:, None] - mean, mean[:, :, None]

    return _newton(X, rows, 1, alpha * len(y), np.ones(len(y)), intercept)


def logistic(X, y, alpha=1.0, *, intercept=True, class_weight=None):
    """The coefficients, with the intercept in the last row. `y` counts the classes from 0."""
    n_classes = y.max() + 1
    is_own, outputs = y[:, None] == np.arange(n_classes), slice(1 if n_classes == 2 else 0, None)

    def rows(score):
        by_class = np.hstack([0 * score, score]) if n_classes == 2 else score
        shifted = by_class - by_class.max(axis=1, keepdims=True)
        total = np.exp(shifted).sum(axis=1)
        chances = np.exp(shifted) / total[:, None]
        others = chances @ (1 - np.eye(n_classes))
        hessians = -chances[:, :, None] * chances[:, None]
        hessians[:, np.arange(n_classes), np.arange(n_classes)] = chances * others
        residuals = np.where(is_own, others, -chances)
        return np.log(total) - shifted[is_own], residuals[:, outputs], hessians[:, outputs, outputs]

    weights = np.ones(len(y)) if class_weight is None else np.asarray(class_weight)[y]
    point = _newton(X, rows, 1 if n_classes == 2 else n_classes, alpha, weights, intercept)
    return point if n_classes == 2 else point - point.mean(axis=1, keepdims=True)


def _newton(X, rows, n_outputs, alpha, weights, intercept, tolerance=1e-6):
    """`rows` gives each row's loss, residuals and Hessian from its scores."""
    centre = np.median(X, axis=0) if intercept else np.zeros(X.shape[1])
    Z = np.column_stack([X.astype(Long) - centre, np.full(len(X), 1 if intercept else 0)])
    penalty, point = np.append(np.full(X.shape[1], alpha), 0), np.zeros((Z.shape[1], n_outputs), Long)

    def objective(point):
        return weights @ rows(Z @ point)[0] + (penalty @ point**2).sum() / 2

    for _ in range(300):
        _, residuals, hessians = rows(Z @ point)
        slope = Z.T @ (weights[:, None] * residuals) - penalty[:, None] * point
        outputs = range(n_outputs)
        hessian = np.block([[Z.T * (weights * hessians[:, a, b]) @ Z for b in outputs] for a in outputs])
        step = (
            _solve(hessian + np.diag(np.tile(penalty, n_outputs)), slope.T.ravel()).reshape(n_outputs, -1).T
        )
        if n_outputs > 1:
            step -= step.mean(axis=1, keepdims=True)
        is_done = (np.abs(Z @ step) <= tolerance * np.maximum(np.abs(Z @ point), 1)).all()
        allowed = objective(point) + 1e-16 * abs(objective(point))
        while not objective(point + step) <= allowed:
            step /= 2
        point += step
        if is_done:
            break
    point[-1] -= centre @ point[:-1]
    return point.astype(float)


def _solve(matrix, right):
    """Gaussian elimination, since numpy's solvers have no extended precision. A faint ridge lifts null directions."""
    size = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    table = np.column_stack([matrix / np.outer(size, size) + 1e-17 * np.eye(len(size)), right / size])
    for i in range(len(size)):
        table[i] /= table[i, i]
        others = np.arange(len(size)) != i
        table[others] -= np.outer(table[others, i], table[i])
    return table[:, -1] / size
