"""An infinite source of simulated search bands, as a tracker feeds them to the network."""

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation import scenes
from weldsight.simulation.arc_effects import Haze, sample_haze, sample_spatter
from weldsight.simulation.background import WorkshopBackground, sample_background
from weldsight.simulation.extended.lasers import sample_extended_laser, sample_stripe_kind
from weldsight.simulation.extended.weld_pool import sample_pool_spatter
from weldsight.simulation.laser import LaserLight, sample_look
from weldsight.simulation.ridges import Ridge
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform, sample_smooth_curve
from weldsight.stripe import search_band
from weldsight.stripe.search_band import KNOT_COUNT, RowIndices, SearchBand, extract_search_band
from weldsight.training.stripe.layer_pool import LayerPool
from weldsight.training.stripe.synthetic_stream import MAX_NOISE_SIGMA

# All of these are empirical.
_CAMERA_SIZE_PX = (1024, 768)  # All layers have one size, so that one band cuts them all.
_MEAN_LASER_USES = 32
_MEAN_DISTURBANCE_USES = 96
_POOL_SIZE = 24
_MIN_LIT_COLUMN_COUNT = 50
_MIN_LIT_PEAK = 12  # In gray levels. The previous frame had no point in a fainter column.


class SyntheticBandStream:
    """Generator of straightened bands around a stripe that has moved since the previous frame."""

    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        size, uses = _CAMERA_SIZE_PX, _MEAN_DISTURBANCE_USES
        self._laser_pool = LayerPool(rng, self._render_laser, _MEAN_LASER_USES, _POOL_SIZE)
        self._background_pool = LayerPool(
            rng, lambda: sample_background(rng, size), uses, _POOL_SIZE
        )
        self._haze_pool = LayerPool(rng, lambda: sample_haze(rng, size), uses, _POOL_SIZE)
        self._spatter_pool = LayerPool(rng, self._render_spatter, uses, _POOL_SIZE)

    def sample_scene(self, size_px: Size, is_short: bool) -> scenes.Scene:
        """Return a band resized to `size_px`. If `is_short`, it spans at most half of the frame."""
        rng = self._rng
        laser = self._laser_pool.sample_layer()
        band = self._sample_band(laser.truth, is_short)

        def cut_layer(layer: Floats) -> Floats:
            image, _ = extract_search_band(layer, band)
            return np.asarray(cv2.resize(image, size_px, interpolation=cv2.INTER_AREA), np.float32)

        _, top_rows = extract_search_band(laser.intensity, band)
        truth, *other_lines = (
            _cut_line(line, band, top_rows, size_px) for line in (laser.truth, *laser.other_lines)
        )
        band_laser = background = haze = spatter = None
        if sample_bernoulli(rng, 0.85):
            band_laser = LaserLight(cut_layer(laser.intensity), truth, tuple(other_lines))
        if sample_bernoulli(rng, 0.3):
            workshop = self._background_pool.sample_layer()
            background = WorkshopBackground(
                cut_layer(workshop.intensity), cut_layer(workshop.reflectance)
            )
        if sample_bernoulli(rng, 0.65):
            whole_haze = self._haze_pool.sample_layer()
            haze = Haze(cut_layer(whole_haze.glow), cut_layer(whole_haze.transmission))
            spatter = cut_layer(self._spatter_pool.sample_layer())
        return scenes.compose_scene(
            rng, size_px, band_laser, background, haze, spatter, MAX_NOISE_SIGMA
        )

    def _sample_band(self, stripe: Ridge, is_short: bool) -> SearchBand:
        """Return the band that `update_search_band` would derive from a displaced `stripe`."""
        rng = self._rng
        width, height = _CAMERA_SIZE_PX
        columns = np.flatnonzero(stripe.peak > _MIN_LIT_PEAK)
        first, last = columns[[0, -1]] / width * KNOT_COUNT
        margin = search_band.END_MARGIN_FRACTION * (last - first) * rng.uniform(0, 3)
        start, stop = max(int(first - margin), 0), min(int(last + margin) + 1, KNOT_COUNT)
        height_px = max(
            search_band.HEIGHT_TO_EXTENT_RATIO * width * (stop - start) / KNOT_COUNT,
            search_band.HEIGHT_TO_STRIPE_WIDTH_RATIO
            * float(np.median(2 * stripe.compute_half_width_px()[columns])),
            search_band.MIN_HEIGHT_PX * rng.uniform(0.6, 1.5),
        )
        height_px = min(round(height_px * rng.uniform(0.85, 1.2)), height)

        motion_px = height_px * sample_log_uniform(rng, 0.005, 0.3)
        shift_x_px, shift_y_px = rng.normal(0, motion_px, 2)
        knots_px = (np.arange(KNOT_COUNT) + 0.5) * width / KNOT_COUNT - 0.5 + shift_x_px
        rows_px = np.interp(knots_px, columns, stripe.rows_px[columns]) + shift_y_px
        if sample_bernoulli(rng, 0.3):  # The shape has changed, or was measured under spatter.
            error = sample_smooth_curve(rng, KNOT_COUNT, rng.uniform(8, 40))
            rows_px += np.sign(error) * (np.abs(error) - 1.3).clip(0) * rng.uniform(0, height_px)
        half_start_knot = None
        if is_short and stop - start > KNOT_COUNT // 2:
            half_start_knot = int(rng.integers(start, stop - KNOT_COUNT // 2))
        knot_rows_px = np.rint(rows_px).astype(np.int16)
        return SearchBand(False, height_px, knot_rows_px, half_start_knot, (start, stop))

    def _render_laser(self) -> LaserLight:
        rng, size = self._rng, _CAMERA_SIZE_PX
        while True:
            wide_view = sample_bernoulli(rng, 0.2)
            if sample_bernoulli(rng, scenes.EXTENDED_FRACTION):
                laser, _ = sample_extended_laser(rng, size, sample_stripe_kind(rng, wide_view))
            else:
                laser = scenes.sample_laser_light(rng, size, sample_look(rng, size[1], wide_view))
            if np.count_nonzero(laser.truth.peak > _MIN_LIT_PEAK) >= _MIN_LIT_COLUMN_COUNT:
                return laser

    def _render_spatter(self) -> Floats:
        render_spatter = sample_pool_spatter if sample_bernoulli(self._rng, 0.3) else sample_spatter
        return render_spatter(self._rng, _CAMERA_SIZE_PX)


def _cut_line(line: Ridge, band: SearchBand, top_rows: RowIndices, size_px: Size) -> Ridge:
    """Return `line` in the coordinates of the resized `band`, whose columns start at `top_rows`."""
    window = slice(*band.get_window_px(len(line.rows_px)))
    rows_px = line.rows_px[window] - top_rows
    is_inside = (rows_px >= 0) & (rows_px <= band.height_px - 1)
    return Ridge(
        np.where(is_inside, rows_px, np.nan),
        line.sigma_px[window],
        line.peak[window] * is_inside,
        line.shape_exponent,
    ).resize(band.height_px, size_px)
