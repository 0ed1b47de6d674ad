"""Vertical runs on DIDs, against the stand-in node on a local chain."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import feltalgo
from feltalgo import ocean
from tests.ocean import tools
from tests.ocean.conftest import published, world  # noqa: F401
from tests.support import bundled, job
from tests.vertical.tables import Federation, assert_matches, by_columns, joined, offer, pooled

pytestmark = pytest.mark.skipif(bool(tools.missing()), reason=str(tools.missing()))


@pytest.fixture
def publish(world, by_hand):  # noqa: F811
    """Each owner packs a table with the link key, and allows an algorithm with a policy of their own."""
    ocean.require_extra()

    def both(sites, **more):
        dids = []
        for site, packed in zip(sites, Federation(by_hand, sites, "target").tables, strict=True):
            policy = world.write_policy(vertical=offer(site, "target", **more))
            algorithm = world.publish_algorithms(policy, "--open", nodes=[world.node])["training"]
            dids.append(world.publish_table(packed.read_bytes(), algorithm=algorithm))
        return dids

    return both


def test_discovery_training_and_a_refusal_to_predict(world, publish):  # noqa: F811
    sites = by_columns(bundled("diabetes"), "target")
    dids, options = publish(sites), {"ocean": world.settings(), "aggregator": world.key_file}
    assert [list(one.features) for one in feltalgo.discover(dids, **options).values()] == [
        offer(site, "target")["features"] for site in sites
    ]
    with pytest.raises(feltalgo.FeltError, match="No site offers the feature 'height'"):
        feltalgo.run(job("Ridge", "target", features=["age", "height"], vertical={}), dids, **options)
    assert not world.jobs()

    model = world.run(job("Ridge", "target", vertical={}), dids, aggregation_algorithm=world.aggregation)
    assert_matches(model, pooled(Ridge(), joined(sites), "target"), joined(sites), "target")
    with pytest.raises(feltalgo.FeltError, match="allows no prediction"):
        feltalgo.predict_joined(model, dids, **options)
    assert len(world.jobs()) == 6 and "person-" not in repr([one["request"] for one in world.jobs()])


def test_a_list_too_long_for_a_request_goes_as_a_file(world, publish):  # noqa: F811
    x, z = np.random.default_rng(0).integers(0, 100, (2, 200_000))
    table = pd.DataFrame({"id": range(len(x)), "x": x, "z": z, "target": x - 2 * z})
    dids = publish([table[["id", "x"]], table[["id", "z", "target"]]], predict=True, samples=[20])
    model = world.run(job("LinearRegression", "target", vertical={}), dids)
    assert model.coef_ == pytest.approx([1, -2]) and model.report_["n_rows"] == len(table)
    assert [len(one["request"]["datasets"]) for one in world.jobs()] == [1, 1, 2, 2]
    rows = feltalgo.predict_joined(model, dids, sample=20, ocean=world.settings(), aggregator=world.key_file)
    assert list(rows["prediction"]) == pytest.approx(list(table.target[rows["id"].cast(int)]), abs=1e-6)
