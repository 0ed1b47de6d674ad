"""From DIDs to where and how a job will run, with every check that costs nothing."""

from dataclasses import dataclass

from feltalgo.errors import FeltError
from feltalgo.ocean import documents
from feltalgo.ocean.documents import AGGREGATE, TRAIN, Algorithm, Service, checked_address, checked_did
from feltalgo.ocean.errors import OceanError, Refused, Unreachable, expecting
from feltalgo.ocean.node import Json, Node
from feltalgo.ocean.session import Session

PAID_SECONDS = 600
MAX_TRUSTED = 50
_ON_OFFER = (0, 5)
"""The states of an asset that is active, or active but unlisted."""


@dataclass(frozen=True)
class Target:
    node: Node
    algorithm: Algorithm
    services: tuple[Service, ...]
    """The algorithm's, and then the table's if there is one."""
    terms: Json
    """The environment, resources and duration, and the payment unless the job is free."""
    payee: str
    """The environment's wallet, which consumes orders and is paid from the escrow."""

    @property
    def paid(self) -> bool:
        return "payment" in self.terms

    def request(self, orders: dict[Service, str | None]) -> Json:
        algorithm, *tables = (
            service.reference | ({"transferTxId": orders[service]} if orders.get(service) else {})
            for service in self.services
        )
        # A node needs the container for a free job. In a paid job, naming it pins the image that we checked.
        algorithm["meta"] = {"container": self.algorithm.container}
        return {**self.terms, "algorithm": algorithm, "datasets": tables}


def _state(document: Json) -> int:
    return document.get("indexedMetadata", {}).get("nft", {}).get("state", 0)


