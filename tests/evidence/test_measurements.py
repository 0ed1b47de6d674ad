import numpy as np
import pytest
from sklearn.linear_model import Ridge

from feltalgo.learners import averaging
from feltalgo.queries import local_training
from feltalgo.queries.local_training import share_of_average
from feltalgo.solvers.epochs import flat
from feltalgo.sums.layout import Tensor
from tests.support import bundled, cut, job, run


def directly(updates, weights):
    norms, mean = np.linalg.norm(updates, axis=1), np.average(updates, axis=0, weights=weights)
    return {
        "average_client_norm": np.average(norms, weights=weights),
        "std_dev_client_norm": np.sqrt(np.cov(norms, aweights=weights)),
        "server_update_max": mean.max(),
        "server_update_min": mean.min(),
        "server_update_norm": np.linalg.norm(mean),
    }


def test_two_updates_by_hand():
    sites = [[[-1, -3, -5], [2]], [[-1, -3, 1], [0]]]
    a, b = (
        share_of_average(site, np.zeros(4), n, equal=True) for site, n in zip(sites, (5, 70), strict=True)
    )
    total = {
        k: Tensor(a[k].values + b[k].values) if isinstance(a[k], Tensor) else np.add(a[k], b[k]) for k in a
    }
    assert averaging.measurements(total, np.zeros(4)) == pytest.approx(
        {
            "average_client_norm": (39**0.5 + 11**0.5) / 2,
            "std_dev_client_norm": (39**0.5 - 11**0.5) / 2**0.5,
            "server_update_max": 1,
            "server_update_min": -3,
            "server_update_norm": 15**0.5,
        }
    )


@pytest.mark.parametrize("weighting", ["rows", "equal"])
def test_averaged_fits_match_the_clear_updates(weighting):
    sites = cut(bundled("diabetes"), (7, 2, 1))
    fits = [Ridge().fit(site.drop(columns="target"), site.target) for site in sites]
    updates = np.array([np.append(fit.coef_, fit.intercept_) for fit in fits])
    weights = [len(site) if weighting == "rows" else 1 for site in sites]
    model = run(job("Ridge", "target", method="average", weighting=weighting), sites)
    assert model.report_["measurements"] == [pytest.approx(directly(updates, weights))]
    np.testing.assert_allclose(model.coef_, np.average(updates, axis=0, weights=weights)[:-1])


@pytest.mark.parametrize("name", ["MLPClassifier", "SGDClassifier"])
def test_each_round_matches_the_clear_updates_and_leaves_the_model_their_average(name, monkeypatch):
    clear = []

    def watched(tensors, start, n_rows, **options):
        clear.append((flat(tensors), start.copy(), n_rows))
        return share_of_average(tensors, start, n_rows, **options)

    monkeypatch.setattr(local_training, "share_of_average", watched)
    model = run(job(name, "target", {"max_iter": 3}, rounds=4), cut(bundled("wine"), (5, 3, 2)))
    rounds = [
        [np.array(part) for part in zip(*clear[i : i + 3], strict=True)] for i in range(0, len(clear), 3)
    ]
    assert len(rounds) == 3
    for found, (new, start, rows) in zip(model.report_["measurements"], rounds, strict=True):
        assert found == pytest.approx(directly(new - start, rows), rel=1e-5, abs=1e-6)
    first = model[-1].coefs_[0] if name == "MLPClassifier" else model[-1].coef_.T
    np.testing.assert_allclose(first.ravel(), np.average(new, axis=0, weights=rows)[: first.size], atol=1e-6)
