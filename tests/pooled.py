"""The answers that pooling would give, found with pandas and scikit-learn alone."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import all_estimators

ESTIMATORS = dict(all_estimators())


def recoded(site, classes=None):
    """A site's table under the default floors. `classes` names a numeric column that holds labels."""
    site = site.copy()
    for name, cells in site.items():
        counts = cells.value_counts().sort_index()
        usual = counts.idxmax() if counts.max() >= 3 else np.nan
        if not pd.api.types.is_numeric_dtype(cells) or name == classes:
            rare = cells.isin(counts.index[counts < 3]) | (cells.isna() & (cells.isna().sum() < 3))
            site[name] = cells.mask(rare, usual)
            continue
        if counts.sum() - counts.max() < 3:
            cells = cells.mask(
                cells.notna(), usual if counts.max() >= 3 or counts.sum() < 3 else cells.mean()
            )
        site[name] = cells.fillna(cells.mean()) if cells.isna().sum() < 3 else cells
    return site


def pipeline(estimator, X, *, drop=None, scale=False):
    numbers = list(X.select_dtypes("number"))
    text = [name for name in X if name not in numbers]
    numeric = make_pipeline(SimpleImputer(), *([StandardScaler()] if scale else []))
    one_hot = OneHotEncoder(drop=drop, handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        ColumnTransformer([("numbers", numeric, numbers), ("text", one_hot, text)]), estimator
    )


def pooled(name, target, sites, params=None, *, floors=False, **options):
    """The fitted pipeline, and the X and y that it was fitted to."""
    estimator = ESTIMATORS[name](**(params or {}))
    tables = (
        [recoded(site, target if is_classifier(estimator) else None) for site in sites] if floors else sites
    )
    table = pd.concat(tables).dropna(subset=[target] if target else [])
    X, y = (table.drop(columns=target), table[target]) if target else (table, None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pipeline(estimator, X, **options).fit(X, y), X, y


def objective(model, X, y):
    """What LogisticRegression or PoissonRegressor minimises."""
    final = model[-1] if hasattr(model, "steps") else model
    squares = np.sum(final.coef_**2) / 2
    if is_classifier(final):
        # From scikit-learn 1.10, alpha = 1 / C holds unless C is given.
        strength = final.alpha if final.C == "deprecated" else 1 / final.C
        loss = log_loss(y, model.predict_proba(X), normalize=False, labels=final.classes_)
        return loss + strength * squares
    return mean_poisson_deviance(y, model.predict(X)) / 2 + final.alpha * squares


TO_THE_OPTIMUM = {"solver": "newton-cholesky", "tol": 1e-10, "max_iter": 1000}
