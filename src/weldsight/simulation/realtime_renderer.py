"""Rendering of tracking-sensor frames at camera rate, by compositing precomputed layers."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image
from weldsight.simulation.arc_effects import sample_haze, sample_spatter
from weldsight.simulation.compositing_kernels import (
    HAZE_ROW_STEP,
    NOISE_TABLE_SIGMA,
    SPECKLE_SIDE_PX,
    add_stripe,
    render_background,
)
from weldsight.simulation.joints import Joint
from weldsight.simulation.laser import Look, sample_speckle, shine
from weldsight.simulation.sampling import (
    make_trapezoid_window,
    sample_bernoulli,
    sample_log_uniform,
)
from weldsight.simulation.sightings import TRACKING_SENSOR, sample_tracking_look
from weldsight.simulation.workpiece import Workpiece

_WIDTH, _HEIGHT = TRACKING_SENSOR.size_px
_HAZE_ROW_COUNT = _HEIGHT // HAZE_ROW_STEP + 1
_HAZE_LAYER_COUNT = 48
_SPATTER_LAYER_COUNT = 12
_SPECKLE_LAYER_COUNT = 8
_STRIPE_VARIANT_COUNT = 48
_NOISE_TABLE_LENGTH = 1 << 13  # Small enough to stay in the CPU cache.
_SPATTER_FADE_FRACTION = 0.04  # Of a layer's side, over which spatter fades out at its edge.
_PLATE_HALF_WIDTH_MM = 150.0


class _JointProfile(NamedTuple):
    """A joint's cross-section as a polyline, with precomputed stripe appearances."""

    x_mm: Floats
    z_mm: Floats
    # (variants, 2, W) sigma in pixels and peak intensity, for a joint on the optical axis.
    stripe_variants: Floats


class RealtimeRenderer:
    """Renderer of frames like those of `sight` with a fixed `Look`, about 100 times faster.

    The stripe is traced for every frame, so its position is exact. Haze, spatter, speckle and
    noise are selected and shifted independently at random, so that no frame repeats.
    """

    def __init__(self, workpiece: Workpiece, seed: int = 0, look: Look | None = None) -> None:
        self.workpiece = workpiece
        self._rng = rng = np.random.default_rng([seed, 3])
        self.look = look or sample_tracking_look(rng, _HEIGHT)
        tack_start_mm, _ = workpiece.tack_intervals_mm[0]
        joints = dict.fromkeys([workpiece.joint, workpiece.get_joint(tack_start_mm)])
        self._profiles = {joint: _build_profile(rng, joint, self.look) for joint in joints}
        self._haze_layers = [_sample_haze_layer(rng) for _ in range(_HAZE_LAYER_COUNT)]
        self._spatter_layers = _sample_spatter_layers(rng)
        speckle_size = (SPECKLE_SIDE_PX, 2 * SPECKLE_SIDE_PX + 1)
        self._speckle_layers = [
            sample_speckle(rng, speckle_size, self.look.speckle)
            for _ in range(_SPECKLE_LAYER_COUNT)
        ]
        noise = rng.normal(0, NOISE_TABLE_SIGMA, _NOISE_TABLE_LENGTH + _WIDTH)
        self._noise_table = np.rint(noise).astype(np.int16)
        self._no_haze = np.zeros((_HAZE_ROW_COUNT, _WIDTH), np.uint8), np.ones((1, 1), np.float32)
        self._no_spatter = np.zeros(_HEIGHT * _WIDTH, np.uint8)
        self._frame = np.empty((_HEIGHT, _WIDTH), np.uint8)

    def __call__(
        self, sensor_position_mm: Floats, arc: bool = True, laser: bool = True, glare: bool = False
    ) -> Image:
        """Render an (H, W) uint8 frame into a buffer that the next call overwrites.

        `sensor_position_mm` is the (3,) origin of the laser plane in the robot's base frame.
        `arc` adds haze and spatter, `laser` adds the stripe, and `glare` saturates the frame.
        """
        rng, y_mm = self._rng, float(sensor_position_mm[1])
        (glow, transmission), spatter = self._no_haze, self._no_spatter
        if arc:
            glow, transmission = self._haze_layers[rng.integers(_HAZE_LAYER_COUNT)]
            spatter_offset = rng.integers((_SPATTER_LAYER_COUNT - 1) * _HEIGHT * _WIDTH)
            spatter = self._spatter_layers.ravel()[spatter_offset:]

        # The camera settings have the same distribution as in `scenes.compose_scene`.
        black_level = int(rng.uniform(0, 45)) if sample_bernoulli(rng, 0.4) else 0
        gain = 1.0 if sample_bernoulli(rng, 0.6) else rng.uniform(0.55, 1)
        noise_sigma = 5 * sample_log_uniform(rng, 0.06, 1)
        noise_offsets = rng.integers(_NOISE_TABLE_LENGTH, size=_HEIGHT)
        is_saturated = glare or self.workpiece.is_in_glare(y_mm)
        if is_saturated:
            black_level = 255
        render_background(
            self._frame, black_level, glow, spatter, self._noise_table, noise_offsets, noise_sigma
        )

        if laser and not is_saturated:
            profile = self._profiles[self.workpiece.get_joint(y_mm)]
            x_mm, z_mm = self.workpiece.compute_shift_mm(sensor_position_mm)
            stripe_parameters = profile.stripe_variants[rng.integers(_STRIPE_VARIANT_COUNT)]
            speckle = self._speckle_layers[rng.integers(_SPECKLE_LAYER_COUNT)]
            add_stripe(
                self._frame,
                polyline_px=TRACKING_SENSOR.project_points(
                    profile.x_mm + x_mm, profile.z_mm + z_mm
                ),
                stripe_parameters=stripe_parameters,
                shift_px=round(x_mm / TRACKING_SENSOR.mm_per_px),
                transmission=transmission * np.float32(gain),
                speckle=speckle.ravel()[rng.integers(SPECKLE_SIDE_PX**2) :],
                halo=self.look.halo,
            )
        return self._frame


