"""Blocks of columns modulo 2**128, their pads and their products.

Site a sends P_a = Z_a + R_a, where Z_a holds its columns and the pad R_a is uniform. Then

    Z_a' Z_b = P_a' P_b - Z_a' R_b - R_a' P_b.

The aggregator can work out the first term, site a the second and site b the third.
"""

import numpy as np
from numpy.typing import NDArray

from feltalgo.protocol.ring import Exact, Floats, Vector
from feltalgo.protocol.update import Part

Block = NDArray[np.uint64]
"""Rows, columns, and the two 64-bit words of each value, the low one first."""
MODULUS = 1 << 128
UNIT_BITS = 62
"""A column is scaled to a length below 2**62. As |x'y| <= |x| |y|, no sum of products can then overflow."""
_LIMBS, _LIMB_BITS = 8, 16


def encode(columns: Floats) -> Block:
    """Columns whose length is at most 1, in two's complement."""
    low = np.rint(columns * 2.0**UNIT_BITS).astype(np.int64)
    sign = low >> 63
    return np.stack([low, sign], axis=-1).view(np.uint64)


def decode(products: Exact) -> Floats:
    """Sums of products of two encoded columns."""
    signed = (products + MODULUS // 2) % MODULUS - MODULUS // 2
    return signed.astype(np.float64) * 2.0 ** (-2 * UNIT_BITS)


def padded(block: Block, pad: Block) -> Block:
    total = np.add(block, pad, order="C")
    has_wrapped = total[..., 0] < pad[..., 0]
    total[..., 1] += has_wrapped.astype(np.uint64)
    return total


def add_to(part: Part, values: Exact) -> None:
    """Add to a masked part's values, and leave alone the 1 with which every part starts."""
    part.vector.add(Vector.encode(np.append(0, values)).words)


class Product:
    """left' right modulo 2**128, for some columns of each, over batches of rows.

    With 16-bit limbs, x = sum_i x_i 2^(16 i), and so x y = sum over i + j < 8 of x_i y_j 2^(16 (i + j)).
    A product of two limbs is below 2^32, so floats add a batch of them exactly, and far quicker than integers.
    """

    def __init__(self, left_columns: range, right_columns: range) -> None:
        self._left_columns, self._right_columns = left_columns, right_columns
        self._sums = np.zeros((len(left_columns), _LIMBS, len(right_columns)), np.uint64)
        """The middle axis is i + j."""

    def add(self, left: Block, right: Block) -> None:
        left_limbs, right_limbs = _limbs(left, self._left_columns), _limbs(right, self._right_columns)
        for i in range(_LIMBS):
            lower_limbs = right_limbs[: _LIMBS - i].reshape(-1, len(right))
            sums = self._sums[:, i:]
            sums += (left_limbs[i] @ lower_limbs.T).reshape(sums.shape).astype(np.uint64)

    def result(self) -> Exact:
        """The matrix, row by row."""
        worths = np.array([1 << _LIMB_BITS * i for i in range(_LIMBS)], object)
        return (worths @ self._sums.astype(object)).ravel() % MODULUS


def _limbs(block: Block, columns: range) -> Floats:
    """The axes are limb, column and row."""
    return block[:, columns.start : columns.stop].view("<u2").T.astype(np.float64, order="C")
