"""Delimited text: cut into blocks of whole rows, which polars parses and a count of separators checks."""

import codecs
import io
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl

from feltalgo.errors import TableError
from feltalgo.tables import header, source, values
from feltalgo.tables.options import ReadOptions
from feltalgo.tables.source import Block, File, Loader, Source

MAX_ROW_BYTES = 4 << 20
SEPARATORS = "\t;|,"  # Of two that fit equally well the earlier wins, as commas also stand in numbers.
_HEAD_CELLS = 3 * source.MAX_COLUMNS
NEWLINE, QUOTE = b'\n"'
INSIDE_QUOTES = '(?:[^"]++|"")*+'
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read(file: File, options: ReadOptions) -> Source:
    head, skipped, is_whole = _head(file, options)
    separator = options.separator or _separator(head[skipped:], options)
    rows, starts = _split(head[skipped:], separator, header.HEAD_ROWS)
    if not any(map(any, rows)):
        line = head.count("\n", 0, skipped) + 1
        if not is_whole:
            raise _too_long(line)
        _requoted(head[skipped:].encode(), separator, line, is_last=True)
    source.positions(max(map(len, rows), default=0))
    names, first, width = header.find(rows, options)
    if names:  # An open quote in the header would take data for a name.
        start, end = skipped + starts[first - 1], skipped + starts[first]
        _requoted(head[start:end].encode(), separator, head.count("\n", 0, start) + 1, is_last=True)
    start = skipped + starts[first]

    def loaders() -> Iterator[Loader]:
        size = source.block_bytes(width)
        texts = _decoded(file, options, size, start)
        for text, line, is_last in _blocks(texts, separator, head[:start], tail_bytes=size // 64):
            yield partial(_parse, text, line, is_last, separator, width)

    return Source(names, width, loaders, separator, header.unfilled(rows[first:], width))


def _decoded(file: File, options: ReadOptions, size: int, skip: int = 0) -> Iterator[str]:
    """The text after `skip` characters, with every line end as a line feed."""
    is_utf16 = file.start.startswith(_UTF16_MARKS) and not file.start.startswith(codecs.BOM_UTF32_LE)
    encoding = "utf-16" if is_utf16 else options.encoding
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    has_zeros = False
    try:
        for chunk in file.chunks(size):
            text = decoder.decode(chunk)
            if has_zeros := "\0" in text:
                raise UnicodeError
            yield text[skip:]
            skip = max(0, skip - len(text))
        yield decoder.decode(b"", final=True)[skip:]
    except UnicodeError:
        from feltalgo.tables import faults

        raise faults.no_text(encoding, options, has_zeros=has_zeros) from None


def _head(file: File, options: ReadOptions) -> tuple[str, int, bool]:
    """The start of the text, how much of it comes before the table, and whether it is all the text."""
    head, lines, seen, quotes, is_whole = "", options.skip_lines or 0, 0, 0, False
    for text in _decoded(file, options, 1 << 16):
        head, seen, quotes = head + text, seen + text.count("\n"), quotes + text.count('"')
        if len(head) > 2 * MAX_ROW_BYTES or (seen > lines + header.HEAD_ROWS and quotes % 2 == 0):
            head = head[: head.rfind("\n") + 1]
            break
    else:
        head, is_whole = head + "\n", True
    before = re.match(f"\ufeff*(?:.*\n){{0,{lines}}}(?: *\n)*", head)
    return head, before.end() if before else 0, is_whole


def _split(text: str, separator: str, count: int) -> tuple[list[header.Row], list[int]]:
    """The first `count` rows, and where each starts and the last ends."""
    stop = re.escape(separator) + "\n"
    rows: list[header.Row] = []
    row, starts = [], [0]
    field = re.compile(f'(?:{padding(separator)}"({INSIDE_QUOTES})(?:" *?|\\Z)|([^{stop}]*+))([{stop}]|\\Z)')
    for match in islice(field.finditer(text), _HEAD_CELLS):
        if not match[3]:  # The text ends, perhaps inside quotes.
            break
        row.append((match[2] if match[1] is None else match[1].replace('""', '"')).strip())
        if match[3] == "\n":
            rows.append(row)
            starts.append(match.end())
            row = []
            if len(rows) == count:
                break
    source.positions(len(row))
    return rows, starts


def padding(separator: str) -> str:
    return "" if separator == " " else " *+"


def _separator(text: str, options: ReadOptions) -> str:
    """The separator that splits the most rows alike, and then the one that leaves the fewest words."""

    def fit(separator: str) -> tuple[int, float]:
        rows = [row for row in _split(text, separator, 40)[0] if any(row)]
        if not rows or (width := header.usual_width(reversed(rows))) == 1:
            return 0, 0
        kinds = [values.kind_of_cell(cell) for cell in rows[-1]]
        return [len(row) for row in rows].count(width), -kinds.count("text") / len(kinds)

    fits = {separator: fit(separator) for separator in SEPARATORS if separator in text}
    best = max(fits, key=fits.__getitem__, default=",")
    n_alike, _ = fits.get(best, (0, 0))
    if not n_alike:
        return ","
    return ";" if best == "," and _is_one_column(text, options) else best


def _is_one_column(text: str, options: ReadOptions) -> bool:
    """Whether the commas are decimal marks in one column of numbers, under a name or on the owner's word."""
    first, *rest = text.split("\n", 40)[:-1]
    if "," in first and options.decimal != ",":
        return False
    return all(values.kind_of_cell(line.strip()) != "text" for line in rest)


def _blocks(
    texts: Iterator[str], separator: str, before: str, tail_bytes: int
) -> Iterator[tuple[bytes, int, bool]]:
    """Whole rows, quoted as RFC 4180 has it, with the number of their first line and whether they are the last."""
    line, rest = before.count("\n") + 1, b""
    for text, following in pairwise(chain(filter(None, texts), [""])):
        data = rest + text.encode(errors="replace")
        if following:
            # The last rows wait, as they may be a footer. So do blank lines, which at the end are no rows.
            end = len(data)
            while end and data[end - 1] == NEWLINE:
                end -= 1
            end = data.rfind(b"\n", 0, max(0, end - tail_bytes)) + 1
            block, rest = _requoted(data[:end], separator, line, is_last=False)
            rest += data[end:]
        else:
            block, rest = _requoted(data.rstrip(b"\n") + b"\n", separator, line, is_last=True)
        del text, data
        if block:
            yield block, line, not following
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == NEWLINE))
        if len(rest) > MAX_ROW_BYTES + tail_bytes:
            raise _too_long(line)


