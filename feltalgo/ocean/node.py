"""A client for Ocean Node's HTTP routes: signing, the rate limit, and refusals put in our own words."""

import ipaddress
import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx
from eth_account.messages import encode_defunct
from eth_account.signers.local import LocalAccount
from eth_utils import keccak

from feltalgo.ocean.errors import Busy, OceanError, Refused, Unreachable, expecting, printable
from feltalgo.ocean.settings import OceanSettings

Json = dict[str, Any]
MAX_REQUEST = 102_400
MAX_ANSWER = 64 << 20
TIMEOUT = httpx.Timeout(120, connect=10)
SERVICES = "/api/services"
BUCKETS = f"{SERVICES}/persistentStorage/buckets"
NO_BUCKETS = "Name a web folder for the files with --upload-url, or ask the operator to turn buckets on."

# The node answers many of a client's mistakes with status 500, so refusals are told apart by their words.
_BUSY = re.compile("Too many running|Not enough available|Too many active connections|Rate limit")
_REMEDIES = {
    "not allowed to run": "Ask the owner to add the algorithm with `feltalgo publish allow`.",
    "was denied|Access denied": "Ask the owner or the operator to admit your wallet's address.",
    "enough funds|escrow auths": "Check the wallet's funds and the node's price, then run again.",
    "Not enough .* resources": "Ask for less with --cpus and --memory.",
    "algorithm checksums": "Check that the algorithm was published for this node, and its policy URL works.",
    "Persistent storage is not": NO_BUCKETS,
    "not authorized to get results": "Use the wallet that started the job.",
}


def plain_url(url: str, what: str) -> str:
    """One spelling for a URL that will be public, and so may carry no password or token."""
    try:
        parts = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo or parts.query:
        raise OceanError(f"{what} must be an http or https URL with no password or query.")
    return str(parts.copy_with(fragment=None)).rstrip("/")


