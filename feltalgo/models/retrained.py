"""The model behind an estimator that `run` or `load_model` returned, and that its user may have trained further."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from feltalgo.documents import Document
from feltalgo.errors import MISFITS, FeltError
from feltalgo.estimators.attributes import plain
from feltalgo.estimators.build import layer_attributes, layers_of
from feltalgo.files import PathLike
from feltalgo.models.standalone import Model, save
from feltalgo.rows.schema import Schema

_NOTE = "The estimator was changed or trained further after its run, so the run's report no longer holds."


def model_of(estimator: Any) -> Model:
    """The model with the estimator's present weights and parameters."""
    kept = getattr(estimator, "_feltalgo", None)
    if not isinstance(kept, dict):
        raise FeltError("This estimator is not from feltalgo.run or feltalgo.load_model. Give one that is.")
    schema = Schema.read(Document(kept["schema"], "The estimator", FeltError))
    stored = Model(kept["job"], schema, kept["attributes"], estimator.report_)
    try:
        return _as_it_is_now(stored, _final_step(estimator, stored))
    except (*MISFITS, FeltError):
        raise FeltError(
            "Since its run the estimator was given other columns, classes, steps or settings than a feltalgo model "
            "can hold. Load it again, or save it with scikit-learn's own tools."
        ) from None


def _final_step(estimator: Any, stored: Model) -> Any:
    if stored.is_bare:
        return estimator
    (_, encoder), (_, final) = estimator.steps
    if encoder.schema != stored.schema:
        raise ValueError
    return final


def _as_it_is_now(stored: Model, final: Any) -> Model:
    """Raises ValueError where the estimator no longer fits the schema, or the new model would predict otherwise."""
    first, schema = stored.final_step(), stored.schema
    names = list(getattr(final, "feature_names_in_", schema.feature_names))
    if (
        type(final) is not type(first)
        or final.n_features_in_ != schema.n_features
        or names != schema.feature_names
    ):
        raise ValueError
    if list(getattr(final, "classes_", ())) != list(schema.classes):
        raise ValueError
    attributes = {name: getattr(final, name) for name in stored.attributes if hasattr(final, name)}
    if hasattr(final, "coefs_"):
        attributes = layer_attributes(layers_of(final))
    first_params = first.get_params(deep=False)
    changed = {
        name: value
        for name, value in final.get_params(deep=False).items()
        if repr(value) != repr(first_params[name])
    }
    if not changed and all(
        np.array_equal(attributes.get(name, ()), value) for name, value in stored.attributes.items()
    ):
        return stored

    if attributes.pop("alpha_", None) is not None:  # It is no longer the choice of cross-validation.
        changed["alpha"] = final.alpha
    params = stored.parsed_job.params
    if stored.parsed_job.name == "LogisticRegression" and changed.keys() & {"C", "alpha"}:
        params = {name: value for name, value in params.items() if name not in ("C", "alpha", "penalty")}
        changed |= {"C": 1.0, "penalty": None} if changed.get("C") == np.inf else {}
    definition = {"model_name": stored.parsed_job.name, "init_params": plain(params | changed)}
    report = {key: stored.report.get(key) for key in ("model", "target", "features")} | {"warnings": [_NOTE]}
    model = replace(stored, job={"model_definition": definition}, attributes=attributes, report=report)
    _check_same_outputs(model, final)
    return model


def _check_same_outputs(model: Model, final: Any) -> None:
    rebuilt, rows = (
        model.final_step(),
        np.abs(np.random.default_rng(0).normal(size=(8, model.schema.n_features))),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as that the rows have no names.
        method = next(
            name
            for name in ("decision_function", "predict_proba", "transform", "predict")
            if hasattr(final, name)
        )
        if not np.allclose(getattr(rebuilt, method)(rows), getattr(final, method)(rows), equal_nan=True):
            raise ValueError


def save_model(model: Any, path: PathLike) -> None:
    """Write a model as a stand-alone file, which loads anywhere and needs no key.

    Args:
        model: An estimator that `run` or `load_model` returned. If it has been trained further with `fit` or
            `partial_fit`, the file has its new weights, and no report of the run.
        path: Where to write. It may be a new file, an empty one or an earlier model.
    """
    save(model_of(model), path)
