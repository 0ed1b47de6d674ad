"""The JSON of requests and answers. No answer holds a table's tag, which would link it across clients."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Json

from feltalgo.documents import Document
from feltalgo.errors import FeltError
from feltalgo.protocol.ring import MAX_SITES
from feltalgo.service import Refusal

MAX_METADATA_BYTES = 8 << 10
Kind = Literal["update", "global"]
State = Literal["sent", "aggregated", "fetched"]


def metadata_text(given: bytes | dict[str, Any]) -> str:
    """Metadata as compact JSON, checked so that every later answer can hold it."""
    raw = given if isinstance(given, bytes) else json.dumps(given).encode()
    try:
        values = Document.parse(raw, "The metadata", FeltError).values
        compact = json.dumps(values, ensure_ascii=False, separators=(",", ":")).encode()
    except FeltError as error:
        raise Refusal(422, str(error)) from None
    except UnicodeError:
        raise Refusal(422, "The metadata holds half of a Unicode character. Correct it.") from None
    if len(compact) > MAX_METADATA_BYTES:
        raise Refusal(413, f"The metadata is over {MAX_METADATA_BYTES:,} bytes. Shorten it.")
    return compact.decode()


class StoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    metadata: dict[str, Any] = {}


class AggregateRequest(StoreRequest):
    updates: list[str] | None = Field(
        None, min_length=1, max_length=MAX_SITES, description="Their ids. By default, all of the round's."
    )


class Problem(BaseModel):
    detail: str = Field(description="One line with the cause and the remedy.")


class Service(BaseModel):
    public_key: str = Field(description="The aggregation key for the sites' policies, in hex.")
    max_file_bytes: int


class Store(BaseModel):
    name: str
    metadata: Json[dict[str, Any]]
    created: str = Field(description="In UTC, as ISO 8601.")


class Model(BaseModel):
    id: str
    round: int
    kind: Kind
    state: State = Field(
        description="An update is sent, then aggregated. A global model is aggregated, then fetched."
    )
    size: int
    sha256: str
    metadata: Json[dict[str, Any]]
    created: str = Field(description="In UTC, as ISO 8601.")


class Deleted(BaseModel):
    models: int = Field(description="How many were deleted.")
