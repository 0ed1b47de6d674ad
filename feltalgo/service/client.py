"""The service as the aggregator of a run. Each request can be repeated, so a run that was killed just asks again."""

import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from feltalgo import files
from feltalgo.errors import FeltError
from feltalgo.protocol import archive
from feltalgo.protocol.public_key import PublicKey
from feltalgo.rounds.folder import Round
from feltalgo.rounds.parties import Progress
from feltalgo.service import KEY_VARIABLE, SECRET_VARIABLE, Refusal, is_loopback, require

require("httpx")
import httpx  # noqa: E402

PAUSES = (0.5, 1, 2, 4, 8)
"""The seconds between tries, once a run is under way and the service does not answer."""
MOST_WAITS = 10
PAGE = 1000
T = TypeVar("T")


def _json(response: httpx.Response) -> Any:
    return json.loads(response.read())


class ServiceAggregator:
    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            raise FeltError(
                "The service's URL is not valid. Give the one that `feltalgo serve` prints."
            ) from None
        if self._url.userinfo:
            raise FeltError(
                f"The service's URL holds credentials. Put them in {KEY_VARIABLE} and {SECRET_VARIABLE}."
            )
        if self._url.scheme != "https" and not is_loopback(self._url.host):
            raise FeltError(
                "Plain http to another machine would show your API secret. Use the service's https URL."
            )
        self._credentials = (
            os.environ.get(KEY_VARIABLE, "").strip(),
            os.environ.get(SECRET_VARIABLE, "").strip(),
        )
        if not all(self._credentials):
            raise FeltError(
                f"The service needs your API key and secret. Set {KEY_VARIABLE} and {SECRET_VARIABLE} to what "
                "`feltalgo serve --issue` printed."
            )
        with _Session(self._url, self._credentials, lambda line: None, pauses=()) as session:
            self.public_key, self._max_bytes = session.ask("GET", "service", _description)
            session.ask("GET", "stores?limit=1", _json)  # A wrong secret shows before any site is paid.

    def aggregate(self, updates: Sequence[Path], round: Round, progress: Progress) -> None:
        if (name := round.run.notes.get("service_store")) is None:
            name = f"run-{secrets.token_hex(8)}"
            round.run.notes.set("service_store", name)
            progress(f"The service keeps this run's files in your store {name}.")
        store = f"stores/{name}"
        with _Session(self._url, self._credentials, progress, PAUSES) as session:
            session.ask("PUT", store, _json)
            ids = _uploaded(session, store, round.number)
            at = f"{store}/rounds/{round.number}"
            sites = dict(enumerate(round.run.notes.get("identity")["sites"]))
            names = {round.update(site): site_name for site, site_name in sites.items()}
            sent = [(self._send(session, at, path, names[path], ids), names[path]) for path in updates]
            if len(named := dict(sent)) < len(sent):
                raise FeltError(
                    f"Two updates in {updates[0].parent} are the same file. Remove one, and run again."
                )
            try:
                model = session.ask(
                    "POST", f"{at}/aggregate", _json, json={"updates": list(named)}, timeout=3600
                )
            except Refusal as error:
                # The service knows the updates by their ids, and the analyst by their sites.
                message = re.sub("[0-9a-f]{32}", lambda id: named.get(id[0], id[0]), str(error))
                raise FeltError(message) from None
            session.ask(
                "GET", f"{store}/models/{model['id']}/file", lambda got: _save(got, model, round.model)
            )

    def _send(self, session: "_Session", at: str, path: Path, name: str, ids: dict[str, str]) -> str:
        """The update's id at the service. The site's name, and the rest of Ocean's archive, stay here."""
        with archive.result(path) as file:
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()  # type: ignore[call-overload]
        if size > self._max_bytes:
            raise FeltError(
                f"The update of {name} is over the service's {self._max_bytes:,} bytes. Use fewer weights."
            )
        headers = {"Content-Length": str(size), "Feltalgo-Metadata": json.dumps({"site": path.name})}
        if sha256 in ids:
            return ids[sha256]
        try:
            return session.ask("POST", f"{at}/updates", _json, content=_Body(path), headers=headers)["id"]
        except Refusal as error:  # Any other error is the service's, and no fault of this site.
            raise FeltError(f"{name}: {error}") from None


def _uploaded(session: "_Session", store: str, round_number: int) -> dict[str, str]:
    """The ids of the updates that the service has for a round, by their SHA-256."""
    ids: dict[str, str] = {}
    for offset in count(0, PAGE):
        query = f"round={round_number}&kind=update&offset={offset}&limit={PAGE}"
        page = session.ask("GET", f"{store}/models?{query}", _json)
        ids |= {model["sha256"]: model["id"] for model in page}
        if len(page) < PAGE:
            break
    return ids


class _Body:
    """An update that can be sent more than once."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[bytes]:
        with archive.result(self._path) as file:
            while piece := file.read(1 << 20):
                yield piece


def _description(response: httpx.Response) -> tuple[PublicKey, int]:
    values = _json(response)
    return PublicKey.parse(values["public_key"], "The service's key"), int(values["max_file_bytes"])


def _save(response: httpx.Response, model: dict[str, Any], path: Path) -> None:
    found = hashlib.sha256()
    with files.writing(path) as file:
        for piece in response.iter_bytes():
            found.update(piece)
            file.write(piece)
            if file.tell() > model["size"]:
                break
        if found.hexdigest() != model["sha256"]:
            raise FeltError(
                f"The service's global model {model['id']} is damaged. Delete it there, and run again."
            )


class _Session(httpx.Client):
    def __init__(
        self, url: httpx.URL, auth: tuple[str, str], progress: Progress, pauses: Sequence[float]
    ) -> None:
        # Over plain http, a proxy named in the environment would see the secret.
        super().__init__(base_url=url, auth=auth, timeout=120, trust_env=url.scheme == "https")
        self._progress, self._pauses = progress, pauses

    def ask(self, method: str, path: str, read: Callable[[httpx.Response], T], **options: Any) -> T:
        pauses, waits = list(self._pauses), MOST_WAITS
        while True:
            try:
                with self.stream(method, f"v1/{path}", **options) as response:
                    if response.is_success:
                        return read(response)
                    if response.status_code in (502, 503, 504):  # From a proxy in front of the service.
                        raise httpx.TransportError(f"status {response.status_code}")
                    if response.status_code != 429 or not waits:
                        raise Refusal(response.status_code, _detail(response))
                    waits -= 1
                    told = response.headers.get("Retry-After", "")
                    pause: float = min(int(told), 60) if told.isdecimal() else 10
                    self._progress(f"The service asks for fewer requests. Waiting {pause} s.")
            except httpx.RequestError as error:
                if not pauses:
                    raise FeltError(
                        f"The service at {self.base_url} does not answer ({error}). Check it, and run again."
                    ) from None
                pause = pauses.pop(0)
            except (ValueError, LookupError, TypeError):
                raise FeltError(
                    f"{self.base_url} does not answer as `feltalgo serve` does. Check the URL."
                ) from None
            time.sleep(pause)


def _detail(response: httpx.Response) -> str:
    try:
        detail = "".join(filter(str.isprintable, _json(response)["detail"][:500]))
    except (ValueError, LookupError, TypeError):
        detail = ""
    if detail.endswith("."):  # The service's own refusals are whole sentences, and end with their remedy.
        return detail
    return f"The service answers with status {response.status_code}. Check its URL."
