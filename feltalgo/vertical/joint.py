"""The joint moments: all that the analyst learns of the matched rows, and enough for any further fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feltalgo import files, outputs
from feltalgo.documents import BOOLEAN, OBJECT, Document, dumps, whole
from feltalgo.errors import ProtocolError
from feltalgo.protocol import framing
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Column, Schema
from feltalgo.sums.design import Feature, combined, merged_levels
from feltalgo.sums.moments import Moments
from feltalgo.tables.names import column_key
from feltalgo.vertical.origin import Origin

_ROUNDING = 1e-12
"""A class's sum of squares below this share of the whole column's is rounding error: the class is constant."""


@dataclass(frozen=True, eq=False)
class Joint:
    """Give it, or its file, to `feltalgo.run` in place of the sites: that fits a model and spends no round.

    It is a `MomentSource` for any schema over its columns, as a site that held the joined table would be.
    """

    schema: Schema
    """With every level of each category."""
    overall: Moments
    """Of the features, and then of the target or of an indicator of each class."""
    squares: Floats
    """After GaussianNB, the products of each centred feature's square with each centred class. Else empty."""
    origin: Origin

    def moments(self, schema: Schema, *, with_target: bool) -> Moments:
        """Of the features, and then of the target or of an indicator of each class."""
        features = self._features(schema)
        if with_target and schema.classes:
            positions = schema.class_positions(self.schema.classes)
            indicators = self.schema.n_features + np.arange(len(positions))
            features += merged_levels(indicators, positions, range(len(schema.classes)))
        elif with_target:
            features.append(Feature(self.schema.n_features))
        return combined(self.overall, features)

    def class_variances(self, schema: Schema) -> list[Moments]:
        features = self._features(schema)
        found = [Moments.empty(len(features), diagonal=True)] * len(schema.classes)
        for k, moments in zip(schema.class_positions(self.schema.classes), self._by_class(), strict=True):
            found[k] += combined(moments, features)
        return found

    def place_of(self, name: str) -> tuple[Column, int]:
        """A column, and where its features start."""
        i = self._numbers[column_key(name)]
        return self.schema.columns[i], int(self.schema.starts[i])

    def counts(self, start: int, n_levels: int) -> Floats:
        """How many rows hold each of some levels or classes, whose indicators begin at `start`."""
        return np.rint(self.overall.count * self.overall.mean[start : start + n_levels])

    def save(self, path: files.PathLike) -> None:
        """Write a .joint file, which only its owner can read. It has its schema's version."""
        header = {
            "schema": self.schema.to_json(),
            "n_rows": self.overall.count,
            "squares": bool(self.squares.size),
            "facts": self.origin.to_json(),
        }
        arrays = [self.overall.origin, self.overall.offset, self.overall.scatter, self.squares]
        body = b"".join(array.astype("<f8").tobytes() for array in arrays)
        outputs.JOINT.write(path, framing.start("joint", dumps(header), self.schema.version) + body)

    @classmethod
    def load(cls, path: files.PathLike) -> "Joint":
        with open(path, "rb") as file:

            def read(*shape: int) -> Floats:
                raw = framing.read_exactly(file, 8 * int(np.prod(shape)), str(path))
                return np.frombuffer(raw, "<f8").reshape(shape)

            _, text = framing.read_start(file, "joint", str(path))
            header = Document.parse(text, str(path), ProtocolError, "Run the job on the sites again.")
            schema = Schema.read(header.inner(header.get("schema", OBJECT)))
            n_targets = 0 if schema.target is None else max(len(schema.classes), 1)
            width = schema.n_features + n_targets
            n_rows = header.get("n_rows", whole(1, 10**9))
            overall = Moments(n_rows, read(width), read(width), read(width, width))
            squares = read(schema.n_features, len(schema.classes) if header.get("squares", BOOLEAN) else 0)
        return cls(schema, overall, squares, Origin.read(header.inner(header.get("facts", OBJECT))))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {column_key(name): i for i, name in enumerate(self.schema.names)}

    def _features(self, schema: Schema) -> list[Feature]:
        """Each feature of a job's schema in terms of ours."""
        features = []
        for i, column in enumerate(schema.columns):
            own, start = self.place_of(column.name)
            if column.kind == "category":
                coded = range(1 if schema.drop_first else 0, len(column.levels))
                indicators = start + np.arange(len(own.levels))
                features += merged_levels(indicators, schema.level_positions(i, own.levels), coded)
            else:
                features.append(Feature(start))
        return features

    def _by_class(self) -> list[Moments]:
        """Each class's count, means and sums of squares, from the features' products with its indicator c_k.

        With n_k of the n rows in class k, a centred feature z, and S = sum(z^2):

            d_k = sum(z (c_k - n_k / n)) / n_k                             is how far the class's mean is from all,
            S_k = sum(z^2 (c_k - n_k / n)) + S n_k / n - n_k d_k^2         is its sum of squares.

        Without `squares`, only the total of the S_k is known: S - sum_k n_k d_k^2. That is all that the other
        classifiers use, so each class is given its share of it.
        """
        n_features = self.schema.n_features
        rows = self.overall.take(np.arange(n_features))
        counts = self.counts(n_features, len(self.schema.classes))[:, None]
        distances = self.overall.scatter[n_features:, :n_features] / counts
        shares, between = counts / rows.count, counts * distances**2
        if self.squares.size:
            within = self.squares.T + shares * rows.squares - between
        else:
            within = shares * (rows.squares - between.sum(axis=0))
        within[within < _ROUNDING * rows.squares] = 0
        return [
            Moments(count, rows.origin, rows.offset + distance, squares)
            for count, distance, squares in zip(counts[:, 0], distances, within, strict=True)
        ]