def _requoted(text: bytes, separator: str, line: int, *, is_last: bool) -> tuple[bytes, bytes]:
    """Split whole lines into finished rows and a row whose quote is still open."""
    if QUOTE not in text:
        return text, b""
    from feltalgo.tables import quoting

    return quoting.requote(text, separator, line, is_last=is_last)


def _find(text: bytes, sign: str) -> np.ndarray:
    """Which bytes are `sign`, outside quotes."""
    data = np.frombuffer(text, np.uint8)
    found = data == ord(sign)
    if QUOTE in text:
        found &= ~np.logical_xor.accumulate(data == QUOTE)
    return found


def _parse(
    text: bytes, line: int, is_last: bool, separator: str, width: int, numbers: Mapping[str, str]
) -> Block:
    def lines() -> np.ndarray:
        breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == NEWLINE)
        return line + breaks.searchsorted(_row_bounds(text)[0])

    names = source.positions(width)
    as_text = dict.fromkeys(names, pl.String)
    # polars reads points even when told of decimal commas, and 1.234 may then be a thousand and more.
    has_commas = "," in numbers.values() and b"." not in text
    as_numbers = {
        c: pl.Float64 for c, marks in numbers.items() if (marks == "," if has_commas else marks[0] == ".")
    }
    parse = partial(
        pl.read_csv,
        # With a header of our own, polars takes no row's first bytes for the mark of a packed file.
        f"{separator.join(names)}\n".encode() + text,
        separator=separator,
        decimal_comma=has_commas,
        # The commonest gap among numbers; each spelling costs time.
        null_values=dict.fromkeys(as_numbers, "NA") if as_numbers and b"N" in text else None,
    )
    with source.refusing(f"The rows from line {line} on are not delimited text. Save the table again."):
        try:
            # polars refuses a long row, and ends a short one with nulls. Then the separators must add up.
            cells = parse(schema=as_text | as_numbers, truncate_ragged_lines=False)
            if not cells[names[-1]].has_nulls():
                return Block(cells, "line", lines, is_last)
            if np.count_nonzero(_find(text, separator)) == cells.height * (width - 1):
                return Block(cells, "line", lines, is_last)
        except pl.exceptions.PolarsError:
            cells = parse(schema=as_text, truncate_ragged_lines=True)
    starts, ends = _row_bounds(text)
    counts = np.diff(np.flatnonzero(_find(text, separator)).searchsorted(ends), prepend=0) + 1
    misfits = {
        row: int(counts[row])
        for row in np.flatnonzero((counts != width) & (ends > starts)).tolist()
        if text[starts[row] : ends[row]].strip(b" \t" + separator.encode())
    }
    return Block(cells, "line", lines, is_last, misfits)


def _row_bounds(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    ends = np.flatnonzero(_find(text, "\n"))
    return np.concatenate([[0], ends[:-1] + 1]), ends


def _too_long(line: int) -> TableError:
    return TableError(
        f"The row on line {line} is longer than {MAX_ROW_BYTES >> 20} MiB, or has a quote that never closes. "
        "Shorten it, or close the quote."
    )
