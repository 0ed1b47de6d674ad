"""Learners that installed packages offer under names that are not in the catalogue."""

from importlib.metadata import entry_points
from typing import Any

from feltalgo.errors import JobError, quoted
from feltalgo.jobs.catalogue import MODELS, Entry

ENTRY_POINTS = "feltalgo.learners"


def learner_class(name: str) -> Any:
    offered = entry_points(group=ENTRY_POINTS)
    if name not in offered.names:
        raise JobError(
            f"The model {quoted(name)} is unknown. Use one of {', '.join([*MODELS, *offered.names])}."
        )
    return offered[name].load()


def entry_of(learner: Any) -> Entry:
    return Entry(
        learner.task,
        "plug-in",
        "plugin.Plugin",
        later_query="plug-in",
        rounds=learner.rounds,
        options=tuple(learner.job_options),
        roles=tuple(learner.roles),
        scale=learner.scale,
        predicts=learner.task != "target",
    )
