"""The wallet, from a keystore file or the environment. No message quotes a key or a password."""

import getpass
import json
import os
import re
import sys
from pathlib import Path

from eth_account import Account
from eth_account.signers.local import LocalAccount

from feltalgo.files import PathLike
from feltalgo.ocean.errors import OceanError

KEY_VARIABLE = "FELTALGO_WALLET_KEY"
PASSWORD_VARIABLE = "FELTALGO_KEYSTORE_PASSWORD"
_KEY = re.compile(r"(0x)?[0-9a-fA-F]{64}")


def load(keystore: PathLike | None) -> LocalAccount:
    if keystore is not None:
        return Account.from_key(_unlock(Path(keystore)))
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key:
        raise OceanError(f"Ocean needs a wallet. Name its file with --keystore, or set {KEY_VARIABLE}.")
    try:
        if _KEY.fullmatch(key):
            return Account.from_key(key)
    except Exception:  # eth-keys has a class of its own for a number outside the curve.
        pass
    raise OceanError(f"{KEY_VARIABLE} is not a wallet's private key. Set it to the key's 64 hex digits.")


def _unlock(path: Path) -> bytes:
    if _KEY.fullmatch(str(path)):
        raise OceanError(f"--keystore takes a file, never a key. Put the key in {KEY_VARIABLE}.")
    content = path.read_bytes()
    password = os.environ.get(PASSWORD_VARIABLE)
    if password is None and not sys.stdin.isatty():
        raise OceanError(f"{path} needs its password. Set {PASSWORD_VARIABLE}, or run in a terminal.")
    if password is None:
        password = getpass.getpass(f"Password of {path}: ")
    try:
        return bytes(Account.decrypt(json.loads(content), password))
    except (LookupError, TypeError, ValueError, AttributeError, NotImplementedError):
        raise OceanError(
            f"{path} does not open. Check the password, and that it is an Ethereum keystore (JSON) file."
        ) from None
