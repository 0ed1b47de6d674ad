import csv
import gzip
import hashlib
import io
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feltalgo.errors import TableError
from feltalgo.tables import delimited, open_table, source
from tests.tables.reading import columns

CLEAN = {"a": [1.5, 3.0, -2.0], "b": ["x", None, "y z"]}


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1.5,x\n3,\n-2,y z\n",
        "a,b\n1.5,x\n3,NA\n-2,y z",
        "\ufeffa;b\r\n1,5;x\r\n3;\r\n-2;y z\r\n",
        "a\tb\r1.5\tx\r3\t\r-2\ty z\r",
        "a|b\r\r\n1.5|x\r\r\n3|NULL\r\r\n-2|y\u00a0z\r\r\n",
        '"a","b"\n"1,5","x"\n"3",""\n"-2","y z"\n',
        ' a , "b" \n 1.5 , "x" \n3,  \n-2, "y z"\n',
        "\n\na,b\n\n1.5,x\n,\n3,\n  \n,,,,\nNA,NA\n-2,y z\n\n\n",
        "Results\n\na,b\n1.5,x\n3,\n-2,y z\n",
        "a,b\n-,\n1.5,x\n3,\n-2,y z\n",
        "Results,\n,\na,b\n1.5,x\n3,\n-2,y z\n",
        "Results, draft\n\na,b\n1.5,x\n3,\n-2,y z\n",
        '"Big" results; 5" wide\n\na;b\n1.5;x\n3;\n-2;y z\n',
        "sep=;\na;b\n1.5;x\n3;\n-2;y z\n",
        "a,b,,\n1.5,x,,\n3,,,\n-2,y z,,\n",
        "a,b\n1.5,x,\n3,,\n-2,y z,\n",
        "a,b,\n1.5,x\n3,\n-2,y z\n",
        ",a,b\n0,1.5,x\n1,3,\n2,,\n3,-2,y z\n",
        ",Unnamed: 0,a,b\n0,7,1.5,x\n1,8,3,\n2,9,-2,y z\n",
        '"a","b"\n"1",1.5,"x"\n"2",3,NA\n"3",-2,"y z"\n',
        '"a","b"\n"Mazda",1.5,"x"\n"Fiat",3,NA\n"Volvo",-2,"y z"\n',
    ],
)
def test_a_table_as_people_save_it(read, content):
    assert read(content) == CLEAN
    assert read(gzip.compress(content.encode())) == CLEAN


def test_what_the_owner_says(read):
    assert read('a b\n1.5 x\n3 \n-2 "y z"\n', separator=" ") == CLEAN
    assert read("1,2\n3,4\na,b\n1.5,x\n3,\n-2,y z\n", skip_lines=2) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-32", "utf-16-le"])
def test_text_is_utf8_unless_the_owner_says(read, refusal, encoding):
    content = "n,town\n1,Zürich SECRET\n".encode(encoding)
    assert "--encoding" in refusal(content)
    assert read(content, encoding=encoding)["town"] == ["Zürich SECRET"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("options", [{}, {"encoding": "cp1252"}])
def test_utf16_is_known_by_its_byte_order_mark(read, encoding, options):
    content = "\ufeffn\ttown\r\n1\tZürich\r\n".encode(encoding)
    assert read(content, **options) == {"n": [1], "town": ["Zürich"]}
    assert read(gzip.compress(content), **options) == {"n": [1], "town": ["Zürich"]}


def test_a_quote_inside_a_bare_cell_is_text(read):
    assert read('n,size\n1,5" nail\n2,"a,""b"""\n3,6" nail\n')["size"] == ['5" nail', 'a,"b"', '6" nail']


def test_cells_of_many_lines(read):
    essay = "words, words\n" * 20_000 + "end"
    assert read("n,essay\n" + f'1,"{essay}"\n' * 3) == {"n": [1] * 3, "essay": [essay] * 3}


def test_a_row_of_words_for_nothing_is_not_empty(read):
    assert read("a,b\nx,y\nnone,-\n", header=True) == {"a": ["x", "none"], "b": ["y", "-"]}


def test_a_row_may_start_like_a_packed_file(read):
    assert read("b,a\nx^,1\nx^,2\n")["b"] == ["x^", "x^"]


def test_an_empty_line_of_one_column_is_a_gap_except_at_the_end(read):
    assert read('a\n1\n\n2\n""\n\n\n') == {"a": [1, None, 2, None]}
    assert read("a\n1,5\n2\n3,25\n") == {"a": [1.5, 2, 3.25]}


@pytest.mark.parametrize("rows_before", [0, 3, 3000])
@pytest.mark.parametrize("rows_after", [0, 300])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,SECRET", "2 cells"),
        ("1,SECRET,2,3", "4 cells"),
        ("1,SECRET,2,", "4 cells"),
        ("1,SECRET,2,3\n1,SECRET", "4 cells"),
        ('1,"SECRET,2', "quote"),
        ('1,"SECRET,2\n1,"x",2', "quote"),
        ("SECRET,x,2", "'a'.* not a number"),
        ("1,x,inf", "'c'.* infinite"),
        ("1,x,1e999", "'c'.* infinite"),
    ],
)
def test_a_bad_row_is_named_by_its_line(saved, small_blocks, row, cause, rows_before, rows_after):
    lines = ["Title", "a,b,c", '1,"two\nlines",2', "", "5,x,6", "5,x,6", *["7,y,8"] * rows_before]
    path = saved("\n".join([*lines, row, *["7,y,8"] * rows_after]))
    with pytest.raises(TableError, match=rf"line {len(lines) + 2}\b") as caught:
        columns(path)
    assert caught.match(cause)
    assert "SECRET" not in str(caught.value)


