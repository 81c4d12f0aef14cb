"""Local image degradations that can hide a defect: blur, shadow, haze and clipping."""

import math
from dataclasses import dataclass
from typing import Literal, Self, get_args

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image, Size
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_field,
    sample_white_noise,
)

DegradationKind = Literal["defocus", "motion", "shadow", "haze", "clipping"]
RegionShape = Literal["band", "half-plane", "ellipse", "blob"]
KINDS: tuple[DegradationKind, ...] = get_args(DegradationKind)
SHAPES: tuple[RegionShape, ...] = get_args(RegionShape)
STRENGTH_RANGES: dict[DegradationKind, tuple[float, float]] = {
    "defocus": (2, 10),  # Gaussian sigma in px
    "motion": (8, 40),  # length in px
    "shadow": (2.5, 25),  # divisor of the intensity
    "haze": (2.5, 12),  # divisor of the contrast
    "clipping": (2, 8),  # gain before the intensity is clipped
}


@dataclass(frozen=True)
class Degradation:
    """The parameters of one degradation."""

    kind: DegradationKind
    strength: float  # In the unit given in `STRENGTH_RANGES`.
    intensity: float = 245  # Of the haze, or the level at which the image is clipped.
    angle_rad: float = 0  # Direction of the motion blur.
    noise_sigma: float = 0  # Of the sensor noise that is added afterward, in gray levels.

    @classmethod
    def sample(cls, rng: Generator, kind: DegradationKind) -> Self:
        """Return a degradation of this `kind` with random parameters."""
        return cls(
            kind,
            strength=sample_log_uniform(rng, *STRENGTH_RANGES[kind]),
            intensity=rng.uniform(180, 255) if kind == "clipping" else rng.uniform(90, 220),
            angle_rad=rng.uniform(0, math.pi),
            noise_sigma=rng.uniform(0.8, 3) if sample_bernoulli(rng, 0.6) else 0,
        )

    def apply(self, rng: Generator, rgb: Image, weights: Floats) -> Image:
        """Return 8-bit `rgb` degraded in proportion to the (H, W) `weights`, from 0 to 1."""
        original = rgb.astype(np.float32)
        degraded = self._degrade_image(original)
        degraded += (
            self.noise_sigma * sample_white_noise(rng, (rgb.shape[1], rgb.shape[0]))[..., None]
        )
        blended = original + weights[..., None] * (degraded - original)
        max_intensity = round(self.intensity) if self.kind == "clipping" else 255
        return np.asarray(np.rint(blended.clip(0, max_intensity)), np.uint8)

    def _degrade_image(self, rgb: Floats) -> Floats:
        match self.kind:
            case "defocus":
                return np.asarray(cv2.GaussianBlur(rgb, (0, 0), self.strength), np.float32)
            case "motion":
                radius = math.ceil(self.strength / 2)
                offsets = np.linspace(-0.5, 0.5, 200) * self.strength * np.exp(1j * self.angle_rad)
                bins = np.arange(-radius - 0.5, radius + 1)
                kernel = np.histogram2d(offsets.imag, offsets.real, (bins, bins))[0]
                return np.asarray(cv2.filter2D(rgb, -1, kernel / kernel.sum()), np.float32)
            case "shadow":
                return rgb / self.strength
            case "haze":
                return self.intensity + (rgb - self.intensity) / self.strength
            case "clipping":
                return rgb * self.strength


def sample_region(
    rng: Generator, size_px: Size, center_px: Floats, shape: RegionShape, area_ratio: float = 1 / 3
) -> Floats:
    """Return (H, W) weights of a soft-edged region that covers `area_ratio` of the frame.

    The region is centered on `center_px`. A half-plane covers the side of the frame nearer to it.
    """
    rows, columns = np.indices(size_px[::-1], np.float32)
    angle_rad = (
        rng.uniform(0, math.pi) if sample_bernoulli(rng, 0.5) else rng.integers(2) * math.pi / 2
    )
    x, y = center_px
    offsets = (columns - x + 1j * (rows - y)) * np.exp(1j * angle_rad)
    match shape:
        case "band":
            distances_px = abs(offsets.real)
        case "half-plane":
            distances_px = offsets.real * np.sign(offsets.real.mean())
        case "ellipse":
            distances_px = np.hypot(offsets.real, offsets.imag * rng.uniform(1, 2))
        case "blob":
            distances_px = abs(offsets) * np.exp(0.35 * sample_smooth_field(rng, size_px, (5, 4)))
    edge_px = np.quantile(distances_px[::4, ::4], area_ratio)
    ramp_px = sample_log_uniform(rng, 2, 80)
    return np.asarray(((edge_px - distances_px) / ramp_px + 0.5).clip(0, 1), np.float32)
