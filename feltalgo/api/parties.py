"""Who trains and who aggregates, from what the caller named."""

import os
from collections.abc import Sequence
from typing import Any

from feltalgo.api.options import Options
from feltalgo.errors import FeltError
from feltalgo.files import PathLike
from feltalgo.jobs.job import Job
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.public_key import PublicKey
from feltalgo.rounds.local import KeyHolder, LocalSites, NoAggregator
from feltalgo.rounds.parties import Aggregator, Sites
from feltalgo.site.policy import Policy
from feltalgo.tables import per_table


def are_dids(sources: Sequence[Any]) -> bool:
    if not isinstance(sources, list | tuple) or not sources:
        raise FeltError("The sites must be a list of files, data frames or DIDs. Give one for each site.")
    dids = [isinstance(source, str) and source.startswith("did:") for source in sources]
    if any(dids) != all(dids):
        raise FeltError("The sites are a mix of DIDs and local tables. Give one kind.")
    return all(dids)


def given_policies(options: Options) -> list[Policy] | None:
    given: Sequence[Any] = options.policy if isinstance(options.policy, list | tuple) else [options.policy]
    return [one if isinstance(one, Policy) else Policy.load(one) for one in given if one is not None] or None


def local_parties(sources: Sequence[Any], options: Options, job: Job) -> tuple[Sites, Aggregator | None]:
    """With no aggregator named, the run makes a key for one."""
    policies = given_policies(options)
    if job.vertical is not None:
        from feltalgo.vertical.local import LinkedSites

        sites: LocalSites = LinkedSites(sources, options.read, policies, job)
    elif policies and len(policies) > 1:
        raise FeltError("Only in a vertical job does each local site have its own policy. Give one for all.")
    else:
        sites = LocalSites(sources, options.read, policies[0] if policies else None)
    policy = sites.policies()[0]
    if policy.single_dataset != (len(sources) == 1):
        raise FeltError(
            "A federation needs at least two sites. One table alone is taken only under a single-dataset policy "
            "(--single-dataset), which takes no more than one."
        )
    aggregator: Aggregator | None = NoAggregator() if policy.single_dataset else None
    if options.aggregator is not None and not policy.single_dataset:
        aggregator, public_key = _named_aggregator(options.aggregator, sites.names)
        if options.policy is None:
            sites.seal_to(public_key)
    return sites, aggregator


def ocean_sites(dids: Sequence[str], options: Options) -> Sites:
    from feltalgo import ocean

    if options.ocean is None:
        raise FeltError(
            "DIDs need an Ocean node and a wallet. Name them: --node, or ocean=OceanSettings(...)."
        )
    if per_table.identity(options.read, dids) or options.policy is not None:
        raise FeltError(
            "On Ocean, a table's owner sets its policy and how it is read. Leave those options out."
        )
    return ocean.OceanSites(dids, options.ocean)


def ocean_parties(dids: Sequence[str], options: Options) -> tuple[Sites, Aggregator | None]:
    """With no aggregator named, the updates are handed over."""
    from feltalgo import ocean

    sites = ocean_sites(dids, options)
    keys = {policy.aggregation_key for policy in sites.policies()}
    if len(keys) > 1 or (keys == {None}) != (len(dids) == 1):
        raise FeltError(
            "The sites' policies do not make one federation: it takes two or more sites with the same aggregation "
            "key, or one site that allows single-dataset training. Choose other sites."
        )
    if keys == {None} or options.aggregator is None:
        return sites, NoAggregator() if keys == {None} else None
    aggregator, public_key = _named_aggregator(options.aggregator, sites.names)
    if keys != {public_key}:
        raise FeltError(
            "The sites' policies name another aggregation key than this aggregator's. Use its holder."
        )
    if isinstance(aggregator, KeyHolder) and options.ocean and options.ocean.aggregation_algorithm:
        aggregator = ocean.OceanAggregator(options.ocean, PrivateKey.load(options.aggregator))
    return sites, aggregator


def _named_aggregator(where: PathLike, names: Sequence[str]) -> tuple[Aggregator, PublicKey]:
    if isinstance(where, str) and where.startswith(("http://", "https://")):
        from feltalgo.service.client import ServiceAggregator

        service = ServiceAggregator(where)
        return service, service.public_key
    if not os.path.exists(where):
        raise FeltError(
            "The aggregator is no key file. Give one, or a service's URL with its http:// or https://."
        )
    key = PrivateKey.load(where)
    return KeyHolder(key, names), key.public
