"""A job held against the sites' offers. All that they show is refused here, before any round is paid for."""

from collections.abc import Sequence
from dataclasses import replace

from feltalgo.errors import FeltError, JobError, PolicyError, listed, quoted
from feltalgo.jobs.job import Job
from feltalgo.rounds.parties import blaming
from feltalgo.site.policy import Policy
from feltalgo.tables.names import column_key
from feltalgo.vertical.offer import Offer
from feltalgo.vertical.options import VerticalOptions

Offers = dict[str, Offer]
"""By the name of the site."""
_FOR_THE_ANALYST = ("categories", "classes", "same_levels", "positive_class", "gaps")
"""The job's keys that are applied to the joint moments. No site needs them, so none is sent them."""


def offers_of(policies: Sequence[Policy], names: Sequence[str]) -> Offers:
    if len(policies) < len(names):
        raise FeltError("A vertical job needs every one of its sites. Run it without --skip-failed-sites.")
    offers = {}
    for name, policy in zip(names, policies, strict=True):
        with blaming(name):
            offers[name] = Offer.of(policy)
    return offers


def job_for_sites(job: Job, offers: Offers, *, predicting: bool) -> Job:
    """The job with its features and target spelt out."""
    _check_allowed(job, offers, predicting=predicting)
    target = None if predicting or job.model.task == "features" else _target(job, offers)
    offered = [name for offer in offers.values() for name in offer.features]
    features = chosen_features(job, offered, "No site offers the")
    for name in [*features, *filter(None, [target])]:
        _check_one_holder(name, offers, is_supervised=target is not None)
    check_named_columns(job, features, target)

    values = {
        key: value for key, value in job.values.items() if key not in (*_FOR_THE_ANALYST, "target_column")
    }
    values["features"] = features
    if target is not None:
        values["target_column"] = target
    return replace(job, values=values, features=tuple(features), target=target)


def chosen_features(job: Job, available: list[str], lacking: str, gone: Sequence[str] = ()) -> list[str]:
    """The job's features among those `available`. A column that is `gone` already may still be excluded."""
    wanted = list(map(str, job.features or available))
    excluded = {column_key(str(name)): str(name) for name in job.exclude}
    keys, gone_keys = set(map(column_key, available)), set(map(column_key, gone))
    named = [*wanted, *(name for key, name in excluded.items() if key not in gone_keys)]
    if missing := [name for name in named if column_key(name) not in keys]:
        raise JobError(f"{lacking} feature {listed(missing)}. Do without it, or add its site.")
    if job.features and len(set(map(column_key, wanted))) < len(wanted):
        raise JobError('"features" lists a column twice. Name each once.')
    chosen = [name for name in wanted if column_key(name) not in excluded]
    if not chosen:
        raise JobError('The job has no features. List some under "features".')
    return chosen


def check_named_columns(job: Job, features: Sequence[str], target: str | None) -> None:
    keys = set(map(column_key, features))
    labelled = keys | {column_key(target)} if target and job.model.task == "classification" else keys
    if unknown := (job.categories.keys() - keys) | (job.same_levels.keys() - labelled):
        raise JobError(
            f'"categories" or "same_levels" names {quoted(min(unknown))}, which is no feature. Correct the job.'
        )


def _check_allowed(job: Job, offers: Offers, *, predicting: bool) -> None:
    asked = VerticalOptions.of(job)
    for name, offer in offers.items():
        with blaming(name):
            offer.check(job, predicting=predicting)
            if offer.sites != len(offers):
                raise PolicyError(
                    f"The owner's policy is for a join of {offer.sites} sites. Name all of them."
                )
    if unknown := asked.where.keys() - {key for offer in offers.values() for key in offer.where}:
        raise JobError(f'No site offers a selection on {quoted(min(unknown))}. Remove it from "where".')


def _target(job: Job, offers: Offers) -> str:
    """The job's target, or if it names none, the only one on offer."""
    targets = [
        offer.target
        for offer in offers.values()
        if offer.target and (job.target is None or offer.has_target(job.target))
    ]
    if len(targets) != 1:
        raise JobError(
            f"Exactly one site must offer the job's target, and {len(targets)} do. Name a column that one offers."
        )
    return targets[0]


def _check_one_holder(column: str, offers: Offers, *, is_supervised: bool) -> None:
    holders = [name for name, offer in offers.items() if offer.features_among([column])]
    if is_supervised:
        holders += [name for name, offer in offers.items() if offer.has_target(column)]
    if len(holders) > 1:
        raise JobError(
            f"Column {quoted(column)} is at both {holders[0]} and {holders[1]}. Rename one, or list it "
            'under "exclude".'
        )
