"""Publishing the two algorithms and an owner's table, and adding an algorithm to a table's allow-list.

All that can fail for free is tried before any gas is spent. Documents are public; a file's URL is in
them only as ciphertext for its node, made on this machine.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import ecies
import httpx

from feltalgo.ocean import documents
from feltalgo.ocean.documents import AGGREGATE, TRAIN, Algorithm, algorithm_metadata, checked_address, sha256
from feltalgo.ocean.errors import OceanError, Refused, expecting, printable
from feltalgo.ocean.node import Json, Node, compact
from feltalgo.ocean.session import Session
from feltalgo.ocean.settings import OceanSettings
from feltalgo.rounds.parties import Progress
from feltalgo.site import policy_file

_PLACEHOLDER = "0x" + "0" * 40
MAX_POLICY = 60_000
"""The policy is in the document, which must fit in one request and one transaction."""


@dataclass(frozen=True)
class Draft:
    """An asset before it has addresses."""

    metadata: Json
    url: str = field(repr=False)
    """Whoever has a table's URL has the table."""
    checksum: str | None = None
    trusted: Sequence[Json] = ()
    analysts: Sequence[str] = ()

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        name = url.path.rpartition("/")[2]  # The node delivers the file under this name.
        if url.scheme not in ("http", "https") or name in ("", "algoCustomData.json"):
            raise OceanError(
                "The file's URL must be http or https, and its path must end in the file's name."
            )

    @property
    def file(self) -> Json:
        return {"type": "url", "url": self.url, "method": "GET"}

    def document(self, chain_id: int, nft: str, datatoken: str, files: dict[str, str]) -> Json:
        return documents.document(
            self.metadata,
            chain_id=chain_id,
            nft=nft,
            datatoken=datatoken,
            files=files,
            trusted=self.trusted,
            analysts=[checked_address(address) for address in self.analysts],
        )

    def preview(self, nodes: Sequence[Node], chain_id: int = 0) -> Json:
        """The document, with zeros for what only the chain and the nodes can fill in."""
        return self.document(chain_id, _PLACEHOLDER, _PLACEHOLDER, {node.url: "0x00" for node in nodes})


