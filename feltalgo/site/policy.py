"""The data owner's policy. The entrypoint pins it, and nothing in a job can loosen it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from feltalgo.documents import BOOLEAN, HEX32, OBJECT, TEXT, Document, list_of, object_of, read_small, whole
from feltalgo.errors import PolicyError, listed, quoted
from feltalgo.files import PathLike
from feltalgo.jobs.catalogue import FIXED_QUERIES, canonical
from feltalgo.jobs.job import Job
from feltalgo.protocol.keys import PublicKey
from feltalgo.protocol.ring import MAX_SITES
from feltalgo.site.filters import Filter
from feltalgo.tables.names import column_key

VERSION = 2
MIN_ROWS, MIN_COUNT = 10, 3
"""The usual floors."""
AVERAGE = "average"
"""Among a policy's learners, it allows "method": "average" of a linear model."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What jobs may do with a table. Each argument is a flag of `feltalgo policy`, as docs/policy.md describes.

    Without `weights` the level is fixed sums. With them it is trusted, and has no floors unless they are given.
    """

    aggregation_key: PublicKey | None = None
    single_dataset: bool = False
    """There is no aggregator: the analyst gets this table's own model."""
    min_sites: int = 2
    min_rows: int = 0
    """Fewer rows are refused. 0 stands for the level's default, and 1 for no floor."""
    min_count: int = 0
    """A category, class, flag or gap that fewer rows hold is recoded. 0 stands for the level's default."""
    learners: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    complete: tuple[str, ...] = ()
    """No job sees a row with a gap in one of these columns."""
    filters: Mapping[str, Filter] = field(default_factory=dict)
    weights: bool = False
    analyst_key: PublicKey | None = None
    roster: tuple[str, ...] = ()
    """The signing keys of all sites of a closed federation."""
    vertical: dict[str, Any] | None = None
    version: int = VERSION

    def __post_init__(self) -> None:
        is_exact = self.weights and self.vertical is None and self.version > 1
        object.__setattr__(self, "min_rows", self.min_rows or (1 if is_exact else MIN_ROWS))
        object.__setattr__(self, "min_count", self.min_count or (1 if is_exact else MIN_COUNT))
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
        if not all(map(self.offers, self.complete)):
            raise PolicyError(
                "A column that must be complete is not offered. Offer it, or leave it out of --complete."
            )

    @classmethod
    def parse(cls, raw: bytes) -> "Policy":
        return cls.read(Document.parse(raw, "The policy", PolicyError, "Write it with `feltalgo policy`."))

    @classmethod
    def read(cls, policy: Document) -> "Policy":
        version = policy.format_version("policy", VERSION)
        policy.allow_only(cls(single_dataset=True, version=version).to_json())

        def key(name: str) -> PublicKey | None:
            text = policy.get(name, HEX32, None)
            return text and PublicKey.parse(text, name)

        def names(name: str) -> Any:
            given = policy.get(name, list_of(TEXT), None)
            return None if given is None else tuple(given)

        entries = policy.get("filters", object_of(OBJECT), {})
        filters = {name: Filter.read(policy.inner(entry)) for name, entry in entries.items()}
        for name, one in filters.items():
            if one in (Filter(), Filter(clip=(None, None))):
                raise policy.fault(f"has a filter for {quoted(name)} that changes nothing")
        if len(set(map(column_key, filters))) < len(filters):
            raise policy.fault("has two filters for one column")
        return cls(
            aggregation_key=key("aggregation_key"),
            single_dataset=policy.get("single_dataset", BOOLEAN, False),
            min_sites=policy.get("min_sites", whole(2, MAX_SITES), cls.min_sites),
            min_rows=policy.get("min_rows", whole(1, 10**9), 0),
            min_count=policy.get("min_count", whole(1, 1000), 0),
            learners=names("learners"),
            columns=names("columns"),
            drop=names("drop") or (),
            complete=names("complete") or (),
            filters=filters,
            weights=policy.get("weights", BOOLEAN, False),
            analyst_key=key("analyst_key"),
            roster=tuple(site.lower() for site in policy.get("roster", list_of(HEX32, most=MAX_SITES), ())),
            vertical=policy.get("vertical", OBJECT, None),
            version=version,
        )

    @classmethod
    def load(cls, path: PathLike, sha256: str | None = None) -> "Policy":
        raw = read_small(path, PolicyError)
        if sha256 is not None and hashlib.sha256(raw).hexdigest() != sha256.lower():
            raise PolicyError(
                "The policy is not the one whose SHA-256 the entrypoint pins. Publish them together."
            )
        return cls.parse(raw)

    def to_json(self) -> dict[str, Any]:
        """The keys and their order are part of the format, since a run's identity holds this text."""
        version_1 = {
            "format": f"feltalgo/policy/v{self.version}",
            "aggregation_key": self.aggregation_key and self.aggregation_key.hex,
            "single_dataset": self.single_dataset,
            "min_sites": self.min_sites,
            "min_rows": self.min_rows,
            "min_count": self.min_count,
            "learners": self.learners,
            "columns": self.columns,
            "drop": self.drop,
            "filters": {name: one.to_json() for name, one in self.filters.items()},
            "weights": self.weights,
            "analyst_key": self.analyst_key and self.analyst_key.hex,
            "roster": self.roster,
            "vertical": self.vertical,
        }
        return version_1 if self.version == 1 else version_1 | {"complete": self.complete}

    def dumps(self) -> bytes:
        return json.dumps(self.to_json(), indent=2).encode() + b"\n"

    def allows(self, learner: str) -> bool:
        return self.learners is None or canonical(learner) in map(canonical, self.learners)

    def offers(self, column: str) -> bool:
        key = column_key(column)
        if key in map(column_key, self.drop):
            return False
        return self.columns is None or key in map(column_key, self.columns)

    def check(self, job: Job) -> None:
        """Refuse all that can be refused without the table."""
        if job.public_key and job.public_key == self.aggregation_key:
            raise PolicyError(
                "The job's public_key is the aggregation key, and would open each update. Use two keys."
            )
        if self.analyst_key and job.public_key != self.analyst_key:
            raise PolicyError(
                "The owner's policy names another analyst's key than the job's public_key. Give it with --key."
            )
        for name in (*job.names, AVERAGE) if job.fits_locally else job.names:
            if not self.allows(name):
                allowed = listed(self.learners or ()) or "none"
                raise PolicyError(
                    f"The owner's policy does not allow {quoted(name)}. Use one that it does: {allowed}."
                )
        if job.vertical is not None and self.vertical is None:
            raise PolicyError(
                "The owner's policy offers no vertical federation. Ask the owner for one that does."
            )
        if job.vertical is None and self.vertical is not None:
            # The whole table's sums, less those of the matched rows, would show the other rows.
            raise PolicyError('The owner\'s policy takes only vertical jobs. Add "vertical" to the job.')
        if job.vertical is not None:
            return  # It names other sites' columns too, and is held against the offer instead.
        for column in (job.target, *job.roles.values(), *(job.features or ())):
            if isinstance(column, str):
                self.check_column(column)
        self._check_level(job)

    def _check_level(self, job: Job) -> None:
        if job.model.query not in FIXED_QUERIES:
            self.check_weights(f"{job.name} is fitted at the site")
        if job.average:
            self.check_weights('"method": "average" fits a model at the site')
        if job.cross_validate:
            self.check_weights('"cross_validate" parts the rows into folds')
        if job.evaluate:
            self.check_weights('"evaluate" sends a model to the site')
        if job.gaps == "drop" and not self.complete:
            self.check_weights('"gaps": "drop" leaves out rows', "--complete COLUMN... or --weights")

    def check_column(self, column: str) -> None:
        if not self.offers(column):
            raise PolicyError(
                f"The owner's policy does not offer column {quoted(column)}. Leave it out of the job."
            )

    def check_weights(self, cause: str, flags: str = "--weights") -> None:
        if not self.weights:
            raise PolicyError(
                f"{cause}, but the owner's policy gives only fixed sums and accepts no weights. Do without, or ask "
                f"the owner for a policy with {flags}."
            )
