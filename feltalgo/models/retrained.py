"""The model behind an estimator that `run` or `load_model` returned, and that its user may have changed since."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from feltalgo.documents import Document
from feltalgo.errors import MISFITS, FeltError, JobError
from feltalgo.estimators.attributes import plain
from feltalgo.estimators.build import layer_attributes, layers_of
from feltalgo.files import PathLike
from feltalgo.models.standalone import Model, save
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema

_NOTE = "The estimator was changed or trained further after its run, so the run's report no longer holds."
_STILL_TRUE = ("model", "target", "features", "positive_class")
"""The entries of a report that do not depend on the weights."""
_METHODS = ("predict", "predict_proba", "decision_function", "transform")


def save_model(model: Any, path: PathLike) -> None:
    """Write a model as a stand-alone file, which loads anywhere and needs no key.

    Args:
        model: An estimator that `run` or `load_model` returned. If it has been changed since, as by `fit`,
            `partial_fit` or `set_params`, the file has its present weights and parameters, and no report of the run.
        path: Where to write. It may be a new file, an empty one or an earlier model.

    Raises:
        FeltError: If the estimator has been changed so that the file would not predict as it does.
    """
    save(model_of(model), path)


def model_of(estimator: Any) -> Model:
    """The model with the estimator's present weights and parameters."""
    kept = getattr(estimator, "_feltalgo", None)
    if not isinstance(kept, dict):
        raise FeltError("This estimator is not from feltalgo.run or feltalgo.load_model. Give one that is.")
    schema = Schema.read(Document(kept["schema"], "The estimator", FeltError))
    stored = Model(kept["job"], schema, kept["attributes"], getattr(estimator, "report_", {}))
    final = estimator if stored.is_bare else _final_step(estimator, stored)
    _check_inputs(final, stored)
    try:
        model = _as_it_is_now(final, stored)
        predicts_alike = _predicts_alike(model, final, stored)
    except JobError:
        raise _cannot_hold("a parameter that no job takes") from None
    except (*MISFITS, FeltError):
        raise _cannot_hold("weights or parameters that are not plain, finite numbers") from None
    if not predicts_alike:
        raise _cannot_hold("another way of predicting, or a target that is not one flat column")
    return model


def _cannot_hold(what: str) -> FeltError:
    return FeltError(
        f"Since its run the estimator was given {what}, which a feltalgo model cannot hold. Load it again, or "
        "save it with scikit-learn's own tools."
    )


def _final_step(pipeline: Any, stored: Model) -> Any:
    from feltalgo.models.encoder import Encoder  # Only a Pipeline needs it.

    steps = [step for _, step in pipeline.steps]
    if len(steps) != 2 or type(steps[0]) is not Encoder:
        raise _cannot_hold("other steps")
    encoder, final = steps
    if encoder.schema != stored.schema or encoder.keep_gaps != stored.keeps_gaps:
        raise _cannot_hold("another coding of its columns")
    return final


def _check_inputs(final: Any, stored: Model) -> None:
    """Refuse an estimator that no longer takes the schema's features and classes."""
    schema = stored.schema
    if type(final) is not type(stored.final_step()):
        raise _cannot_hold("other steps")
    expected = schema.names if stored.is_bare else schema.feature_names
    names = list(getattr(final, "feature_names_in_", expected))
    if getattr(final, "n_features_in_", None) != schema.n_features or names != expected:
        raise _cannot_hold("other columns")
    if list(getattr(final, "classes_", ())) != list(schema.classes):
        raise _cannot_hold("other classes")


def _as_it_is_now(final: Any, stored: Model) -> Model:
    attributes, changed = _attributes(final, stored), _changed_params(final, stored)
    has_its_weights = attributes.keys() == stored.attributes.keys() and all(
        np.array_equal(attributes[name], value) for name, value in stored.attributes.items()
    )
    if has_its_weights and not changed:
        return stored
    if not stored.parsed_job.model.predicts:
        raise JobError("Statistics and summaries cannot be trained further.")
    if attributes.pop("alpha_", None) is not None:  # It is no longer the choice of cross-validation.
        changed["alpha"] = final.alpha
    definition = {"model_name": stored.parsed_job.name, "init_params": plain(_params(changed, stored))}
    report = {key: stored.report[key] for key in _STILL_TRUE if key in stored.report} | {"warnings": [_NOTE]}
    model = replace(stored, job={"model_definition": definition}, attributes=attributes, report=report)
    # By way of its file, so that what is checked and scored is just what would be saved.
    return Model.parse(model.dumps(), "The estimator")


def _attributes(final: Any, stored: Model) -> dict[str, Any]:
    if hasattr(final, "coefs_"):
        return layer_attributes(layers_of(final))
    return {name: getattr(final, name) for name in stored.attributes if hasattr(final, name)}


def _changed_params(final: Any, stored: Model) -> dict[str, Any]:
    before, now = stored.final_step().get_params(deep=False), final.get_params(deep=False)
    # A parameter may be an array, which == would compare cell by cell.
    return {name: value for name, value in now.items() if repr(value) != repr(before[name])}


def _params(changed: dict[str, Any], stored: Model) -> dict[str, Any]:
    """The job's init_params with these changes."""
    params = stored.parsed_job.params
    if stored.parsed_job.name != "LogisticRegression" or not changed.keys() & {"C", "alpha"}:
        return params | changed
    # The penalty's strength has three spellings, and the new one takes the place of all.
    params = {
        name: value for name, value in params.items() if name not in ("C", "alpha", "penalty")
    } | changed
    if params.get("C") == np.inf:  # JSON has no infinity.
        del params["C"]
        params["penalty"] = None
    return params


def _predicts_alike(model: Model, final: Any, stored: Model) -> bool:
    """Whether the model answers some made-up rows as the estimator does, with one prediction a row."""
    if not stored.parsed_job.model.predicts:
        return True
    rows = np.abs(np.random.default_rng(0).normal(size=(8, model.schema.n_features)))
    wanted, found = _outputs(final, rows), _outputs(model.final_step(), rows)
    if hasattr(final, "predict") and np.shape(wanted.get("predict", ())) != (len(rows),):
        return False
    return bool(wanted) and all(name in found and _are_close(found[name], wanted[name]) for name in wanted)


def _outputs(estimator: Any, rows: Floats) -> dict[str, Any]:
    """What each of its methods gives. Some are missing, or work only with some solvers."""
    outputs = {}
    for method in _METHODS:
        # The rows have no names, which scikit-learn warns of.
        with warnings.catch_warnings(action="ignore"), suppress(*MISFITS, NotImplementedError):
            outputs[method] = np.asarray(getattr(estimator, method)(rows))
    return outputs


def _are_close(found: Any, wanted: Any) -> bool:
    if found.shape != wanted.shape:
        return False
    if wanted.dtype.kind == "f":
        return np.allclose(found, wanted, equal_nan=True)
    return np.array_equal(found, wanted)