def test_a_ragged_row_is_refused_whichever_columns_are_read(saved, small_blocks):
    table = open_table(saved("a,b,c\n" + "1,2,3\n" * 2000 + "1,2,3,4\n1,2\n"))
    with pytest.raises(TableError, match="line 2002"):
        list(table.frames(["a"]))


@pytest.mark.parametrize("content", ["", "\n\n", ",,\n", "a,b\n", "a,b\n,\n\n"])
def test_no_rows_is_an_error(refusal, content):
    assert "rows" in refusal(content)


def test_limits(refusal, monkeypatch):
    assert "20,000 columns" in refusal("a," * 30_000 + "a\n" + "1," * 30_000 + "1\n")
    assert "line 1 is longer than 4 MiB" in refusal("SECRET" * 2_000_000)
    assert "500 times" in refusal(gzip.compress(b"a,b\n" + b"1,2\n" * 17_000_000))
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 1 << 20)
    assert "line 302 is longer" in refusal("a,b\n" + "1,2\n" * 300 + '1,"SECRET\n' + "1,2\n" * 1_000_000)


def test_gzip_in_parts_or_cut_short(read, refusal):
    packed = gzip.compress(b"a,b\n1.5,x\n") + gzip.compress(b"3,\n-2,y z\n")
    assert read(packed) == CLEAN
    assert "cut short" in refusal(packed[:-3])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("is_read", [False, True])
def test_the_digest_is_of_the_stored_bytes_after_the_offset(saved, small_blocks, pack, is_read):
    content = pack(b"a,b\n" + b"".join(b"%d,2\n" % n for n in range(5000)))
    table = open_table(saved(b"\0\xff\n\n" + content), offset=4)
    if is_read:
        assert sum(frame.height for frame in table.frames(["a"])) == 5000
    assert table.digest() == hashlib.sha256(content).digest()


def test_lines_count_from_the_offset(refusal):
    assert "line 3" in refusal("\n\n\na,b\n1,2\n3\n4,5\n", offset=3)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path, tmp_path / "missing"):
        with pytest.raises(TableError, match="no file"):
            open_table(path)


NUMBERS = st.none() | st.integers(-999, 9999).map(float) | st.floats(-1e30, 1e30)
WORDS = st.none() | st.text('ab é"\n,;|\t', max_size=8).map(lambda word: f"w{word}w")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    rows=st.lists(st.tuples(NUMBERS, WORDS, NUMBERS, WORDS), max_size=12),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    gap=st.sampled_from(["", "NA", "nan", "NULL"]),
    start=st.sampled_from(["", "\ufeff", "A title\n\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
    block_bytes=st.integers(5, 300),
)
def test_any_table_in_any_dialect_cut_anywhere(
    tmp_path_factory, rows, separator, mark, line_end, quoting, gap, start, pack, block_bytes
):
    rows = [(0.5, "first", 0.25, "row"), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerow("pqrs")
    for row in rows:
        writer.writerow(
            gap if c is None else c if isinstance(c, str) else repr(c).replace(".", mark) for c in row
        )
    path = tmp_path_factory.getbasetemp() / "dialect"
    path.write_bytes(pack((start + text.getvalue()).encode()))
    with mock.patch.object(source, "BLOCK_BYTES", block_bytes):
        # Cells of nothing but line breaks and separators can make a table ambiguous.
        found = columns(
            path, **({"separator": separator} if any("\n" in str(c) for row in rows for c in row) else {})
        )
    assert list(found) == list("pqrs")
    assert list(zip(*found.values(), strict=True)) == [row for row in rows if row != (None,) * 4]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(body=st.text('q1 ",\n', max_size=24), block_bytes=st.integers(3, 40))
def test_any_text_is_read_as_the_csv_module_reads_it_or_refused(tmp_path_factory, body, block_bytes):
    text = "a,b\n" + "1,2\n" * 12 + body
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_text(text)
    with mock.patch.object(source, "BLOCK_BYTES", block_bytes):
        try:
            found = columns(path, text=("a", "b"))
        except TableError as error:
            assert "line" in str(error)
            return
    rows = [
        [cell.strip() or None for cell in row] for row in csv.reader(io.StringIO(text), skipinitialspace=True)
    ]
    assert [list(row) for row in zip(*found.values(), strict=True)] == [row for row in rows[1:] if any(row)]
