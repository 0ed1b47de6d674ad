"""The stand-alone model: plain JSON with the estimator and its report, and no key, seed or sum."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from feltalgo import files, outputs
from feltalgo.documents import OBJECT, Document
from feltalgo.errors import MISFITS, FeltError, ProtocolError
from feltalgo.learners.attributes import read_attributes
from feltalgo.learners.base import Learner
from feltalgo.learners.job import Job
from feltalgo.learners.registry import learner_for
from feltalgo.rows.schema import Schema

FORMAT = "feltalgo/model/v1"
MAX_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Model:
    job: dict[str, Any]
    """The "model_definition" and "method" of the job that made it."""
    schema: Schema
    attributes: dict[str, Any]
    report: dict[str, Any]

    @classmethod
    def parse(cls, raw: bytes, name: str) -> "Model":
        model = Document.parse(raw, name, ProtocolError, "Give a model that feltalgo wrote.")
        model.check_format(FORMAT)
        model.allow_only(["format", "job", "schema", "fitted", "report"])
        schema = Schema.read(model.inner(model.get("schema", OBJECT)))
        return cls(model.get("job", OBJECT), schema, read_attributes(model), model.get("report", OBJECT))

    @classmethod
    def of(cls, estimator: Any) -> "Model":
        """The model behind an estimator that `run` or `load_model` returned."""
        if not isinstance(getattr(estimator, "_feltalgo", None), dict):
            raise FeltError(
                "This estimator is not from feltalgo.run or feltalgo.load_model. Give one that is."
            )
        kept = estimator._feltalgo
        schema = Schema.read(Document(kept["schema"], "The estimator", FeltError))
        return cls(kept["job"], schema, kept["attributes"], estimator.report_)

    def dumps(self) -> bytes:
        parts = {
            "job": self.job,
            "schema": self.schema.to_json(),
            "report": self.report,
            "fitted": self.attributes,
        }
        return (
            json.dumps(
                {"format": FORMAT, **parts}, default=lambda array: array.tolist(), allow_nan=False
            ).encode()
            + b"\n"
        )

    @property
    def learner(self) -> Learner:
        return learner_for(Job.parse(self.job))

    @property
    def is_bare(self) -> bool:
        """Whether the estimator takes the raw columns as they are."""
        numeric = all(column.kind == "number" for column in self.schema.columns)
        return self.learner.keeps_gaps or (numeric and not self.schema.gaps and not self.schema.scaling)

    def final_step(self) -> Any:
        """The fitted estimator that takes the schema's features."""
        try:
            return self.learner.build(self.attributes, self.schema)
        except MISFITS:
            raise ProtocolError(
                "The model's fitted values do not fit its learner. Export it again."
            ) from None

    def estimator(self) -> Any:
        estimator = self.final_step()
        if not self.is_bare:
            from sklearn.pipeline import Pipeline

            from feltalgo.models.encoder import Encoder

            estimator = Pipeline([("columns", Encoder(self.schema)), ("model", estimator)])
        elif self.schema.named and self.schema.columns:
            estimator.feature_names_in_ = np.array(self.schema.names, object)
        estimator.report_ = self.report
        # Plain values, so that a bare estimator still pickles for a machine without feltalgo.
        estimator._feltalgo = {
            "job": self.job,
            "schema": self.schema.to_json(),
            "attributes": self.attributes,
        }
        return estimator


def save(model: Any, path: files.PathLike) -> None:
    """Write an estimator that `run` or `load_model` returned as a file that loads anywhere, with no key."""
    outputs.MODEL.write(path, (model if isinstance(model, Model) else Model.of(model)).dumps())
