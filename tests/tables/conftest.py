import itertools

import pytest

from feltalgo.errors import TableError
from feltalgo.tables import source
from tests.tables.reading import columns


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes under a name that says nothing of the format and looks like a pattern."""
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"table[{next(numbers)}]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda content, **options: columns(saved(content), **options)


@pytest.fixture
def refusal(read):
    """The message for a table. No message may show the word SECRET, which only cells hold."""

    def message(content, **options):
        with pytest.raises(TableError) as caught:
            read(content, **options)
        error = caught.value
        assert "SECRET" not in str(error)
        assert "\n" not in str(error)
        assert error.__cause__ is None
        assert error.__context__ is None or error.__suppress_context__
        return str(error)

    return message


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 2048)
