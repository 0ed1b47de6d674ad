"""The "vertical" entry of a policy, which is what a site offers, and that of a job, which is what is asked."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from feltalgo.documents import BOOLEAN, NUMBER, OBJECT, TEXT, Document, list_of, object_of, one_of, whole
from feltalgo.errors import JobError, PolicyError, quoted
from feltalgo.jobs.job import Job
from feltalgo.learners.registry import canonical
from feltalgo.rows.schema import MAX_COLUMNS
from feltalgo.site.policy import Policy
from feltalgo.tables.names import column_key
from feltalgo.vertical.blocks import MAX_SITES
from feltalgo.vertical.criteria import Criterion

REGRESSORS = ("LinearRegression", "Ridge", "Lasso", "ElasticNet", "LassoLars")
MODELS = (
    *REGRESSORS,
    "NearestCentroid",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "RidgeClassifier",
    "PCA",
)
MAX_CRITERIA = 6
_SIZE = whole(1, 10**9)


@dataclass(frozen=True)
class Ask:
    id: str | list[str] | None
    """For local tables without a policy: the id column of all sites, or of each."""
    where: dict[str, Criterion]
    sample: int | None
    required_score: float | None

    @classmethod
    def of(cls, job: Job) -> "Ask":
        ask = Document(job.vertical or {}, 'The job\'s "vertical"', JobError)
        ask.allow_only(one.name for one in fields(cls))
        if len(job.names) > 1 or canonical(job.names[0]) not in MODELS:
            raise JobError(f"A vertical job needs a model that is solved from moments: {', '.join(MODELS)}.")
        # Each of these would give other sums over the same rows, which could be subtracted.
        for key in ("evaluate", "cross_validate", "categories", "classes", "fill"):
            if job.values.get(key):
                raise JobError(f'"{key}" does not apply to a vertical job. Remove it.')
        if job.average or job.rounds == 1:
            raise JobError(
                'A vertical job takes two rounds, and averages nothing. Remove "method" and "rounds".'
            )
        if any(isinstance(column, int) for column in (job.target, *(job.features or ()), *job.exclude)):
            raise JobError("In a vertical job a position could mean any site's column. Give columns by name.")
        return cls(
            ask.get("id", TEXT | list_of(TEXT), None),
            _criteria(ask, asked=True),
            ask.get("sample", _SIZE, None),
            ask.get("required_score", NUMBER, None),
        )


@dataclass(frozen=True)
class Offer:
    id: str
    features: tuple[str, ...]
    target: str | None
    sites: int
    """How many sites hold the link key. Joins of only some could be subtracted from each other."""
    models: tuple[str, ...]
    where: dict[str, Criterion]
    samples: tuple[int, ...]
    min_group: int
    """The fewest rows that subtracting selections can single out."""
    predict: bool

    @classmethod
    def parse(cls, values: dict[str, Any] | None) -> "Offer":
        if values is None:
            raise PolicyError(
                "The owner's policy offers no vertical federation. Ask the owner for one that does."
            )
        entry = Document(values, 'The policy\'s "vertical"', PolicyError)
        entry.allow_only(one.name for one in fields(cls))
        offer = cls(
            entry.get("id", TEXT),
            tuple(entry.get("features", list_of(TEXT, most=10 * MAX_COLUMNS))),
            entry.get("target", TEXT, None),
            entry.get("sites", whole(2, MAX_SITES), 2),
            tuple(entry.get("models", list_of(one_of(*MODELS)), MODELS)),
            _criteria(entry, asked=False),
            tuple(entry.get("samples", list_of(_SIZE, most=20), ())),
            entry.get("min_group", _SIZE, 10),
            entry.get("predict", BOOLEAN, False),
        )
        keys = [column_key(name) for name in (offer.id, *offer.features, offer.target) if name is not None]
        if len(set(keys)) < len(keys) or column_key(offer.id) in offer.where:
            raise entry.fault("names a column twice, or offers the id as a feature, target or criterion")
        return offer

    def check(self, job: Job, *, predicting: bool) -> None:
        """Refuse what the owner does not allow. Columns that it does not offer are left to other sites."""
        ask = Ask.of(job)
        if canonical(job.names[0]) not in self.models:
            raise PolicyError(
                f"The owner's policy does not offer {job.names[0]}. Use one that it does: "
                f"{', '.join(self.models) or 'none'}."
            )
        if predicting and not self.predict:
            raise PolicyError(
                "The owner's policy allows no prediction, which is a value for each person. Ask the owner for it."
            )
        if ask.sample is not None and ask.sample not in self.samples:
            raise PolicyError(
                f'The owner\'s policy does not offer this "sample". Use one that it does: {_listed(self.samples)}.'
            )
        for name, criterion in self.where.items():
            if name in ask.where and not criterion.allows(ask.where[name]):
                raise PolicyError(
                    f"The owner's policy selects on {quoted(name)} only by {criterion.explain()}. Use those."
                )

    @classmethod
    def of(cls, policy: Policy) -> "Offer":
        """The policy's offer, less the columns and models that the rest of the policy forbids."""
        offer = cls.parse(policy.vertical)
        allowed = MODELS if policy.learners is None else set(map(canonical, policy.learners))
        return replace(
            offer,
            features=tuple(filter(policy.offers, offer.features)),
            target=offer.target if offer.target and policy.offers(offer.target) else None,
            models=tuple(model for model in offer.models if model in allowed),
        )

    def features_among(self, names: Iterable[object]) -> list[str]:
        keys = {column_key(str(name)) for name in names}
        return [name for name in self.features if column_key(name) in keys]

    def has_target(self, name: object) -> bool:
        return None not in (name, self.target) and column_key(str(name)) == column_key(str(self.target))

    def explain(self) -> list[str]:
        lines = [
            f"Rows are matched on {quoted(self.id)}, by keyed hashes, among exactly {self.sites} sites that share a "
            "link key. Neither the analyst nor the aggregator may hold that key.",
            f"Features: {_listed(self.features)}.",
            f"Target: {quoted(self.target)}. Rows without one are never trained on."
            if self.target
            else "No column may be the target.",
            f"Models: {', '.join(self.models) or 'none'}. For any of them the analyst gets the matched rows' means, "
            "variances and covariances.",
            *(f"A job may select on {quoted(name)} by {one.explain()}." for name, one in self.where.items()),
        ]
        if self.samples:
            lines.append(f"A job may take a sample of these sizes: {_listed(self.samples)}.")
        if self.where or self.samples:
            lines.append(
                f"Subtracting two selections shows sums over at least {self.min_group} rows, but can show a row that "
                "is alone among them in holding a category."
            )
        lines.append(
            "Prediction is allowed: the analyst gets the ids of the matched rows and a value for each, and with "
            "made-up models can read every offered feature of every matched row."
            if self.predict
            else "Prediction is not allowed, so the analyst gets no id and no value of a single row."
        )
        return lines


def _criteria(entry: Document, *, asked: bool) -> dict[str, Criterion]:
    given = entry.get("where", object_of(OBJECT), {})
    criteria = {column_key(name): Criterion.read(entry.inner(one), asked) for name, one in given.items()}
    if not len(given) == len(criteria) <= MAX_CRITERIA:
        raise entry.fault(f'needs "where" to name each column once, and at most {MAX_CRITERIA} of them')
    return criteria


def _listed(values: tuple[object, ...]) -> str:
    return ", ".join(map(quoted, values)) or "none"
