"""Inputs that are small on disk and large once parsed. Random changes do not reach these sizes."""

import pytest

from feltalgo.analyst import levels
from feltalgo.documents import MAX_ITEMS, Document
from feltalgo.errors import FeltError


@pytest.mark.parametrize("item", [b"[]", b"{}", b'"a" : 0'])
def test_a_flood_of_small_items_is_refused_before_it_is_parsed(item):
    # The document is cut short, which a parser would report first.
    with pytest.raises(FeltError, match="over 1,000,000 lists, objects and keys"):
        Document.parse(b'{"a":[' + (item + b",") * MAX_ITEMS, "The header", FeltError)


@pytest.mark.parametrize("item", [b"0,", b'"id",'])
def test_many_weights_or_ids_are_no_flood(item):
    raw = b'{"a":[' + item * MAX_ITEMS + b"0]}"
    assert len(Document.parse(raw, "The model", FeltError).values["a"]) == MAX_ITEMS + 1


@pytest.mark.parametrize("depth", [20, 100_000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(FeltError, match=r"nested more than|not valid JSON"):
        Document.parse(b'{"a":' + b"[" * depth + b"]" * depth + b"}", "The job", FeltError)


def test_a_sealed_name_that_nests_deeply_is_no_label():
    with pytest.raises(FeltError, match="no label"):
        levels.labels_in(["[" * 100_000])
