"""The "vertical" entry of a job, and which jobs can be vertical at all."""

from dataclasses import dataclass

from feltalgo.documents import NUMBER, TEXT, Document, list_of, whole
from feltalgo.errors import JobError
from feltalgo.jobs import catalogue
from feltalgo.jobs.job import Job
from feltalgo.vertical.criteria import Criterion, read_criteria

MODELS = tuple(name for name, entry in catalogue.MODELS.items() if entry.vertical)
SIZE = whole(1, 10**9)


@dataclass(frozen=True)
class VerticalOptions:
    id: str | list[str] | None
    """For local tables without a policy: the id column of all sites, or of each."""
    where: dict[str, Criterion]
    sample: int | None
    required_score: float | None

    @classmethod
    def of(cls, job: Job) -> "VerticalOptions":
        entry = Document(job.vertical or {}, 'The job\'s "vertical"', JobError)
        entry.allow_only(["id", "where", "sample", "required_score"])
        _check(job)
        return cls(
            entry.get("id", TEXT | list_of(TEXT), None),
            read_criteria(entry, Criterion.of_job),
            entry.get("sample", SIZE, None),
            entry.get("required_score", NUMBER, None),
        )


def _check(job: Job) -> None:
    if not job.model.vertical:
        raise JobError(f"A vertical job needs a model that is solved from moments: {', '.join(MODELS)}.")
    # Each of these would give other sums over the same rows, which could be subtracted.
    for key in ("evaluate", "cross_validate", "fill"):
        if job.values.get(key):
            raise JobError(f'"{key}" does not apply to a vertical job. Remove it.')
    if job.average or job.rounds == 1:
        raise JobError('A vertical job takes two rounds, and averages nothing. Remove "method" and "rounds".')
    if any(isinstance(column, int) for column in (job.target, *(job.features or ()), *job.exclude)):
        raise JobError("In a vertical job a position could mean any site's column. Give columns by name.")
