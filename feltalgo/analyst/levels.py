"""One list of levels from the names that the sites sent, and what it shows about how they agree."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from feltalgo.documents import Rule, list_of, whole
from feltalgo.errors import ProtocolError
from feltalgo.rows.labels import LABEL, POOLED_FLOOR, Aliases, Label, Lookup, ordered, renamed

_COUNTED = Rule(
    "a label and its count",
    lambda v: list_of(LABEL, least=2, most=2).holds(v) and whole(0, 10**9).holds(v[1]),
)
_MOST_COMPARED = 100
_CODINGS = (
    ("no", "yes"), ("No", "Yes"), ("NO", "YES"), ("n", "y"), ("N", "Y"),
    ("false", "true"), ("False", "True"), ("FALSE", "TRUE"), ("0", "1"), ("0.0", "1.0"),
)  # fmt: skip
"""The ways to write no and yes. In each, no sorts first."""


def labels_in(names: Sequence[str]) -> list[Label]:
    return [_parsed(name, LABEL) for name in names]


def merged(
    labels: Sequence[Label], same: Aliases, version: int, *, case_matters: bool, one_a_site: bool = False
) -> tuple[Label, ...]:
    """The distinct levels among all sites' labels, each spelt as most sites do, and as text if any does.

    Two spellings are one level, unless some site uses both and so `case_matters`. Where the sites spell alike, the
    levels are sorted as a pooled fit would sort them. Otherwise their order does not depend on which spelling won.
    `one_a_site` says that no site has two labels, so that nothing shows whether they spell alike.
    """
    uses = Counter(renamed(labels, same))
    by_use = sorted(ordered(uses), key=lambda label: (not isinstance(label, str), -uses[label]))
    levels: list[Label] = []
    lookup = Lookup((), version=version, among=by_use)
    for label in by_use:
        if lookup.find(label) < 0 or (case_matters and isinstance(label, str)):
            lookup.add(label, len(levels))
            levels.append(label)
    if not any(isinstance(level, str) for level in levels):
        return ordered(levels)

    texts = [str(level) for level in levels]
    if case_matters:
        return ordered(texts)
    is_spelt_differently = len(set(map(str, uses))) > len(texts)
    has_numbers = not all(isinstance(level, str) for level in levels)
    if version > 1 and (is_spelt_differently or has_numbers or one_a_site):
        texts = _in_one_coding(texts, lookup.answers, uses)
    return tuple(sorted(texts, key=str.casefold)) if is_spelt_differently else ordered(texts)


def _in_one_coding(levels: list[str], answers: dict[str, bool], uses: Counter[Label]) -> list[str]:
    """The levels, with no and yes both from the coding that the sites use most."""
    meanings = {level: answers[level.casefold()] for level in levels if level.casefold() in answers}
    if sorted(meanings.values()) != [False, True]:
        return levels

    def support(coding: tuple[str, str]) -> tuple[bool, int]:
        n_uses = [uses[word] if word.casefold() in answers else 0 for word in coding]
        return all(n_uses), sum(n_uses)

    no, yes = max(_CODINGS, key=support)
    respelt = {level: yes if means_yes else no for level, means_yes in meanings.items()}
    return [respelt.get(level, level) for level in levels]


def spelt_to_sort(classes: Sequence[Label], labels: Sequence[Label]) -> tuple[Label, ...]:
    """The classes in their order, and in a letter case by which scikit-learn would sort them so too."""
    if tuple(classes) == ordered(classes):
        return tuple(classes)
    uses = Counter(map(str, labels))
    in_lower_case = tuple(str(label).casefold() for label in classes)
    # Capitals sort first, so this finds the spelling of each class that has the most of them.
    with_capitals = tuple(
        min((text for text in uses if text.casefold() == word), default=word) for word in in_lower_case
    )
    candidates = [spelt for spelt in (in_lower_case, with_capitals) if spelt == ordered(spelt)]
    return max(candidates, key=lambda spelt: sum(uses[text] for text in spelt))


def rare(levels: Sequence[Label], same: Aliases, counted_names: Sequence[str]) -> set[Label]:
    """The levels that fewer rows hold, over all sites, than the pooled floor."""
    totals = _totals(levels, same, counted_names)
    return {level for k, level in enumerate(levels) if level is not None and totals[k] < POOLED_FLOOR}


def unused(levels: Sequence[Label], same: Aliases, counted_names: Sequence[str]) -> set[Label]:
    """The levels that no row holds. The counts say nothing of the gap."""
    totals = _totals(levels, same, counted_names)
    return {level for k, level in enumerate(levels) if level is not None and not totals[k]}


def _totals(levels: Sequence[Label], same: Aliases, counted_names: Sequence[str]) -> Counter[int]:
    """The rows of each level, by its position. Each site counts only up to the pooled floor."""
    lookup, totals = Lookup(levels, same), Counter[int]()
    for name in counted_names:
        label, count = _parsed(name, _COUNTED)
        totals[lookup.find(label)] += count
    return totals


def holders(levels: Sequence[Label], same: Aliases, labels: Sequence[Label]) -> list[int]:
    """How many sites hold each level."""
    lookup = Lookup(levels, same)
    found = Counter(map(lookup.find, labels))
    return [found[k] for k in range(len(levels))]


def may_be_spelt_twice(
    levels: Sequence[Label], n_holders: Sequence[int], n_sites: int, *, are_classes: bool = False
) -> bool:
    """Whether no level is at all sites, or two that no site need hold together look like M and male, or 01 and 1.

    `n_sites` counts the sites that have any level.
    """
    if n_sites < 2 or not levels:
        return False
    if _differ_in_leading_zeros(levels, n_holders, n_sites):
        return True
    # Sites with one class each are usual, and say nothing more of how classes are spelt.
    if are_classes and sum(n_holders) < 2 * n_sites:
        return False
    return max(n_holders) < n_sites or _one_is_an_initial(levels, n_holders, n_sites)


def _differ_in_leading_zeros(levels: Sequence[Label], n_holders: Sequence[int], n_sites: int) -> bool:
    by_code: dict[str, list[int]] = defaultdict(list)
    for level, n in zip(levels, n_holders, strict=True):
        by_code[str(level).casefold().lstrip("0")].append(n)
    return any(n + m <= n_sites for counts in by_code.values() for n, m in combinations(counts, 2))


def _one_is_an_initial(levels: Sequence[Label], n_holders: Sequence[int], n_sites: int) -> bool:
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
