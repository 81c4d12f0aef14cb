"""Summary statistics of calibration residuals."""

import numpy as np

from weldsight.array_types import Floats


def compute_rms(values: Floats) -> float:
    """Return the RMS of (N,) scalars, or of the lengths of (..., D) vectors."""
    dimension = values.shape[-1] if values.ndim > 1 else 1
    return float(np.sqrt(np.mean(values**2) * dimension))
