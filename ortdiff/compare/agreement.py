"""Whether two builds compute the same."""

from collections.abc import Sequence
from typing import Any

_TOLERANCE = 1e-3  # of an output's largest magnitude; another order of summation stays within it
_HALF_TOLERANCE = 1e-2


def compare_outputs(ours: Sequence[Any], theirs: Sequence[Any]) -> tuple[bool, float | None]:
    """Whether they agree, and the largest absolute difference, if they are numbers of one shape."""
    import numpy as np

    if [(each.shape, each.dtype.kind) for each in ours] != [(each.shape, each.dtype.kind) for each in theirs]:
        return False, None
    agree, largest = True, None
    for one, other in zip(ours, theirs, strict=True):
        if one.dtype.kind not in "fiu" or not one.size:
            agree &= bool(np.array_equal(one, other))
            continue
        tolerance = 0.0 if one.dtype.kind != "f" else _HALF_TOLERANCE if one.itemsize == 2 else _TOLERANCE
        one, other = one.astype(float).ravel(), other.astype(float).ravel()
        finite = np.isfinite(one) & np.isfinite(other)
        gap = float(np.abs(one[finite] - other[finite]).max(initial=0))
        agree &= bool(np.array_equal(one[~finite], other[~finite], equal_nan=True))
        agree &= gap <= tolerance * float(np.abs(one[finite]).max(initial=0))
        largest = max(largest or 0.0, gap)
    return agree, largest
