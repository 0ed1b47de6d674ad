"""The arithmetic, against Python's own integers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feltalgo.vertical import blocks
from feltalgo.vertical.blocks import MODULUS, Product
from feltalgo.vertical.match import selected

SEEDS = st.integers(0, 2**32 - 1)


def integers(block):
    return block[..., 0].astype(object) + (block[..., 1].astype(object) << 64)


def product(left, right, size=1 << 15):
    found = Product(range(left.shape[1]), range(right.shape[1]))
    for start in range(0, len(left), size):
        found.add(left[start : start + size], right[start : start + size])
    return found.result()


@given(SEEDS, st.integers(1, 40), st.integers(0, 4), st.integers(0, 4))
def test_sums_and_products_are_exact(seed, n_rows, p, q):
    random = np.random.default_rng(seed)
    edges = np.array([0, 1, 2**63, 2**64 - 1, *random.integers(0, 2**63, 4).tolist()], np.uint64)
    left, pad, right = (random.choice(edges, (n_rows, width, 2)) for width in (p, p, q))
    assert (integers(blocks.padded(left, pad)) == (integers(left) + integers(pad)) % MODULUS).all()
    assert list(product(left, right, 7)) == list((integers(left).T @ integers(right) % MODULUS).ravel())


def test_the_largest_sums_over_two_million_rows_do_not_overflow():
    n_rows = 1 << 21
    ones = np.full((n_rows, 1, 2), 2**64 - 1, np.uint64)
    assert list(product(ones, ones)) == [n_rows]
    column = np.random.default_rng(0).standard_normal((n_rows, 1))
    column /= np.linalg.norm(column)
    found = blocks.decode(product(blocks.encode(column), blocks.encode(np.hstack([column, -column]))))
    np.testing.assert_allclose(found, [1, -1], rtol=1e-13)


@given(SEEDS, st.integers(1, 120), st.integers(1, 12))
def test_whatever_is_wanted_the_same_rows_are_withheld_and_never_just_a_few(seed, n_rows, least):
    random = np.random.default_rng(seed)
    groups = random.geometric(0.7, (2, n_rows))

    def kept(wanted):
        tags = random.integers(0, 2**62, 100).astype(np.uint64)[groups] << 1
        return set(selected(tags | wanted.astype(np.uint64), least)[0].tolist())

    everyone = kept(groups > 0)
    assert not everyone or not 0 < n_rows - len(everyone) < least
    assert all(np.unique(groups[:, list(everyone)], axis=1, return_counts=True)[1] >= least)
    wanted = random.integers(0, 2, 100)[groups]
    assert kept(wanted) == everyone & set(np.flatnonzero(wanted.all(axis=0)).tolist())
