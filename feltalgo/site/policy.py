"""The data owner's policy. The entrypoint pins it, and nothing in a job can loosen it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from feltalgo.errors import PolicyError, listed, quoted
from feltalgo.files import PathLike
from feltalgo.jobs.catalogue import FIXED_QUERIES, canonical
from feltalgo.jobs.job import Job
from feltalgo.protocol.public_key import PublicKey
from feltalgo.tables.names import column_key

if TYPE_CHECKING:
    from feltalgo.site.filters import Filter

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
    filters: Mapping[str, "Filter"] = field(default_factory=dict)
    weights: bool = False
    analyst_key: PublicKey | None = None
    roster: tuple[str, ...] = ()
    """The signing keys of all sites of a closed federation."""
    vertical: dict[str, Any] | None = None
    version: int = VERSION

    def __post_init__(self) -> None:
        for name in ("aggregation_key", "analyst_key"):  # Each may be the hex that `feltalgo keygen` prints.
            if not isinstance(getattr(self, name), PublicKey | None):
                object.__setattr__(self, name, PublicKey.parse(getattr(self, name), name))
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

    @staticmethod
    def load(path: PathLike, sha256: str | None = None) -> "Policy":
        """The policy in a file, which must have this SHA-256 if one is given."""
        return import_module("feltalgo.site.policy_file").load(path, sha256)

    def dumps(self) -> bytes:
        return import_module("feltalgo.site.policy_file").dumps(self)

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
            self.check_weights(f"{job.name} runs its own training at the site")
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
