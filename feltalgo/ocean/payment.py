"""Paying for jobs: the quote, the analyst's consent and cap, orders, and the escrow.

The run folder has a ledger with one entry for each order and each attempt at a job. An entry is written
before its payment, under a name that a resumed run arrives at again, so nothing counts twice. A job counts
at its greatest cost, that of running to its time limit; the node takes only the minutes that it used.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from feltalgo.ocean.documents import Service, checked_address
from feltalgo.ocean.errors import OceanError, expecting
from feltalgo.ocean.node import Json
from feltalgo.ocean.session import Session
from feltalgo.ocean.targets import Target
from feltalgo.rounds.folder import Notes
from feltalgo.rounds.parties import Progress, blaming

Ledger = dict[str, Counter[str]]


@dataclass(frozen=True)
class Quote:
    escrow: str
    token: str
    payee: str
    amount: int
    lock_seconds: int
    fees: dict[Service, Json]
    """The node's signed fee for each service that needs an order."""


class Purse:
    def __init__(self, session: Session, notes: Notes) -> None:
        self._session = session
        self._notes = notes
        self._quotes: dict[tuple[Service, ...], Quote] = {}

    def quote(self, target: Target) -> Quote:
        """A job's price. To give it, the node also checks its allow-list, the wallet's access and the image."""
        if target.services not in self._quotes:
            for service in target.services:
                self._session.chain.require(service.chain_id)
            self._session.chain.settle(self._session.settings.patience)
            request = target.request(self.orders(target))
            request["payment"] = {**request["payment"], "resources": request.pop("resources")}
            answer = target.node.quote(request)
            with expecting(f"The quote from {target.node}"):
                payment = answer["payment"]
                items = zip(target.services, [answer["algorithm"], *answer["datasets"]], strict=True)
                self._quotes[target.services] = Quote(
                    checked_address(payment["escrowAddress"]),
                    target.terms["payment"]["token"],
                    target.payee,
                    _amount(payment["amount"]),
                    _amount(payment["minLockSeconds"]),
                    {service: _fee(item["providerFee"]) for service, item in items if not item["validOrder"]},
                )
        return self._quotes[target.services]

    def orders(self, target: Target) -> dict[Service, str | None]:
        """The wallet's latest order of each service, made in this run or an earlier one."""
        return {service: self._order(service, target.payee) for service in target.services if target.paid}

    def agree(self, jobs: dict[str, Target], progress: Progress) -> Ledger:
        """Have the cost of these jobs and their orders accepted, on top of what the run has spent."""
        chain, settings = self._session.chain, self._session.settings
        plan: Ledger = {}
        for name, target in jobs.items():
            with blaming(name.capitalize()):
                quote = self.quote(target)
            plan[name] = Counter({quote.token: quote.amount})
            for service, fee in quote.fees.items():
                if (entry := self._entry(service, target.payee)) not in plan:
                    plan[entry] = chain.order_cost(service, fee)
        spent = self._ledger()
        total = _sum(_merged(plan, spent))
        words = " and ".join(chain.words(*item) for item in total.items()) or "nothing"
        summary = f"This run costs at most {words}, and gas."
        if settings.max_cost is not None:
            if len(total) > 1:
                raise OceanError(f"{summary} One cap cannot cover two tokens. Run without --max-cost.")
            if any(chain.in_tokens(*item) > Decimal(str(settings.max_cost)) for item in total.items()):
                raise OceanError(
                    f"{summary} That is over the cap of {settings.max_cost}. "
                    "Raise --max-cost, or allow fewer rounds or a shorter --max-seconds."
                )
        agreed = self._notes.get("agreed")
        if agreed is None or not total <= Counter(agreed):
            self._check_funds(total - _sum(spent), [self.quote(target) for target in jobs.values()])
            if settings.max_cost is not None:
                progress(summary)
            elif settings.confirm is None:
                raise OceanError(f"{summary} To spend it, set a cap with --max-cost, or say --yes.")
            elif not settings.confirm(summary):
                raise OceanError("The cost was declined. Run again to be asked again.")
            self._notes.set("agreed", dict(total))
        return plan

    def pay(self, jobs: dict[str, Target], progress: Progress) -> None:
        """Place the orders that these jobs lack, and have their cost in escrow for their nodes to lock."""
        chain = self._session.chain
        for target in jobs.values():
            if any(service.order_expires for service in target.services):
                self._quotes.pop(target.services, None)
        plan = self.agree(jobs, progress)
        self._notes.set("ledger", {name: dict(cost) for name, cost in _merged(plan, self._ledger()).items()})

        quotes = [self.quote(target) for target in jobs.values()]
        orders = {(service, quote.payee): fee for quote in quotes for service, fee in quote.fees.items()}
        for (service, payee), fee in orders.items():
            progress(f"Ordering {service.did}")
            key, limit = _key(service, payee), plan[self._entry(service, payee)]
            self._notes.set(key, {"order": self._order(service, payee), "since": chain.block()})
            self._notes.set(key, {"order": chain.order(service, payee, fee, limit)})
            for quote in self._quotes.values():
                if quote.payee == payee:
                    quote.fees.pop(service, None)

        deposits: Counter[tuple[str, str]] = Counter()
        locks = defaultdict(list)
        for quote in quotes:
            deposits[quote.escrow, quote.token] += quote.amount
            locks[quote.escrow, quote.token, quote.payee].append(quote)
        for (escrow, token), amount in deposits.items():
            chain.deposit(escrow, token, amount)
        for (escrow, token, payee), group in locks.items():
            amount, seconds = sum(q.amount for q in group), max(q.lock_seconds for q in group)
            chain.authorize(escrow, token, payee, amount, seconds, len(group))

    def _check_funds(self, cost: Counter[str], quotes: Sequence[Quote]) -> None:
        chain = self._session.chain
        for token, amount in cost.items():
            escrows = {quote.escrow for quote in quotes if quote.token == token}
            held = chain.balance(token) + sum(chain.in_escrow(escrow, token) for escrow in escrows)
            if held < amount:
                raise OceanError(
                    f"The wallet {chain.address} has too few funds: the run may cost "
                    f"{chain.words(token, amount)}. Send it {chain.words(token, amount - held)}."
                )

    def _order(self, service: Service, payee: str) -> str | None:
        chain, key = self._session.chain, _key(service, payee)
        note = self._notes.get(key)
        if note is None:
            note = {"order": None}
            with suppress(OceanError):  # Some RPC services will not search the whole chain.
                note["order"] = chain.find_order(service, payee, 0)
            self._notes.set(key, note)
        elif "since" in note:  # A killed run may have placed the order.
            order = chain.find_order(service, payee, note["since"])
            if order not in (None, note["order"]):
                note = {"order": order}
                self._notes.set(key, note)
        return note["order"]

    def _entry(self, service: Service, payee: str) -> str:
        return f"{_key(service, payee)} after {self._order(service, payee)}"

    def _ledger(self) -> Ledger:
        return {name: Counter(cost) for name, cost in self._notes.get("ledger", {}).items()}


def _amount(value: str | int) -> int:
    if not 0 <= int(value) < 2**200:
        raise ValueError
    return int(value)


def _fee(fee: Json) -> Json:
    return (
        {name: checked_address(fee[name]) for name in ("providerFeeAddress", "providerFeeToken")}
        | {name: _amount(fee[name]) for name in ("providerFeeAmount", "validUntil", "v")}
        | {name: str(fee[name]) for name in ("providerData", "r", "s")}
    )


def _key(service: Service, payee: str) -> str:
    return f"order of {service.datatoken}/{service.index} for {payee}"


def _merged(plan: Ledger, spent: Ledger) -> Ledger:
    """All entries of both. One that is in both counts once, at the greater of its costs."""
    return {name: plan.get(name, Counter()) | spent.get(name, Counter()) for name in plan | spent}


def _sum(ledger: Ledger) -> Counter[str]:
    return sum(ledger.values(), Counter())
