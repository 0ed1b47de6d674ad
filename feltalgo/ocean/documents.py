"""Assets' public documents (DDOs): writing ours, and reading anyone's."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from eth_utils import is_address, to_checksum_address

from feltalgo.errors import quoted
from feltalgo.ocean.errors import OceanError, expecting
from feltalgo.ocean.node import Json, plain_url
from feltalgo.site import policy_file
from feltalgo.site.policy import Policy

TRAIN = "/entrypoints/train"
AGGREGATE = "/entrypoints/aggregate"
_IMAGE = re.compile(r"([a-z0-9][\w.:/-]*?)(?::(\w[\w.-]*))?@(sha256:[0-9a-f]{64})", re.ASCII)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checked_did(did: str) -> str:
    if not re.fullmatch("did:op:[0-9a-f]{64}", did):
        raise OceanError(f"{quoted(did)} is not a DID. One is did:op: and 64 lower-case hex digits.")
    return did


def checked_address(address: str) -> str:
    if not is_address(address):  # It is not quoted, since a private key looks much the same.
        raise OceanError("An address must be 0x and 40 hex digits, with a valid checksum. Copy it again.")
    return to_checksum_address(address)


@dataclass(frozen=True)
class Service:
    """An asset as one node offers it."""

    did: str
    id: str
    index: int
    url: str
    chain_id: int
    datatoken: str
    order_expires: bool

    @property
    def reference(self) -> Json:
        return {"documentId": self.did, "serviceId": self.id}


def services(document: Json, kinds: Sequence[str] = ("compute", "access")) -> list[Service]:
    with expecting("The asset's document"):
        return [
            Service(
                checked_did(document["id"]),
                service["id"],
                index,
                plain_url(service["serviceEndpoint"], "The asset's node"),
                int(document["chainId"]),
                to_checksum_address(service["datatokenAddress"]),
                bool(service["timeout"]),
            )
            for index, service in enumerate(document["services"])
            if service["type"] in kinds
        ]


def shuts_out(document: Json, address: str) -> bool:
    """Whether an asset admits a list of wallets, and not this one. Other rules are the node's to judge."""
    rules = (document.get("credentials") or {}).get("allow") or []
    for rule in rules:
        if rule["type"] != "address" or any(
            value.lower() in ("*", address.lower()) for value in rule["values"]
        ):
            return False
    return bool(rules)


@dataclass(frozen=True)
class Algorithm:
    did: str
    nft: str
    container: Json
    services: list[Service]
    policy_text: bytes
    """Also the content of the algorithm's one file."""

    @classmethod
    def read(cls, document: Json, command: str) -> "Algorithm | None":
        """None unless the asset runs this entry command of ours."""
        with expecting("The algorithm's document"):
            metadata = document.get("metadata", {})
            container = metadata.get("algorithm", {}).get("container", {})
            if container.get("entrypoint", "").split(" ")[0] != command:
                return None
            text = metadata.get("additionalInformation", {}).get("policy", "").encode()
            container = {name: container[name] for name in ("entrypoint", "image", "tag", "checksum")}
            algorithm = cls(document["id"], document["nftAddress"], container, services(document), text)
            pinned = container["entrypoint"] == entrypoint(command, text)
            if not (text and pinned and re.fullmatch("sha256:[0-9a-f]{64}", container["checksum"])):
                raise OceanError(
                    f"{algorithm.did} does not pin its image and the policy that it shows. "
                    "Use an algorithm from `feltalgo publish algorithms`."
                )
            algorithm.policy  # noqa: B018 - Parsing it now refuses a bad policy along with its asset.
            return algorithm

    @cached_property
    def policy(self) -> Policy:
        return policy_file.parse(self.policy_text)

    @property
    def image(self) -> str:
        return f"{self.container['image']}@{self.container['checksum']}"

    @property
    def allow_entry(self) -> Json:
        """What an owner's allow-list holds. It pins the command, the policy and the image's digest."""
        section = self.container["entrypoint"] + self.container["checksum"]
        return {
            "did": self.did,
            "filesChecksum": sha256(self.policy_text),
            "containerSectionChecksum": sha256(section.encode()),
        }

    def service_on(self, url: str) -> Service | None:
        return next((service for service in self.services if service.url == url), None)

    def trusted_by(self, rules: Json, service: Service) -> bool:
        """Whether an allow-list has this algorithm. A node checks that only for paid jobs, and we for all."""
        ours = {**self.allow_entry, "serviceId": service.id}
        publishers = [address.lower() for address in rules.get("publisherTrustedAlgorithmPublishers") or []]
        if "*" in publishers or self.nft.lower() in publishers:
            return True
        return any(
            all({"serviceId": "*", **entry}.get(name) in ("*", value) for name, value in ours.items())
            for entry in rules.get("publisherTrustedAlgorithms") or []
        )


