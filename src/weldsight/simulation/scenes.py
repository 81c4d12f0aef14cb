"""Composition of the laser, background and arc layers into one frame with ground truth."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Image, Size
from weldsight.simulation.arc_effects import Haze, sample_haze, sample_spatter
from weldsight.simulation.background import WorkshopBackground, sample_background
from weldsight.simulation.extended.cover_glass import add_cover_glass_spots
from weldsight.simulation.extended.lasers import sample_extended_laser, sample_stripe_kind
from weldsight.simulation.extended.recording import add_recording_artifacts
from weldsight.simulation.extended.surfaces import sample_surfaces
from weldsight.simulation.extended.weld_pool import sample_pool_spatter
from weldsight.simulation.laser import LaserLight, Look, sample_look, shine
from weldsight.simulation.random_geometry import sample_trace
from weldsight.simulation.ridges import SATURATION_LEVEL, Ridge
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_white_noise

EXTENDED_FRACTION = 0.55  # Of random frames; the others are from the basic range. Empirical.

# Empirical limit on the background's intensity range over the stripe's intensity, interpolated
# from a thin to a thick stripe. Above it, a thin stripe is indistinguishable from a cable, and a
# thick one from a lamp's reflection.
_MAX_BACKGROUND_RATIOS = (2.0, 0.7)
_STRIPE_SIGMA_RATIOS = (0.004, 0.009)  # Sigma over frame height, for those two limits.

# The ground truth omits columns whose contrast is below any of these empirical limits.
_MIN_CONTRAST = 8.0  # In gray levels.
_MIN_CONTRAST_TO_NOISE = 2
_MIN_RELATIVE_CONTRAST = 0.07  # Of the 95th percentile along the stripe.


@dataclass(frozen=True)
class SceneLayers:
    """The layers that are present in a scene."""

    wide_view: bool  # The whole workpiece is in view, so the stripe is short.
    laser: bool
    workshop: bool
    haze: bool
    spatter: bool
    # These three occur only in the extended range.
    close_up: bool = False  # The workshop layer shows the faces that the stripe crosses.
    weld_pool: bool = False  # The spatter radiates from a pool in view.
    cover_glass: bool = False  # The cover glass has spots.


@dataclass(frozen=True, eq=False)
class Scene:
    """A simulated frame and the ground truth of its stripe."""

    frame: Image  # (H, W) uint8
    truth: Ridge  # Its rows are NaN where the stripe is absent or too faint to detect.
    line_px: Floats  # (W,) rows of the stripe, including where it is too faint
    other_lines: tuple[Ridge, ...] = ()  # Lines that are as plausible as `truth`.

    @property
    def points_px(self) -> Floats:
        """(N, 2) x and y of the visible centers: those of `truth`, then of each other line."""
        rows_px = np.stack([line.rows_px for line in self._lines])
        line_indices, columns = np.nonzero(np.isfinite(rows_px))
        return np.stack([columns, rows_px[line_indices, columns]], axis=1)

    @property
    def widths_px(self) -> Floats:
        """(N,) full width at half maximum at each of `points_px`, measured along the column."""
        return np.concatenate(
            [2 * line.compute_half_width_px()[np.isfinite(line.rows_px)] for line in self._lines]
        )

    @property
    def _lines(self) -> tuple[Ridge, ...]:
        return (self.truth, *self.other_lines)

    def compute_errors_px(self, points_px: Floats) -> Floats:
        """Return y minus the true row for (N, 2) `points_px`; NaN in unlit columns."""
        columns = np.rint(points_px[:, 0]).astype(int)
        return np.asarray(points_px[:, 1] - self.line_px[columns])

    def compute_coverage(self, min_width_px: float | None = None) -> Floats:
        """Return the (H, W) fraction of each pixel that a visible laser line covers."""
        coverage = self.truth.compute_coverage(len(self.frame), min_width_px)
        for line in self.other_lines:
            np.maximum(coverage, line.compute_coverage(len(self.frame), min_width_px), out=coverage)
        return coverage


def simulate(
    rng: Generator,
    size: Size = (1440, 1080),
    *,
    laser: LaserLight | bool | None = None,
    arc: bool | None = None,
    workshop: bool | None = None,
    extended: bool | None = None,
) -> Scene:
    """Render one frame of `size` whose stripe runs from left to right.

    `laser`, `arc` and `workshop` enable or disable their layers, and `extended` selects the
    extended or the basic range; None decides at random. `laser` may also be a layer rendered by
    `shine`, for which the default is the basic range.
    """
    if extended is None:
        extended = not isinstance(laser, LaserLight) and sample_bernoulli(rng, EXTENDED_FRACTION)
    layers = sample_extended_layers(rng) if extended else sample_scene_layers(rng)
    if arc is not None:
        layers = replace(layers, haze=arc, spatter=arc)
    if workshop is not None:
        layers = replace(layers, workshop=workshop)
    has_random_laser = laser is True or (laser is None and layers.laser)
    laser_layer = laser if isinstance(laser, LaserLight) else None
    background = None
    if extended:
        kind = sample_stripe_kind(rng, layers.wide_view)
        random_laser, trace = sample_extended_laser(rng, size, kind)
        laser_layer = random_laser if has_random_laser else laser_layer
        if layers.workshop and layers.close_up:
            background = sample_surfaces(rng, size, trace, size[1])
    elif has_random_laser:
        laser_layer = sample_laser_light(rng, size, sample_look(rng, size[1], layers.wide_view))
    if layers.workshop and background is None:
        background = sample_background(rng, size)
    haze = sample_haze(rng, size) if layers.haze else None
    if layers.cover_glass:
        haze = add_cover_glass_spots(rng, size, haze)
    render_spatter = sample_pool_spatter if layers.weld_pool else sample_spatter
    spatter = render_spatter(rng, size) if layers.spatter else None
    scene = compose_scene(rng, size, laser_layer, background, haze, spatter)
    return replace(scene, frame=add_recording_artifacts(rng, scene.frame)) if extended else scene


def sample_extended_layers(rng: Generator) -> SceneLayers:
    """Return a random combination of layers from the extended range."""
    wide_view = sample_bernoulli(rng, 0.2)
    has_arc = sample_bernoulli(rng, 0.25 if wide_view else 0.55)
    return SceneLayers(
        wide_view=wide_view,
        laser=sample_bernoulli(rng, 0.85),
        workshop=sample_bernoulli(rng, 0.92 if wide_view else 0.58),
        haze=sample_bernoulli(rng, 0.8 if has_arc else 0.05),
        spatter=has_arc,
        close_up=sample_bernoulli(rng, 0.4 if wide_view else 0.85),
        weld_pool=sample_bernoulli(rng, 0.4),
        cover_glass=sample_bernoulli(rng, 0.12),
    )


def sample_scene_layers(rng: Generator) -> SceneLayers:
    """Return a random combination of layers from the basic range."""
    wide_view = sample_bernoulli(rng, 0.2)
    has_arc = sample_bernoulli(rng, 0.2 if wide_view else 0.78)
    close_up_workshop_probability = 0.1 if has_arc else 0.35
    return SceneLayers(
        wide_view=wide_view,
        laser=sample_bernoulli(rng, 0.6 if wide_view else 0.88),
        workshop=sample_bernoulli(rng, 0.85 if wide_view else close_up_workshop_probability),
        haze=sample_bernoulli(rng, 0.85 if has_arc else 0.06),
        spatter=has_arc,
    )


def sample_laser_light(rng: Generator, size: Size, look: Look) -> LaserLight:
    """Render a stripe with random geometry and the appearance `look`."""
    return shine(rng, sample_trace(rng, size), size[1], look)


def compose_scene(
    rng: Generator,
    size: Size,
    laser: LaserLight | None,
    workshop: WorkshopBackground | None,
    haze: Haze | None,
    spatter: Floats | None,
    max_noise_sigma: float = 5.0,
) -> Scene:
    """Combine the layers that are not None, and apply the camera model.

    The camera adds a black level, column pattern, read and shot noise, and clips to 8 bits.
    `max_noise_sigma` is in gray levels.
    """
    width, height = size
    black_level = rng.uniform(0, 45) if sample_bernoulli(rng, 0.4) else 0.0
    background = np.full((height, width), black_level, np.float32)
    laser_gain = 1.0 if sample_bernoulli(rng, 0.6) else rng.uniform(0.55, 1)
    transmission = np.full_like(background, laser_gain)
    if workshop:
        transmission *= workshop.reflectance
        background += workshop.intensity * _compute_background_gain(workshop, laser, transmission)
    if haze:
        background += haze.glow
        transmission *= haze.transmission
    noise_sigma = max_noise_sigma * sample_log_uniform(rng, 0.06, 1)

    intensity: Floats = background
    truth = Ridge.make_empty(width)
    line_px = truth.rows_px
    other_lines = []
    if laser:
        intensity = background + laser.intensity * transmission
        truth, *other_lines = (
            _mask_faint_columns(line, transmission, background, noise_sigma)
            for line in (laser.truth, *laser.other_lines)
        )
        line_px = np.where(laser.truth.peak >= 1, laser.truth.rows_px, np.nan)
    if spatter is not None:
        is_additive = sample_bernoulli(rng, 0.7)
        intensity = intensity + spatter if is_additive else np.maximum(intensity, spatter)

    if sample_bernoulli(rng, 0.3):  # Fixed-pattern noise of the column amplifiers.
        intensity += sample_white_noise(rng, (width, 1)) * rng.uniform(0, 1.5)
    shot_gain, read_variance = noise_sigma**2 / 128, noise_sigma**2 / 4
    noise = sample_white_noise(rng, size)
    intensity += noise * cv2.sqrt(np.abs(intensity) * shot_gain + read_variance)
    frame = cv2.convertScaleAbs(np.maximum(intensity, 0, out=intensity))
    return Scene(frame, truth, line_px, tuple(other_lines))


def _compute_background_gain(
    workshop: WorkshopBackground, laser: LaserLight | None, transmission: Floats
) -> float:
    """Return the attenuation that keeps the stripe distinct, as an exposure and filter would."""
    if laser is None or not laser.truth.peak.any():
        return 1.0
    stripe = laser.truth
    stripe_intensity = float(np.percentile(_compute_recorded_peak(stripe, transmission), 94))
    sigma_ratio = np.median(stripe.sigma_px[stripe.peak > 0]) / len(transmission)
    max_ratio = float(np.interp(sigma_ratio, _STRIPE_SIGMA_RATIOS, _MAX_BACKGROUND_RATIOS))
    background_range = float(np.ptp(workshop.intensity[::8, ::8])) + 1
    return min(1.0, stripe_intensity * max_ratio * workshop.contrast_tolerance / background_range)


def _compute_recorded_peak(stripe: Ridge, transmission: Floats) -> Floats:
    return np.minimum(stripe.peak, SATURATION_LEVEL) * stripe.sample_field(transmission)


def _mask_faint_columns(
    stripe: Ridge, transmission: Floats, background: Floats, noise_sigma: float
) -> Ridge:
    """Return `stripe` with NaN rows where it is too dark, or lost in noise or glare."""
    headroom = SATURATION_LEVEL - stripe.sample_field(background)
    contrast = np.minimum(_compute_recorded_peak(stripe, transmission), headroom)
    min_contrast = max(
        _MIN_CONTRAST,
        _MIN_CONTRAST_TO_NOISE * noise_sigma,
        _MIN_RELATIVE_CONTRAST * float(np.percentile(contrast, 95)),
    )
    return replace(stripe, rows_px=np.where(contrast >= min_contrast, stripe.rows_px, np.nan))