def compact(value: Any) -> bytes:
    """JSON as JavaScript writes it, which is what the node hashes."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def signature(wallet: LocalAccount, nonce: int, command: str) -> str:
    # The digest is signed as text. As bytes, the node refuses each one that begins with a zero.
    digest = keccak(text=f"{wallet.address}{nonce}{command}")
    return "0x" + bytes(wallet.sign_message(encode_defunct(text="0x" + digest.hex())).signature).hex()


class Node:
    def __init__(self, url: str, wallet: Callable[[], LocalAccount], settings: OceanSettings) -> None:
        self.url = url
        self._wallet = wallet
        self._patience = settings.patience
        self._recent: deque[float] = deque(maxlen=settings.requests_per_minute)
        self._nonce = 0
        local = url.startswith("http:") and _is_loopback(httpx.URL(url).host)
        self.confidential = local or url.startswith("https:")
        """Whether no one else can read a request on its way. For that, a local node is never reached by proxy."""
        self._http = httpx.Client(
            base_url=url, timeout=TIMEOUT, headers={"Connection": "close"}, trust_env=not local
        )

    def __str__(self) -> str:
        return f"node {self.url}"

    @cached_property
    def description(self) -> Json:
        return self._json(dict, "POST", "/directCommand", body={"command": "status"})

    def environments(self) -> list[Json]:
        return self._json(list, "GET", f"{SERVICES}/computeEnvironments")

    def resolve(self, did: str) -> Json | None:
        return self._find(f"/api/aquarius/assets/ddo/{did}", {})

    def index_state(self, did: str) -> Json | None:
        return self._find("/api/aquarius/state/ddo", {"did": did})

    def validate(self, document: Json) -> None:
        self._json(dict, "POST", "/api/aquarius/assets/ddo/validate", body={"ddo": document})

    def file_info(self, file: Json) -> tuple[int, str]:
        """The size and SHA-256 of a file as the node fetches it. The size is 0 if it cannot."""
        answer = self._json(list, "POST", f"{SERVICES}/fileInfo", body=file)
        with expecting(f"The file's description from {self}"):
            return int(answer[0]["contentLength"]), answer[0]["checksum"]

    def quote(self, request: Json) -> Json:
        body = {**request, "consumerAddress": self._wallet().address}
        return self._json(dict, "POST", f"{SERVICES}/initializeCompute", body=body)

    def start(self, request: Json) -> str:
        """Start a job, and return its id in the long form, which is the one that fetches results."""
        paid = "payment" in request
        route, command = ("compute", "startCompute") if paid else ("freeCompute", "freeStartCompute")
        secrets = request["algorithm"].get("envs", {}).values()
        answer = self._json(list, "POST", f"{SERVICES}/{route}", body=request, sign=command, secrets=secrets)
        with expecting(f"The answer of {self}"):
            return str(answer[0]["jobId"])

    def jobs(self) -> dict[str, Json]:
        """All of the wallet's jobs by their long ids, for one request however many they are."""
        query = {"consumerAddress": self._wallet().address}
        answer = self._json(list, "GET", f"{SERVICES}/compute", query=query)
        with expecting(f"The list of jobs from {self}"):
            return {f"{job['environment'].split('-')[0]}-{job['jobId']}": job for job in answer}

    def next_nonce(self) -> int:
        """No later request is signed with a smaller nonce than this."""
        self._nonce = max(self._nonce, int(time.time() * 1000))
        return self._nonce + 1

    def last_nonce(self) -> int:
        """The greatest nonce that the node has accepted from this wallet."""
        answer = self._json(dict, "GET", f"{SERVICES}/nonce", query={"userAddress": self._wallet().address})
        with expecting(f"The nonce from {self}"):
            return int(answer["nonce"])

    def fetch(self, job_id: str, index: int, file: BinaryIO, limit: int) -> None:
        """Copy one of a job's results, up to `limit` bytes of it, to a file."""
        query = {"jobId": job_id, "index": index}
        with self._request("GET", f"{SERVICES}/computeResult", query=query, sign="getComputeResult") as body:
            file.writelines(_chunks(body, limit))

    def create_bucket(self) -> str:
        answer = self._json(
            dict, "POST", BUCKETS, body={"accessLists": []}, sign="persistentStorageCreateBucket"
        )
        with expecting(f"The new bucket of {self}"):
            return str(answer["bucketId"])

    def upload(self, bucket: str, name: str, path: Path) -> None:
        route = f"{BUCKETS}/{quote(bucket, safe='')}/files/{name}"
        answer = self._json(dict, "POST", route, upload=path, sign="persistentStorageUploadFile")
        if answer.get("size") != path.stat().st_size:
            raise OceanError(f"The {self} stored only part of {path}. Ask its operator to check its disk.")

    def delete(self, bucket: str, name: str) -> None:
        route = f"{BUCKETS}/{quote(bucket, safe='')}/files/{name}"
        self._json(dict, "DELETE", route, sign="persistentStorageDeleteFile")

    def _find(self, route: str, query: Json) -> Json | None:
        try:
            return self._json(dict, "GET", route, query=query)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def _json(self, kind: type, method: str, route: str, **request: Any) -> Any:
        with self._request(method, route, **request) as response:
            content = b"".join(_chunks(response, MAX_ANSWER))
        with expecting(f"The answer of {self}"):
            answer = json.loads(content)
            if not isinstance(answer, kind):
                raise TypeError
            return answer

    @contextmanager
    def _request(
        self, method: str, route: str, *, secrets: Iterable[str] = (), **request: Any
    ) -> Iterator[httpx.Response]:
        """Send a request. It is sent again only after an answer which shows that it had no effect."""
        deadline = time.monotonic() + self._patience
        nonce_checked = False
        try:
            while True:
                with closing(self._send(method, route, **request)) as response:
                    if response.is_success:
                        yield response
                        return
                    status = response.status_code
                    reason = b"".join(_chunks(response, 2 * MAX_REQUEST)).decode(errors="replace")
                if status == 429 and time.monotonic() < deadline:
                    wait = re.search(r"in (\d{1,3}) seconds", reason)
                    time.sleep(max(1, int(wait[1])) if wait else 60)
                elif status == 401 and "not a valid nonce" in reason and not nonce_checked:
                    self._nonce, nonce_checked = max(self._nonce, self.last_nonce()), True
                else:
                    raise self._refusal(status, reason, secrets)
        except httpx.HTTPError as error:
            raise self._silence(type(error).__name__) from None

    def _send(
        self,
        method: str,
        route: str,
        *,
        query: Json | None = None,
        body: Json | None = None,
        upload: Path | None = None,
        sign: str | None = None,
    ) -> httpx.Response:
        if len(self._recent) == self._recent.maxlen:
            time.sleep(max(0, self._recent[0] + 60.1 - time.monotonic()))
        if sign:
            wallet = self._wallet()
            self._nonce = self.next_nonce()
            proof = {
                "consumerAddress": wallet.address,
                "nonce": str(self._nonce),
                "signature": signature(wallet, self._nonce, sign),
            }
            if body is None:
                query = (query or {}) | proof
            else:
                body = body | proof
        # With a JSON content type, the node would store an empty file and answer 200.
        headers = {"Content-Type": "application/octet-stream" if upload else "application/json"}
        content = None if body is None else compact(body)
        if upload:
            content = upload.read_bytes()
        request = self._http.build_request(method, route, params=query, content=content, headers=headers)
        try:
            return self._http.send(request, stream=True)
        finally:
            self._recent.append(time.monotonic())

    def _refusal(self, status: int, reason: str, secrets: Iterable[str]) -> OceanError:
        if status > 500:  # It comes from a proxy, which cannot tell whether the node acted.
            return self._silence(f"status {status}")
        for secret in secrets:  # Some refusals repeat the request, with its environment.
            reason = reason.replace(secret, "...")
        reason = printable(reason).strip('". ')
        if status == 429 or _BUSY.search(reason):
            message = f"The {self} is busy ({reason}). Run again later, or wait longer with --patience."
            return Busy(message, status, reason)
        remedies = (remedy for words, remedy in _REMEDIES.items() if re.search(words, reason))
        remedy = next(remedies, "Check the address, or ask the node's operator.")
        return Refused(f"The {self} refused ({status}: {reason}). {remedy}", status, reason)

    def _silence(self, cause: str) -> Unreachable:
        return Unreachable(f"The {self} is unreachable ({cause}). Check its address, or run again later.")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _chunks(response: httpx.Response, limit: int) -> Iterator[bytes]:
    for chunk in response.iter_bytes():
        yield chunk[:limit]
        limit -= len(chunk)
        if limit <= 0:
            return
