"""A policy in plain words, for the owner who must approve it: what it allows, and what that gives away."""

from collections.abc import Iterable, Iterator

from feltalgo.errors import counted, quoted
from feltalgo.site.filters import Filter
from feltalgo.site.policy import MIN_COUNT, MIN_ROWS, Policy


def explain(policy: Policy) -> list[str]:
    """One statement a line. A line that starts with "Risk:" says what the line before it gives away."""
    lines = [*_level(policy), *_who(policy), *_floors(policy)]
    if policy.vertical is None:
        return [*lines, *_columns(policy), *_filters(policy), *_learners(policy)]
    from feltalgo.vertical.offer import Offer

    return [*lines, *_filters(policy), *Offer.of(policy).explain()]


def _level(policy: Policy) -> Iterator[str]:
    if policy.vertical is not None:
        yield "Level: vertical. Only vertical jobs are taken, on the terms below."
    elif policy.weights:
        how = "exactly" if policy.min_count == 1 else "under the floors below"
        yield f"Level: trusted. Your site answers every query {how}, and the analyst may send weights."
        yield "Risk: an analyst who tries can single out any row or site, whatever the floors."
    else:
        yield (
            "Level: fixed sums. All jobs together tell no more than one set of sums, in which no row stands alone. "
            "The analyst may send no weights: nothing is fitted or scored here."
        )
        yield (
            "Risk: the sums are exact. They show the product of two columns that only a row or two fill, roughly "
            "where the middles of a Summary's groups are, and a row to someone who knows all the others."
        )
    if policy.version == 1:
        yield "This is a version 1 policy, and it keeps its floors, stated or default."


def _who(policy: Policy) -> Iterator[str]:
    if policy.aggregation_key is None:
        yield "Single dataset: there is no aggregator, and the analyst gets the result of your table alone."
        yield "Risk: no other site's rows hide yours. The analyst sees your table's own counts, means and products."
    else:
        yield f"Your result is masked, and sealed to the aggregator whose key is {policy.aggregation_key.hex}."
        yield "Risk: an aggregator who works with the analyst can read it. Check that you know who holds this key."
        if policy.roster:
            yield (
                f"Closed federation: only the sum of all {len(policy.roster)} sites on this roster is given out. "
                f"Check that your own entry is here, and that you know each other one: {', '.join(policy.roster)}."
            )
        elif policy.vertical is None:  # There, the link key says who belongs.
            yield f"Open federation: your result is summed with any others, of {policy.min_sites} sites or more in all."
            yield "Risk: an analyst can make up the other sites, subtract them, and so see your table's own result."
        if max(len(policy.roster), policy.min_sites) == 2:
            yield "Risk: in a sum of two, the other site can subtract itself from the model and see your part."
    if policy.analyst_key:
        yield f"Only the analyst whose key is {policy.analyst_key.hex} can read a result."
    else:
        yield "Any analyst whom your node admits can read a result."
        if policy.aggregation_key:
            yield "Risk: that includes the aggregator, who could start a job and read your table's own result."


def _floors(policy: Policy) -> Iterator[str]:
    is_trusted = policy.weights and policy.vertical is None
    if is_trusted and policy.min_rows == 1:
        yield "A table of any size takes part."
    else:
        yield f"A job needs at least {counted(policy.min_rows, 'row')}, and more rows than columns."
    if policy.min_rows < MIN_ROWS and not is_trusted:
        yield f"Risk: this is below the usual {MIN_ROWS}. The sums of so few rows nearly spell them out."
    is_fixed = not policy.weights and policy.vertical is None
    if policy.min_count > 1:
        yield (
            f"A category, class, flag or gap that fewer than {policy.min_count} rows hold is replaced by its "
            "column's commonest or average value. Other category names go to the analyst."
        )
    else:
        yield "Rare values are left as they are."
    if is_fixed:
        yield "A row, or a pair of rows, that stands alone is left out of every job."
    if is_fixed or policy.min_count > 1:
        yield "Where that may change over 1% of a job's outcomes, the analyst is given no model."
    if policy.min_count < MIN_COUNT:
        yield (
            f"Risk: the usual floor is {MIN_COUNT}. A category of only {counted(policy.min_count, 'row')} goes to the "
            "analyst by name, and its sums show the values in it."
        )


def _columns(policy: Policy) -> Iterator[str]:
    if policy.columns is not None:
        yield f"Jobs may use only these columns: {_listed(filter(policy.offers, policy.columns))}."
    elif policy.drop:
        yield f"Jobs may use every column except {_listed(policy.drop)}."
    else:
        yield "Jobs may use every column."
        yield "Risk: that includes any names, addresses and free text. Drop what no model needs."
    if policy.complete:
        yield f"No job sees a row with a gap in any of these columns: {_listed(policy.complete)}."


def _filters(policy: Policy) -> Iterator[str]:
    for name, one in policy.filters.items():
        yield f"Before any job sees it, column {quoted(name)} is {', then '.join(_steps(one))}."


def _steps(one: Filter) -> Iterator[str]:
    low, high = one.clip or (None, None)
    if low is not None:
        yield f"raised to at least {low}"
    if high is not None:
        yield f"lowered to at most {high}"
    if one.round:
        yield f"rounded to a multiple of {one.round}"
    if one.bin:
        yield f"moved to the lower edge of its bin, the edges being {', '.join(map(str, one.bin))}"


def _learners(policy: Policy) -> Iterator[str]:
    if policy.learners is None:
        yield "Jobs may use any learner in the image."
    else:
        yield f"Jobs may use only these learners: {_listed(policy.learners)}."


def _listed(names: Iterable[str]) -> str:
    """All of them, since the owner approves each."""
    return ", ".join(map(quoted, names)) or "none"
