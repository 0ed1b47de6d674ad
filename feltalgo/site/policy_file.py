"""A policy's file, whose SHA-256 the entrypoint pins."""

import hashlib
import json
from typing import Any

from feltalgo.documents import BOOLEAN, HEX32, OBJECT, TEXT, Document, list_of, object_of, read_small, whole
from feltalgo.errors import PolicyError, quoted
from feltalgo.files import PathLike
from feltalgo.protocol.public_key import PublicKey
from feltalgo.protocol.ring import MAX_SITES
from feltalgo.site.filters import Filter
from feltalgo.site.policy import VERSION, Policy
from feltalgo.tables.names import column_key
from feltalgo.versions import format_version


def parse(raw: bytes) -> Policy:
    return read(Document.parse(raw, "The policy", PolicyError, "Write it with `feltalgo policy`."))


def read(policy: Document) -> Policy:
    version = format_version(policy, "policy", VERSION)
    policy.allow_only(to_json(Policy(single_dataset=True, version=version)))

    def key(name: str) -> PublicKey | None:
        text = policy.get(name, HEX32, None)
        return text and PublicKey.parse(text, name)

    def names(name: str) -> Any:
        given = policy.get(name, list_of(TEXT), None)
        return None if given is None else tuple(given)

    entries = policy.get("filters", object_of(OBJECT), {})
    filters = {name: Filter.read(policy.inner(entry)) for name, entry in entries.items()}
    for name, one in filters.items():
        if one in (Filter(), Filter(clip=(None, None))):
            raise policy.fault(f"has a filter for {quoted(name)} that changes nothing")
    if len(set(map(column_key, filters))) < len(filters):
        raise policy.fault("has two filters for one column")
    return Policy(
        aggregation_key=key("aggregation_key"),
        single_dataset=policy.get("single_dataset", BOOLEAN, False),
        min_sites=policy.get("min_sites", whole(2, MAX_SITES), Policy.min_sites),
        min_rows=policy.get("min_rows", whole(1, 10**9), 0),
        min_count=policy.get("min_count", whole(1, 1000), 0),
        learners=names("learners"),
        columns=names("columns"),
        drop=names("drop") or (),
        complete=names("complete") or (),
        filters=filters,
        weights=policy.get("weights", BOOLEAN, False),
        analyst_key=key("analyst_key"),
        roster=tuple(site.lower() for site in policy.get("roster", list_of(HEX32, most=MAX_SITES), ())),
        vertical=policy.get("vertical", OBJECT, None),
        version=version,
    )


def load(path: PathLike, sha256: str | None = None) -> Policy:
    raw = read_small(path, PolicyError)
    if sha256 is not None and hashlib.sha256(raw).hexdigest() != sha256.lower():
        raise PolicyError(
            "The policy is not the one whose SHA-256 the entrypoint pins. Publish them together."
        )
    return parse(raw)


def to_json(policy: Policy) -> dict[str, Any]:
    """The keys and their order are part of the format, since a run's identity holds this text."""
    version_1 = {
        "format": f"feltalgo/policy/v{policy.version}",
        "aggregation_key": policy.aggregation_key and policy.aggregation_key.hex,
        "single_dataset": policy.single_dataset,
        "min_sites": policy.min_sites,
        "min_rows": policy.min_rows,
        "min_count": policy.min_count,
        "learners": policy.learners,
        "columns": policy.columns,
        "drop": policy.drop,
        "filters": {name: one.to_json() for name, one in policy.filters.items()},
        "weights": policy.weights,
        "analyst_key": policy.analyst_key and policy.analyst_key.hex,
        "roster": policy.roster,
        "vertical": policy.vertical,
    }
    return version_1 if policy.version == 1 else version_1 | {"complete": policy.complete}


def dumps(policy: Policy) -> bytes:
    return json.dumps(to_json(policy), indent=2).encode() + b"\n"
