"""The joint moments: all that the analyst learns of the matched rows, and enough for any further fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feltalgo import files, outputs
from feltalgo.analyst.outcome import conclude
from feltalgo.documents import BOOLEAN, OBJECT, Document, dumps, whole
from feltalgo.errors import JobError, ProtocolError, quoted
from feltalgo.jobs.job import Job
from feltalgo.learners.base import Learner
from feltalgo.learners.registry import learner_for
from feltalgo.models.standalone import Model
from feltalgo.protocol import framing
from feltalgo.protocol.global_model import Summed, Unmasked
from feltalgo.protocol.ring import Floats
from feltalgo.rows.schema import Schema
from feltalgo.solvers.least_squares import solve
from feltalgo.sums.layout import Sums, to_ring
from feltalgo.sums.moments import Moments
from feltalgo.tables.names import column_key
from feltalgo.vertical.blocks import Layout, decode
from feltalgo.vertical.offer import Ask
from feltalgo.vertical.scores import Terms


@dataclass(frozen=True, eq=False)
class Joint:
    """Give it, or its file, to `feltalgo.run` in place of the sites: that fits a model and spends no round."""

    schema: Schema
    """With every level of each category."""
    moments: Moments
    """Of the features, and then the target or an indicator of each class."""
    squares: Floats
    """After GaussianNB, the products of each centred feature's square with each centred class. Else empty."""
    facts: dict[str, Any]
    """The run's "n_sites", "n_recoded", "n_gaps_recoded", "withheld", and its job's "vertical" and "exclude"."""

    @classmethod
    def of(cls, summed: Unmasked, job: Job, *, withheld: bool) -> "Joint":
        part = summed.parts[0]
        layout = Layout.read(part.legend.inner(part.legend.get("layout", OBJECT)))
        counts, *slots = np.split(part.wide, np.cumsum(layout.sizes())[:-1])
        contexts = sorted(summed.contexts, key=lambda context: context.values["site"])
        own = [Moments.from_ring(slots[site], layout.own(site)) for site in layout.sites]
        starts = np.cumsum([0, *map(layout.own, layout.sites)])
        spans = [slice(starts[site], starts[site + 1]) for site in layout.sites]
        units = np.ldexp(1.0, np.concatenate([c.values["exponents"] for c in contexts]).astype(np.int32))
        scatter, squares = np.zeros((2, starts[-1], starts[-1]))
        for (a, b, x, y), products in zip(layout.pairs(), slots[len(own) :], strict=True):
            found = decode(products).reshape(x.stop - x.start, y.stop - y.start) * units[spans[b]][y]
            if x.start:
                squares[spans[a], spans[b]][: len(found), y] = (
                    found * units[spans[a]][: len(found), None] ** 2
                )
            elif len(found):
                scatter[spans[a], spans[b]] = found * units[spans[a], None]
        scatter += scatter.T
        for span, moments in zip(spans, own, strict=True):
            scatter[span, span] = moments.scatter
        origin, offset = (np.concatenate([getattr(m, name) for m in own]) for name in ("origin", "offset"))

        columns, places, gaps = {}, {}, False
        for context, span in zip(contexts, spans, strict=True):
            schema = Schema.read(context.inner(context.get("schema", OBJECT)))
            at, gaps = span.start + np.array(context.values["places"], np.int64), gaps or schema.gaps
            for i, column in enumerate(schema.columns):
                key = column_key(column.name)
                columns[key], places[key] = column, at[schema.starts[i] : schema.starts[i + 1]]
        features = [column_key(str(name)) for name in job.features or ()]
        target = [] if job.target is None else [column_key(str(job.target))]
        name, classes = (columns[target[0]].name, columns[target[0]].levels) if target else (None, ())
        schema = Schema(tuple(columns[key] for key in features), name, classes, gaps=gaps)
        order, n = np.concatenate([places[key] for key in features + target]), schema.n_features
        rows = {key: value for key, value in (job.vertical or {}).items() if key != "required_score"}
        facts = {
            "n_sites": len(own),
            "n_recoded": counts[0],
            "n_gaps_recoded": counts[1],
            "withheld": withheld,
        }
        return cls(
            schema,
            Moments(layout.n_rows, origin, offset, scatter).take(order),
            squares[np.ix_(order[:n], order[n:])] if layout.squares else np.empty((n, 0)),
            facts | {"vertical": rows, "exclude": list(job.exclude)},
        )

    def save(self, path: files.PathLike) -> None:
        moments = self.moments
        header = {
            "schema": self.schema.to_json(),
            "n_rows": moments.count,
            "squares": bool(self.squares.size),
        }
        values = np.concatenate(
            [moments.origin, moments.offset, moments.scatter.ravel(), self.squares.ravel()]
        )
        start = framing.start("joint", dumps(header | {"facts": self.facts}))
        outputs.JOINT.write(path, start + values.astype("<f8").tobytes())

    @classmethod
    def load(cls, path: files.PathLike) -> "Joint":
        with open(path, "rb") as file:
            header = Document.parse(framing.read_start(file, "joint", str(path)), str(path), ProtocolError)
            schema = Schema.read(header.inner(header.get("schema", OBJECT)))
            n, width = schema.n_features, schema.n_features + (len(schema.classes) or bool(schema.target))
            sizes = [width, width, width * width, n * len(schema.classes) * header.get("squares", BOOLEAN)]
            values = np.frombuffer(framing.read_exactly(file, 8 * sum(sizes), str(path)), "<f8")
        origin, offset, scatter, squares = np.split(values, np.cumsum(sizes)[:-1])
        moments = Moments(
            header.get("n_rows", whole(1, 10**9)), origin, offset, scatter.reshape(width, width)
        )
        return cls(
            schema, moments, squares.reshape(n, len(squares) // max(n, 1)), header.get("facts", OBJECT)
        )

    def fit(self, given: dict[str, Any], *, rounds: int = 0) -> Model:
        """The model of a job over these columns or some of them. `rounds` is what was spent to get here."""
        job = Job.parse(given)
        ask, learner = Ask.of(job), learner_for(job)
        schema = self._schema_for(job, learner)
        at = dict(zip(map(column_key, self.schema.names), self.schema.starts[1:].tolist(), strict=True))
        ends = zip(schema.names, np.diff(schema.starts), strict=True)  # A dropped level is the first.
        features = np.concatenate(
            [np.arange(at[column_key(name)] - n, at[column_key(name)]) for name, n in ends]
        )
        counts = {"n_rows": self.moments.count} | {
            key: self.facts[key] for key in ("n_recoded", "n_gaps_recoded")
        }
        # From here on it is a horizontal round's sum, as if one site had held the joined table.
        total = {
            **self._sums(features, learner.task),
            **{f"site/{key}": count for key, count in counts.items()},
        }
        layout, wide, narrow = to_ring(total)
        legend = {"part": "fit", "shared": True, "job": job.values, "schema": schema.to_json()}
        document = Document(legend | {"layout": layout}, "The joint moments", ProtocolError)
        model = conclude(
            Unmasked([Summed(document, wide, narrow, [])], [document] * self.facts["n_sites"])
        ).model

        name, value = self._score(model, features)
        score = {"name": name, "value": value}
        if ask.required_score is not None:
            score |= {"required": ask.required_score, "met": value >= ask.required_score}
        model.report.update(rounds=rounds, score=score, vertical=self.facts["vertical"])
        if self.facts["withheld"]:
            model.report["warnings"].append(
                "Some selected rows are left out, as they are in a group of only a few."
            )
        return model

    def _score(self, model: Model, features: NDArray[np.int64]) -> tuple[str, float]:
        """Accuracy is no function of moments, so a classifier has the R2 of its classes on its own scores."""
        if model.schema.target is None:
            return "explained_variance", float(model.attributes["explained_variance_ratio_"].sum())
        if not model.schema.classes:
            return "r2", model.report["training"]["r2"]
        slopes: Floats = np.eye(len(features))  # GaussianNB is not linear, so its features stand in.
        if model.learner.name != "GaussianNB":
            slopes = Terms.of(model.final_step())[0].contrasts()
            slopes = slopes / model.schema.scaling[1][:, None] if model.schema.scaling else slopes
        n = self.schema.n_features
        cross = slopes.T @ self.moments.scatter[features, n:]
        explained = cross * solve(slopes.T @ self.moments.take(features).scatter @ slopes, cross)[0]
        return "class_r2", float(explained.sum() / self.moments.squares[n:].sum())

    def _schema_for(self, job: Job, learner: Learner) -> Schema:
        schema, asked = self.schema, job.vertical or {}
        task = "classification" if schema.classes else "regression" if schema.target else "features"
        other_target = job.target is not None and column_key(str(job.target)) != column_key(
            schema.target or ""
        )
        if learner.task != "features" and (learner.task != task or other_target):
            raise JobError(
                "These joint moments are of another target, or kind of target. Run the job on the sites."
            )
        if job.names == ("GaussianNB",) and not self.squares.size:
            raise JobError(
                "These joint moments lack the variances that GaussianNB needs. Run it on the sites."
            )
        if any(asked.get(key) not in (None, self.facts["vertical"].get(key)) for key in ("where", "sample")):
            raise JobError("These joint moments are of another selection of rows. Run the job on the sites.")
        mean, spread = self.moments.mean.tolist(), np.sqrt(self.moments.squares / self.moments.count).tolist()
        columns = {
            column_key(column.name): replace(column, centre=mean[i], spread=spread[i] or 1.0)
            if job.scale and column.kind != "category"
            else column
            for column, i in zip(schema.columns, schema.starts, strict=False)
        }
        names = choose(job, schema.names, "The joint moments have no", self.facts["exclude"])
        schema = replace(
            schema, columns=tuple(columns[column_key(n)] for n in names), drop_first=learner.drop_first
        )
        return replace(schema, target=None, classes=()) if learner.task == "features" else schema

    def _sums(self, features: NDArray[np.int64], task: str) -> Sums:
        """What the learner would have added up on the joined table."""
        joint, n = self.moments, self.schema.n_features
        rows = joint.take(features)
        if task != "classification":
            return {"rows": rows} if task == "features" else {"rows/0": joint.take(np.append(features, n))}
        counts = np.rint(joint.count * joint.mean[n:])[:, None]
        apart = joint.scatter[n:, features] / counts
        if self.squares.size:
            squares = self.squares[features].T + counts / joint.count * rows.squares - counts * apart**2
        else:  # The other classifiers use only the sum over the classes.
            squares = counts / joint.count * (rows.squares - (counts * apart**2).sum(axis=0))
        squares[squares < 1e-12 * rows.squares] = (
            0  # What rounding leaves of a column that is constant in a class.
        )
        classes = (
            Moments(c, rows.origin, rows.offset + a, s)
            for c, a, s in zip(counts[:, 0], apart, squares, strict=True)
        )
        return {"rows": rows} | {f"class/{k}": moments for k, moments in enumerate(classes)}


def choose(job: Job, names: list[str], lacking: str, gone: Sequence[str] = ()) -> list[str]:
    """The job's features among `names`, which are all that can be had. Those `gone` may still be excluded."""
    keys = set(map(column_key, names))
    wanted, unwanted = list(map(str, job.features or names)), {column_key(str(name)) for name in job.exclude}
    unknown = [name for name in job.exclude if column_key(str(name)) not in map(column_key, gone)]
    if missing := [name for name in (*wanted, *unknown) if column_key(str(name)) not in keys]:
        raise JobError(
            f"{lacking} feature {', '.join(map(quoted, missing))}. Do without it, or add its site."
        )
    if not (chosen := [name for name in wanted if column_key(name) not in unwanted]):
        raise JobError('The job has no features. List some under "features".')
    return chosen
