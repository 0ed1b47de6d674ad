from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feltalgo.service import Refusal, memory
from feltalgo.service.memory import Memory


def allowed(known, tables):
    try:
        known.add(tables)
    except Refusal:
        return False
    return True


@pytest.mark.parametrize(
    ("sums", "min_sites"),
    [
        ("AB !ABC AB", 2),
        ("ABC !AB ABC", 2),
        ("AB BC !AC !ABC", 2),
        ("AB CD !ABCDE ABCD", 2),
        ("AB BC CD AD !AC", 2),
        ("ABC ABD", 2),
        ("ABC ABCDE", 2),
        ("ABC !ABCDE ABCDEF", 3),
        ("ABC !ABD CDE", 3),
        ("ABCD EFGH !ABCDEFGHIJK ABCDEFGHIJKL", 4),
        # Safe, but beyond pairs the rule asks for more than is needed.
        ("ABCD !DEFG", 4),
    ],
)
def test_sums_in_turn(sums, min_sites):
    known = Memory()
    for tables in sums.split():
        assert allowed(known, dict.fromkeys(tables.lstrip("!"), min_sites)) == (tables[0] != "!"), tables


def test_a_table_is_held_to_the_highest_min_sites_that_it_has_asked_for():
    known = Memory()
    assert allowed(known, {"A": 3, "B": 2, "C": 2})
    assert not allowed(known, {"A": 2, "D": 2})
    assert allowed(known, {"B": 2, "D": 2})


def test_raising_min_sites_does_not_lock_out_the_others():
    known = Memory()
    assert allowed(known, dict.fromkeys("AB", 2))
    assert allowed(known, dict.fromkeys("ABCDE", 3))
    assert not allowed(known, dict.fromkeys("ABCDEF", 3))
    assert allowed(known, dict.fromkeys("AB", 2))


def exposes(sums, min_sites):
    """By trying every small set: a combination lies within it if the rank falls without its columns."""
    matrix = np.array([[table in tables for table in range(len(min_sites))] for tables in sums], float)
    rank = np.linalg.matrix_rank

    def within(tables):
        return rank(matrix) - rank(np.delete(matrix, tables, axis=1))

    return any(
        within(tables) > within([other for other in tables if other != table])
        for size in range(1, max(min_sites))
        for tables in combinations(range(len(min_sites)), size)
        for table in tables
        if min_sites[table] > size
    )


@settings(max_examples=150)
@given(st.data(), st.sampled_from([2, 3, 4]))
def test_agrees_with_trying_every_combination(data, highest):
    min_sites = data.draw(st.lists(st.integers(2, highest), min_size=8, max_size=8))
    known, released = Memory(), []
    for tables in data.draw(st.lists(st.sets(st.integers(0, 7), min_size=2), min_size=3, max_size=9)):
        unsafe = exposes([*released, tables], min_sites)
        if allowed(known, {str(table): min_sites[table] for table in tables}):
            assert not unsafe
            released.append(tables)
        else:
            assert tables not in released
            assert unsafe or highest > 3


def test_a_long_ring_of_pairs_is_refused_only_if_it_is_odd():
    for size in (200, 201):
        known = Memory()
        pairs = [{str(i): 2, str((i + 1) % size): 2} for i in range(size)]
        assert [allowed(known, pair) for pair in pairs] == [True] * (size - 1) + [size % 2 == 0]


def test_dense_sums_are_allowed_until_they_would_give_every_table():
    rows = np.random.default_rng(0).random((120, 120)) < 0.5
    assert np.linalg.matrix_rank(rows) == 120
    known = Memory()
    answers = [allowed(known, {str(i): 2 for i in np.flatnonzero(row)}) for row in rows]
    assert answers == [True] * 119 + [False]


def test_too_much_to_check_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "MAX_CELLS", 6)
    known = Memory()
    known.add(dict.fromkeys("ABCDEF", 2))
    with pytest.raises(Refusal, match="too many others"):
        known.add(dict.fromkeys("ABC", 2))
    known.add(dict.fromkeys("ABCDEF", 2))
