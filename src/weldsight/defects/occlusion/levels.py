"""Occlusion levels, defined by the occluded fraction of a defect's full box."""

from typing import Literal, get_args

import numpy as np

from weldsight.array_types import Floats

OcclusionLevel = Literal["none", "light", "medium", "heavy"]
OCCLUSION_LEVELS: tuple[OcclusionLevel, ...] = get_args(OcclusionLevel)

# Inclusive upper bound of each level's occluded fraction.
MAX_NEGLIGIBLE_FRACTION = 0.02  # Empirical.
MAX_LIGHT_FRACTION = 0.25  # From the detector paper.
MAX_MEDIUM_FRACTION = 0.75  # From the detector paper.


def classify_occlusion(fractions: Floats) -> list[OcclusionLevel]:
    """Return the occlusion level for each of the (N,) occluded `fractions`."""
    upper_bounds = (MAX_NEGLIGIBLE_FRACTION, MAX_LIGHT_FRACTION, MAX_MEDIUM_FRACTION)
    return [OCCLUSION_LEVELS[index] for index in np.searchsorted(upper_bounds, fractions)]
