"""The service's clients, their API keys and the hashes of their secrets."""

import hashlib
import hmac
import re
import secrets
import sqlite3

from feltalgo.errors import FeltError, quoted
from feltalgo.service.database import Database

NAME = r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,99}$"


def _hash(secret: str) -> bytes:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(self, name: str, *, renew: bool = False) -> tuple[str, str]:
        """A new key and secret. A client that is renewed keeps its stores."""
        if not re.fullmatch(NAME, name):
            raise FeltError(
                f"{quoted(name)} cannot be a client's name. Use up to 100 letters, digits and . _ @ -"
            )
        key, secret = secrets.token_hex(12), secrets.token_hex(32)
        if renew:
            self._set(name, "key = ?, secret_hash = ?", key, _hash(secret))
            return key, secret
        try:
            with self._database.transaction() as sql:
                sql.execute(
                    "INSERT INTO clients (name, key, secret_hash) VALUES (?, ?, ?)",
                    (name, key, _hash(secret)),
                )
        except sqlite3.IntegrityError:
            raise FeltError(
                f"The client {quoted(name)} exists. Choose another name, or use --renew."
            ) from None
        return key, secret

    def revoke(self, name: str) -> None:
        self._set(name, "secret_hash = NULL")

    def all(self) -> list[sqlite3.Row]:
        with self._database.transaction() as sql:
            return sql.execute(
                "SELECT name, key, created, iif(secret_hash IS NULL, 'revoked', 'active') FROM clients ORDER BY name"
            ).fetchall()

    def identify(self, key: str, secret: str) -> tuple[str | None, bool]:
        """Whose key this is, and whether the secret is theirs."""
        with self._database.transaction() as sql:
            row = sql.execute("SELECT name, secret_hash FROM clients WHERE key = ?", (key,)).fetchone()
        name, expected = row or (None, None)
        return name, hmac.compare_digest(_hash(secret), expected or b"")

    def _set(self, name: str, change: str, *values: str | bytes) -> None:
        with self._database.transaction() as sql:
            if not sql.execute(f"UPDATE clients SET {change} WHERE name = ?", (*values, name)).rowcount:
                raise FeltError(f"There is no client {quoted(name)}. `feltalgo serve --list` shows them.")
