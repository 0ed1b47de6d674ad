"""The content of a gzip file, within limits on its size."""

import zlib
from collections.abc import Iterator

from feltalgo.errors import TableError
from feltalgo.tables.source import refusing

MAX_UNPACKED_BYTES = 64 << 30
MAX_PACKING_RATIO = 500  # Real tables reach 3 to 100; gzip can reach 1,000.
_GZIP = 16 + zlib.MAX_WBITS


def unpack(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    stream, packed, unpacked = zlib.decompressobj(_GZIP), 0, 0
    with refusing("The gzip file is damaged or cut short. Pack or copy it again."):
        for chunk in chunks:
            packed += len(chunk)
            while chunk:
                if stream.eof:  # A file may be several gzip streams in a row.
                    stream = zlib.decompressobj(_GZIP)
                content = stream.decompress(chunk, size)
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
                unpacked += len(content)
                if unpacked > min(MAX_UNPACKED_BYTES, max(64 << 20, MAX_PACKING_RATIO * packed)):
                    raise TableError(
                        f"The gzip file unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB, or to more than "
                        f"{MAX_PACKING_RATIO} times its size. Give the table unpacked."
                    )
                yield content
        if not stream.eof:
            raise EOFError