def _build_profile(rng: Generator, joint: Joint, look: Look) -> _JointProfile:
    x_mm = np.linspace(-_PLATE_HALF_WIDTH_MM, _PLATE_HALF_WIDTH_MM, 60_000)
    z_mm = joint.compute_height_mm(x_mm)
    # Tracing interpolates, so keep only the corners, and every tenth point of a curved face.
    second_difference_mm = np.abs(np.diff(z_mm, 2, prepend=math.nan, append=math.nan))
    is_corner = ~(second_difference_mm < 1e-4)  # Also true next to a gap, where it is NaN.
    is_curved = second_difference_mm > 1e-9
    is_kept = is_corner | (is_curved & (np.arange(len(x_mm)) % 10 == 0))
    x_mm, z_mm = x_mm[is_kept], z_mm[is_kept]

    rows_px = TRACKING_SENSOR.trace_surface(x_mm, z_mm)
    direct_look = replace(look, halo=0, speckle=0)
    ridges = (shine(rng, rows_px, 1, direct_look).truth for _ in range(_STRIPE_VARIANT_COUNT))
    variants = np.array([(ridge.sigma_px, ridge.peak) for ridge in ridges], np.float32)
    # The edges of a gap move across the columns, so unlit columns copy the nearest lit one.
    lit_columns = np.flatnonzero(np.isfinite(rows_px))
    lit_indices = np.interp(np.arange(_WIDTH), lit_columns, np.arange(len(lit_columns)))
    nearest_lit_columns = lit_columns[np.rint(lit_indices).astype(int)]
    return _JointProfile(x_mm, z_mm, np.ascontiguousarray(variants[..., nearest_lit_columns]))


def _sample_haze_layer(rng: Generator) -> tuple[Image, Floats]:
    """Return a uint8 glow and a subsampled transmission, in the format of the kernels."""
    haze = sample_haze(rng, (_WIDTH, _HAZE_ROW_COUNT))
    return cv2.convertScaleAbs(haze.glow), haze.transmission[::2, ::8].copy()


def _sample_spatter_layers(rng: Generator) -> Image:
    """Return (layers, H, W) uint8 spatter that fades out toward each layer's edges.

    A frame is cropped across layer boundaries, where streaks would otherwise end abruptly.
    """
    start, end = _SPATTER_FADE_FRACTION / 2, 1 - _SPATTER_FADE_FRACTION / 2
    fade = np.outer(
        make_trapezoid_window(_HEIGHT, start, end, _SPATTER_FADE_FRACTION),
        make_trapezoid_window(_WIDTH, start, end, _SPATTER_FADE_FRACTION),
    )
    layers = np.empty((_SPATTER_LAYER_COUNT, _HEIGHT, _WIDTH), np.uint8)
    for layer in layers:
        cv2.convertScaleAbs(sample_spatter(rng, (_WIDTH, _HEIGHT)) * fade, dst=layer)
    return layers
