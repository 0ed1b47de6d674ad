"""The wallet and the connections that all users of one `OceanSettings` share."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from eth_account.signers.local import LocalAccount

from feltalgo.ocean import wallet
from feltalgo.ocean.documents import checked_did
from feltalgo.ocean.errors import ChainError, OceanError, Refused, Unreachable
from feltalgo.ocean.node import Json, Node, plain_url
from feltalgo.ocean.settings import OceanSettings

if TYPE_CHECKING:
    from feltalgo.ocean.chain import Chain


class Session:
    def __init__(self, settings: OceanSettings) -> None:
        if not settings.nodes:
            raise OceanError("Ocean needs a node. Name one with --node URL.")
        self.settings = settings
        self._nodes: dict[str, Node] = {}
        self.named_nodes = list(dict.fromkeys(self.node(url) for url in settings.nodes))

    @cached_property
    def wallet(self) -> LocalAccount:
        return wallet.load(self.settings.keystore)

    @cached_property
    def chain(self) -> "Chain":
        from feltalgo.ocean.chain import Chain  # The import takes seconds, and free jobs do without it.

        if not self.settings.rpc:
            raise ChainError("Paying and publishing need the chain. Give its JSON-RPC URL with --rpc.")
        return Chain(self.settings.rpc, self.wallet)

    def node(self, url: str) -> Node:
        url = plain_url(url, "A node's address")
        if url not in self._nodes:
            self._nodes[url] = Node(url, lambda: self.wallet, self.settings)
        return self._nodes[url]

    def resolve(self, did: str) -> tuple[Node, Json]:
        """An asset's document, from the first of the named nodes that has it."""
        trouble = None
        for node in self.named_nodes:
            try:
                if document := node.resolve(checked_did(did)):
                    return node, document
            except (Refused, Unreachable) as error:
                trouble = error
        raise trouble or OceanError(
            f"{did} is unknown to {', '.join(map(str, self.named_nodes))}. "
            "Check the DID, or add the node that it was published on with --node."
        )


@lru_cache(maxsize=1)
def session_of(settings: OceanSettings) -> Session:
    """One session for a run's sites and aggregator, so that they share a password, rate limits and nonces."""
    return Session(settings)
