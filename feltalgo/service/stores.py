"""Stores and their models. A file is on disk before its row, and a file without a row is swept away."""

import fcntl
import hashlib
import json
import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from feltalgo.errors import FeltError
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.update import digest
from feltalgo.service import Refusal, updates
from feltalgo.service.database import Database
from feltalgo.service.memory import Memory

Row = sqlite3.Row
Filter = Mapping[str, str | int | None]
"""Columns of `models`, and the value that each must have. None is any value."""


class Stores:
    def __init__(self, database: Database, key_file: str | None) -> None:
        self._transaction, folder = database.transaction, database.folder.absolute()
        self._files, self._scratch = folder / "models", folder / "scratch"
        # A second service on this folder would not see this one's sums.
        try:
            fcntl.flock(
                os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
        except BlockingIOError:
            raise FeltError(f"Another service is using {folder}. Stop it, or name another folder.") from None
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._memory = Memory()
        with self._transaction() as sql:
            self.key = _key(sql, folder, key_file)
            for path in self._files, self._scratch:
                path.mkdir(exist_ok=True, mode=0o700)
            _flush(folder)
            self._remove(
                set(os.listdir(self._files)) - {id for (id,) in sql.execute("SELECT id FROM models")}
            )
            for (tables,) in sql.execute("SELECT tables FROM sums ORDER BY rowid"):
                self._memory.add(json.loads(tables), check=False)

    def put(self, client: str, name: str, metadata: str | None) -> tuple[Row, bool]:
        """The store, and whether it is new."""
        with self._transaction() as sql:
            insert = "INSERT OR IGNORE INTO stores (client, name, metadata) VALUES (?, ?, '{}')"
            new = sql.execute(insert, (client, name)).rowcount > 0
            change = (
                "UPDATE stores SET metadata = ifnull(?, metadata) WHERE client = ? AND name = ? RETURNING *"
            )
            return sql.execute(change, (metadata, client, name)).fetchone(), new

    def all(self, client: str, offset: int, limit: int) -> list[Row]:
        with self._transaction() as sql:
            query = "SELECT * FROM stores WHERE client = ? ORDER BY id LIMIT ? OFFSET ?"
            return sql.execute(query, (client, limit, offset)).fetchall()

    def find(self, client: str, name: str) -> Row:
        """A client's own store. Every route goes through this, so no client reaches another's."""
        with self._transaction() as sql:
            query = "SELECT * FROM stores WHERE client = ? AND name = ?"
            if row := sql.execute(query, (client, name)).fetchone():
                return row
        raise Refusal(404, "You have no store of this name. Create it first.")

    def models(self, store: int, where: Filter, offset: int = 0, limit: int = -1) -> list[Row]:
        with self._transaction() as sql:
            return _select(sql, store, where, offset, limit)

    def model(self, store: int, id: str) -> Row:
        with self._transaction() as sql:
            return _one(sql, store, id)

    def open(self, store: int, id: str) -> tuple[Row, BinaryIO]:
        with self._transaction() as sql:
            row = _one(sql, store, id)
            return row, open(self._files / row["id"], "rb")

    def mark_fetched(self, id: str) -> None:
        with self._transaction() as sql:
            sql.execute("UPDATE models SET state = 'fetched' WHERE id = ? AND kind = 'global'", (id,))

    def delete(self, store: int, where: Filter | None) -> int:
        """Delete some models or, with no filter, the store itself."""
        with self._transaction() as sql:
            ids = [row["id"] for row in _select(sql, store, where or {})]
            sql.executemany("DELETE FROM models WHERE id = ?", [(id,) for id in ids])
            if where is None:
                sql.execute("DELETE FROM stores WHERE id = ?", (store,))
        self._remove(set(ids))
        return len(ids)

    def scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=self._scratch)

    def add_update(self, store: int, round: int, path: Path, metadata: str) -> tuple[Row, bool]:
        """Keep the upload at `path`. Returns its row, and whether it is new."""
        terms, sha256 = updates.check(path, self.key), _hash(path)
        values = {"store": store, "round": round, "kind": "update", "state": "sent", "metadata": metadata}
        values |= {"sha256": sha256, "source": sha256, "table_tag": terms.table, "min_sites": terms.min_sites}
        with self._keeping(path, values) as (_, row, new):
            return row, new

    def aggregate(self, store: int, round: int, ids: Sequence[str] | None, metadata: str) -> tuple[Row, bool]:
        """Sum these updates, or all of the round's. Returns the global model's row, and whether it is new."""
        with self.scratch() as scratch:
            inputs = Path(scratch, "inputs")
            inputs.mkdir()
            with self._transaction() as sql:
                found = {row["id"]: row for row in _select(sql, store, {"round": round, "kind": "update"})}
                if not found or not found.keys() >= set(ids or ()):
                    raise Refusal(
                        404, "The round has no updates, or lacks one that you name. Upload them first."
                    )
                chosen = [found[id] for id in set(ids or found)]
                source = digest(sorted(row["sha256"] for row in chosen))
                if done := _select(sql, store, {"round": round, "source": source}):
                    return done[0], False
                for row in chosen:  # A link lasts even if the update is deleted meanwhile.
                    os.link(self._files / row["id"], inputs / row["id"])
            path = updates.aggregate(inputs, Path(scratch, "outputs"), self.key)
            values = {"store": store, "round": round, "kind": "global", "state": "aggregated"}
            values |= {"metadata": metadata, "sha256": _hash(path), "source": source}
            tables = {row["table_tag"]: row["min_sites"] for row in chosen}
            # One transaction checks the sum, records it and releases its model.
            with self._keeping(path, values) as (sql, model, new):
                self._memory.add(tables)
                sql.execute("INSERT OR IGNORE INTO sums VALUES (?, ?)", (digest(tables), json.dumps(tables)))
                sql.executemany(
                    "UPDATE models SET state = 'aggregated' WHERE id = ?", [(r["id"],) for r in chosen]
                )
                return model, new

    @contextmanager
    def _keeping(self, path: Path, values: dict[str, Any]) -> Iterator[tuple[sqlite3.Connection, Row, bool]]:
        """Move a file in, and open the transaction that adds its row, unless the round has one like it."""
        id, kept = secrets.token_hex(16), False
        values = values | {"id": id, "size": path.stat().st_size}
        try:
            _flush(path)
            path.rename(self._files / id)
            _flush(self._files)
            with self._transaction() as sql:
                marks = ", ".join("?" * len(values))
                try:
                    sql.execute(
                        f"INSERT OR IGNORE INTO models ({', '.join(values)}) VALUES ({marks})",
                        [*values.values()],
                    )
                except sqlite3.IntegrityError:
                    raise Refusal(404, "The store was deleted meanwhile. Create it again.") from None
                (row,) = _select(sql, values["store"], {"round": values["round"], "source": values["source"]})
                yield sql, row, row["id"] == id
            kept = row["id"] == id
        finally:
            if not kept:
                self._remove({id})

    def _remove(self, ids: set[str]) -> None:
        for id in ids:
            (self._files / id).unlink(missing_ok=True)


