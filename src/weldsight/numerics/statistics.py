"""Order statistics that are cheaper than `np.median`, to call or to compile."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile

MAD_TO_SIGMA = 1.4826  # Sigma of a normal distribution over its median absolute deviation.


def compute_median(values: Floats) -> float:
    """Return the upper median of (N,) values: `sorted(values)[N // 2]`."""
    return float(np.sort(values)[len(values) // 2])


@jit_compile
def compute_lower_median(values: Floats) -> float:
    """Return `sorted(values)[(N - 1) // 2]`, or -inf if N is 0. Compiled kernels can call it.

    It takes O(N²) time, for small N. Numba's `np.median` takes seconds to compile.
    """
    median = -np.inf
    for value in values:
        smaller_count = 0
        for other in values:
            smaller_count += other < value
        if 2 * smaller_count < len(values):
            median = max(median, value)
    return median
