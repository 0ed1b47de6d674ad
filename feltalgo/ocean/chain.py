"""Work on the chain, through ocean-lib's contracts: assets, orders and the escrow.

Each step that spends reads the chain first and does only what is missing, so it can be repeated.
"""

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from eth_account.signers.local import LocalAccount
from ocean_lib.models.data_nft import DataNFT, DataNFTArguments
from ocean_lib.models.data_nft_factory import DataNFTFactoryContract
from ocean_lib.models.datatoken_base import DatatokenArguments, DatatokenBase
from ocean_lib.models.dispenser import DispenserArguments, DispenserStatus
from ocean_lib.models.fixed_rate_exchange import ExchangeArguments
from ocean_lib.web3_internal.constants import ZERO_ADDRESS
from ocean_lib.web3_internal.contract_base import function_wrapper
from ocean_lib.web3_internal.contract_utils import load_contract
from web3 import HTTPProvider, Web3
from web3.exceptions import Web3Exception
from web3.logs import DISCARD
from web3.middleware import construct_simple_cache_middleware, geth_poa_middleware

from feltalgo.ocean.documents import Service
from feltalgo.ocean.errors import ChainError, OceanError, printable
from feltalgo.ocean.node import Json

Cost = Counter[str]
"""For each token's address, an amount in its smallest unit."""
ONE = 10**18
PLAIN, ENCRYPTED = b"\x00", b"\x02"


def _function(name: str, inputs: str, output: str = "", fields: int = 0) -> Json:
    numbers = [{"name": "", "type": "uint256"}] * fields
    return {
        "type": "function",
        "name": name,
        "stateMutability": "view" if output else "nonpayable",
        "inputs": [{"name": "", "type": kind} for kind in inputs.split()],
        "outputs": [{"name": "", "type": output, "components": numbers}] if output else [],
    }


# ocean-lib predates the escrow contract, so these are the functions of it that we call.
_ESCROW = [
    _function("deposit", "address uint256"),
    _function("authorize", "address address uint256 uint256 uint256"),
    _function("getUserFunds", "address address", "tuple", 2),
    _function("getAuthorizations", "address address address", "tuple[]", 6),
]


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError:  # Its text is not quoted, since it has the URL and so any API key.
        raise ChainError("The chain is unreachable. Check --rpc, or run again later.") from None
    except (ValueError, Web3Exception) as error:
        if "insufficient funds" in str(error).lower() or "exceeds allowance" in str(error):
            raise ChainError("The wallet has too few funds for gas. Send it the chain's own coin.") from None
        raise ChainError(
            f"The chain refused ({printable(str(error))}). Check --rpc and the wallet."
        ) from None


