"""Reading a packed table: the table's file behind a header of its owner's."""

from nacl.signing import SigningKey

from feltalgo.documents import HEX32, OBJECT, Document
from feltalgo.errors import TableError
from feltalgo.files import PathLike
from feltalgo.protocol import framing
from feltalgo.tables import ReadOptions, Table, open_table, stored_options


def open_packed(path: PathLike) -> tuple[Table, SigningKey, bytes | None, str]:
    """The table, its signing key, any link key, and the hash that the key signs for."""
    with open(path, "rb") as file:
        _, text = framing.read_start(file, "pack", "The table's file")
        offset = file.tell()
    header = Document.parse(text, "The packed table", TableError, "Its owner must pack it again.")
    header.allow_only(["read", "signing_key", "link_key", "table_hash"])
    link_key = header.get("link_key", HEX32, None)
    return (
        open_table(path, stored_options.from_json(header.get("read", OBJECT), ReadOptions), offset=offset),
        SigningKey(bytes.fromhex(header.get("signing_key", HEX32))),
        link_key and bytes.fromhex(link_key),
        header.get("table_hash", HEX32),
    )
