"""Color, shading and wear of a torch's surface."""

import colorsys
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image
from weldsight.simulation.defects.welding_torch.geometry import TorchPart
from weldsight.simulation.sampling import (
    make_gaussian_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_curve,
    sample_smooth_field,
    sample_white_noise,
)

TEXTURE_WIDTH = 48  # Columns from one silhouette edge of the torch to the other.
_LATERAL_POSITIONS = np.linspace(-1, 1, TEXTURE_WIDTH, dtype=np.float32)


class _Material(NamedTuple):
    min_hsv: tuple[float, float, float]
    max_hsv: tuple[float, float, float]
    gloss: float


_MATERIALS = {
    "copper": _Material((0.03, 0.35, 0.5), (0.09, 0.8, 0.95), gloss=1.0),
    "brass": _Material((0.095, 0.35, 0.5), (0.145, 0.8, 0.9), gloss=1.0),
    "nickel": _Material((0, 0, 0.55), (1, 0.08, 0.88), gloss=1.0),
    "steel": _Material((0.52, 0, 0.22), (0.7, 0.14, 0.58), gloss=0.8),
    "black": _Material((0, 0, 0.03), (1, 0.2, 0.22), gloss=0.45),
    "white": _Material((0.05, 0, 0.75), (0.17, 0.18, 0.98), gloss=0.2),
    "pink": _Material((0.92, 0.2, 0.7), (1.01, 0.5, 0.97), gloss=0.25),
    "paint": _Material((0, 0.5, 0.3), (1, 0.95, 0.9), gloss=0.4),
}
_SHADING_STYLES = ("flat", "ramp", "silhouette", "matte", "glossy", "mirror")
_PRIMITIVE_STYLE_PROBABILITIES = (0.25, 0.12, 0.04, 0.27, 0.3, 0.02)
_REALISTIC_STYLE_PROBABILITIES = (0.08, 0.03, 0.07, 0.17, 0.4, 0.25)


@dataclass(frozen=True, eq=False)
class TorchLighting:
    """Shading across a torch, shared by all of its parts."""

    diffuse: Floats  # (TEXTURE_WIDTH,) gain on a material's color
    specular: Floats  # (TEXTURE_WIDTH,) gray levels added to a glossy material
    tarnish: float  # Relative standard deviation of the stains; 0 for a clean torch.


def sample_lighting(rng: Generator, is_primitive: bool) -> TorchLighting:
    """Return random shading. A primitive shape is more often flat and clean."""
    probabilities = (
        _PRIMITIVE_STYLE_PROBABILITIES if is_primitive else _REALISTIC_STYLE_PROBABILITIES
    )
    style = _SHADING_STYLES[rng.choice(len(_SHADING_STYLES), p=probabilities)]
    light_angle_rad = rng.normal(0, 0.4)
    cosines = np.maximum(np.cos(np.arcsin(_LATERAL_POSITIONS) - light_angle_rad), 0)
    direct = cosines ** sample_log_uniform(rng, 0.6, 2.5)
    ambient = rng.uniform(0.15, 0.65)
    diffuse = (ambient + (1 - ambient) * direct) * rng.uniform(0.7, 1.15)
    specular = np.zeros(TEXTURE_WIDTH, np.float32)
    match style:
        case "flat":
            diffuse = np.ones_like(diffuse)
        case "ramp":
            diffuse = 0.9 + _LATERAL_POSITIONS * rng.uniform(-0.5, 0.5)
        case "silhouette":
            diffuse *= rng.uniform(0.04, 0.25)
        case "glossy" | "mirror":
            for rank in range(1, rng.integers(2, 5)):
                center = 0.5 + np.sin(light_angle_rad) / 2 if rank == 1 else rng.random()
                sigma = sample_log_uniform(rng, 0.015, 0.13)
                highlight = make_gaussian_window(TEXTURE_WIDTH, center, sigma)
                specular += highlight * rng.uniform(30, 170) / rank
    if style == "mirror":  # The environment's reflection is stretched along the cylinder.
        contrast = rng.uniform(0.15, 0.5)
        diffuse *= np.exp(contrast * sample_smooth_curve(rng, TEXTURE_WIDTH, rng.uniform(5, 20)))
    is_clean = sample_bernoulli(rng, 0.75 if is_primitive or style == "flat" else 0.25)
    return TorchLighting(diffuse, specular, 0 if is_clean else sample_log_uniform(rng, 0.03, 0.2))


