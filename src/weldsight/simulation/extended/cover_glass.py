"""Spots of spatter and soot on the sensor's cover glass."""

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Size
from weldsight.simulation.arc_effects import Haze
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform

_GRID_SIZE = (192, 128)  # The spots are defocused, so they are drawn at this size and upsampled.


def add_cover_glass_spots(rng: Generator, size: Size, haze: Haze | None) -> Haze:
    """Return `haze`, or a clear view if it is None, behind spots that block light and may glow."""
    spots = np.zeros(_GRID_SIZE[::-1], np.float32)
    max_diameter = sample_log_uniform(rng, 4, 22)
    for _ in range(rng.integers(2, 30)):
        axes = rng.uniform(0.3, 1) * max_diameter * rng.uniform(0.7, 1, 2)
        ellipse = (tuple(rng.random(2) * _GRID_SIZE), tuple(axes), rng.uniform(0, 180))
        cv2.ellipse(spots, ellipse, min(1.0, rng.uniform(0.3, 1.4)), cv2.FILLED)
    opacity = cv2.resize(cv2.GaussianBlur(spots, (0, 0), rng.uniform(0.5, 2)), size)
    transmission = np.asarray(1 - opacity, np.float32)
    glow = np.asarray(opacity * sample_log_uniform(rng, 5, 150), np.float32)
    glow *= sample_bernoulli(rng, 0.4)
    if haze is None:
        return Haze(glow, transmission)
    return Haze(glow + haze.glow * transmission, haze.transmission * transmission)
