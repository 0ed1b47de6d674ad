"""The tables of docs/results.md: `python -m benchmarks.results`, with the test extra installed."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

import feltalgo
from feltalgo.protocol.keys import PrivateKey
from tests import splits
from tests.pooled import TO_THE_OPTIMUM, objective, pooled
from tests.support import bundled, cut, job, public, run

EXACT = {
    "penguin mass by island": ("Ridge", splits.penguins),
    "flight delay by carrier": ("Ridge", splits.flights),
    "Ames price by neighbourhood": ("Ridge", splits.ames),
    "penguin species by island": ("LinearDiscriminantAnalysis", lambda: splits.penguins("species")),
    "Titanic by class": ("GaussianNB", splits.titanic),
    "credit by kind of job": ("RidgeClassifier", splits.credit),
    "digits sorted by label": ("NearestCentroid", splits.digits),
}
NETWORKS = {
    "digits": lambda: (bundled("digits"), "target"),
    "cell segmentation": lambda: (public("modeldata", "cells").drop(columns="case"), "class"),
    "computing jobs": lambda: (public("modeldata", "hpc_data"), "class"),
}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))


def by_round(asked, sites):
    """The final model, and the model of each round that has one."""
    with tempfile.TemporaryDirectory() as scratch:
        key, folder, models = Path(scratch, "key"), Path(scratch, "run"), {}
        PrivateKey.generate().save(key)
        final = run(asked, sites, folder=folder, key=key)
        for number in range(1, final.report_["rounds"] + 1):
            try:
                models[number] = feltalgo.load_model(folder / f"round-{number}" / "global-model", key)
            except feltalgo.FeltError:
                assert number == 1, "only the profile has no model"
    return final, models


def exact():
    head("Table", "Learner", "Sites", "Rounds", "Difference from pooled")
    for title, (name, make) in EXACT.items():
        sites, target = make()
        model, (reference, X, _) = run(job(name, target), sites), pooled(name, target, sites)
        method = next(m for m in ("decision_function", "predict_proba", "predict") if hasattr(reference, m))
        ours, theirs = getattr(model, method)(X), getattr(reference, method)(X)
        row(
            title,
            name,
            len(sites),
            model.report_["rounds"],
            f"{np.abs(ours - theirs).max() / theirs.std():.0e}",
        )


def newton():
    head("Table", "Learner", "Sites", "Profile", "Rounds to 0.1%", "Stops after", "Excess then")
    for title, (name, params, make) in splits.NEWTON.items():
        sites, target = make()
        final, models = by_round(job(name, target, params), sites)
        reference, X, y = pooled(name, target, sites, params | TO_THE_OPTIMUM)
        excess = [objective(model, X, y) / objective(reference, X, y) - 1 for model in models.values()]
        reached = next(i + 1 for i, one in enumerate(excess) if one < 1e-3)
        profile, left = final.report_["rounds"] - len(models), f"{abs(excess[-1]):.0e}"
        row(title, name.partition("Regr")[0], len(sites), profile, reached, len(models), left)


def networks():
    head("Table", "Learner", "Split", "Pooled", "Round 2", "Round 3", "Round 6")
    for title, make in NETWORKS.items():
        table, target = make()
        train, test = cut(table, (3, 1))
        X, y = test.drop(columns=target), test[target]
        for name in ("MLPClassifier", "SGDClassifier"):
            fits = (pooled(name, target, [train], {"random_state": seed}, scale=True)[0] for seed in range(3))
            best = np.mean([fit.score(X, y) for fit in fits])
            for split, by in (("by label", target), ("random", None)):
                models = by_round(job(name, target, rounds=6), cut(train, (1, 1, 1, 1), by=by))[1]
                row(title, name, split, f"{best:.1%}", *(f"{models[n].score(X, y):.1%}" for n in (2, 3, 6)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    exact()
    newton()
    networks()
