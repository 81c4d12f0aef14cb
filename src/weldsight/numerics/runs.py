"""Runs of consecutive True values in a boolean array."""

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Mask


def find_runs(mask: Mask, breaks: Mask | None = None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the first and the last index of each run of True in an (N,) `mask`.

    If given, `breaks` is (N - 1,), and `breaks[i]` ends a run between `i` and `i + 1`.
    """
    is_connected = mask[1:] & mask[:-1]
    if breaks is not None:
        is_connected &= ~breaks
    firsts = np.flatnonzero(mask & ~np.r_[False, is_connected])
    lasts = np.flatnonzero(mask & ~np.r_[is_connected, False])
    return firsts, lasts