class Publisher:
    """Each command shows one JSON object: DIDs and the allow-list entry, or a dry run's documents."""

    def __init__(
        self, settings: OceanSettings, progress: Progress, show: Callable[[Json], None], *, dry_run: bool
    ) -> None:
        self._session = Session(settings)
        self._nodes = self._session.named_nodes
        self._progress = progress
        self._show = show
        self._dry_run = dry_run

    def algorithms(
        self, about: Json, image: str, policy: bytes, policy_url: str, closed: bool, addresses: Path | None
    ) -> None:
        parsed = policy_file.parse(policy)
        if closed and not parsed.roster:
            raise OceanError(
                "A closed federation needs a roster, and the policy has none. Write it again with one."
            )
        if parsed.roster and not closed:
            raise OceanError(
                "The policy has a roster, so the federation is closed. Publish it with --closed."
            )
        if len(policy) > MAX_POLICY:
            raise OceanError(f"A published policy has at most {MAX_POLICY} bytes. Shorten its lists.")
        # A paid job needs its algorithm to have a file, so aggregation has the policy as well.
        drafts = {
            role: Draft(
                {**about, "name": f"{about['name']}: {role}"} | algorithm_metadata(command, image, policy),
                policy_url,
                checksum=sha256(policy),
            )
            for role, command in (("training", TRAIN), ("aggregation", AGGREGATE))
            if command == TRAIN or not parsed.single_dataset
        }
        self._publish(drafts, addresses, None)

    def table(
        self,
        about: Json,
        url: str,
        algorithm: str,
        analysts: Sequence[str],
        price: Decimal | None,
        addresses: Path | None,
    ) -> None:
        if len(self._nodes) > 1:
            raise OceanError("A table is published on one node, which can then read it. Give --node once.")
        entry = self._entry(algorithm, [self._nodes[0].url])
        draft = Draft({**about, "type": "dataset"}, url, trusted=[entry], analysts=analysts)
        self._publish({"table": draft}, addresses, price)

    def allow(self, table: str, algorithm: str) -> None:
        source, indexed = self._session.resolve(table)
        with expecting("The table's document"):
            offers = documents.services(indexed, ["compute"])
            if not offers or indexed["metadata"]["type"] != "dataset":
                raise OceanError(f"{table} is not a table for compute jobs. Use `feltalgo publish table`.")
            entry = self._entry(algorithm, [offer.url for offer in offers])
            document = documents.allowing(indexed, entry)
            previous = indexed["indexedMetadata"]["event"]["txid"]
            nft = checked_address(indexed["nftAddress"])
        if self._dry_run:
            self._show({"table": document or indexed})
            return
        if document:
            node, chain = self._session.node(offers[0].url), self._session.chain
            chain.require(offers[0].chain_id)
            _validate(source, document)
            transaction = self._write(node, document, chain.was_encrypted(nft, previous))
            self._await_index([source], table, transaction)
        self._show({"table": table, "allow_list_entry": entry})

    def _entry(self, did: str, node_urls: Sequence[str]) -> Json:
        """The allow-list entry of an algorithm, once its owner has been shown what it pins."""
        algorithm = Algorithm.read(self._session.resolve(did)[1], TRAIN)
        if algorithm is None:
            raise OceanError(
                f"{did} is not a training algorithm. Give the one that `publish algorithms` printed."
            )
        if not any(algorithm.service_on(url) for url in node_urls):
            raise OceanError(
                f"{did} was not published for the table's node. Ask its publisher to add that node."
            )
        kind = "a closed" if algorithm.policy.roster else "an open"
        self._progress(
            f"The algorithm runs {printable(algorithm.image)}, in {kind} federation, with this policy:"
        )
        self._progress(printable(algorithm.policy_text.decode(), MAX_POLICY))
        return algorithm.allow_entry

    def _publish(self, drafts: dict[str, Draft], addresses: Path | None, price: Decimal | None) -> None:
        if self._dry_run:
            self._show({role: draft.preview(self._nodes) for role, draft in drafts.items()})
            return
        chain, token = self._session.chain, self._session.settings.token
        for draft in drafts.values():
            self._check(draft)
        result: Json = {}
        transactions = {}
        for role, draft in drafts.items():
            name = draft.metadata["name"]
            nft, datatoken = chain.create_asset(name, addresses, price, token and checked_address(token))
            listing = compact({"nftAddress": nft, "datatokenAddress": datatoken, "files": [draft.file]})
            files = {node.url: "0x" + _encrypt(node, listing).hex() for node in self._nodes}
            document = draft.document(chain.id, nft, datatoken, files)
            transactions[document["id"]] = self._write(self._nodes[0], document, encrypted=False)
            self._progress(f"Published {printable(name)} as {document['id']}")
            result[role] = document["id"]
            if algorithm := Algorithm.read(document, TRAIN):
                result["allow_list_entry"] = algorithm.allow_entry
        # The gas has been spent, so the DIDs are shown before the wait, which may fail.
        self._show(result)
        for did, transaction in transactions.items():
            self._await_index(self._nodes, did, transaction)

    def _check(self, draft: Draft) -> None:
        chain_id = self._session.chain.id
        for node in self._nodes:
            with expecting(f"The status of {node}"):
                if chain_id not in [int(indexer["chainId"]) for indexer in node.description["indexer"]]:
                    raise OceanError(f"The {node} does not index chain {chain_id}. Check --node and --rpc.")
            size, checksum = node.file_info(draft.file)
            if not size or draft.checksum not in (None, checksum):
                what = "the policy file, byte for byte," if draft.checksum else "a file"
                raise OceanError(
                    f"The {node} does not find {what} at the URL. Put it there, and publish again."
                )
            _validate(node, draft.preview(self._nodes, chain_id))

    def _write(self, node: Node, document: Json, encrypted: bool) -> str:
        content = compact(document)
        if encrypted:
            digest, content = sha256(content), _encrypt(node, content)
        else:
            digest = sha256(b"0x" + content.hex().encode())  # The indexer hashes the hex text.
        chain = self._session.chain
        return chain.set_document(document["nftAddress"], node.url, content, digest, encrypted=encrypted)

    def _await_index(self, nodes: Sequence[Node], did: str, transaction: str) -> None:
        settings = self._session.settings
        deadline = time.monotonic() + settings.patience
        for node in nodes:
            self._progress(f"Waiting for {node} to index {did}")
            while not _indexed(node, did, transaction):
                if time.monotonic() > deadline:
                    raise OceanError(
                        f"{did} is on the chain, but {node} has not indexed it. Wait, or ask its operator."
                    )
                time.sleep(2 * settings.poll_seconds)


def _indexed(node: Node, did: str, transaction: str) -> bool:
    with expecting(f"The index of {node}"):
        if (node.resolve(did) or {}).get("indexedMetadata", {}).get("event", {}).get("txid") == transaction:
            return True
        state = node.index_state(did) or {}
        if state.get("valid") is False and state.get("txId") == transaction:
            raise OceanError(f"The {node} rejects {did} ({printable(state['error'])}). Ask its operator.")
        return False


def _validate(node: Node, document: Json) -> None:
    try:
        node.validate(document)
    except Refused as refusal:
        if refusal.status != 400:
            raise
        raise OceanError(f"The {node} finds the document invalid. Look at it with --dry-run.") from None


def _encrypt(node: Node, content: bytes) -> bytes:
    with expecting(f"The public key of {node}"):
        return ecies.encrypt(node.description["publicKey"], content)
