from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from feltalgo import FeltError
from feltalgo.protocol import ring
from feltalgo.protocol.mask import Seed
from feltalgo.protocol.ring import Vector
from feltalgo.sums.census import Census
from feltalgo.sums.design import Design, DesignSums
from feltalgo.sums.moments import Moments
from feltalgo.sums.reading import moments_from_ring

LIMIT = int(ring.WIDE_LIMIT) << ring.FRACTION_BITS
# Runs of ones and zeros, where carries go wrong.
EDGES = st.builds(lambda bits, step: step - (1 << bits), st.integers(0, 365), st.integers(-1, 1))
WIDE = st.integers(1 - LIMIT, LIMIT - 1) | EDGES | EDGES.map(abs)


def vector(wide, narrow=()):
    return Vector.encode(np.array(wide, object), narrow)


@given(st.lists(st.tuples(WIDE, WIDE), min_size=1, max_size=8), st.booleans())
def test_limbs_add_and_subtract_as_integers_do(pairs, negated):
    total = vector([a for a, _ in pairs])
    total.add(vector([b for _, b in pairs]).words, negated=negated)
    assert total.wide().tolist() == [a - b if negated else a + b for a, b in pairs]


@given(
    st.lists(WIDE, min_size=1, max_size=4),
    st.lists(st.floats(-2e9, 2e9), max_size=4),
    st.binary(min_size=32, max_size=32),
)
def test_a_mask_comes_off_exactly(wide, narrow, seed):
    masked = vector(wide, narrow)
    mask = Seed(seed).mask("00" * 32, len(masked.words))
    masked.add(mask)
    masked.add(mask, negated=True)
    assert masked.wide().tolist() == wide
    assert masked.narrow() == pytest.approx(narrow, abs=2**-17)


@given(st.floats(1e-40, 4e52), st.sampled_from([-1, 1]))
def test_a_wide_value_keeps_every_bit_of_a_float(size, sign):
    assert ring.real(Vector.encode(ring.exact([sign * size])).wide())[0] == sign * size


def test_the_largest_values_of_the_most_sites_do_not_overflow():
    total = vector([LIMIT - 1, 1 - LIMIT], [ring.NARROW_LIMIT - 1, 1 - ring.NARROW_LIMIT])
    for _ in range(16):
        total.add(total.words.copy())
    assert total.wide().tolist() == [(LIMIT - 1) * ring.MAX_SITES, (1 - LIMIT) * ring.MAX_SITES]
    assert total.narrow().tolist() == [
        (ring.NARROW_LIMIT - 1) * ring.MAX_SITES,
        (1 - ring.NARROW_LIMIT) * ring.MAX_SITES,
    ]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300, -1e53])
def test_a_value_that_does_not_fit_is_an_error(value):
    with pytest.raises(FeltError, match="fit the ring"):
        ring.exact([1, value])
    with pytest.raises(FeltError, match="fit the ring"):
        vector([], [1, value])


def test_a_product_that_does_not_fit_is_an_error():
    with pytest.raises(FeltError, match="fit the ring"):
        Vector.encode(Moments.of(np.full((9, 1), 1e30)).to_ring())


TABLES = arrays(float, st.tuples(st.integers(2, 12), st.just(3)), elements=st.integers(-999, 999))


@given(
    TABLES, st.sampled_from([0, 1.7e9, -1e15]), st.sampled_from([2.0**-60, 1, 2.0**20]), st.integers(0, 12)
)
def test_moments_cross_the_ring_and_add_to_the_exact_answer(table, offset, unit, cut):
    table = (table + offset) * unit
    total = sum(Moments.of(rows).to_ring() for rows in (table[:cut], table[cut:]))
    found = moments_from_ring(total, 3)
    exact = np.vectorize(Fraction, otypes=[object])(table)
    centred = exact - exact.sum(axis=0) / len(table)
    scatter = (centred.T @ centred).astype(float)
    assert found.count == len(table)
    assert found.mean == pytest.approx(table.mean(axis=0), rel=1e-12, abs=1e-11 * unit)
    assert (
        np.abs(found.scatter - scatter) <= 1e-12 * np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal()))
    ).all()


@given(TABLES, st.integers(1, 11), st.randoms())
def test_weighted_moments_merge_as_numpy_has_them(table, cut, random):
    weights = np.array([random.uniform(0.1, 5) for _ in table])
    merged = Moments.of(table[:cut], weights=weights[:cut]) + Moments.of(table[cut:], weights=weights[cut:])
    assert merged.mean == pytest.approx(np.average(table, axis=0, weights=weights), abs=1e-9)
    assert merged.scatter / merged.count == pytest.approx(
        np.cov(table.T, aweights=weights, bias=True), abs=1e-7
    )


@given(TABLES, st.integers(1, 11))
def test_column_moments_skip_gaps(table, cut):
    table = np.where(table % 3 == 0, np.nan, table)
    census = Census([0, 0, 0])
    census.add(table)
    sums = DesignSums(Design(census, [0, 1, 2], []), products=False, class_column=None)
    for block in filter(len, (table[:cut], table[cut:])):
        sums.add(block)
    for j, column in enumerate(table.T):
        values = column[~np.isnan(column)]
        moments = sums.present(j)
        assert moments.count == len(values)
        if len(values):
            assert (moments.mean[0], moments.squares[0]) == pytest.approx(
                (values.mean(), values.var() * len(values)), abs=1e-7
            )
