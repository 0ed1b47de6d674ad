"""The aggregation service under load, on loopback: python -m benchmarks.service

It takes a few minutes and 2 GB of disk. Memory is read from /proc, so it needs Linux.
"""

import hashlib
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

from feltalgo.protocol import seal
from feltalgo.protocol.ring import LIMBS
from feltalgo.protocol.update import Terms, digest
from feltalgo.service import Refusal
from feltalgo.service.memory import Memory
from tests.service.running import Service, until

CLIENTS, UPLOADS = 20, 1000


def load(service: Service, store: str, *, kill: bool) -> None:
    clients = [service.client(f"{store}-{i}") for i in range(CLIENTS)]
    updates = [service.update(f"{store}-{i}", i, weights=1000) for i in range(UPLOADS)]
    acknowledged = []

    def send(i: int) -> None:
        with suppress(*[httpx.TransportError] * kill):
            clients[i].put(f"stores/{store}")
            for update in updates[i::CLIENTS]:
                acknowledged.append((i, clients[i].upload(update, store).raise_for_status().json(), update))

    before, start = service.files(), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        senders = pool.map(send, range(CLIENTS))
        if kill:
            until(lambda: len(acknowledged) >= UPLOADS // 2)
            service.kill()
        list(senders)
    if not kill:
        seconds = time.perf_counter() - start
        print(
            f"{len(acknowledged):,} uploads of {len(updates[0]):,} bytes from {CLIENTS} clients: {seconds:.1f} s"
        )
        assert clients[0].total(clients[0].aggregate(store).json(), store) == sum(range(0, UPLOADS, CLIENTS))
        return
    service.start()
    lost = sum(clients[i].download(model, store) != update for i, model, update in acknowledged)
    listed = {model["id"] for client in clients for model in client.models(store)}
    stray = {path.name for path in service.files() - before} - listed
    print(f"Killed after {len(acknowledged)} acknowledgements: {lost} lost, {len(stray)} stray files")
    assert not lost and not stray


def one_sum(service: Service) -> None:
    client = service.client("wide")
    client.put("stores/s")
    updates = [service.update(f"wide-{i}", i, weights=1000) for i in range(UPLOADS)]
    start = time.perf_counter()
    for update in updates:
        client.upload(update).raise_for_status()
    sent = time.perf_counter()
    model = client.aggregate().json()
    print(
        f"One client: {UPLOADS:,} uploads in {sent - start:.1f} s, their sum in {time.perf_counter() - sent:.1f} s"
    )
    assert client.total(model) == sum(range(UPLOADS))


def large_files(service: Service, path: Path) -> None:
    client = service.client("large")
    client.put("stores/s")
    for round, megabytes in enumerate([1, 25, 255]):
        for site in range(2):
            # Zeros stand in for a masked vector, which the service cannot tell from them.
            piece = np.zeros(10**6 // 8, np.uint64)
            part = {"label": digest(), "wide": 1, "narrow": megabytes * len(piece) - LIMBS}
            part |= {"optional": False, "legend": "", "names": []}
            header = {"scheme": "sum", "envelope": "", "parts": [part]} | vars(
                Terms({}, digest("large", site))
            )
            with path.open("w+b") as file:
                seal.write(file, header, [piece] * megabytes, megabytes * 10**6, to=service.key)
                file.seek(0)
                start = time.perf_counter()
                client.upload(file, round=round).raise_for_status()
                seconds = time.perf_counter() - start
        model, found = client.aggregate(round=round).raise_for_status().json(), hashlib.sha256()
        with client.stream("GET", f"stores/s/models/{model['id']}/file") as response:
            for received in response.iter_bytes():
                found.update(received)
        assert found.hexdigest() == model["sha256"]
        status = Path(f"/proc/{service.process.pid}/status").read_text()
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1000
        print(f"{megabytes} MB: upload {seconds:.2f} s; peak memory after sum and download {peak:.0f} MB")


def memory_of_sums(min_sites: int) -> None:
    """The worst case: each sum is a random half of the same 1,000 tables."""
    random, memory, released, times = np.random.default_rng(0), Memory(), [], []
    for _ in range(3000):
        tables = {str(table): min_sites for table in np.flatnonzero(random.random(1000) < 0.5)}
        start = time.perf_counter()
        with suppress(Refusal):
            memory.add(tables)
            released.append(tables)
        times.append(time.perf_counter() - start)
    start, memory = time.perf_counter(), Memory()
    for tables in released:
        memory.add(tables, check=False)
    print(
        f"3,000 sums of 1,000 tables, min_sites {min_sites}: {len(released)} released; a check takes "
        f"{np.mean(times) * 1e3:.1f} ms (most {max(times) * 1e3:.0f}), a restart {time.perf_counter() - start:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with Service(Path(folder, "large")) as service:
            large_files(service, Path(folder, "update"))
        with Service(Path(folder, "load")) as service:
            load(service, "whole", kill=False)
            load(service, "killed", kill=True)
            one_sum(service)
    memory_of_sums(2)
    memory_of_sums(3)