def _key(sql: sqlite3.Connection, folder: Path, key_file: str | None) -> PrivateKey:
    """A folder keeps to one key: its updates are sealed to it, and the tags of its tables depend on it."""
    known, own = sql.execute("SELECT public_key FROM aggregator").fetchone(), folder / "aggregation.key"
    if key_file is None and not own.exists():
        if known:
            raise FeltError(
                f"{folder} was served with a key that is not in it. Name that key with --key-file."
            )
        PrivateKey.generate().save(own)
    key = PrivateKey.load(own if key_file is None else key_file)
    if not known:
        sql.execute("INSERT INTO aggregator VALUES (?)", (key.public.hex,))
    elif known[0] != key.public.hex:
        raise FeltError(f"{folder} was served with another key. Name that key, or another folder.")
    return key


def _select(
    sql: sqlite3.Connection, store: int, where: Filter, offset: int = 0, limit: int = -1
) -> list[Row]:
    given = {column: value for column, value in where.items() if value is not None}
    tests = "".join(f" AND {column} = ?" for column in given)
    query = f"SELECT * FROM models WHERE store = ?{tests} ORDER BY number LIMIT ? OFFSET ?"
    return sql.execute(query, (store, *given.values(), limit, offset)).fetchall()


def _one(sql: sqlite3.Connection, store: int, id: str) -> Row:
    if rows := _select(sql, store, {"id": id}):
        return rows[0]
    raise Refusal(404, "The store has no model with this id. List its models.")


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    """Put a file's content, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