class Chain:
    @_reporting()
    def __init__(self, rpc: str, wallet: LocalAccount) -> None:
        self._web3 = Web3(HTTPProvider(rpc, request_kwargs={"timeout": 60}))
        self._web3.middleware_onion.inject(geth_poa_middleware, layer=0)  # Polygon's blocks need it.
        # Without a cache, web3 asks for the chain's id before every call.
        self._web3.middleware_onion.inject(construct_simple_cache_middleware(), layer=0)
        self.id = self._web3.eth.chain_id
        self.address = wallet.address
        self._sender = {"from": wallet}
        self._config: Json = {"web3_instance": self._web3, "CHAIN_ID": self.id}
        self._contracts: dict[str, Any] = {}
        self._datatokens: dict[str, Any] = {}

    def require(self, chain_id: int) -> None:
        if chain_id != self.id:
            raise OceanError(f"The asset is on chain {chain_id}, and --rpc is chain {self.id}. Change --rpc.")

    @_reporting()
    def block(self) -> int:
        return self._web3.eth.block_number

    @_reporting()
    def settle(self, patience: float) -> None:
        """Wait for what a killed run may have sent, so that the chain shows all that it has paid."""
        deadline = time.monotonic() + patience
        count = self._web3.eth.get_transaction_count
        while count(self.address, "pending") > count(self.address, "latest"):
            if time.monotonic() > deadline:
                raise ChainError("The wallet has a transaction pending. Run again when it has been mined.")
            time.sleep(1)

    @_reporting()
    def balance(self, token: str) -> int:
        return self._token(token).functions.balanceOf(self.address).call()

    @_reporting()
    def in_tokens(self, token: str, amount: int) -> Decimal:
        return Decimal(f"{amount}e-{self._token(token).functions.decimals().call()}")

    @_reporting()
    def words(self, token: str, amount: int) -> str:
        symbol = printable(self._token(token).functions.symbol().call(), 20)
        return f"{self.in_tokens(token, amount).normalize():f} {symbol} (token {token})"

    @_reporting()
    def create_asset(
        self, name: str, addresses: Path | None, price: Decimal | None, token: str | None
    ) -> Any:
        """The addresses of a new data NFT and its datatoken, which is given away or sold at a price."""
        source = addresses or files("addresses") / "address.json"
        with _contracts_in(source, self.id):
            networks = json.loads(source.read_bytes())
            network = next(name for name in networks if networks[name].get("chainId") == self.id)
            config = {**self._config, "ADDRESS_FILE": str(source), "NETWORK_NAME": network}
            factory = DataNFTFactoryContract(config, networks[network]["ERC721Factory"])
            seller = "FixedPrice" if price else "Dispenser"
            if seller not in networks[network]:
                raise KeyError(seller)
            token = (token or networks[network]["Ocean"]) if price else None
        # A node refuses ocean-lib's default URI.
        uri = "data:application/json," + quote(json.dumps({"name": name}))
        names = DataNFTArguments(name, "FELT-NFT", uri=uri), DatatokenArguments(name, "FELT")
        if price:
            terms = ExchangeArguments(int(price * ONE), token, dt_decimals=18)
            made = factory.create_with_erc20_and_fixed_rate(*names, terms, self._sender)
        else:
            made = factory.create_with_erc20_and_dispenser(*names, DispenserArguments(), self._sender)
        return made[0].address, made[1].address

    @_reporting()
    def set_document(self, nft: str, url: str, content: bytes, digest: str, *, encrypted: bool) -> str:
        contract = DataNFT(self._config, nft)
        may_update_metadata = contract.getPermissions(self.address)[2]
        if not may_update_metadata:
            raise OceanError(f"The wallet {self.address} may not change this asset. Use its owner's wallet.")
        state, flags = contract.getMetaData()[2], ENCRYPTED if encrypted else PLAIN
        return _mined(contract.setMetaData(state, url, "", flags, content, "0x" + digest, [], self._sender))

    @_reporting()
    def was_encrypted(self, nft: str, transaction: str) -> bool:
        receipt = self._web3.eth.get_transaction_receipt(transaction)  # type: ignore[arg-type]
        events = load_contract(self._web3, "ERC721Template", nft).events
        found = (
            event
            for kind in (events.MetadataCreated, events.MetadataUpdated)
            for event in kind().process_receipt(receipt, errors=DISCARD)
        )
        return any(event.args.flags[0] & ENCRYPTED[0] for event in found if event.args.flags)

    @_reporting()
    def find_order(self, service: Service, consumer: str, since: int) -> str | None:
        """This wallet's last order of a service, from a block on."""
        events = self._token(service.datatoken).events.OrderStarted
        orders = [
            event.transactionHash.hex()
            for event in events.get_logs(argument_filters={"consumer": consumer}, fromBlock=since)
            if event.args.payer == self.address and event.args.serviceIndex == service.index
        ]
        return orders[-1] if orders else None

    @_reporting()
    def order_cost(self, service: Service, fee: Json) -> Cost:
        return self._fees(service, fee) + self._offer(service)[1]

    @_reporting()
    def order(self, service: Service, consumer: str, fee: Json, limit: Cost) -> str:
        datatoken = self._datatoken(service)
        seller, price = self._offer(service)
        fees = self._fees(service, fee)
        if not fees + price <= limit:
            raise OceanError(f"The price of {service.did} has just risen. Run again to see the new one.")
        terms = {"consumer": consumer, "service_index": service.index, "provider_fees": fee}
        # Ocean's second template, which markets use, sells and orders in one step.
        one_step = seller is not None and datatoken.getId() == 2
        for token, amount in (fees + price if one_step else fees).items():
            self._approve(token, datatoken.address, amount)
        if one_step and price:
            terms |= {"exchange": seller, "max_base_token_amount": price.total()}
            buy = datatoken.buy_DT_and_order.__wrapped__  # Its type-checking wrapper fails on Python 3.11.
            return _mined(buy(datatoken, **terms, tx_dict=self._sender))
        if one_step:
            return _mined(datatoken.dispense_and_order(**terms, tx_dict=self._sender))
        if price:
            self._approve(seller.details.base_token, seller.address, price.total())
            _mined(seller.buy_DT(ONE, self._sender, max_basetoken_amt=price.total()))
        elif seller is not None:
            _mined(seller.dispense(datatoken.address, ONE, self.address, self._sender))
        return _mined(datatoken.start_order(**terms, tx_dict=self._sender))

    @_reporting()
    def in_escrow(self, escrow: str, token: str) -> int:
        return self._escrow(escrow).functions.getUserFunds(self.address, token).call()[0]

    @_reporting()
    def deposit(self, escrow: str, token: str, needed: int) -> None:
        missing = needed - self.in_escrow(escrow, token)
        if missing > 0:
            self._approve(token, escrow, missing)
            self._send(self._escrow(escrow), "deposit", token, missing)

    @_reporting()
    def authorize(self, escrow: str, token: str, payee: str, amount: int, seconds: int, jobs: int) -> None:
        """Let a node lock `amount` more, for that many jobs."""
        contract = self._escrow(escrow)
        found = contract.functions.getAuthorizations(token, self.address, payee).call()
        _, most, locked, longest, most_locks, locks = found[0] if found else [0] * 6
        present = (most, longest, most_locks)
        wanted = tuple(map(max, present, (locked + amount, seconds, locks + jobs)))
        if wanted != present:
            self._send(contract, "authorize", token, payee, *wanted)

    def _offer(self, service: Service) -> tuple[Any, Cost]:
        """The seller of the datatoken that an order burns, and its price. There is none if the wallet holds one."""
        datatoken = self._datatoken(service)
        if datatoken.balanceOf(self.address) >= ONE:
            return None, Cost()
        for dispenser in datatoken.get_dispensers():
            status = DispenserStatus(dispenser.status(datatoken.address))
            if status.active and status.allowed_swapper in (ZERO_ADDRESS, self.address, datatoken.address):
                return dispenser, Cost()
        if exchanges := datatoken.get_exchanges():
            exchange = exchanges[0]
            return exchange, Cost({exchange.details.base_token: exchange.BT_needed(ONE, 0)})
        raise OceanError(
            f"{service.did} is not for sale. Ask its owner for one datatoken {datatoken.address}."
        )

    def _fees(self, service: Service, fee: Json) -> Cost:
        _, token, amount = self._datatoken(service).getPublishingMarketFee()
        node_token = Web3.to_checksum_address(fee["providerFeeToken"])
        return Cost({token: amount}) + Cost({node_token: int(fee["providerFeeAmount"])})

    def _approve(self, token: str, spender: str, amount: int) -> None:
        if (balance := self.balance(token)) < amount:
            raise OceanError(f"The wallet has too few funds. Send it {self.words(token, amount - balance)}.")
        if self._token(token).functions.allowance(self.address, spender).call() < amount:
            self._send(self._token(token), "approve", spender, amount)

    def _send(self, contract: Any, name: str, *arguments: Any) -> None:
        _mined(function_wrapper(contract, self._web3, contract.functions, name)(*arguments, self._sender))

    def _escrow(self, address: Any) -> Any:
        return self._web3.eth.contract(address, abi=_ESCROW)

    def _token(self, address: str) -> Any:
        if address not in self._contracts:
            self._contracts[address] = load_contract(self._web3, "ERC20Template", address)
        return self._contracts[address]

    def _datatoken(self, service: Service) -> Any:
        if service.datatoken not in self._datatokens:
            self._datatokens[service.datatoken] = DatatokenBase.get_typed(self._config, service.datatoken)
        return self._datatokens[service.datatoken]


@contextmanager
def _contracts_in(source: object, chain_id: int) -> Iterator[None]:
    try:
        yield
    except (OSError, LookupError, TypeError, ValueError, AttributeError, StopIteration):
        raise OceanError(
            f"{source} does not list Ocean's contracts on chain {chain_id}. "
            "Name Ocean's address.json for that chain with --addresses."
        ) from None


def _mined(receipt: Any) -> str:
    if not receipt.status:
        raise OceanError(
            f"Transaction {receipt.transactionHash.hex()} failed. Check the wallet, and run again."
        )
    return receipt.transactionHash.hex()
