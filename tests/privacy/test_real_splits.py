"""Fixed sums on real tables, split as they would be in life. `benchmarks/cost.py` has the figures of more."""

import pytest

from benchmarks.cost import SPLITS, changes, default_policy
from feltalgo.errors import PolicyError


@pytest.mark.filterwarnings("ignore:.* a level that the model does not know")
@pytest.mark.parametrize(
    "name",
    [
        "Penguin mass by island",
        "Flight delay by carrier",
        "Ames price by neighbourhood",
        "Doctor visits by region",
        "Penguin species by island",
        "Titanic by class",
        "Credit by kind of job",
    ],
)
def test_fixed_sums_refuse_no_site_and_barely_move_the_score(name):
    learner, split = SPLITS[name]
    sites, target = split()
    before, after, _ = changes(learner, sites, target, default_policy(sites, target))
    assert after == pytest.approx(before, abs=0.001)


def test_houses_without_central_air_are_too_rare_in_many_neighbourhoods_for_a_model():
    learner, split = SPLITS["Ames central air by neighbourhood"]
    sites, target = split()
    with pytest.raises(PolicyError, match="over 1% of the rows of a class of 'Central_Air'"):
        changes(learner, sites, target, default_policy(sites, target))