class Finder:
    """Asks each node each question once, since requests are rationed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._settings = session.settings
        self._algorithms: dict[tuple[Node, str], Algorithm | None] = {}
        self._environments: dict[Node, list[Json]] = {}
        self._checked: set[Service] = set()

    def site(self, did: str) -> Target:
        source, document = self._session.resolve(did)
        with expecting("The asset's document"):
            is_table = document.get("metadata", {}).get("type") == "dataset"
            offers = documents.services(document, ["compute"]) if is_table else []
            if not offers or _state(document) not in _ON_OFFER:
                raise OceanError(
                    "It is not a table on offer for compute jobs. Check the DID, or ask its owner."
                )
            table = offers[0]
            node = self._session.node(table.url)
            if node is not source:
                document = node.resolve(did) or {}
            if not document:
                raise OceanError(f"Its own {node} has not indexed it. Run again later, or ask its owner.")
            if documents.shuts_out(document, address := self._session.wallet.address):
                raise OceanError(f"The wallet {address} is denied access. Ask the owner to admit it.")
            algorithm, service = self._trusted(node, document["services"][table.index].get("compute", {}))
        return self._target(node, algorithm, (service, table))

    def aggregation(self, did: str) -> Target:
        """Where to aggregate: only on a node that the key's holder has named, since its operator sees the key."""
        algorithm = Algorithm.read(self._session.resolve(did)[1], AGGREGATE)
        if algorithm is None:
            raise OceanError(f"{did} is not the aggregation algorithm. Check --aggregation-algorithm.")
        for node in self._session.named_nodes:
            if service := algorithm.service_on(node.url):
                if not node.confidential:
                    raise OceanError(
                        f"The key would travel to {node} unencrypted. "
                        "Use the node's https address, or aggregate on this machine."
                    )
                return self._target(node, algorithm, (service,))
        raise OceanError(
            f"{did} was not published for any --node. Name one of its nodes, or publish it again."
        )

    def _trusted(self, node: Node, rules: Json) -> tuple[Algorithm, Service]:
        named = [checked_did(did) for did in self._settings.algorithms]
        listed = [entry["did"] for entry in rules.get("publisherTrustedAlgorithms") or []][-MAX_TRUSTED:]
        usable, faults = [], []
        for did in named or dict.fromkeys(did for did in listed if did != "*"):
            try:
                algorithm = self._algorithm(node, checked_did(did))
            except (Refused, Unreachable):
                raise
            except FeltError as fault:  # Another of the table's algorithms may be sound.
                faults.append(str(fault))
                continue
            if algorithm is None:
                if named:
                    faults.append(f"{did} is not a training algorithm that {node} knows. Check the DID.")
            elif (service := algorithm.service_on(node.url)) is None:
                faults.append(f"{did} was not published for {node}. Publish it again with that --node.")
            elif algorithm.trusted_by(rules, service):
                usable.append((algorithm, service))
        if len(usable) > 1 and not named:
            choices = ", ".join(algorithm.did for algorithm, _ in usable)
            raise OceanError(f"It allows several training algorithms. Choose with --algorithm: {choices}.")
        if usable:
            return usable[0]
        if faults:
            raise OceanError(faults[0])
        raise OceanError(
            f"The algorithm{' ' + ', '.join(named) if named else ''} is not allowed on this table. "
            "Ask its owner to add it with `feltalgo publish allow`, or name another with --algorithm."
        )

    def _algorithm(self, node: Node, did: str) -> Algorithm | None:
        if (node, did) not in self._algorithms:
            self._algorithms[node, did] = Algorithm.read(node.resolve(did) or {}, TRAIN)
        return self._algorithms[node, did]

    def _target(self, node: Node, algorithm: Algorithm, services: tuple[Service, ...]) -> Target:
        if services[0] not in self._checked:
            # A node starts the container even if it could not fetch the policy.
            _, checksum = node.file_info({"did": algorithm.did, "serviceId": services[0].id})
            if checksum != algorithm.allow_entry["filesChecksum"]:
                raise OceanError(
                    f"The {node} does not find the policy of {algorithm.did} at its URL. "
                    "Ask the algorithm's publisher to put the file back, unchanged."
                )
            self._checked.add(services[0])
        if node not in self._environments:
            self._environments[node] = node.environments()
        with expecting(f"The list of environments from {node}"):
            return Target(node, algorithm, services, *self._terms(node, services[-1].chain_id))

    def _terms(self, node: Node, chain_id: int) -> tuple[Json, str]:
        """A free environment that has the resources, or else the cheapest paid one."""
        settings = self._settings
        wanted = {"cpu": settings.cpus, "ram": settings.memory_gb}
        token = settings.token and checked_address(settings.token)
        resources = [{"id": name, "amount": amount} for name, amount in wanted.items()]
        offers = []
        for environment in self._environments[node]:
            terms = {"environment": environment["id"], "resources": resources}
            free, payee = environment.get("free"), checked_address(environment["consumerAddress"])
            if free and not settings.paid and self._suits(free, wanted):
                if settings.max_seconds:
                    terms["maxJobDuration"] = settings.max_seconds
                return terms, payee
            fees = (environment.get("fees") or {}).get(str(chain_id), [])
            fee = next((fee for fee in fees if token in (None, checked_address(fee["feeToken"]))), None)
            if fee and self._suits(environment, wanted):
                longest = min(PAID_SECONDS, environment.get("maxJobDuration") or PAID_SECONDS)
                terms["maxJobDuration"] = settings.max_seconds or longest
                terms["payment"] = {"chainId": chain_id, "token": checked_address(fee["feeToken"])}
                price = sum(item["price"] * wanted.get(item["id"], 0) for item in fee["prices"])
                offers.append((price, (terms, payee)))
        if not offers:
            raise OceanError(
                f"The {node} offers this wallet no {'paid ' if settings.paid else ''}environment that fits. "
                "Ask for less with --cpus, --memory or --max-seconds, check --token, or ask its operator."
            )
        return min(offers, key=lambda offer: offer[0])[1]

    def _suits(self, tier: Json, wanted: dict[str, int]) -> bool:
        most = {resource["id"]: resource.get("max") for resource in tier.get("resources") or []}
        access = tier.get("access") or {}
        # The node ignores its list of addresses while accessLists is null.
        closed = access.get("accessLists") == [] and access.get("addresses")
        return (
            all(amount <= (most.get(name) or amount) for name, amount in wanted.items())
            and (self._settings.max_seconds or 0) <= (tier.get("maxJobDuration") or float("inf"))
            and (not closed or self._session.wallet.address in access["addresses"])
        )
