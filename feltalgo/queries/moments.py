"""Counts, means and sums of products: all that the exact learners need, and a start for the others."""

from feltalgo.queries.base import MomentSource, Query, Source
from feltalgo.rows.schema import Schema
from feltalgo.sums.layout import Sums
from feltalgo.sums.moments import Moments


class FromMoments(Query):
    needs_weights = False
    scaled_afterwards = True


class AllRows(FromMoments):
    """The moments of the features, and of a numeric target."""

    products = True

    def answer(self, source: MomentSource, schema: Schema) -> Sums:
        if schema.target is None:
            return {"rows": source.moments(schema, with_target=False)}
        return {"rows/0": source.moments(schema, with_target=True)}


class TargetAlone(FromMoments):
    """The moments of one column, over the rows that have a value."""

    def answer(self, source: Source, schema: Schema) -> Sums:
        found = source.present(source.roles["target"])
        return {"target": Moments(found.count, found.origin, found.offset, found.scatter[:, None])}


class ClassVariances(FromMoments):
    """Each class's count, means and variances."""

    by_class = True

    def answer(self, source: MomentSource, schema: Schema) -> Sums:
        return {f"class/{k}": moments for k, moments in enumerate(source.class_variances(schema))}


class ClassMoments(ClassVariances):
    """The same, and the moments of all rows together."""

    products = True

    def answer(self, source: MomentSource, schema: Schema) -> Sums:
        return {**super().answer(source, schema), "rows": source.moments(schema, with_target=False)}
