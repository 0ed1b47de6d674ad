"""What fixed sums cost on real splits, as docs/policy.md shows: `python -m benchmarks.cost`, with the test extra."""

import warnings

import numpy as np
import pandas as pd

from benchmarks.results import head, row
from feltalgo.errors import PolicyError
from tests import splits
from tests.privacy.canonical import alone_in_a_product, canonical
from tests.support import job, local_policy, public, run, split_by


def lung():
    """All 18 centres, of 2 to 36 patients."""
    columns = ["inst", "age", "sex", "ph.ecog", "wt.loss", "status"]
    return split_by(public("survival", "cancer")[columns], "inst"), "status"


SPLITS = {
    "Penguin mass by island": ("Ridge", splits.penguins),
    "Flight delay by carrier": ("Ridge", splits.flights),
    "Ames price by neighbourhood": ("Ridge", splits.ames),
    "Doctor visits by region": ("Ridge", splits.doctor_visits),
    "RAND contacts by plan": ("Ridge", splits.rand_visits),
    "Grouse ticks by year": ("Ridge", splits.ticks),
    "Articles by their count": ("Ridge", splits.articles),
    "Penguin species by island": ("RidgeClassifier", lambda: splits.penguins("species")),
    "Late flights by carrier": ("RidgeClassifier", splits.late_flights),
    "Ames central air by neighbourhood": ("RidgeClassifier", lambda: splits.ames("Central_Air")),
    "Titanic by class": ("RidgeClassifier", splits.titanic),
    "Credit by kind of job": ("RidgeClassifier", splits.credit),
    "Credit cards by class": ("RidgeClassifier", splits.credit_cards),
    "Breast cancer by class": ("RidgeClassifier", lambda: splits.by_label("breast_cancer")),
    "Wine by class": ("RidgeClassifier", lambda: splits.by_label("wine")),
    "Iris by class": ("RidgeClassifier", lambda: splits.by_label("iris")),
    "Digits sorted by label": ("RidgeClassifier", splits.digits),
    "Lung cancer by centre": ("RidgeClassifier", lung),
}


def default_policy(sites, target):
    """Fixed sums, with `--complete` on the target if it has gaps."""
    has_gaps = any(site[target].isna().any() for site in sites)
    return local_policy(complete=(target,) if has_gaps else ())


def rows_kept(site, policy, *, without_products=False):
    """How many rows a site's canonical table has, or would have if no row were alone in a product either."""
    try:
        kept = canonical(site, policy)
        while without_products and len(alone := alone_in_a_product(kept)):
            kept = canonical(kept.drop(alone), policy)
    except PolicyError:
        return 0
    return len(kept)


def standardised_coefficients(model, rows):
    """By feature, for a change of one standard deviation."""
    has_encoder = hasattr(model, "steps")
    features = model[:-1].transform(rows) if has_encoder else rows
    coefficients = np.atleast_2d((model[-1] if has_encoder else model).coef_)
    return pd.DataFrame(
        coefficients * np.std(np.asarray(features), axis=0), columns=model.report_["features"]
    )


def changes(learner, sites, target, policy):
    """The exact model's score on the raw pooled rows, the default's, and how far the coefficients are apart."""
    rows = pd.concat(sites).dropna(subset=target)
    X, y = rows.drop(columns=target), rows[target]
    exact, fixed = run(job(learner, target), sites), run(job(learner, target), sites, policy=policy)
    before, after = standardised_coefficients(exact, X), standardised_coefficients(fixed, X)
    apart = np.linalg.norm(after.sub(before, fill_value=0)) / np.linalg.norm(before)
    return exact.score(X, y), fixed.score(X, y), apart


def outcome(learner, sites, target, policy):
    try:
        before, after, apart = changes(learner, sites, target, policy)
    except PolicyError as error:
        return ["Refused: 1% rule" if "over 1%" in str(error) else "Refused", ""]
    return [f"{before:.4f} to {after:.4f}", f"{apart:.1%}"]


def loss(kept, n_rows):
    """The rows left out, those of refused sites among them, and the number of those sites."""
    n_left_out = n_rows - sum(kept)
    return f"{n_left_out} ({n_left_out / n_rows:.2%})", kept.count(0)


def main():
    warnings.filterwarnings("ignore", ".* a level that the model does not know")
    head(
        *("Split", "Sites", "Rows", "Rows left out", "Sites refused", "Score", "Coefficients"),
        *("Products closed: rows left out", "Sites refused"),
    )
    for name, (learner, split) in SPLITS.items():
        sites, target = split()
        policy, n_rows = default_policy(sites, target), sum(site[target].count() for site in sites)
        kept = [rows_kept(site, policy) for site in sites]
        kept_if_closed = [rows_kept(site, policy, without_products=True) for site in sites]
        admitted = [site for site, n_kept in zip(sites, kept, strict=True) if n_kept]
        row(
            f"{name}*" if policy.complete else name,
            len(sites),
            f"{n_rows:,}",
            *loss(kept, n_rows),
            *outcome(learner, admitted, target, policy),
            *loss(kept_if_closed, n_rows),
        )


if __name__ == "__main__":
    main()
