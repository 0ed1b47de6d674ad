"""The stand-alone model: plain JSON with the estimator and its report, and no key, seed or sum."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feltalgo import files, outputs
from feltalgo.documents import OBJECT, Document
from feltalgo.errors import MISFITS, ProtocolError
from feltalgo.estimators.attributes import read_attributes
from feltalgo.estimators.build import build
from feltalgo.jobs.job import Job
from feltalgo.rows.schema import Schema
from feltalgo.versions import format_version

VERSION = 2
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
        format_version(model, "model", VERSION)
        model.allow_only(["format", "job", "schema", "fitted", "report"])
        schema = Schema.read(model.inner(model.get("schema", OBJECT)))
        return cls(model.get("job", OBJECT), schema, read_attributes(model), model.get("report", OBJECT))

    def dumps(self) -> bytes:
        """The file has its schema's version, which says how the model reads cells."""
        values = {
            "format": f"feltalgo/model/v{self.schema.version}",
            "job": self.job,
            "schema": self.schema.to_json(),
            "report": self.report,
            "fitted": self.attributes,
        }
        return json.dumps(values, default=lambda array: array.tolist(), allow_nan=False).encode() + b"\n"

    @cached_property
    def parsed_job(self) -> Job:
        return Job.parse(self.job)

    @property
    def is_bare(self) -> bool:
        """Whether the estimator takes the raw columns as they are."""
        if not self.parsed_job.model.predicts:
            return True
        is_numeric = all(column.kind == "number" for column in self.schema.columns)
        return is_numeric and (self.keeps_gaps or not (self.schema.gaps or self.schema.scaling))

    @property
    def keeps_gaps(self) -> bool:
        return self.parsed_job.keeps_gaps

    def final_step(self) -> Any:
        """The fitted estimator that takes the schema's features."""
        try:
            return build(self.parsed_job, self.attributes, self.schema)
        except MISFITS:
            raise ProtocolError(
                "The model's fitted values do not fit its learner. Export it again."
            ) from None

    def estimator(self) -> Any:
        estimator = self.final_step()
        if not self.is_bare:
            from sklearn.pipeline import Pipeline

            from feltalgo.models.encoder import Encoder

            estimator = Pipeline(
                [("columns", Encoder(self.schema, keep_gaps=self.keeps_gaps)), ("model", estimator)]
            )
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


def save(model: Model, path: files.PathLike) -> None:
    outputs.MODEL.write(path, model.dumps())
