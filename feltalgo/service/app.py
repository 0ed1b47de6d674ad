"""The web application, and the server that runs it."""

import asyncio
import logging
import socket
import sqlite3
import ssl
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from feltalgo.errors import FeltError, quoted
from feltalgo.service import Refusal, messages
from feltalgo.service.accounts import Accounts
from feltalgo.service.gate import Gate, Limits
from feltalgo.service.routes import router
from feltalgo.service.stores import Stores


def create(accounts: Accounts, stores: Stores, limits: Limits) -> FastAPI:
    app = FastAPI(
        title="feltalgo aggregation service",
        version="1",
        # FastAPI's pages for browsers load scripts from other hosts, and its telemetry can send to them.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            [Refusal, RequestValidationError, OSError, sqlite3.OperationalError], _refuse
        ),
    )
    app.state.stores, app.state.gate = stores, Gate(accounts, limits)
    # Few updates are checked or summed at once, to bound memory. A request that waits holds no thread.
    app.state.checking, app.state.summing = asyncio.Semaphore(2), asyncio.Semaphore(1)

    @app.get("/v1/service")
    async def describe_service() -> messages.Service:
        """What anyone may know."""
        return messages.Service(public_key=stores.key.public.hex, max_file_bytes=limits.file_bytes)

    app.include_router(router)
    return app


async def _refuse(request: Request, error: Any) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = quoted(".".join(map(str, first["loc"])))
        unparsed = isinstance(error.body, bytes)  # `curl -d` labels JSON as a form.
        cause = "it needs Content-Type: application/json" if unparsed else first["msg"]
        error = Refusal(422, f"{where} is not valid: {cause}. /openapi.json describes the request.")
    elif not isinstance(error, Refusal):
        logging.getLogger("uvicorn.error").error("The data folder cannot be used: %s", error)
        error = Refusal(507, "The service cannot use its disk. Ask the operator to check the free space.")
    return JSONResponse({"detail": str(error)}, error.status)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError, TypeError) as error:
        raise FeltError(f"The service cannot listen: {error}. Choose another --host or --port.") from None
    # Without this, each answer waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server(app: FastAPI, certificate: str | None = None, key: str | None = None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError):
        raise FeltError(
            "The TLS certificate and key cannot be loaded. Give a matching pair of PEM files."
        ) from None
    return uvicorn.Server(config)
