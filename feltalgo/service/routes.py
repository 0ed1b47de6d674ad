"""The routes that need a client's key and secret."""

import pathlib
import sqlite3
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from feltalgo.service import Refusal
from feltalgo.service import messages as m
from feltalgo.service.accounts import NAME
from feltalgo.service.gate import BASIC, GatedRoute
from feltalgo.service.stores import Filter, Stores

MAX_PAGE = 10_000
MAX_ROUND = 1_000_000
_BINARY = "application/octet-stream"
_BYTES = {_BINARY: {"schema": {"type": "string", "format": "binary"}}}
_PROBLEMS = {
    400: "The body was cut off, or cannot be parsed",
    401: "The API key or secret is missing, wrong or revoked",
    404: "You have no such store, or it has no such model",
    408: "The body stalled",
    409: "The sum could expose a site",
    413: "The body, its metadata or an update's header is too large",
    422: "The request, or an update, is not valid",
    429: "Too many requests or failed sign-ins; Retry-After says how long to wait",
    500: "The aggregation did not finish",
    507: "The service cannot use its disk",
}


def _answers(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": m.Problem, "description": _PROBLEMS[status]} for status in statuses}


def _creates(model: type, *statuses: int) -> dict[str, Any]:
    there = {"model": model, "description": "It was there already"}
    return {
        "status_code": 201,
        "response_model": model,
        "responses": {200: there, **_answers(400, 408, 413, *statuses)},
    }


def _created(response: Response, row: sqlite3.Row, new: bool) -> Any:
    response.status_code = 201 if new else 200
    return dict(row)


async def _stores(request: Request) -> Stores:
    return request.app.state.stores


AllStores = Annotated[Stores, Depends(_stores)]
Name = Annotated[str, Path(pattern=NAME, description="The store's name. Each client has names of its own.")]


def _store(request: Request, stores: AllStores, store: Name) -> sqlite3.Row:
    return stores.find(request.state.client, store)


async def _filter(
    round: Annotated[int | None, Query(ge=0, le=MAX_ROUND)] = None,
    kind: m.Kind | None = None,
    state: m.State | None = None,
) -> Filter:
    return {"round": round, "kind": kind, "state": state}


OwnStore = Annotated[sqlite3.Row, Depends(_store)]
Where = Annotated[Filter, Depends(_filter)]
Round = Annotated[int, Path(ge=0, le=MAX_ROUND)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Query(ge=0, lt=1 << 53, description="How many to skip.")]
router = APIRouter(
    prefix="/v1/stores",
    route_class=GatedRoute,
    dependencies=[Depends(BASIC)],
    responses=_answers(401, 422, 429, 507),
)


@router.get("", response_model=list[m.Store])
def list_stores(request: Request, stores: AllStores, offset: Offset = 0, limit: Limit = MAX_PAGE) -> Any:
    """Your stores, oldest first."""
    return [dict(row) for row in stores.all(request.state.client, offset, limit)]


@router.put("/{store}", **_creates(m.Store))
def put_store(
    request: Request, response: Response, stores: AllStores, store: Name, body: m.StoreRequest | None = None
) -> Any:
    """Create a store, or replace its metadata."""
    return _created(
        response, *stores.put(request.state.client, store, m.metadata_text(body.metadata) if body else None)
    )


@router.get("/{store}", response_model=m.Store, responses=_answers(404))
def get_store(own: OwnStore) -> Any:
    return dict(own)


@router.delete("/{store}", responses=_answers(404))
def delete_store(stores: AllStores, own: OwnStore) -> m.Deleted:
    """Delete a store and its models. The service still remembers which tables it has summed."""
    return m.Deleted(models=stores.delete(own["id"], None))


@router.post(
    "/{store}/rounds/{round}/updates",
    openapi_extra={"requestBody": {"required": True, "content": _BYTES}},
    **_creates(m.Model, 404),
)
async def upload_update(
    request: Request,
    response: Response,
    stores: AllStores,
    own: OwnStore,
    round: Round,
    feltalgo_metadata: Annotated[str, Header(description="A JSON object.")] = "{}",
) -> Any:
    """Upload a site's update. The answer comes once it has been checked and is on the disk."""
    metadata = m.metadata_text(feltalgo_metadata.encode("latin-1"))
    with stores.scratch() as scratch:
        path = pathlib.Path(scratch, "upload")
        with path.open("wb") as file:
            async for piece in request.stream():
                await run_in_threadpool(file.write, piece)
        async with request.app.state.checking:
            return _created(
                response, *await run_in_threadpool(stores.add_update, own["id"], round, path, metadata)
            )


@router.post("/{store}/rounds/{round}/aggregate", **_creates(m.Model, 404, 409, 500))
async def aggregate(
    request: Request,
    response: Response,
    stores: AllStores,
    own: OwnStore,
    round: Round,
    body: m.AggregateRequest | None = None,
) -> Any:
    """Sum a round's updates into a global model. To ask again for the same sum is harmless."""
    body = body or m.AggregateRequest(updates=None)
    metadata = m.metadata_text(body.metadata)
    async with request.app.state.summing:
        return _created(
            response, *await run_in_threadpool(stores.aggregate, own["id"], round, body.updates, metadata)
        )


@router.get("/{store}/models", response_model=list[m.Model], responses=_answers(404))
def list_models(
    stores: AllStores, own: OwnStore, where: Where, offset: Offset = 0, limit: Limit = MAX_PAGE
) -> Any:
    """Updates and global models, oldest first."""
    return [dict(row) for row in stores.models(own["id"], where, offset, limit)]


@router.delete("/{store}/models", responses=_answers(404))
def delete_models(request: Request, stores: AllStores, own: OwnStore, where: Where) -> m.Deleted:
    """Delete the models that match. It takes at least one filter."""
    # A misspelt filter must not widen what is deleted.
    if not request.query_params or not request.query_params.keys() <= where.keys():
        raise Refusal(
            422, "The filter is missing or unknown. Give round, kind or state, or delete the store."
        )
    return m.Deleted(models=stores.delete(own["id"], where))


@router.get("/{store}/models/{id}", response_model=m.Model, responses=_answers(404))
def get_model(stores: AllStores, own: OwnStore, id: str) -> Any:
    return dict(stores.model(own["id"], id))


@router.get(
    "/{store}/models/{id}/file",
    response_class=StreamingResponse,
    responses={200: {"content": _BYTES}, **_answers(404)},
)
def download_model(stores: AllStores, own: OwnStore, id: str) -> StreamingResponse:
    row, file = stores.open(own["id"], id)

    def pieces() -> Iterator[bytes]:
        with file:
            while piece := file.read(1 << 20):
                yield piece
        stores.mark_fetched(id)

    return StreamingResponse(pieces(), headers={"Content-Length": str(row["size"])}, media_type=_BINARY)


@router.delete("/{store}/models/{id}", responses=_answers(404))
def delete_model(stores: AllStores, own: OwnStore, id: str) -> m.Deleted:
    return m.Deleted(models=stores.delete(own["id"], {"id": stores.model(own["id"], id)["id"]}))
