"""The "vertical" entry of a policy: what a site offers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from feltalgo.documents import BOOLEAN, TEXT, Document, list_of, one_of, whole
from feltalgo.errors import PolicyError, quoted
from feltalgo.jobs.job import Job
from feltalgo.rows.schema import MAX_COLUMNS
from feltalgo.site.policy import Policy
from feltalgo.tables.names import column_key
from feltalgo.vertical.criteria import Criterion, read_criteria
from feltalgo.vertical.layout import MAX_SITES
from feltalgo.vertical.options import MODELS, SIZE, VerticalOptions

_KEYS = ("id", "features", "target", "sites", "models", "where", "samples", "min_group", "predict")


@dataclass(frozen=True)
class Offer:
    """What vertical jobs may do at a site. docs/vertical.md describes each key."""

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
    complete: tuple[str, ...] = ()
    """From the rest of the policy: no job takes a row with a gap in one of these columns."""

    @classmethod
    def parse(cls, values: dict[str, Any] | None) -> "Offer":
        if values is None:
            raise PolicyError(
                "The owner's policy offers no vertical federation. Ask the owner for one that does."
            )
        entry = Document(values, 'The policy\'s "vertical"', PolicyError)
        entry.allow_only(_KEYS)
        offer = cls(
            entry.get("id", TEXT),
            tuple(entry.get("features", list_of(TEXT, most=10 * MAX_COLUMNS))),
            entry.get("target", TEXT, None),
            entry.get("sites", whole(2, MAX_SITES), 2),
            tuple(entry.get("models", list_of(one_of(*MODELS)), MODELS)),
            read_criteria(entry, Criterion.of_offer),
            tuple(entry.get("samples", list_of(SIZE, most=20), ())),
            entry.get("min_group", SIZE, 10),
            entry.get("predict", BOOLEAN, False),
        )
        keys = [column_key(name) for name in (offer.id, *offer.features, offer.target) if name is not None]
        if len(set(keys)) < len(keys) or column_key(offer.id) in offer.where:
            raise entry.fault("names a column twice, or offers the id as a feature, target or criterion")
        return offer

    @classmethod
    def of(cls, policy: Policy) -> "Offer":
        """The policy's offer, less the columns and models that the rest of the policy forbids."""
        offer = cls.parse(policy.vertical)
        return replace(
            offer,
            features=tuple(filter(policy.offers, offer.features)),
            target=offer.target if offer.target and policy.offers(offer.target) else None,
            models=tuple(filter(policy.allows, offer.models)),
            complete=policy.complete,
        )

    def check(self, job: Job, *, predicting: bool) -> None:
        """Refuse what the owner does not allow. Columns that it does not offer are left to other sites."""
        asked = VerticalOptions.of(job)
        if job.name not in self.models:
            raise PolicyError(
                f"The owner's policy does not offer {job.name}. Use one that it does: "
                f"{', '.join(self.models) or 'none'}."
            )
        if predicting and not self.predict:
            raise PolicyError(
                "The owner's policy allows no prediction, which is a value for each person. Ask the owner for it."
            )
        if asked.sample is not None and asked.sample not in self.samples:
            raise PolicyError(
                f'The owner\'s policy does not offer this "sample". Use one that it does: {_all(self.samples)}.'
            )
        for name, criterion in self.where.items():
            if name in asked.where and not criterion.allows(asked.where[name]):
                raise PolicyError(
                    f"The owner's policy selects on {quoted(name)} only by {criterion.explain()}. Use those."
                )

    def features_among(self, names: Iterable[object]) -> list[str]:
        keys = {column_key(str(name)) for name in names}
        return [name for name in self.features if column_key(name) in keys]

    def has_target(self, name: object) -> bool:
        if name is None or self.target is None:
            return False
        return column_key(str(name)) == column_key(self.target)

    def explain(self) -> list[str]:
        """The offer in plain words, one statement a line."""
        return [*self._explain_columns(), *self._explain_rows(), self._explain_prediction()]

    def _explain_columns(self) -> list[str]:
        target = "No column may be the target."
        if self.target:
            target = f"Target: {quoted(self.target)}. Rows without one are never trained on."
        return [
            f"Rows are matched on {quoted(self.id)}, by keyed hashes, among exactly {self.sites} sites that share a "
            "link key. Neither the analyst nor the aggregator may hold that key.",
            f"Features: {_all(self.features)}.",
            target,
            f"Models: {', '.join(self.models) or 'none'}. For any of them the analyst gets the matched rows' means, "
            "variances and covariances.",
        ]

    def _explain_rows(self) -> list[str]:
        lines = [
            f"A job may select on {quoted(name)} by {one.explain()}." for name, one in self.where.items()
        ]
        if self.complete:
            lines.append(f"No job takes a row with a gap in {_all(self.complete)}.")
        if self.samples:
            lines.append(f"A job may take a sample of these sizes: {_all(self.samples)}.")
        if self.where or self.samples:
            lines.append(
                f"Subtracting two selections shows sums over at least {self.min_group} rows, but can show a row that "
                "is alone among them in holding a category."
            )
        return lines

    def _explain_prediction(self) -> str:
        if not self.predict:
            return "Prediction is not allowed, so the analyst gets no id and no value of a single row."
        return (
            "Prediction is allowed: the analyst gets the ids of the matched rows and a value for each, and with "
            "made-up models can read every offered feature of every matched row."
        )


def _all(values: tuple[object, ...]) -> str:
    """Every one of them, since an owner approves the whole list."""
    return ", ".join(map(quoted, values)) or "none"