def sample_torch_texture(
    rng: Generator,
    parts: list[TorchPart],
    row_counts: list[int],
    lighting: TorchLighting,
    width_px: float,
) -> Image:
    """Return a (sum(row_counts), TEXTURE_WIDTH, 3) 8-bit RGB texture for `parts`."""
    materials = [part.material for part in parts]
    color_rows = {name: _sample_color_row(rng, name, lighting) for name in dict.fromkeys(materials)}
    colors = np.array([color_rows[name] for name in materials], np.float32)
    colors = colors.repeat(row_counts, axis=0)
    gain = np.concatenate(
        [
            _sample_pattern_gain(rng, part, row_count, width_px)
            for part, row_count in zip(parts, row_counts, strict=True)
        ]
    )
    height = len(gain)
    if lighting.tarnish:
        for grid_width in (4, int(rng.integers(8, 40))):
            grid_height = 2 + int(grid_width * height / width_px * sample_log_uniform(rng, 0.08, 1))
            grid_size = (grid_width, min(grid_height, height))
            stains = sample_smooth_field(rng, (TEXTURE_WIDTH, height), grid_size)
            gain *= 1 + lighting.tarnish * stains
        if sample_bernoulli(rng, 0.55):  # Soot, which is thickest at the nozzle opening.
            soot = make_gaussian_window(height, 0, rng.uniform(0.4, 1.6) * width_px / height)
            gain *= 1 - rng.uniform(0.4, 0.9) * soot[:, None]
    if sample_bernoulli(rng, 0.4):  # The illumination varies along the torch.
        gain *= np.exp(rng.uniform(0.05, 0.25) * sample_smooth_curve(rng, height, 3))[:, None]
    gain = np.maximum(gain, 0)
    return cv2.convertScaleAbs(cv2.multiply(colors, cv2.merge([gain] * 3)))


def add_nozzle_spatter(rng: Generator, rgba: Image, opening_px: Floats, radius_px: float) -> None:
    """Paint spatter drops on `rgba` behind the nozzle opening, which has `radius_px`."""
    count = int(sample_log_uniform(rng, 6, 50))
    lateral, axial = np.sin(rng.uniform(-1.2, 1.2, count)), 0.2 + rng.exponential(0.6, count)
    centers_px = (opening_px + radius_px * np.stack([lateral, axial], 1)).astype(int).tolist()
    drop_radii_px = (1 + radius_px * rng.uniform(0.01, 0.11, count)).astype(int).tolist()
    intensities = (rng.uniform(0.3, 1, count) * rng.uniform(50, 160)).tolist()
    for (x, y), drop_radius_px, intensity in zip(
        centers_px, drop_radii_px, intensities, strict=True
    ):
        color = (intensity, intensity * 0.95, intensity * 0.9, 255)
        cv2.circle(rgba, (x, y), drop_radius_px, color, cv2.FILLED)
        highlight_radius_px = drop_radius_px // 3
        highlight_color = (*[intensity + 70] * 3, 255)
        highlight_px = (x - highlight_radius_px, y)
        cv2.circle(rgba, highlight_px, highlight_radius_px, highlight_color, cv2.FILLED)


def add_sensor_noise(rng: Generator, rgb: Image) -> Image:
    """Return 8-bit `rgb` plus monochrome Gaussian noise of random strength."""
    noise = sample_white_noise(rng, (rgb.shape[1], rgb.shape[0]))
    offset_noise = cv2.convertScaleAbs(noise, alpha=sample_log_uniform(rng, 1, 9), beta=128)
    return cv2.addWeighted(rgb, 1, cv2.cvtColor(offset_noise, cv2.COLOR_GRAY2RGB), 1, -128)


def _sample_color_row(rng: Generator, material_name: str, lighting: TorchLighting) -> Floats:
    """Return the (TEXTURE_WIDTH, 3) shaded colors across a clean part."""
    material = _MATERIALS[material_name]
    hue, saturation, value = rng.uniform(material.min_hsv, material.max_hsv)
    tint = np.array(colorsys.hsv_to_rgb(hue % 1, saturation, 1))
    specular_tint = material.gloss * (0.6 + 0.4 * tint)  # Metals tint their highlights.
    diffuse = np.outer(lighting.diffuse, 255 * value * tint)
    return diffuse + np.outer(lighting.specular, specular_tint)


def _sample_pattern_gain(
    rng: Generator, part: TorchPart, row_count: int, width_px: float
) -> Floats:
    """Return the (row_count, TEXTURE_WIDTH) brightness gain of a part's surface pattern."""
    gain = np.ones((row_count, TEXTURE_WIDTH), np.float32)
    if part.pattern == "hexagonal":
        face_indices = (np.arcsin(_LATERAL_POSITIONS) * 3 / np.pi + 1.5 + rng.random()).astype(int)
        gain *= rng.uniform(0.45, 1.3, 5)[face_indices]
    elif part.pattern != "smooth":
        pitch_px = max(3, width_px * rng.uniform(0.05, 0.22))
        ribs = np.sin(np.arange(row_count) * 2 * np.pi / pitch_px)[:, None]
        if part.pattern == "knurled":
            flutes = np.sin(np.arcsin(_LATERAL_POSITIONS) * rng.uniform(15, 35))
            ribs = ribs * flutes if sample_bernoulli(rng, 0.6) else flutes
        gain += rng.uniform(0.2, 0.55) * ribs
    return gain
