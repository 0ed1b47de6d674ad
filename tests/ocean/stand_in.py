"""A stand-in for Ocean Node. It reads the real chain, and runs the real entry commands as its jobs.

It shares no code with the client. test_recorded.py holds it to exchanges recorded from the real node.
"""

import hashlib
import io
import json
import math
import os
import re
import subprocess
import sys
import tarfile
import threading
import time
import urllib.error
import urllib.request
import uuid
from decimal import Decimal
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import ecies
from eth_account import Account
from eth_account.messages import encode_defunct
from web3 import Web3

import feltalgo
from tests.ocean.local_chain import CHAIN_ID, ONE
from tests.ocean.web import Server

ENGINE = "0x9ad7552b6570a0eb81b8d0ed251a90ae270b66641f0c0f90980bedf042ce50e9"
ENVIRONMENT = ENGINE + "-0x3b0cfe4046ccb3945f2e5faf827f359317fe3d4d11366989b5b131348a2d1b20"
STARTS = ("/api/services/compute", "/api/services/freeCompute")
FILES = r"/api/services/persistentStorage/buckets/([\w-]+)/files/([\w.-]+)"


class No(Exception):
    """A refusal: a status and a text."""


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def as_javascript(text):
    """JSON as it is after a trip through the node: 100.0 comes out as 100."""

    def number(digits):
        value = float(digits)
        return int(Decimal(repr(value))) if value.is_integer() and abs(value) < 1e21 else value

    return json.loads(text, parse_int=number, parse_float=number)


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        folder = tarfile.TarInfo("outputs/")
        folder.type = tarfile.DIRTYPE
        archive.addfile(folder)
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def get(url):
    try:
        with urllib.request.urlopen(url) as response:
            return response.read()
    except urllib.error.URLError:
        return b""


