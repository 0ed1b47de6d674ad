"""How an owner packs a table, before any job."""

import os
import shutil

from nacl.signing import SigningKey

from feltalgo import files
from feltalgo.documents import dumps
from feltalgo.errors import TableError
from feltalgo.protocol import framing
from feltalgo.tables import ReadOptions, open_table, stored_options


def pack(
    table: files.PathLike, out: files.PathLike, options: ReadOptions, link_key: bytes | None = None
) -> str:
    """Pack a table with a new signing key, and return that key's public half: the site's entry in a roster."""
    if framing.kind_of(table):
        raise TableError(f"{table} is already one of feltalgo's files. Pack the table's own file.")
    if os.path.lexists(out):
        raise TableError(f"{out} exists, and may hold a key that a roster lists. Name a new file.")
    key = SigningKey.generate()
    header = {
        "read": stored_options.to_json(options),
        "signing_key": bytes(key).hex(),
        "link_key": link_key and link_key.hex(),
        "table_hash": open_table(table, options).digest().hex(),
    }
    with files.writing(out, private=True, replace=False) as packed, open(table, "rb") as source:
        packed.write(framing.start("pack", dumps(header)))
        shutil.copyfileobj(source, packed)
    return bytes(key.verify_key).hex()
