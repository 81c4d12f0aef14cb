"""An infinite source of simulated stripe frames at the network's input size."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation import scenes
from weldsight.simulation.arc_effects import sample_haze, sample_spatter
from weldsight.simulation.background import WorkshopBackground, sample_background
from weldsight.simulation.extended.cover_glass import add_cover_glass_spots
from weldsight.simulation.extended.lasers import sample_extended_laser, sample_stripe_kind
from weldsight.simulation.extended.recording import add_recording_artifacts
from weldsight.simulation.extended.surfaces import sample_surfaces
from weldsight.simulation.extended.weld_pool import sample_pool_spatter
from weldsight.simulation.laser import LaserLight, sample_look, shine
from weldsight.simulation.profiles.projection import sample_true_profile
from weldsight.simulation.ridges import Ridge
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform
from weldsight.simulation.sensor import compute_slope
from weldsight.simulation.sightings import sample_tracking_look
from weldsight.training.stripe.layer_pool import LayerPool

# All of these are empirical.
MAX_NOISE_SIGMA = 2.5  # In 8-bit intensity; low because downsampling averages noise.
_MEAN_LASER_USES = 8  # Frames per rendered laser layer.
_MEAN_DISTURBANCE_USES = 16  # Frames per rendered background, haze or spatter layer.
_TRACKING_SCENE_PROBABILITY = 0.15
_VERTICAL_STRIPE_PROBABILITY = 0.07
_TRANSPOSED_PROBABILITY = 0.3  # The finder also runs on transposed frames.
_NARROW_CROP_PROBABILITY = 0.1  # Of an extended close-up.
_BASIC_ARTIFACT_PROBABILITY = 0.3  # Of passing a basic frame through `add_recording_artifacts`.


class SyntheticStripeStream:
    """Generator of random scenes of size `size_px`.

    Layers are rendered at camera resolution and downsampled, so thin lines alias as in real
    frames. With `reuse_layers`, each layer appears in several scenes.
    """

    def __init__(self, rng: Generator, size_px: Size, reuse_layers: bool = True) -> None:
        self._rng = rng
        self._size_px = size_px
        laser_uses, uses = (_MEAN_LASER_USES, _MEAN_DISTURBANCE_USES) if reuse_layers else (1, 1)
        views = list(product((False, True), repeat=2))  # Whether it is wide, and whether vertical.
        self._laser_pools = {
            view: LayerPool(rng, partial(self._render_laser, *view), laser_uses) for view in views
        }
        self._extended_pools = {
            view: LayerPool(rng, partial(self._render_extended_layers, *view), laser_uses)
            for view in views
        }
        self._tracking_pool = LayerPool(rng, self._render_tracking_laser, laser_uses)
        self._background_pool = LayerPool(rng, self._render_background, uses)
        self._haze_pool = LayerPool(rng, lambda: sample_haze(rng, size_px), uses)
        self._spatter_pools = {
            weld_pool: LayerPool(rng, partial(self._render_spatter, render_spatter), uses)
            for weld_pool, render_spatter in ((False, sample_spatter), (True, sample_pool_spatter))
        }

    def sample_scene(self) -> scenes.Scene:
        """Return a random frame from the whole range, with its ground truth."""
        if sample_bernoulli(self._rng, _TRACKING_SCENE_PROBABILITY):
            return self._sample_tracking_scene()
        if sample_bernoulli(self._rng, scenes.EXTENDED_FRACTION):
            scene = self._compose_scene(scenes.sample_extended_layers(self._rng), extended=True)
        else:
            scene = self.sample_basic_scene()
            if not sample_bernoulli(self._rng, _BASIC_ARTIFACT_PROBABILITY):
                return scene
        return replace(scene, frame=add_recording_artifacts(self._rng, scene.frame))

    def sample_basic_scene(self) -> scenes.Scene:
        """Return a random frame from the basic range, with its ground truth."""
        return self._compose_scene(scenes.sample_scene_layers(self._rng), extended=False)

    def sample_spatter(self, weld_pool: bool = False) -> Floats:
        """Return an (H, W) layer of spatter streaks, in 8-bit intensity units."""
        layer = self._spatter_pools[weld_pool].sample_layer()
        return np.asarray(cv2.flip(layer, int(self._rng.integers(-1, 2))), np.float32)

    def _sample_tracking_scene(self) -> scenes.Scene:
        """Return a well exposed cross-section under the arc, whose short faces resemble spatter."""
        laser, haze = self._tracking_pool.sample_layer(), self._haze_pool.sample_layer()
        spatter = self.sample_spatter()
        return scenes.compose_scene(
            self._rng, self._size_px, laser, None, haze, spatter, MAX_NOISE_SIGMA
        )

    def _compose_scene(self, layers: scenes.SceneLayers, extended: bool) -> scenes.Scene:
        # A vertical stripe is labeled as background, which lets the finder detect the orientation.
        # Without a laser, the edges of a close-up's faces run in both directions equally often.
        vertical_probability = _VERTICAL_STRIPE_PROBABILITY if layers.laser else 0.5
        view = layers.wide_view, sample_bernoulli(self._rng, vertical_probability)
        laser = background = None
        if extended:
            laser, background = self._extended_pools[view].sample_layer()
        elif layers.laser:
            laser = self._laser_pools[view].sample_layer()
        if layers.workshop and not layers.close_up:
            background = self._background_pool.sample_layer()
        haze = self._haze_pool.sample_layer() if layers.haze else None
        if layers.cover_glass:
            haze = add_cover_glass_spots(self._rng, self._size_px, haze)
        return scenes.compose_scene(
            self._rng,
            self._size_px,
            laser if layers.laser else None,
            background if layers.workshop else None,
            haze,
            self.sample_spatter(layers.weld_pool) if layers.spatter else None,
            max_noise_sigma=MAX_NOISE_SIGMA,
        )

    def _sample_camera_size(self, transposed_probability: float) -> Size:
        rng = self._rng
        if sample_bernoulli(rng, 0.7):
            aspect_ratio = rng.uniform(0.55, 0.85)
        else:
            aspect_ratio = sample_log_uniform(rng, 0.22, 1.6)
        if sample_bernoulli(rng, 0.9):
            width = sample_log_uniform(rng, 800, 1300)
        else:
            width = sample_log_uniform(rng, 300, 800)
        size_px = round(width), round(width * aspect_ratio)
        return size_px[::-1] if sample_bernoulli(rng, transposed_probability) else size_px

    def _resize_layer(self, layer: Floats) -> Floats:
        resized = cv2.resize(layer, self._size_px, interpolation=cv2.INTER_AREA)
        return np.asarray(resized, np.float32)

    def _render_laser(self, wide_view: bool, vertical: bool) -> LaserLight:
        while True:
            width, height = self._sample_camera_size(_TRANSPOSED_PROBABILITY if wide_view else 0.08)
            look = sample_look(self._rng, height, wide_view)
            laser = scenes.sample_laser_light(self._rng, (width, height), look)
            if not vertical or _is_clearly_horizontal(laser.truth, height):
                return self._resize_laser(laser, vertical)

    def _render_tracking_laser(self) -> LaserLight:
        width = round(sample_log_uniform(self._rng, 900, 1500))
        height = round(width * self._rng.uniform(0.55, 0.85))
        look = sample_tracking_look(self._rng, height)
        truth = sample_true_profile(self._rng, (width, height), 2 * look.sigma_px)
        laser = shine(
            self._rng, np.where(truth.reflectances > 0, truth.rows_px, np.nan), height, look
        )
        return self._resize_laser(laser, vertical=False)

    def _render_extended_layers(
        self, wide_view: bool, vertical: bool
    ) -> tuple[LaserLight, WorkshopBackground]:
        """Return a laser layer, and the close-up background that matches its geometry."""
        rng = self._rng
        while True:
            width, height = self._sample_camera_size(0.5 if wide_view else 0.1)
            if not wide_view and sample_bernoulli(rng, _NARROW_CROP_PROBABILITY):
                width = int(rng.integers(400, 1000))
                height = int(width * rng.uniform(0.09, 0.25))
            kind = sample_stripe_kind(rng, wide_view)
            laser, trace = sample_extended_laser(rng, (width, height), kind)
            truth = laser.truth
            if not vertical or _is_clearly_horizontal(truth, height) or _has_flat_face(truth):
                break
        surfaces = sample_surfaces(
            rng, self._size_px[::-1] if vertical else self._size_px, trace, height
        )
        if vertical:
            intensity, reflectance = surfaces.intensity.T.copy(), surfaces.reflectance.T.copy()
            surfaces = replace(surfaces, intensity=intensity, reflectance=reflectance)
        return self._resize_laser(laser, vertical), surfaces

    def _resize_laser(self, laser: LaserLight, vertical: bool) -> LaserLight:
        """Return `laser` at the stream's size. A `vertical` one is transposed and unlabeled."""
        if vertical:
            truth = Ridge.make_empty(self._size_px[0])
            return LaserLight(self._resize_layer(laser.intensity.T), truth)
        truth, *other_lines = (
            line.resize(len(laser.intensity), self._size_px)
            for line in (laser.truth, *laser.other_lines)
        )
        return LaserLight(self._resize_layer(laser.intensity), truth, tuple(other_lines))

    def _render_background(self) -> WorkshopBackground:
        background = sample_background(self._rng, self._sample_camera_size(_TRANSPOSED_PROBABILITY))
        return WorkshopBackground(
            self._resize_layer(background.intensity), self._resize_layer(background.reflectance)
        )

    def _render_spatter(self, render_spatter: Callable[[Generator, Size], Floats]) -> Floats:
        camera_size_px = self._sample_camera_size(_TRANSPOSED_PROBABILITY)
        return self._resize_layer(render_spatter(self._rng, camera_size_px))


def _is_clearly_horizontal(stripe: Ridge, height: int) -> bool:
    """Return whether `stripe` is far from the frame's diagonal, where orientation is ambiguous."""
    rows_px = stripe.rows_px[stripe.peak > 8]
    width = len(stripe.rows_px)
    return len(rows_px) > 0 and bool(np.ptp(rows_px) / height < 0.6 * len(rows_px) / width)


def _has_flat_face(stripe: Ridge) -> bool:
    """Return whether so much of `stripe` is flat that its transpose has no row per column."""
    slopes = compute_slope(stripe.rows_px)[stripe.peak > 8]
    return int(np.count_nonzero(np.abs(slopes) < 0.2)) > 0.45 * len(slopes)
