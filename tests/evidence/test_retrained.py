"""An estimator that was changed after its run is saved and scored as it now is, or refused."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

import feltalgo
from feltalgo.cli import main
from feltalgo.jobs.catalogue import MODELS
from tests.support import bundled, cut, job, run

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PREDICTING = [name for name, entry in MODELS.items() if entry.predicts]
WEIGHTS = ("coef_", "centroids_", "theta_", "components_")
OTHER_PARAMS = {
    "LinearRegression": {"fit_intercept": False},
    "NearestCentroid": {"priors": "empirical"},
    "GaussianNB": {"var_smoothing": 0.1},
    "LinearDiscriminantAnalysis": {"solver": "lsqr", "shrinkage": 0.5},
    "PCA": {"whiten": True, "n_components": 2},
    "LogisticRegression": {"fit_intercept": False},
    "MLPClassifier": {"activation": "tanh"},
    "MLPRegressor": {"activation": "tanh"},
}


class Trained:
    """A model of the iris table, bare or in a Pipeline, and other rows to train it on."""

    def __init__(self, name, *, bare, params=None, **options):
        table = bundled("iris") if bare else bundled("iris").assign(bed=["north", "south"] * 75)
        self.table, self.X, self.y = table, table.drop(columns="target"), table.target
        small = {"hidden_layer_sizes": [4], "max_iter": 3} if "MLP" in name else {}
        small = {"alpha": 0.1} if "Lasso" in name else small
        options = {"scale": not bare, "rounds": 3} | options
        self.model = run(job(name, "target", small | (params or {}), **options), cut(table))
        assert hasattr(self.model, "steps") != bare
        self.new_X, self.new_y = self.X[::2], (self.y[::2] + 1) % 3

    @property
    def final(self):
        return self.model[-1] if hasattr(self.model, "steps") else self.model

    def features(self, X):
        return self.model[0].transform(X) if hasattr(self.model, "steps") else X

    def outputs(self, model):
        if not hasattr(model, "predict"):
            return [model.transform(self.X)]
        methods = ("predict", "predict_proba", "decision_function")
        return [getattr(model, method)(self.X) for method in methods if hasattr(model, method)]

    def check(self, path):
        feltalgo.save_model(self.model, path)
        loaded = feltalgo.load_model(path)
        for found, expected in zip(self.outputs(loaded), self.outputs(self.model), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)
        assert "no longer holds" in loaded.report_["warnings"][0] and "n_rows" not in loaded.report_
        assert main(["show", str(path)]) == 0
        if hasattr(self.model, "predict"):
            found, predicted = (
                feltalgo.evaluate(self.model, cut(self.table), progress=None),
                self.outputs(loaded)[0],
            )
            if "rmse" in found:
                assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(self.y, predicted))
            else:
                assert found["confusion_matrix"] == metrics.confusion_matrix(self.y, predicted).tolist()
        return loaded


def fit(trained):
    trained.model.fit(trained.new_X, trained.new_y)


def partial_fit(trained):
    for _ in range(3):
        trained.final.partial_fit(trained.features(trained.new_X), trained.new_y)


def edit_weights(trained):
    names = [name for name in WEIGHTS if hasattr(trained.final, name)]
    weights = getattr(trained.final, names[0]) if names else trained.final.coefs_[0]
    weights += 0.25


def set_params(trained):
    trained.final.set_params(**OTHER_PARAMS.get(type(trained.final).__name__, {"alpha": 0.03}))


def set_params_and_fit(trained):
    set_params(trained)
    fit(trained)


@pytest.mark.parametrize("bare", [True, False], ids=["bare", "pipeline"])
@pytest.mark.parametrize("name", PREDICTING)
def test_every_change_is_saved_and_scored(name, bare, tmp_path):
    original = Trained(name, bare=bare)
    changes = [fit, edit_weights, set_params_and_fit]
    if name != "PCA":  # Until it is fitted again, it keeps all its components.
        changes.append(set_params)
    if hasattr(original.final, "partial_fit"):
        changes.append(partial_fit)
    for change in changes:
        trained = copy.deepcopy(original)
        change(trained)
        if change is not set_params:
            assert not np.array_equal(
                trained.outputs(trained.model)[-1], original.outputs(original.model)[-1]
            )
        loaded = trained.check(tmp_path / "model.json")
        final = loaded if bare else loaded[-1]
        assert final.get_params() == trained.final.get_params(), change.__name__
    feltalgo.save_model(original.model, tmp_path / "model.json")
    assert feltalgo.load_model(tmp_path / "model.json").report_ == original.model.report_


@pytest.mark.parametrize(
    ("name", "params", "options"),
    [
        ("Ridge", {}, {"cross_validate": [0.1, 30]}),
        ("Ridge", {}, {"method": "average"}),
        ("LogisticRegression", {"penalty": None}, {}),
        ("LogisticRegression", {"class_weight": {"1": 3}}, {}),
    ],
)
def test_what_the_run_chose_is_kept_by_a_new_fit(name, params, options, tmp_path):
    trained = Trained(name, bare=True, params=params, **options)
    fit(trained)
    assert trained.check(tmp_path / "model.json").get_params() == trained.model.get_params()


@pytest.mark.parametrize("before", [{}, {"C": 5}, {"penalty": None}])
@pytest.mark.parametrize("alpha", [0, 4])
def test_a_new_strength_of_penalty_replaces_the_jobs(before, alpha, tmp_path):
    trained = Trained("LogisticRegression", bare=True, params=before)
    inverse = 1 / alpha if alpha else np.inf
    strength = {"alpha": alpha} if "alpha" in trained.model.get_params() else {"C": inverse}
    trained.model.set_params(**strength)
    fit(trained)
    assert strength.items() <= trained.check(tmp_path / "model.json").get_params().items()


def test_scores_are_not_taken_from_the_run_folder_of_the_old_weights(tmp_path):
    trained = Trained("Ridge", bare=True)
    sites, options = cut(trained.table), {"out": tmp_path / "scores", "progress": None}
    feltalgo.evaluate(trained.model, sites, **options)
    fit(trained)
    expected = trained.model.score(trained.X, trained.y)
    assert feltalgo.evaluate(trained.model, sites, **options)["r2"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "bare", "change", "why"),
    [
        ("Ridge", True, lambda t: t.model.fit(t.X.iloc[:, ::-1], t.y), "other columns"),
        ("Ridge", True, lambda t: t.model.fit(t.X.to_numpy()[:, 1:], t.y), "other columns"),
        ("Ridge", True, lambda t: t.model.fit(t.X, pd.DataFrame({"a": t.y, "b": t.y})), "one flat column"),
        ("LinearRegression", False, lambda t: t.model.fit(t.X, t.y.to_frame()), "one flat column"),
        ("Ridge", True, lambda t: t.model.coef_.fill(np.nan), "finite numbers"),
        ("Ridge", True, lambda t: setattr(t.model, "coef_", np.ones(2)), "way of predicting"),
        ("Ridge", False, lambda t: t.model.steps.insert(1, ("scale", StandardScaler())), "other steps"),
        ("Ridge", False, lambda t: t.model.set_params(columns="passthrough"), "other steps"),
        ("Ridge", False, lambda t: t.model.set_params(model=Lasso()).fit(t.X, t.y), "other steps"),
        ("Ridge", False, lambda t: t.model.set_params(columns__keep_gaps=True), "another coding"),
        ("GaussianNB", False, lambda t: t.model.fit(t.X[50:], t.y[50:]), "other classes"),
        ("GaussianNB", True, lambda t: t.model.fit(t.X, t.y.astype(str)), "other classes"),
        ("SGDClassifier", True, lambda t: t.model.set_params(average=True).fit(t.X, t.y), "no job takes"),
        ("SGDClassifier", True, lambda t: t.model.sparsify(), "finite numbers"),
        ("MLPRegressor", True, lambda t: setattr(t.model, "out_activation_", "tanh"), "way of predicting"),
        ("Ridge", True, lambda t: setattr(t, "model", clone(t.model).fit(t.X, t.y)), "not from feltalgo"),
        ("Std", True, lambda t: t.model.set_params(ddof=1), "cannot hold"),
    ],
)
def test_what_a_model_cannot_hold_is_refused(name, bare, change, why, tmp_path):
    trained = Trained(name, bare=bare)
    change(trained)
    with pytest.raises(feltalgo.FeltError, match=why):
        feltalgo.save_model(trained.model, tmp_path / "model.json")
    with pytest.raises(feltalgo.FeltError, match=why):
        feltalgo.evaluate(trained.model, cut(trained.table), progress=None)
    assert not list(tmp_path.iterdir())
