"""Material maps of a weld and its plate: mill scale, rust, soot, heat tint, slag and scratches.

Color maps are (3, H, W), the layout that NumPy multiplies by an (H, W) map fastest.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from weldsight.array_types import Floats, Size
from weldsight.simulation.defects.beads import WeldRelief
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_white_noise

METALS = ("steel", "stainless", "aluminium")
_METAL_PROBABILITIES = (0.6, 0.2, 0.2)
_SOOT_PROBABILITIES = {"steel": 0.8, "stainless": 0.2, "aluminium": 0.3}

# Albedos in linear RGB.
_STEEL_ALBEDO = (0.42, 0.41, 0.4)
_ALUMINUM_ALBEDO = (0.62, 0.64, 0.67)
_ETCHED_ALBEDO = (0.88, 0.89, 0.9)
_DIRT_ALBEDO = (0.05, 0.04, 0.03)
_RUST_ALBEDO = (0.15, 0.07, 0.036)
_SLAG_ALBEDO = (0.2, 0.11, 0.04)
_SOOT_ALBEDOS = ((0.03, 0.028, 0.025), (0.17, 0.1, 0.04), (0.36, 0.34, 0.31))
_MILL_SCALE_ALBEDOS = (
    (0.13, 0.15, 0.19),  # blue-gray
    (0.09, 0.09, 0.1),  # black
    (0.17, 0.13, 0.09),  # brown
    (0.15, 0.135, 0.14),  # purple
)
# RGB transmittance of an oxide film, by increasing thickness.
_HEAT_TINTS = (
    (1.0, 1.0, 1.0),
    (1.0, 0.85, 0.55),  # straw
    (0.8, 0.46, 0.17),  # bronze
    (0.36, 0.17, 0.24),  # purple
    (0.14, 0.22, 0.5),  # blue
    (0.42, 0.56, 0.68),  # light blue
    (0.6, 0.56, 0.48),  # gray
)


@dataclass(eq=False)
class SurfaceFinish:
    """Per-pixel material properties."""

    albedo: Floats  # (3, H, W) linear RGB
    gloss: Floats  # (H, W) from 0 (diffuse) to 1 (mirror)
    roughness_px: Floats  # (H, W) height detail that is finer than the relief

    def apply_coating(self, opacity: Floats, albedo: ArrayLike, gloss: float) -> None:
        """Blend in a material with the given RGB `albedo` and `gloss`, by (H, W) `opacity`."""
        opacity = np.clip(opacity, 0, 1)
        transparency = 1 - opacity
        values = np.append(albedo, gloss)
        for plane, value in zip((*self.albedo, self.gloss), values, strict=True):
            plane *= transparency
            cv2.scaleAdd(opacity, value, plane, dst=plane)

    def apply_heat_tint(self, heat: Floats, strength: float) -> None:
        """Multiply the albedo by oxide colors. (H, W) `heat` is from 0 (bare) to 1 (past blue)."""
        indices = cv2.convertScaleAbs(np.maximum(heat, 0), alpha=255)
        for plane, tints in zip(self.albedo, np.transpose(_HEAT_TINTS), strict=True):
            table = np.interp(np.arange(256), np.linspace(0, 255, len(tints)), tints) ** strength
            plane *= cv2.LUT(indices, table.astype(np.float32))


@dataclass(frozen=True, eq=False)
class _NoiseMaps:
    """(H, W) fields of about unit variance that all effects of one finish share."""

    coarse: Floats
    flipped_coarse: Floats  # Serves as a second coarse field, at no cost.
    fine: Floats
    brushing: Floats


def sample_metal(rng: Generator) -> str:
    """Return a random one of `METALS`."""
    return str(rng.choice(METALS, p=_METAL_PROBABILITIES))


def sample_finish(rng: Generator, relief: WeldRelief, metal: str) -> SurfaceFinish:
    """Return a random finish for `relief`. `metal` is one of `METALS`."""
    if metal not in METALS:
        raise ValueError(f"metal must be one of {', '.join(METALS)}, got {metal!r}")
    size = relief.bead.size
    coarse_noise = _sample_fractal_noise(rng, size, persistence=0.68)
    noise = _NoiseMaps(
        coarse=coarse_noise,
        flipped_coarse=np.asarray(cv2.flip(coarse_noise, -1), np.float32),
        fine=_sample_fractal_noise(rng, size, persistence=0.95),
        brushing=_sample_brushing(rng, size, relief.bead.angle_rad),
    )
    weld_mask = np.clip(0.5 - relief.toe_distance_px / 1.5, 0, 1)
    distance = np.maximum(relief.toe_distance_px, 0) / relief.bead.width_px  # In bead widths.
    bare_albedo = np.array(_ALUMINUM_ALBEDO if metal == "aluminium" else _STEEL_ALBEDO)
    plate_albedo = bare_albedo[:, None, None] * rng.uniform(0.55, 1)
    finish = SurfaceFinish(
        albedo=np.full((3, *weld_mask.shape), plate_albedo, np.float32),
        gloss=np.full_like(weld_mask, rng.uniform(0.3, 0.75)),
        roughness_px=noise.brushing * sample_log_uniform(rng, 0.025, 0.12),
    )

    if metal == "steel":
        _add_mill_scale_and_rust(rng, finish, noise, distance)
    if metal == "aluminium":  # The arc etches the oxide, which leaves a white cleaning zone.
        zone = (rng.uniform(0.12, 0.35) - distance) * 7
        opacity = zone + noise.fine * 0.17 + noise.coarse * 0.15 + 0.3
        finish.apply_coating(opacity, _ETCHED_ALBEDO, gloss=0.05)
    if sample_bernoulli(rng, _SOOT_PROBABILITIES[metal]):
        _add_soot(rng, finish, noise, distance)

    weld_brightness = rng.uniform(0.45, 1.1) if metal == "steel" else 1.1
    finish.apply_coating(weld_mask, bare_albedo * weld_brightness, gloss=rng.uniform(0.6, 0.95))
    if metal == "stainless" or (metal == "steel" and sample_bernoulli(rng, 0.7)):
        heat = _sample_heat(rng, relief, noise, distance, weld_mask)
        strength = rng.uniform(0.45, 0.9) if metal == "stainless" else rng.uniform(0.2, 0.6)
        finish.apply_heat_tint(heat, strength)
    if metal == "steel" and sample_bernoulli(rng, 0.5):  # Glassy slag collects near the toes.
        toe_bias = relief.toe_distance_px * (4 / relief.bead.width_px)
        slag = (noise.fine * 0.6 + noise.coarse * 0.6 + toe_bias - rng.uniform(0.3, 1)) * 3
        finish.apply_coating(np.minimum(slag, 0.8) * weld_mask, _SLAG_ALBEDO, gloss=0.9)
    if sample_bernoulli(rng, 0.6):  # Dirt in the toes is a hard negative for lack of fusion.
        dirt_width_px = relief.bead.width_px * rng.uniform(0.04, 0.14)
        dirt = np.maximum(1 - np.abs(relief.toe_distance_px) * (1 / dirt_width_px), 0)
        opacity = dirt * (noise.fine * 0.2 + rng.uniform(0.2, 0.7))
        finish.apply_coating(opacity, _DIRT_ALBEDO, gloss=0.1)

    _add_wear(rng, finish, noise, weld_mask, is_steel=metal == "steel")
    return finish


def _add_mill_scale_and_rust(
    rng: Generator, finish: SurfaceFinish, noise: _NoiseMaps, distance: Floats
) -> None:
    albedo = np.array(_MILL_SCALE_ALBEDOS[rng.integers(len(_MILL_SCALE_ALBEDOS))])
    albedo *= rng.uniform(0.7, 1.4)
    opacity = np.clip(noise.flipped_coarse * 0.4 + noise.fine * 0.5 + rng.uniform(1.7, 3), 0, 1)
    if sample_bernoulli(rng, 0.35):  # The scale was ground off next to the joint.
        unground = (distance - rng.uniform(0.2, 1.0)) * 2 + (noise.brushing + noise.coarse) * 0.3
        opacity *= np.clip(unground, 0, 1)
    finish.apply_coating(opacity, albedo, gloss=rng.uniform(0.15, 0.45))
    finish.roughness_px *= 1 - opacity * rng.uniform(0.2, 0.9)
    if sample_bernoulli(rng, 0.55):
        rust = (noise.coarse * 0.7 + noise.fine + rng.uniform(-0.8, 1)) * rng.uniform(0.15, 0.45)
        finish.apply_coating(rust, np.multiply(_RUST_ALBEDO, rng.uniform(0.6, 1.3)), gloss=0.05)


def _add_soot(rng: Generator, finish: SurfaceFinish, noise: _NoiseMaps, distance: Floats) -> None:
    """Add a band of soot on each side of the bead."""
    band = np.exp(-np.square(distance / rng.uniform(0.3, 1.2) - 0.7) * 2.5)
    opacity = np.tanh(band * (1 + noise.flipped_coarse * 0.3) * rng.uniform(0.5, 1.1))
    finish.apply_coating(opacity, _SOOT_ALBEDOS[rng.integers(len(_SOOT_ALBEDOS))], gloss=0.05)


def _sample_heat(
    rng: Generator, relief: WeldRelief, noise: _NoiseMaps, distance: Floats, weld_mask: Floats
) -> Floats:
    """Return the (H, W) input of `SurfaceFinish.apply_heat_tint`."""
    heat = np.exp(distance * -rng.uniform(1.5, 4)) * (rng.uniform(0.6, 1.1) + noise.coarse * 0.05)
    mean_bead_heat = sample_log_uniform(rng, 0.08, 0.8)
    bead_heat = mean_bead_heat + noise.flipped_coarse * 0.1 + relief.ripples * 0.05
    bead_heat += relief.toe_distance_px * (rng.uniform(-0.2, 0.6) / relief.bead.width_px)
    heat += (bead_heat - heat) * weld_mask + noise.fine * 0.015
    return np.asarray(heat)


def _add_wear(
    rng: Generator, finish: SurfaceFinish, noise: _NoiseMaps, weld_mask: Floats, *, is_steel: bool
) -> None:
    """Add pitting, stains, specks, brush marks and scratches."""
    plate_mask = 1 - weld_mask
    finish.roughness_px *= plate_mask
    plate_pitting_px = sample_log_uniform(rng, 0.06, 0.4) * (1 if is_steel else 0.3)
    weld_pitting_px = sample_log_uniform(rng, 0.04, 0.25)
    pitting_px = plate_mask * plate_pitting_px + weld_mask * weld_pitting_px
    finish.roughness_px += noise.fine * pitting_px

    height, width = weld_mask.shape
    stains = noise.fine * rng.uniform(0.05, 0.17) + noise.coarse * rng.uniform(0.05, 0.22)
    specks = np.clip(noise.fine - rng.uniform(1.2, 2.2), 0, 0.4) * rng.uniform(-1.3, 0.6)
    streaks = noise.brushing * rng.uniform(0.02, 0.12) + _sample_scratches(rng, (width, height))
    finish.albedo *= np.exp((stains + specks) * (1.0 if is_steel else 0.4) + streaks * plate_mask)


def _sample_fractal_noise(rng: Generator, size: Size, persistence: float) -> Floats:
    """Return noise of about unit variance. Each finer octave is `persistence` times as strong."""
    field = np.zeros((1, 1), np.float32)
    amplitudes = persistence ** np.arange(7)
    for octave, amplitude in enumerate(amplitudes / np.linalg.norm(amplitudes)):
        stride = 2 ** (6 - octave)
        octave_size = (size[0] // stride + 1, size[1] // stride + 1) if stride > 1 else size
        interpolation = cv2.INTER_CUBIC if stride > 2 else cv2.INTER_LINEAR
        field = np.asarray(cv2.resize(field, octave_size, interpolation=interpolation), np.float32)
        field += sample_white_noise(rng, octave_size) * float(amplitude)
    return field


def _sample_brushing(rng: Generator, size: Size, bead_angle_rad: float) -> Floats:
    """Return anisotropic noise that resembles the parallel marks of rolling or grinding."""
    offset_rad = rng.integers(2) * math.pi / 2 if sample_bernoulli(rng, 0.6) else rng.normal()
    cos, sin = math.cos(bead_angle_rad + offset_rad), math.sin(bead_angle_rad + offset_rad)
    along_scale, across_scale = 1 / sample_log_uniform(rng, 12, 90), 1 / rng.uniform(1, 2.2)
    noise_from_image = np.array(
        [[cos * along_scale, sin * along_scale, 0], [-sin * across_scale, cos * across_scale, 0]]
    )
    extents = noise_from_image[:, :2] * size
    noise_from_image[:, 2] = 1 - np.minimum(extents, 0).sum(1)
    width, height = np.abs(extents).sum(1).astype(int) + 4
    noise = sample_white_noise(rng, (width, height))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(noise, noise_from_image, size, flags=flags))


def _sample_scratches(rng: Generator, size: Size) -> Floats:
    """Return thin, bright arcs as an (H, W) change of the log albedo."""
    canvas = np.zeros(size[::-1], np.uint8)
    fractions = np.linspace(0, 1, 8)[:, None]
    for _ in range(int(sample_log_uniform(rng, 1, 40))):
        chord_px = rng.normal(0, min(size) * sample_log_uniform(rng, 0.02, 0.2), 2)
        path_px = rng.random(2) * size + fractions * chord_px + fractions**2 * rng.normal(0, 5, 2)
        points = (path_px * 16).astype(np.int32)  # With 4 fractional bits.
        cv2.polylines(canvas, [points], False, (rng.uniform(30, 200),), 1, cv2.LINE_AA, shift=4)
    return canvas * np.float32(1 / 300)