class StandIn(Server):
    def __init__(self, chain, folder):
        super().__init__()
        self.chain, self.folder, self.wallet = chain, folder, chain.wallet()
        self.documents, self.index_errors = {}, {}
        self._indexed = chain.web3.eth.block_number
        self._lock = threading.RLock()
        self._cores = threading.Semaphore(2)
        self.reset()

    def reset(self):
        """Forget all but the index."""
        self.jobs, self.buckets, self.nonces, self.requests = {}, {}, {}, []
        self.has_buckets = self.has_free = self.indexing = True
        self.expired_up_to = 0  # the last block whose orders have run out, if their service has a timeout
        self.slots, self.price, self.fee = 3, 1, 0
        self.rate_limit, self.clock, self._window = math.inf, time.monotonic, [-math.inf, 0]
        self.outcome = lambda request: None  # or, for a job that is not to be run: exit, oom, log, output
        self.before = self.after = lambda method, path: None  # these may raise Hangup or No
        self.released = threading.Event()  # clear it to keep jobs running
        self.released.set()

    def public(self):
        """All that the real node tells anyone: documents, each job but for its envs, and logs."""
        jobs = [
            [job["status"], job["request"] | {"algorithm": job["request"]["algorithm"] | {"envs": None}}]
            for job in self.jobs.values()
        ]
        logs = [job["results"].get("algorithmLog", b"").decode("latin-1") for job in self.jobs.values()]
        return json.dumps([self.documents, jobs, logs])

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        with self._lock:
            try:
                self._limit()
                self.before(method, url.path)
                is_json = "json" in headers.get("Content-Type", "") and body
                if is_json and len(body) > 102_400:
                    return 413, b"<!DOCTYPE html> PayloadTooLargeError: request entity too large"
                values = dict(parse_qsl(url.query)) | (as_javascript(body) if is_json else {})
                status, result = 200, self._route(method, url.path, values, b"" if is_json else body)
                self.after(method, url.path)
            except No as refusal:
                status, text = refusal.args
                quoted = method == "POST" and url.path in STARTS and status != 429
                result = text if quoted else text.encode()
            self.requests.append((self.clock(), method, url.path, status))
        return status, result if isinstance(result, bytes) else json.dumps(result).encode()

    def _limit(self):
        if self.clock() - self._window[0] > 60:
            self._window = [self.clock(), 0]
        if self._window[1] >= self.rate_limit:
            wait = math.ceil(self._window[0] + 60 - self.clock())
            raise No(429, f"Rate limit exceeded. Try again in {wait} seconds.")
        self._window[1] += 1

    def _route(self, method, path, values, body):
        name = path.removeprefix("/api/services/").removeprefix("/api/aquarius/")
        match method, name:
            case "POST", "/directCommand":
                return {
                    "publicKey": self.wallet._key_obj.public_key.to_compressed_bytes().hex(),
                    "indexer": [{"chainId": str(CHAIN_ID)}],
                } | ({"persistentStorage": {"accessLists": []}} if self.has_buckets else {})
            case "GET", "nonce":
                return {"nonce": str(self.nonces.get(values["userAddress"], 0))}
            case "GET", "computeEnvironments":
                return [self._environment()]
            case "POST", "assets/ddo/validate":
                if "metadata" not in values["ddo"]:
                    raise No(400, "Validation error: [object Object]")
                return {"hash": "0x" + sha256(json.dumps(values["ddo"], separators=(",", ":")).encode())}
            case "GET", "state/ddo" if values["did"] in self.index_errors:
                return self.index_errors[values["did"]]
            case "GET", _ if name.startswith("assets/ddo/"):
                return self._document(name.removeprefix("assets/ddo/"), No(404, "DDO not found"))
            case "POST", "fileInfo":
                content = get(
                    self._url(values["did"], values["serviceId"]) if "did" in values else values["url"]
                )
                return [{"valid": True, "contentLength": str(len(content)), "checksum": sha256(content)}]
            case "POST", "initializeCompute":
                return self._initialize(values)
            case "POST", "compute" | "freeCompute":
                return self._start(values, paid=name == "compute")
            case "GET", "compute":
                statuses = [job["status"] for job in self.jobs.values()]
                return [status for status in statuses if status["owner"] == values["consumerAddress"]]
            case "GET", "computeResult":
                return self._result(values)
            case "POST", "persistentStorage/buckets":
                self._authenticate(values, "persistentStorageCreateBucket")
                if not self.has_buckets:
                    raise No(500, "Persistent storage is not configured or disabled")
                self.buckets[bucket := str(uuid.uuid4())] = {}
                return {"bucketId": bucket}
            case "POST", _ if file := re.fullmatch(FILES, path):
                self._authenticate(values, "persistentStorageUploadFile")
                self.buckets[file[1]][file[2]] = body
                return {"name": file[2], "size": len(body)}
            case "DELETE", _ if file := re.fullmatch(FILES, path):
                self._authenticate(values, "persistentStorageDeleteFile")
                del self.buckets[file[1]][file[2]]
                return {"success": True}
        raise No(404, "Not found")

    def _authenticate(self, values, command):
        if "signature" not in values:
            raise No(401, "Invalid authentication, you need to provide either a token or an address")
        address, nonce = values["consumerAddress"], values["nonce"]
        if int(nonce) <= self.nonces.get(address, 0):
            raise No(401, f"nonce: {nonce} is not a valid nonce")
        digest = bytes(Web3.keccak(text=address + nonce + command))
        forms = encode_defunct(text="0x" + digest.hex()), encode_defunct(digest.lstrip(b"\0"))
        if not any(Account.recover_message(form, signature=values["signature"]) == address for form in forms):
            raise No(401, "consumer address and nonce signature mismatch")
        self.nonces[address] = int(nonce)

    def _environment(self):
        fee = {"prices": [{"id": "cpu", "price": self.price}], "feeToken": self.chain.token.address}
        free = {
            "access": {"addresses": [], "accessLists": None},
            "maxJobDuration": 3600,
            "resources": [{"id": "cpu", "max": 3}, {"id": "ram", "max": 3}],
        }
        return {
            "id": ENVIRONMENT,
            "consumerAddress": self.wallet.address,
            "access": {"addresses": [], "accessLists": []},
            "fees": {str(CHAIN_ID): [fee]},
            "resources": [{"id": "cpu", "max": 4}, {"id": "ram", "max": 8}],
            "maxJobDuration": 3600,
        } | ({"free": free} if self.has_free else {})

    # The index

    def _document(self, did, refusal=None):
        block = self.chain.web3.eth.block_number
        if self.indexing and block > self._indexed:
            for kind in ("MetadataCreated", "MetadataUpdated"):
                for event in self.chain.events("ERC721Template", kind, self._indexed + 1):
                    self._index(event)
            self._indexed = block
        if did not in self.documents:
            raise refusal or No(500, f"DDO {did} not found")
        return self.documents[did]

    def _index(self, event):
        did, transaction = (
            "did:op:" + sha256(f"{event.address}{CHAIN_ID}".encode()),
            event.transactionHash.hex(),
        )
        encrypted = event.args.flags[0] & 2
        if encrypted and event.args.decryptorUrl != self.url:
            return
        content = ecies.decrypt(self.wallet.key.hex(), event.args.data) if encrypted else event.args.data
        document = json.loads(content)
        again = json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode()
        if sha256(again if encrypted else b"0x" + again.hex().encode()) != event.args.metaDataHash.hex():
            error = "Unencrypted DDO hash does not match metadata hash."
            self.index_errors[did] = {"txId": transaction, "valid": False, "error": error}
        elif document["id"] == did:
            indexed = {"nft": {"state": event.args.state}, "event": {"txid": transaction}}
            self.documents[did] = document | {"datatokens": [], "indexedMetadata": indexed}

    def _service(self, did, service_id):
        services = self._document(did)["services"]
        return next((index, service) for index, service in enumerate(services) if service["id"] == service_id)

    def _url(self, did, service_id):
        ciphertext = bytes.fromhex(self._service(did, service_id)[1]["files"][2:])
        return json.loads(ecies.decrypt(self.wallet.key.hex(), ciphertext))["files"][0]["url"]

    # Paying

    def _admit(self, request):
        for item in [request["algorithm"], *request["datasets"]]:
            credentials = "documentId" in item and self._document(item["documentId"]).get("credentials")
            if credentials and request["consumerAddress"].lower() not in credentials["allow"][0]["values"]:
                raise No(403, f"Error: Access to asset {item['documentId']} was denied")

    def _check_allow_lists(self, request):
        did = request["algorithm"]["documentId"]
        container = self._document(did)["metadata"]["algorithm"]["container"]
        entry = {
            "did": did,
            "filesChecksum": sha256(get(self._url(did, request["algorithm"]["serviceId"]))),
            "containerSectionChecksum": sha256((container["entrypoint"] + container["checksum"]).encode()),
        }
        for table in (item for item in request["datasets"] if "documentId" in item):
            rules = self._service(table["documentId"], table["serviceId"])[1]["compute"]
            if entry not in rules["publisherTrustedAlgorithms"]:
                raise No(400, f"Algorithm {did} not allowed to run on the dataset: {table['documentId']}")

    def _ordered(self, item):
        if not item.get("transferTxId"):
            return False
        index, service = self._service(item["documentId"], item["serviceId"])
        wanted = (service["datatokenAddress"], self.wallet.address, index)
        block = self.chain.web3.eth.get_transaction_receipt(item["transferTxId"]).blockNumber
        return any(
            (event.address, event.args.consumer, event.args.serviceIndex) == wanted
            and event.transactionHash.hex() == item["transferTxId"]
            and not (service["timeout"] and block <= self.expired_up_to)
            for event in self.chain.events("ERC20Template", "OrderStarted", block)
        )

    def _cost(self, request, resources):
        cpus = next((item["amount"] for item in resources if item["id"] == "cpu"), 1)
        return int(self.price * ONE) * cpus * math.ceil(request["maxJobDuration"] / 60)

    def _initialize(self, request):
        if any("documentId" not in item for item in request["datasets"]):
            raise No(400, "Missing dataset did")
        self._check_allow_lists(request)
        self._admit(request)
        algorithm, *datasets = (
            {"validOrder": item["transferTxId"]}
            if self._ordered(item)
            else {"validOrder": False, "providerFee": self._provider_fee()}
            for item in [request["algorithm"], *request["datasets"]]
        )
        payment = {
            "escrowAddress": self.chain.escrow.address,
            "payee": self.wallet.address,
            "minLockSeconds": request["maxJobDuration"] + 3600,
            "token": self.chain.token.address,
            "amount": str(self._cost(request, request["payment"].get("resources", []))),
        }
        return {"algorithm": algorithm, "datasets": datasets, "payment": payment}

    def _provider_fee(self):
        values = [b"{}", self.wallet.address, self.chain.token.address, int(self.fee * ONE), 0]
        digest = Web3.solidity_keccak(["bytes", "address", "address", "uint256", "uint256"], values)
        signed = self.wallet.sign_message(encode_defunct(bytes(digest)))
        return {
            "providerFeeAddress": values[1],
            "providerFeeToken": values[2],
            "providerFeeAmount": str(values[3]),
            "providerData": "0x7b7d",
            "v": signed.v,
            "r": f"0x{signed.r:064x}",
            "s": f"0x{signed.s:064x}",
            "validUntil": 0,
        }

    def _lock_payment(self, request):
        self._check_allow_lists(request)
        for item in [request["algorithm"], *request["datasets"]]:
            if "documentId" in item and not self._ordered(item):
                raise No(500, f"Missing transferTxId for DDO {item['documentId']}")
        escrow, token, payer = (
            self.chain.escrow.functions,
            self.chain.token.address,
            request["consumerAddress"],
        )
        amount = self._cost(request, request.get("resources", []))
        if escrow.getUserFunds(payer, token).call()[0] < amount:
            raise No(400, f"User {payer} does not have enough funds")
        if not escrow.getAuthorizations(token, payer, self.wallet.address).call():
            raise No(400, f"No escrow auths found for: chain={CHAIN_ID}")
        lock = escrow.createLock(uuid.uuid4().int, token, payer, amount, request["maxJobDuration"] + 3600)
        self.chain.send(lock, self.wallet.address)

    # Jobs

    def _start(self, request, paid):
        self._authenticate(request, "startCompute" if paid else "freeStartCompute")
        if request["environment"] != ENVIRONMENT:
            raise No(500, "Invalid C2D Environment")
        self._admit(request)
        if sum(not job["status"]["dateFinished"] for job in self.jobs.values()) >= self.slots:
            raise No(400, "Too many running jobs " if paid else "Too many running free jobs ")
        algorithm = request["algorithm"]
        if paid:
            self._lock_payment(request)
            algorithm.setdefault("meta", self._document(algorithm["documentId"])["metadata"]["algorithm"])
        if "meta" not in algorithm:
            raise No(500, f"Unable to extract docker image null from algoritm: {json.dumps(algorithm)}")
        status = {
            "owner": request["consumerAddress"],
            "jobId": os.urandom(32).hex(),
            "environment": ENVIRONMENT,
            "dateFinished": None,
            "status": 10,
            "statusText": "Pulling algorithm image",
            "results": [],
            "isFree": not paid,
            "metadata": request.get("metadata"),
            "terminationDetails": {"exitCode": None, "OOMKilled": None},
        }
        long_id = f"{ENGINE}-{status['jobId']}"
        self.jobs[long_id] = job = {"status": status, "request": request, "results": {}}
        threading.Thread(
            target=self._run, args=[job, self.outcome(request), self.released], daemon=True
        ).start()
        return [status | {"jobId": long_id}]

    def _run(self, job, outcome, released):
        released.wait()
        with self._cores:
            outcome = outcome or self._container(job)
        log = outcome.get("log", b"")
        results = {
            "imageLog": b"pulled\n",
            "configurationLog": b"Writing algocustom data\n",
            "algorithmLog": b"".join(
                b"\2\0\0\0" + len(x).to_bytes(4, "big") + x for x in log.splitlines(True)
            ),
            "output": outcome.get("output", tar({})),
        }
        listing = [
            {"type": kind, "index": index, "filesize": len(content)}
            for index, (kind, content) in enumerate(results.items())
        ]
        with self._lock:
            job["results"] = results
            job["status"] |= {
                "dateFinished": str(time.time()),
                "status": 71,
                "statusText": "Job settling",
                "results": listing,
                "terminationDetails": {"exitCode": outcome.get("exit", 0), "OOMKilled": "oom" in outcome},
            } | outcome.get("status", {})

    def _container(self, job):
        algorithm, data = job["request"]["algorithm"], self.folder / job["status"]["jobId"]
        files = {"inputs/algoCustomData.json": json.dumps(algorithm.get("algocustomdata", {})).encode()}
        with self._lock:
            files["transformations/algorithm"] = get(
                self._url(algorithm["documentId"], algorithm["serviceId"])
            )
            for item in job["request"]["datasets"]:
                file = item.get("fileObject") or {"url": self._url(item["documentId"], item["serviceId"])}
                if "url" in file:
                    files["inputs/" + urlsplit(file["url"]).path.rpartition("/")[2]] = get(file["url"])
                else:
                    bucket, name = file["bucketId"], file["fileName"]
                    files[f"persistentStorage/{bucket}/{name}"] = self.buckets[bucket][name]
        for name, content in files.items():
            (data / name).parent.mkdir(parents=True, exist_ok=True)
            (data / name).write_bytes(content)
        (data / "outputs").mkdir()
        launcher, *flags = algorithm["meta"]["container"]["entrypoint"].split(" ")
        command = {"/entrypoints/train": "train", "/entrypoints/aggregate": "aggregate"}[launcher]
        flags += ["--inputs", "inputs", "--outputs", "outputs", "--buckets", "persistentStorage"]
        flags += ["--policy", "transformations/algorithm"] if command == "train" else []
        done = subprocess.run(
            [sys.executable, "-m", "feltalgo", command, *flags],
            cwd=data,
            # The job runs the code that the tests import, whichever copy is installed.
            env=algorithm.get("envs", {}) | {"PYTHONPATH": str(Path(feltalgo.__file__).parents[1])},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = {f"outputs/{path.name}": path.read_bytes() for path in (data / "outputs").iterdir()}
        return {"exit": done.returncode, "log": done.stdout, "output": tar(output)}

    def _result(self, values):
        self._authenticate(values, "getComputeResult")
        job, address = self.jobs[values["jobId"]], values["consumerAddress"]
        if address != job["status"]["owner"]:
            raise No(
                500, f"{address} is not authorized to get results for job with id {job['status']['jobId']}"
            )
        return dict(enumerate(job["results"].values())).get(int(values["index"]), b"")