def entrypoint(command: str, policy_text: bytes) -> str:
    return f"{TRAIN} --policy-sha256 {sha256(policy_text)}" if command == TRAIN else command


def algorithm_metadata(command: str, image: str, policy_text: bytes) -> Json:
    parts = _IMAGE.fullmatch(image)
    if not parts:
        raise OceanError(
            "--image must be NAME@sha256:DIGEST, with the digest that pushing the image printed."
        )
    container = {
        "entrypoint": entrypoint(command, policy_text),
        "image": parts[1],
        "tag": parts[2] or "latest",  # A node requires a tag, and ignores it beside a digest.
        "checksum": parts[3],
    }
    return {
        "type": "algorithm",
        "algorithm": {"language": "python", "version": "1", "container": container},
        "additionalInformation": {"policy": policy_text.decode()},
    }


def document(
    metadata: Json,
    *,
    chain_id: int,
    nft: str,
    datatoken: str,
    files: dict[str, str],
    trusted: Sequence[Json],
    analysts: Sequence[str],
) -> Json:
    """A compute-only asset, with one service for each node in `files`. An order of it never expires."""
    rules = {
        "allowRawAlgorithm": False,
        "allowNetworkAccess": False,
        "publisherTrustedAlgorithmPublishers": [],
        "publisherTrustedAlgorithms": list(trusted),
    }
    admitted = [{"type": "address", "values": [address.lower() for address in analysts]}]
    return {
        "@context": ["https://w3id.org/did/v1"],
        "id": "did:op:" + sha256(f"{nft}{chain_id}".encode()),
        "version": "4.1.0",
        "chainId": chain_id,
        "nftAddress": nft,
        "metadata": {"created": _now(), "updated": _now(), **metadata},
        "services": [
            {
                "id": str(index),
                "type": "compute",
                "files": ciphertext,
                "datatokenAddress": datatoken,
                "serviceEndpoint": url,
                "timeout": 0,
                "compute": rules,
            }
            for index, (url, ciphertext) in enumerate(files.items())
        ],
        **({"credentials": {"allow": admitted, "deny": []}} if analysts else {}),
    }


def allowing(indexed: Json, entry: Json) -> Json | None:
    """A table's document with one more trusted algorithm, or None if it has that entry already."""
    changed = False
    revised = {
        name: value for name, value in indexed.items() if name not in ("indexedMetadata", "datatokens")
    }
    revised["services"] = list(revised["services"])
    for index, service in enumerate(revised["services"]):
        entries = service.get("compute", {}).get("publisherTrustedAlgorithms") or []
        if service["type"] == "compute" and entry not in entries:
            entries = [*(other for other in entries if other.get("did") != entry["did"]), entry]
            rules = {**service.get("compute", {}), "publisherTrustedAlgorithms": entries}
            revised["services"][index] = {**service, "compute": rules}
            changed = True
    return {**revised, "metadata": {**revised["metadata"], "updated": _now()}} if changed else None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
