"""A real service on loopback, its clients, and small updates for it."""

import io
import socket
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import contextmanager

import httpx
import numpy as np

from feltalgo.protocol.global_model import unmask
from feltalgo.protocol.keys import PrivateKey, PublicKey
from feltalgo.protocol.ring import exact, real
from feltalgo.protocol.update import Terms, Update, digest
from feltalgo.service import app
from feltalgo.service.accounts import Accounts
from feltalgo.service.database import Database
from feltalgo.service.stores import Stores

ANALYST = PrivateKey.generate()


class Service:
    def __init__(self, folder, *flags):
        self.folder, self._flags, self.port = folder, flags, 0
        self.start()

    def start(self):
        argv = ["-m", "feltalgo", "serve", "--data", self.folder, "--port", self.port, *self._flags]
        self.process = subprocess.Popen([sys.executable, *map(str, argv)], stdout=subprocess.PIPE, text=True)
        key, _, self.url = (self.process.stdout.readline().split()[-1] for _ in range(3))
        self.key, self.port = PublicKey.parse(key, "The key"), httpx.URL(self.url).port

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    def client(self, name):
        return Client(self.url, Accounts(Database(self.folder)).issue(name))

    def files(self):
        """Every model, and every part of one, on the disk."""
        return {p for name in ("models", "scratch") for p in (self.folder / name).rglob("*") if p.is_file()}

    def update(self, table, value=1.0, *, min_sites=2, job="job", weights=0, to=None):
        """The update of a site that adds `value` to the sum."""
        update, file = Update(ANALYST.public, job), io.BytesIO()
        update.add({}, exact([value]), np.zeros(weights))
        update.seal(file, {}, Terms({"job": digest(job)}, digest(table), min_sites), to=to or self.key)
        return file.getvalue()


class Client(httpx.Client):
    def __init__(self, url, credentials):
        # There is no TLS here, and loading the certificates is slow.
        super().__init__(base_url=f"{url}/v1", auth=credentials, timeout=60, trust_env=False, verify=False)
        self.credentials = credentials

    def upload(self, content, store="s", round=1, **options):
        return self.post(f"stores/{store}/rounds/{round}/updates", content=content, **options)

    def aggregate(self, store="s", round=1, **options):
        return self.post(f"stores/{store}/rounds/{round}/aggregate", **options)

    def models(self, store="s", **where):
        return self.get(f"stores/{store}/models", params=where).raise_for_status().json()

    def download(self, model, store="s"):
        return self.get(f"stores/{store}/models/{model['id']}/file").raise_for_status().content

    def total(self, model, store="s"):
        return real(unmask(io.BytesIO(self.download(model, store)), ANALYST, "model").parts[0].wide)[0]

    def start_upload(self, content, size):
        """An open connection that has promised `size` bytes, and sent only `content`."""
        connection = socket.create_connection(("127.0.0.1", self.base_url.port), timeout=20)
        token = b64encode(":".join(self.credentials).encode()).decode()
        head = f"POST /v1/stores/s/rounds/1/updates HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n"
        connection.sendall(f"{head}Authorization: Basic {token}\r\n\r\n".encode() + content)
        return connection


@contextmanager
def in_thread(folder, limits):
    """Two clients of a service with limits that no flag sets."""
    database = Database(folder)
    accounts = Accounts(database)
    server = app.server(app.create(accounts, Stores(database, None), limits))
    with app.listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield [Client(url, accounts.issue(name)) for name in "ab"]
        finally:
            server.should_exit = True
            thread.join()


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
