"""The default floors on real tables, split as they would be in life. `pytest -s` prints the figures."""

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, r2_score

from tests import splits
from tests.support import job, run

SPLITS = {
    "penguin mass by island": ("Ridge", splits.penguins),
    "flight delay by carrier": ("Ridge", splits.flights),
    "Ames price by neighbourhood": ("Ridge", splits.ames),
    "doctor visits by region": ("Ridge", splits.doctor_visits),
    "penguin species by island": ("LinearDiscriminantAnalysis", lambda: splits.penguins("species")),
    "Titanic by class": ("LinearDiscriminantAnalysis", splits.titanic),
    "credit by kind of job": ("LinearDiscriminantAnalysis", splits.credit),
    "digits sorted by label": ("LinearDiscriminantAnalysis", splits.digits),
}


@pytest.mark.parametrize("name", SPLITS)
def test_the_floors_refuse_no_site_and_barely_move_the_score(name):
    learner, split = SPLITS[name]
    sites, target = split()
    rows = pd.concat(sites).dropna(subset=target)
    floored, raw = (run(job(learner, target), sites, floors=floors) for floors in (True, False))
    score = r2_score if learner == "Ridge" else accuracy_score
    after, before = (
        score(rows[target], model.predict(rows.drop(columns=target))) for model in (floored, raw)
    )
    print(f"\n| {name} | {len(sites)} | {floored.report_['n_recoded']} | {before:.4f} | {after:.4f} |")
    assert floored.report_["n_sites"] == len(sites)
    assert after == pytest.approx(before, abs=0.01)
