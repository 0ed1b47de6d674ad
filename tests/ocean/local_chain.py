"""A real chain on loopback (anvil), with Ocean's real contracts."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from eth_account import Account
from ocean_lib.web3_internal.contract_utils import get_contract_definition
from web3 import HTTPProvider, Web3

from tests.ocean.tools import ESCROW, anvil

CHAIN_ID = 8996
ONE = 10**18


@contextmanager
def running(folder: Path):
    log = folder / "anvil.log"
    flags = (
        f"--host 127.0.0.1 --port 0 --chain-id {CHAIN_ID} --auto-impersonate --accounts 1 --prune-history 64"
    )
    with log.open("w") as output:
        process = subprocess.Popen([anvil(), *flags.split()], stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not (address := re.search(r"Listening on (127.0.0.1:\d+)\s", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield LocalChain(f"http://{address[1]}", folder)
    finally:
        process.kill()
        process.wait()


class LocalChain:
    def __init__(self, url, folder):
        self.url = url
        self.web3 = Web3(HTTPProvider(url))
        self.web3.middleware_onion.remove("validation")  # it doubles the requests
        self.admin = admin = self.web3.eth.accounts[0]
        self._contracts = {}
        self.token = self._deploy("MockOcean", admin)
        collector = self._deploy("OPFCommunityFeeCollector", admin, admin).address
        router = self._deploy("FactoryRouter", admin, self.token.address, admin, collector, [])
        templates = self._deploy("ERC721Template").address, self._deploy("ERC20Template").address
        factory = self._deploy("ERC721Factory", *templates, router.address)
        dispenser = self._deploy("Dispenser", router.address).address
        exchange = self._deploy("FixedRateExchange", router.address).address
        self.send(factory.functions.addTokenTemplate(self._deploy("ERC20TemplateEnterprise").address))
        self.send(router.functions.addFactory(factory.address))
        self.send(router.functions.addDispenserContract(dispenser))
        self.send(router.functions.addFixedRateContract(exchange))
        self.escrow = self._deploy(json.loads(ESCROW.read_text()), router.address, collector)
        contracts = {"Ocean": self.token.address, "ERC721Factory": factory.address}
        contracts |= {"Dispenser": dispenser, "FixedPrice": exchange, "chainId": CHAIN_ID}
        self.addresses = folder / "address.json"
        self.addresses.write_text(json.dumps({"development": contracts}))

    def wallet(self, tokens=0, gas=True):
        account = Account.create()
        self.fund(account.address, tokens, gas)
        return account

    def fund(self, address, tokens=0, gas=True):
        if gas:
            self.web3.provider.make_request("anvil_setBalance", [address, hex(100 * ONE)])
        if tokens:
            self.send(self.token.functions.transfer(address, int(tokens * ONE)))

    def send(self, call, sender=None):
        transaction = call.transact({"from": sender or self.admin})
        receipt = self.web3.eth.wait_for_transaction_receipt(transaction, poll_latency=0.005)
        assert receipt.status
        return receipt

    def contract(self, name):
        """Without an address: for decoding events, or to be called with one."""
        if name not in self._contracts:
            self._contracts[name] = self.web3.eth.contract(abi=get_contract_definition(name)["abi"])
        return self._contracts[name]

    def events(self, name, event, since=0):
        kind = self.contract(name).events[event]()
        signature = f"{event}({','.join(item['type'] for item in kind.abi['inputs'])})"
        logs = self.web3.eth.get_logs({"fromBlock": since, "topics": [Web3.keccak(text=signature).hex()]})
        return [kind.process_log(log) for log in logs]

    def orders_of(self, wallet):
        events = self.events("ERC20Template", "OrderStarted")
        return [event.address for event in events if event.args.payer == wallet.address]

    def tokens_of(self, wallet):
        return self.token.functions.balanceOf(wallet.address).call() / ONE

    def escrow_of(self, wallet):
        """What is available, and what is locked."""
        funds = self.escrow.functions.getUserFunds(wallet.address, self.token.address).call()
        return tuple(amount / ONE for amount in funds)

    def sent_by(self, wallet):
        return self.web3.eth.get_transaction_count(wallet.address)

    def _deploy(self, definition, *arguments):
        definition = get_contract_definition(definition) if isinstance(definition, str) else definition
        kind = self.web3.eth.contract(abi=definition["abi"], bytecode=definition["bytecode"])
        return kind(self.send(kind.constructor(*arguments)).contractAddress)
