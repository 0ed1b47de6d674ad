"""The data owner's policy. The entrypoint pins it, and nothing in a job can loosen it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from feltalgo.documents import (
    BOOLEAN,
    FRACTION,
    HEX32,
    OBJECT,
    TEXT,
    Document,
    list_of,
    object_of,
    one_of,
    read_small,
    whole,
)
from feltalgo.errors import PolicyError, quoted
from feltalgo.files import PathLike
from feltalgo.learners.job import Job
from feltalgo.learners.registry import canonical
from feltalgo.protocol.keys import PublicKey
from feltalgo.protocol.ring import MAX_SITES
from feltalgo.rows.filters import Filter
from feltalgo.tables.names import column_key

FORMAT = "feltalgo/policy/v1"
AVERAGE = "average"
"""Among a policy's learners, it allows "method": "average", whose results can be parted into each site's own."""
# Other values can make the first step dwarf the rest, so that the weights are one row of the table.
_ADAM = {"solver": one_of("adam"), "epsilon": one_of(1e-8)}
_EVEN_STEPS = {
    "SGDClassifier": {"learning_rate": one_of("optimal"), "alpha": FRACTION},
    "MLPClassifier": _ADAM,
    "MLPRegressor": _ADAM,
}


@dataclass(frozen=True, kw_only=True)
class Policy:
    aggregation_key: PublicKey | None = None
    single_dataset: bool = False
    """There is no aggregator: the analyst gets this table's own model."""
    min_sites: int = 2
    min_rows: int = 10
    min_count: int = 3
    """A category, class, flag or gap that fewer rows hold is recoded."""
    learners: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    filters: Mapping[str, Filter] = field(default_factory=dict)
    weights: bool = False
    """Whether to take weights from the analyst, who can single out rows with them."""
    analyst_key: PublicKey | None = None
    roster: tuple[str, ...] = ()
    """The signing keys of all sites of a closed federation."""
    vertical: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.single_dataset == (self.aggregation_key is not None):
            raise PolicyError(
                "A policy has either an aggregation key or single-dataset training. Choose one."
            )
        if self.aggregation_key and self.aggregation_key == self.analyst_key:
            raise PolicyError(
                "The analyst's key is the aggregation key, and would open each update. Use two keys."
            )
        if self.roster and (self.single_dataset or not self.analyst_key):
            raise PolicyError("A roster needs the analyst's key and an aggregation key beside it. Name both.")
        if self.roster and not self.min_sites <= len(set(self.roster)) == len(self.roster):
            raise PolicyError(
                f"A roster lists each site once, and at least {self.min_sites} of them. Correct it."
            )

    @classmethod
    def parse(cls, raw: bytes) -> "Policy":
        return cls.read(Document.parse(raw, "The policy", PolicyError, "Write it with `feltalgo policy`."))

    @classmethod
    def read(cls, policy: Document) -> "Policy":
        policy.check_format(FORMAT)
        policy.allow_only(["format", *(one.name for one in fields(cls))])

        def key(name: str) -> PublicKey | None:
            text = policy.get(name, HEX32, None)
            return text and PublicKey.parse(text, name)

        def names(name: str) -> Any:
            listed = policy.get(name, list_of(TEXT), None)
            return None if listed is None else tuple(listed)

        given = policy.get("filters", object_of(OBJECT), {})
        filters = {name: Filter.read(policy.inner(entry)) for name, entry in given.items()}
        for name in (name for name, one in filters.items() if one in (Filter(), Filter(clip=(None, None)))):
            raise policy.fault(f"has a filter for {quoted(name)} that changes nothing")
        if len(set(map(column_key, filters))) < len(filters):
            raise policy.fault("has two filters for one column")
        return cls(
            aggregation_key=key("aggregation_key"),
            single_dataset=policy.get("single_dataset", BOOLEAN, False),
            min_sites=policy.get("min_sites", whole(2, MAX_SITES), cls.min_sites),
            min_rows=policy.get("min_rows", whole(1, 10**9), cls.min_rows),
            min_count=policy.get("min_count", whole(1, 1000), cls.min_count),
            learners=names("learners"),
            columns=names("columns"),
            drop=names("drop") or (),
            filters=filters,
            weights=policy.get("weights", BOOLEAN, False),
            analyst_key=key("analyst_key"),
            roster=tuple(site.lower() for site in policy.get("roster", list_of(HEX32, most=MAX_SITES), ())),
            vertical=policy.get("vertical", OBJECT, None),
        )

    @classmethod
    def load(cls, path: PathLike, sha256: str | None = None) -> "Policy":
        raw = read_small(path, PolicyError)
        if sha256 is not None and hashlib.sha256(raw).hexdigest() != sha256.lower():
            raise PolicyError(
                "The policy is not the one whose SHA-256 the entrypoint pins. Publish them together."
            )
        return cls.parse(raw)

    def dumps(self) -> bytes:
        def as_json(value: PublicKey | Filter) -> Any:
            return value.hex if isinstance(value, PublicKey) else value.to_json()

        return json.dumps({"format": FORMAT, **vars(self)}, indent=2, default=as_json).encode() + b"\n"

    def allows(self, learner: str) -> bool:
        return self.learners is None or canonical(learner) in map(canonical, self.learners)

    def offers(self, column: str) -> bool:
        key = column_key(column)
        return key not in map(column_key, self.drop) and (
            self.columns is None or key in map(column_key, self.columns)
        )

    def check(self, job: Job) -> None:
        """Refuse what can be refused without the table."""
        if job.public_key and job.public_key == self.aggregation_key:
            raise PolicyError(
                "The job's public_key is the aggregation key, and would open each update. Use two keys."
            )
        if self.analyst_key and job.public_key != self.analyst_key:
            raise PolicyError(
                "The owner's policy names another analyst's key than the job's public_key. Give it with --key."
            )
        # A network is averaged whether or not the job says so.
        for name in job.names + (AVERAGE,) * (job.average and job.names[0] not in _EVEN_STEPS):
            if not self.allows(name):
                allowed = ", ".join(map(quoted, self.learners or ())) or "none"
                raise PolicyError(
                    f"The owner's policy does not allow {quoted(name)}. Use one that it does: {allowed}."
                )
            for key, rule in _EVEN_STEPS.get(name, {}).items():
                if key in job.params and not rule.holds(job.params[key]):
                    self.check_weights(
                        f"Unless {quoted(key)} is {rule.words}, it counts as weights for {name}"
                    )
        vertical = job.vertical is not None
        if vertical and self.vertical is None:
            raise PolicyError(
                "The owner's policy offers no vertical federation. Ask the owner for one that does."
            )
        if self.vertical is not None and not vertical:
            # The whole table's sums, less those of the matched rows, would show the other rows.
            raise PolicyError('The owner\'s policy takes only vertical jobs. Add "vertical" to the job.')
        # A vertical job names other sites' columns too, and its own site checks those that are here.
        for column in () if vertical else (job.target, *(job.features or ())):
            if isinstance(column, str):
                self.check_column(column)
        if job.evaluate:
            self.check_weights('"evaluate" sends a model to the site')

    def check_column(self, column: str) -> None:
        if not self.offers(column):
            raise PolicyError(
                f"The owner's policy does not offer column {quoted(column)}. Leave it out of the job."
            )

    def check_weights(self, cause: str) -> None:
        if not self.weights:
            raise PolicyError(
                f"{cause}, and the owner's policy accepts no weights. Do without, or ask the owner to allow them."
            )
