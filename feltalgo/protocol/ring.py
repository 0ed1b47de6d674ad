"""Fixed-point numbers that wrap round, so that a uniform mask hides them and comes off exactly.

A wide value has 384 bits, 192 of them fractional: enough for sums of squares of raw data. A narrow
value has 64 bits, 16 of them fractional: enough for a network's weight times a count of rows. Both
keep 16 bits free, so that no sum over 65,536 sites overflows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feltalgo.errors import FeltError

Floats = NDArray[np.floating[Any]]
Exact = NDArray[Any]
"""Python integers in an array of objects: wide values times 2**FRACTION_BITS."""

MAX_SITES = 1 << 16
LIMBS = 6
WIDE_BYTES = 8 * LIMBS
FRACTION_BITS = 192
ONE = 1 << FRACTION_BITS
WIDE_LIMIT = 2.0 ** (64 * LIMBS - FRACTION_BITS - 17)
NARROW_FRACTION_BITS = 16
NARROW_LIMIT = 2.0 ** (64 - NARROW_FRACTION_BITS - 17)


_SLICE = 1 << 14
_DOES_NOT_FIT = 'A value is too large to fit the ring, or not finite. Rescale the columns, or set "scale".'


def exact(values: ArrayLike) -> Exact:
    floats = _checked(values, WIDE_LIMIT)
    return np.fromiter(map(int, np.rint(np.ldexp(floats, FRACTION_BITS)).tolist()), object, len(floats))


def real(values: Exact) -> Floats:
    return np.ldexp(values.astype(np.float64), -FRACTION_BITS)


@dataclass(frozen=True, eq=False)
class Vector:
    """`n_wide` wide values and then narrow ones, as little-endian 64-bit words in two's complement."""

    words: NDArray[np.uint64]
    n_wide: int

    @classmethod
    def encode(cls, wide: Exact, narrow: ArrayLike = ()) -> "Vector":
        if len(wide) and max(wide.max(), -wide.min()) >= int(WIDE_LIMIT) << FRACTION_BITS:
            raise FeltError(_DOES_NOT_FIT)
        floats = _checked(narrow, NARROW_LIMIT)
        words = np.empty(LIMBS * len(wide) + len(floats), "<u8")
        # In slices, which stay in the cache. A bytes object for each value at once would triple the memory.
        for start in range(0, len(wide), _SLICE):
            raw = b"".join(
                [v.to_bytes(WIDE_BYTES, "little", signed=True) for v in wide[start : start + _SLICE]]
            )
            words[LIMBS * start :][: len(raw) // 8] = np.frombuffer(raw, "<u8")
        for start in range(0, len(floats), _SLICE):
            scaled = floats[start : start + _SLICE] * 2.0**NARROW_FRACTION_BITS
            words[LIMBS * len(wide) + start :][:_SLICE].view("<i8")[:] = np.rint(scaled, out=scaled)
        return cls(words, len(wide))

    @property
    def n_narrow(self) -> int:
        return len(self.words) - LIMBS * self.n_wide

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_wide, self.n_narrow

    def wide(self) -> Exact:
        raw = self.words[: LIMBS * self.n_wide].tobytes()
        starts = range(0, len(raw), WIDE_BYTES)
        values = (int.from_bytes(raw[i : i + WIDE_BYTES], "little", signed=True) for i in starts)
        return np.fromiter(values, object, self.n_wide)

    def narrow(self) -> Floats:
        return self.words[LIMBS * self.n_wide :].view("<i8") * 2.0**-NARROW_FRACTION_BITS

    def add(self, words: NDArray[np.uint64], *, negated: bool = False) -> None:
        """Add another vector's words, or their negation, in place."""
        split = LIMBS * self.n_wide
        (np.subtract if negated else np.add)(self.words[split:], words[split:], out=self.words[split:])
        mine, theirs = self.words[:split], ~words[:split] if negated else words[:split]
        mine += theirs
        carry, overflowed, lowest = np.empty(split, bool), mine < theirs, negated  # -x is ~x + 1
        # A carry itself overflows only a word of all ones, so on masked values this loops once.
        while lowest or overflowed.any():
            carry[1:], carry[::LIMBS] = overflowed[:-1], lowest
            mine += carry
            overflowed, lowest = carry & (mine == 0), False


def _checked(values: ArrayLike, limit: float) -> Floats:
    # numpy would cast NaN or 1e30 to an integer without complaint.
    floats = np.asarray(values, np.float64).ravel()
    if len(floats) and not (floats.max() < limit and floats.min() > -limit):
        raise FeltError(_DOES_NOT_FIT)
    return floats
