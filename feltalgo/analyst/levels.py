"""One list of levels from the names that the sites sent, and what it shows about how they agree."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from feltalgo.documents import Rule, list_of, whole
from feltalgo.errors import ProtocolError
from feltalgo.rows.labels import LABEL, POOLED_FLOOR, Aliases, Label, Lookup, ordered, renamed

_COUNTED = Rule(
    "a label and its count",
    lambda v: list_of(LABEL, least=2, most=2).holds(v) and whole(0, 10**9).holds(v[1]),
)
_MOST_COMPARED = 100


def labels_in(names: Sequence[str]) -> list[Label]:
    return [_parsed(name, LABEL) for name in names]


def merged(labels: Sequence[Label], same: Aliases, version: int, *, case_matters: bool) -> tuple[Label, ...]:
    """The distinct levels among all sites' labels, each spelt as most sites do, and as text if any does.

    Two spellings are one level, unless some site uses both and so `case_matters`.
    """
    uses = Counter(renamed(labels, same))
    by_use = sorted(ordered(uses), key=lambda label: (not isinstance(label, str), -uses[label]))
    levels: list[Label] = []
    lookup = Lookup((), version=version, among=by_use)
    for label in by_use:
        if lookup.find(label) < 0 or (case_matters and isinstance(label, str)):
            lookup.add(label, len(levels))
            levels.append(label)
    is_mixed = len({isinstance(level, str) for level in levels}) > 1
    return ordered(map(str, levels) if is_mixed else levels)


def rare(levels: Sequence[Label], same: Aliases, counted_names: Sequence[str]) -> set[Label]:
    """The levels that fewer rows hold, over all sites, than the pooled floor."""
    lookup, totals = Lookup(levels, same), Counter[int]()
    for name in counted_names:
        label, count = _parsed(name, _COUNTED)
        totals[lookup.find(label)] += count
    return {level for k, level in enumerate(levels) if level is not None and totals[k] < POOLED_FLOOR}


def holders(levels: Sequence[Label], same: Aliases, labels: Sequence[Label]) -> list[int]:
    """How many sites hold each level."""
    lookup = Lookup(levels, same)
    found = Counter(map(lookup.find, labels))
    return [found[k] for k in range(len(levels))]


def may_be_spelt_twice(levels: Sequence[Label], n_holders: Sequence[int], n_sites: int) -> bool:
    """Whether no level is at all sites, or two that no site need hold together look like M and male."""
    if n_sites < 2 or not levels:
        return False
    if max(n_holders) < n_sites:
        return True
    words = [
        (level.casefold(), n) for level, n in zip(levels, n_holders, strict=True) if isinstance(level, str)
    ]
    return any(
        len(short) == 1 and short.isalpha() and len(long) > 2 and long.startswith(short) and n + m <= n_sites
        for short, n in words[:_MOST_COMPARED]
        for long, m in words[:_MOST_COMPARED]
    )


def _parsed(name: str, rule: Rule) -> Any:
    try:
        if rule.holds(value := json.loads(name)):
            return value
    except (ValueError, RecursionError):
        pass
    raise ProtocolError("A site sent a name that is no label. Train all sites with one image.")
