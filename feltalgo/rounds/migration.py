"""How a local run goes on in a folder that the first release began."""

from dataclasses import replace
from itertools import product
from typing import Any

from feltalgo.files import PathLike
from feltalgo.protocol import framing
from feltalgo.rounds.folder import RunFolder, holds
from feltalgo.rounds.local import LocalSites
from feltalgo.site.policy import MIN_COUNT, MIN_ROWS


def adopt_policies(
    sites: LocalSites, identity: dict[str, Any], folder: PathLike | None, out: PathLike | None
) -> None:
    """If this run was begun under version 1 policies, take those. They had floors wherever none was stated."""
    policies = sites.policies()
    # Version 1 has no "complete".
    if holds(folder, out, identity | sites.identity()) or any(policy.complete for policy in policies):
        return
    for min_rows, min_count in product((MIN_ROWS, 1), (MIN_COUNT, 1)):
        sites.set_policies(
            [
                replace(
                    policy,
                    version=1,
                    min_rows=policy.min_rows if policy.min_rows > 1 else min_rows,
                    min_count=policy.min_count if policy.min_count > 1 else min_count,
                )
                for policy in policies
            ]
        )
        if holds(folder, out, identity | sites.identity()):
            return
    sites.set_policies(policies)


def discard_mixed_updates(folder: RunFolder) -> bool:
    """If the unfinished round has updates of both releases, which may not add up, remove the older ones."""
    round = folder.unfinished_round()
    older = []
    for path in round.updates():
        with path.open("rb") as file:
            if file.readline(40) == framing.first_line("update", 1):
                older.append(path)
    if round.waiting() or len(older) in (0, len(round.updates())):
        return False
    for path in older:
        path.unlink()
    return True
