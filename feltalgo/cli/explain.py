"""A policy in plain words, for the owner who must approve it: what it allows, and what that gives away."""

from collections.abc import Iterable, Iterator

from feltalgo.errors import quoted
from feltalgo.site.policy import AVERAGE, Policy
from feltalgo.site.filters import Filter

_FITTED_AT_THE_SITE = (
    "LogisticRegression",
    "PoissonRegressor",
    "SGDClassifier",
    "MLPClassifier",
    "MLPRegressor",
)


def explain(policy: Policy) -> list[str]:
    """One statement a line. A line that starts with "Risk:" says what the line before it gives away."""
    if policy.vertical is None:
        return [*_who(policy), *_floors(policy), *_columns(policy), *_filters(policy), *_learners(policy)]
    from feltalgo.vertical.offer import Offer

    offer = ["Only vertical jobs are taken, on the terms below.", *Offer.parse(policy.vertical).explain()]
    return [*_who(policy), *_floors(policy), *_filters(policy), *offer]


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
    yield f"A job needs at least {_rows(policy.min_rows)}, and more rows than it uses columns."
    if policy.min_rows < Policy.min_rows:
        yield f"Risk: this is below the usual {Policy.min_rows}. The sums of so few rows nearly spell them out."
    if policy.min_count > 1:
        yield (
            f"A category, class, flag or gap that fewer than {policy.min_count} rows hold is replaced by its "
            "column's commonest value or mean. Other category names go to the analyst."
        )
        yield "Risk: each column is judged alone. A rare combination of columns can still show a row."
    else:
        yield "Rare values are left as they are."
    if policy.min_count < Policy.min_count:
        yield (
            f"Risk: the usual floor is {Policy.min_count}. A category that only {_rows(policy.min_count)} hold"
            f"{'s' * (policy.min_count == 1)} goes to the analyst by name, and its sums show each value in those rows."
        )


def _columns(policy: Policy) -> Iterator[str]:
    if policy.columns is not None:
        yield f"Jobs may use only these columns: {_listed(filter(policy.offers, policy.columns))}."
    elif policy.drop:
        yield f"Jobs may use every column except {_listed(policy.drop)}."
    else:
        yield "Jobs may use every column."
        yield "Risk: that includes any names, addresses and free text. Drop what no model needs."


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
    if fitted := list(filter(policy.allows, _FITTED_AT_THE_SITE)):
        yield (
            f"Risk: a fit of {' or '.join(fitted)} is made at your site with the analyst's settings, and can be "
            "steered to depend on single rows. A list of other learners rules that out."
        )
    if policy.aggregation_key and (fitted or policy.allows(AVERAGE)):
        yield "Risk: several averages of the sites' own fits can be parted into what each site holds."
    if policy.weights:
        yield "The analyst may send weights, which further rounds of training and scoring need."
        yield "Risk: chosen weights can single out any row, whatever the floors. Allow them only to someone you trust."
    else:
        yield "The analyst may send no weights: each model gets one round of training, and none is scored here."


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names)) or "none"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count > 1)}"
