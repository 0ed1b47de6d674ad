"""Quotes in delimited text: mends those that people type loosely, and finds where a quoted cell stays open."""

import re

import numpy as np

from feltalgo.errors import TableError
from feltalgo.tables.delimited import INSIDE_QUOTES, NEWLINE, QUOTE, padding


def requote(text: bytes, separator: str, line: int, *, is_last: bool) -> tuple[bytes, bytes]:
    """The finished rows, quoted as RFC 4180 has it, and the rest from the row whose quote is still open."""
    quotes, stray = _quotes(text, separator)
    if stray is not None:
        # People also write 5" for inches, and spaces around a quoted cell.
        stop, spaces = re.escape(separator) + "\n", padding(separator)
        cell = f'(?<![^{stop}])(?:{spaces}("{INSIDE_QUOTES}(?:"|\\Z)){spaces}|([^{stop}"]++"[^{stop}]*+))'
        text = re.sub(cell.encode(), lambda m: m[1] or b'"%b"' % m[2].replace(b'"', b'""'), text)
        quotes, stray = _quotes(text, separator)
    if stray is None and len(quotes) % 2 and is_last:
        stray = int(quotes[-1])
    if stray is not None:
        line += text.count(b"\n", 0, stray)
        raise TableError(
            f"The quote that opens on line {line} does not close at the end of its cell. "
            "Close it, and write a quote inside a quoted cell twice."
        )
    end = len(text)
    while (count := int(quotes.searchsorted(end))) % 2:
        end = text.rfind(b"\n", 0, int(quotes[count - 1])) + 1
    return text[:end], text[end:]


def _quotes(text: bytes, separator: str) -> tuple[np.ndarray, int | None]:
    """Where the quotes are, and where the first pair opens that does not span a whole cell."""
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == QUOTE)
    is_inner = np.ones(256, bool)
    is_inner[[ord(separator), NEWLINE, QUOTE]] = False
    opening, closing = quotes[::2], quotes[1::2]
    is_stray = is_inner[data[opening - 1]]  # Before the first byte comes the last, a line feed.
    is_stray[: len(closing)] |= is_inner[data[closing + 1]]
    return quotes, int(opening[is_stray.argmax()]) if is_stray.any() else None
