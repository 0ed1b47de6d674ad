"""What a request passes before any of its body is read: who sends it, how often, and how much."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBasic
from starlette.types import Message

from feltalgo.service.accounts import Accounts

MAX_JSON_BYTES = 4 << 20
BASIC = HTTPBasic(description="The API key as the user, and its secret as the password.", auto_error=False)


@dataclass(frozen=True)
class Limits:
    file_bytes: int
    requests: int
    """For each client, in each period."""
    failed_sign_ins: int = 20
    """For each address and API key, in each period."""
    period: float = 60
    stall: float = 60
    """The seconds that a body may pause for."""


class _Allowance:
    """Counts that all start again at the end of each period, so they take little memory."""

    def __init__(self, most: int, period: float, what: str) -> None:
        self._most, self._period, self._what = most, period, what
        self._ends = 0.0
        self.used: Counter[Hashable] = Counter()

    def check(self, who: Hashable) -> None:
        if (now := time.monotonic()) >= self._ends:
            self._ends, self.used = now + self._period, Counter()
        if self.used[who] >= self._most:
            wait = math.ceil(self._ends - now)
            raise HTTPException(
                429, f"Too many {self._what}. Try again in {wait} s.", {"Retry-After": str(wait)}
            )


class Gate:
    def __init__(self, accounts: Accounts, limits: Limits) -> None:
        self._accounts, self._limits = accounts, limits
        self._requests = _Allowance(limits.requests, limits.period, "requests")
        self._failures = _Allowance(limits.failed_sign_ins, limits.period, "failed sign-ins")

    async def sign_in(self, request: Request) -> str:
        try:
            given = await BASIC(request)
        except HTTPException:
            given = None
        key, secret = (given.username, given.password) if given else ("", "")
        client, right = await run_in_threadpool(self._accounts.identify, key, secret)
        # Counted by key too, so that a stranger behind the same proxy locks nobody out.
        origin = (request.client and request.client.host, client)
        self._failures.check(origin)
        if client is None or not right:
            self._failures.used[origin] += 1
            raise HTTPException(
                401,
                "The API key or secret is missing, wrong or revoked. Ask the service's operator for yours.",
                {"WWW-Authenticate": 'Basic realm="feltalgo"'},
            )
        self._requests.check(client)
        self._requests.used[client] += 1
        return client

    def limit(self, request: Request, *, is_json: bool) -> Request:
        """The same request, with a body that can neither grow too large nor stall."""
        most, size = MAX_JSON_BYTES if is_json else self._limits.file_bytes, 0
        too_large = HTTPException(
            413, f"The request is over the limit of {most:,} bytes. Send a smaller one."
        )
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large

        async def receive() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(self._limits.stall):
                    message = await request.receive()
            except TimeoutError:
                raise HTTPException(
                    408, "The request stalled. Send it again.", {"Connection": "close"}
                ) from None
            if message["type"] == "http.disconnect":
                raise HTTPException(400, "The request was cut off. Send it again.")
            size += len(message.get("body", b""))
            if size > most:
                raise too_large
            return message

        return Request(request.scope, receive)


class GatedRoute(APIRoute):
    """FastAPI reads a JSON body before it runs a route's dependencies, so the gate cannot be one of them."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def gated(request: Request) -> Response:
            gate: Gate = request.app.state.gate
            request.state.client = await gate.sign_in(request)
            return await handle(gate.limit(request, is_json=self.body_field is not None))

        return gated
