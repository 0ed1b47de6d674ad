"""The data folder's SQLite database. A transaction that has ended survives a kill or a power cut."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feltalgo.errors import FeltError

_NOW = "DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))"
# Step n takes the schema from version n to n + 1. A released step never changes: add one.
STEPS = [
    [
        "CREATE TABLE aggregator (public_key TEXT NOT NULL)",
        f"""CREATE TABLE clients (
            name TEXT PRIMARY KEY, key TEXT NOT NULL UNIQUE, secret_hash BLOB, created TEXT {_NOW})""",
        f"""CREATE TABLE stores (
            id INTEGER PRIMARY KEY AUTOINCREMENT, client TEXT NOT NULL REFERENCES clients, name TEXT NOT NULL,
            metadata TEXT NOT NULL, created TEXT {_NOW}, UNIQUE (client, name))""",
        # `source` is the hash of an update's file, or of the hashes of a global model's updates.
        f"""CREATE TABLE models (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            store INTEGER NOT NULL REFERENCES stores, round INTEGER NOT NULL, kind TEXT NOT NULL,
            state TEXT NOT NULL, size INTEGER NOT NULL, sha256 TEXT NOT NULL, source TEXT NOT NULL,
            table_tag TEXT, min_sites INTEGER, metadata TEXT NOT NULL, created TEXT {_NOW},
            UNIQUE (store, round, source))""",
        # No row of this table is ever deleted, and none names a client or a store.
        "CREATE TABLE sums (digest TEXT NOT NULL UNIQUE, tables TEXT NOT NULL)",
    ]
]


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, folder / "service.sqlite"
        if (folder / "models").exists() and not (path.exists() and path.stat().st_size):
            raise FeltError(f"{path} is missing or empty, and with it the memory of sums. Restore it.")
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not path.exists():
            path.touch(mode=0o600)
        self._lock = threading.Lock()
        try:
            self._connection = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
            )
            with self.transaction() as sql:
                version = sql.execute("PRAGMA user_version").fetchone()[0]
                if version > len(STEPS):
                    raise FeltError(
                        f"{path} has format version {version}; this release reads {len(STEPS)}. Upgrade feltalgo."
                    )
                for number, step in enumerate(STEPS[version:], version + 1):
                    for statement in [*step, f"PRAGMA user_version = {number}"]:
                        sql.execute(statement)
        except sqlite3.Error as error:
            raise FeltError(
                f"{path} cannot be opened: {error}. Check its permissions, or restore it."
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._connection as sql:
            sql.execute("BEGIN IMMEDIATE")
            yield sql
