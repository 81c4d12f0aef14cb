"""Random scalars, curves and fields, and window functions, shared by all renderers."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size

_NOISE_TILE_PX = 1021  # Period of `sample_white_noise`.


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a number from `low` to `high` whose logarithm is uniformly distributed."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_bernoulli(rng: Generator, probability: float) -> bool:
    """Return True with the given `probability`."""
    return rng.random() < probability


def sample_sign(rng: Generator) -> int:
    """Return 1 or -1 with equal probability."""
    return 1 if sample_bernoulli(rng, 0.5) else -1


def sample_smooth_curve(rng: Generator, length: int, knot_count: float) -> Floats:
    """Return (length,) values that interpolate `knot_count` standard normal samples."""
    return sample_smooth_field(rng, (length, 1), (max(2, round(knot_count)), 1)).ravel()


def sample_smooth_field(rng: Generator, size: Size, grid_size: Size) -> Floats:
    """Return an (H, W) field that interpolates a `grid_size` grid of standard normal samples."""
    grid = rng.standard_normal(grid_size[::-1], dtype=np.float32)
    return np.asarray(cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC), np.float32)


def sample_white_noise(rng: Generator, size: Size) -> Floats:
    """Return read-only (H, W) standard normal noise.

    It is a random crop of a cached tile, because new samples would cost more than the scene.
    """
    width, height = size
    left, top = rng.integers(_NOISE_TILE_PX, size=2)
    repeat_count = math.ceil(max(top + height, left + width) / _NOISE_TILE_PX)
    return _get_tiled_noise(repeat_count)[top : top + height, left : left + width]


@cache
def _get_tiled_noise(repeat_count: int) -> Floats:
    shape = (_NOISE_TILE_PX, _NOISE_TILE_PX)
    tile = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    tiled = np.tile(tile, (repeat_count, repeat_count))
    tiled.flags.writeable = False
    return tiled


def make_gaussian_window(length: int, center: float, sigma: float) -> Floats:
    """Return a (length,) Gaussian with peak 1. `center` and `sigma` are fractions of `length`."""
    offsets = (np.arange(length, dtype=np.float32) / length - center) / sigma
    return np.exp(-0.5 * np.minimum(offsets * offsets, 60))


def make_trapezoid_window(length: int, start: float, end: float, ramp: float) -> Floats:
    """Return (length,) weights that are 1 from `start` to `end` and 0 outside.

    Each edge is a linear ramp of width `ramp`. All three are fractions of `length`.
    """
    positions = np.arange(length, dtype=np.float32) / length
    return np.clip(np.minimum(positions - start, end - positions) / ramp + 0.5, 0, 1)
