"""`StripeFinder`, which runs the whole pipeline from a frame to its center line."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, get_args

import numpy as np

from weldsight.array_types import Image, Size
from weldsight.concurrency import ObjectPool
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import parse_roi
from weldsight.imaging.grayscale import generate_gray_images
from weldsight.runtime.devices import Device, is_gpu
from weldsight.runtime.openvino_backend import Precision
from weldsight.stripe import validation
from weldsight.stripe.detection import StripeDetection
from weldsight.stripe.result import Orientation, Stripe
from weldsight.stripe.search_band import SearchBand, extract_search_band
from weldsight.stripe.second_stripe import (
    find_second_stripe,
    select_neighboring_paths,
    select_tracked_path,
)
from weldsight.stripe.segmenter import StripeSegmenter
from weldsight.stripe.skew import estimate_skew
from weldsight.stripe.subpixel import measure_centers
from weldsight.stripe.verifier import verify_path
from weldsight.stripe.viterbi_path import StripePath, find_stripe_path

OrientationChoice = Literal["auto", "horizontal", "vertical"]


class FinishDetection(Protocol):
    """Completes a search that `StripeFinder.begin` started."""

    def __call__(self, *, hint: SearchBand | None = None) -> StripeDetection:
        """Return the result of `StripeFinder.detect` with this `hint`."""


class _OrientedPath(NamedTuple):
    orientation: Orientation
    path: StripePath
    network_row_count: float  # The region's extent across the stripe, in the path's units.


class StripeFinder:
    """Finds the center line of the laser stripe in a frame. Use one finder per thread.

    Args:
        orientation: The stripe's direction. "auto" first tries the one that last succeeded.
        roi: The searched region (x0, y0, x1, y1) in pixels, with x1 and y1 exclusive.
        model: "fast", "paper" or a model directory.
        device: The device that runs the network.
        precision: The network's precision on a CPU.
        threads: The number of CPU threads, or 0 for all cores.
    """

    def __init__(
        self,
        orientation: OrientationChoice = "auto",
        roi: Sequence[int] | None = None,
        model: str | Path = "fast",
        device: Device = "cpu",
        precision: Precision = "auto",
        threads: int = 0,
    ) -> None:
        if orientation not in get_args(OrientationChoice):
            raise WeldsightError(
                f"orientation must be 'auto', 'horizontal' or 'vertical', got {orientation!r}."
            )
        self._orientation_order: list[Orientation] = (
            ["horizontal", "vertical"] if orientation == "auto" else [orientation]
        )
        self._roi = None if roi is None else parse_roi(roi)
        self._segmenter_pool = ObjectPool(
            partial(StripeSegmenter, model, device, precision, threads)
        )
        self._segmenter = self._segmenter_pool.first
        self._uses_gpu = is_gpu(device)

    def __call__(self, frame: Image) -> Stripe:
        """Return the stripe in `frame`, which is (H, W) gray or (H, W, 3) RGB of any bit depth."""
        return self.detect(frame).stripe

    @property
    def supports_bands(self) -> bool:
        """Whether `detect` accepts a search band with this model and device."""
        return self._segmenter.supports_bands

    def detect(
        self, frame: Image, band: SearchBand | None = None, *, hint: SearchBand | None = None
    ) -> StripeDetection:
        """Return the stripe with its gray image, searching only `band` if it is given.

        Of several equally plausible stripes, the one at the center of `band` is returned. `hint`
        is a band that does the same for a search of the whole frame.
        """
        if band:
            detection = self._search_band(frame, band)
        else:
            detection = self._search(frame, partial(self._find_best_path, self._orientation_order))
            detection = self._apply_hint(frame, detection, hint)
        self._record_orientation(detection.stripe)
        return detection

    def begin(self, frame: Image) -> FinishDetection:
        """Run the expensive first phase of `detect`, and return a function that completes it.

        This method is thread-safe. Call the returned functions from one thread in frame order;
        any of them may be skipped.
        """
        detect_again, assumed_order = partial(self.detect, frame), self._orientation_order
        if self._uses_gpu:
            return detect_again
        try:
            detection = self._search(frame, partial(self._find_best_path, assumed_order))
        except WeldsightError:
            return detect_again  # Raises the same error, in frame order.

        def finish(*, hint: SearchBand | None = None) -> StripeDetection:
            # An intervening frame may have changed which orientation is tried first.
            if self._orientation_order[0] not in (assumed_order[0], detection.stripe.orientation):
                return detect_again(hint=hint)
            result = self._apply_hint(frame, detection, hint)
            self._record_orientation(result.stripe)
            return result

        return finish

    def _apply_hint(
        self, frame: Image, detection: StripeDetection, hint: SearchBand | None
    ) -> StripeDetection:
        """Return the stripe at the center of `hint` if `detection` has several stripes."""
        if hint is None or detection.stripe.cause != "multiple_stripes":
            return detection
        if self.supports_bands:
            tracked = self._search_band(frame, hint._replace(half_start_knot=None))
        else:
            orientation: Orientation = "vertical" if hint.is_vertical else "horizontal"
            tracked = self._search(frame, partial(self._find_best_path, [orientation]), hint)
        return detection if tracked.stripe.status == "lost" else tracked

    def _search_band(self, frame: Image, band: SearchBand) -> StripeDetection:
        return self._search(frame, partial(self._find_path_in_band, band), band)

    def _search(
        self,
        frame: Image,
        find_path: Callable[[Image], _OrientedPath],
        band: SearchBand | None = None,
    ) -> StripeDetection:
        """Search each gray image of `frame` until one contains a stripe, or several."""
        detections = []
        for gray in generate_gray_images(frame, self._roi):
            frame_size_px = (frame.shape[1], frame.shape[0])
            stripe = self._measure_single_stripe(gray, find_path(gray), band, frame_size_px)
            detections.append(StripeDetection(stripe, gray))
            if stripe.cause != "no_stripe":
                return detections[-1]
        return detections[0]

    def _measure_single_stripe(
        self, gray: Image, path: _OrientedPath, band: SearchBand | None, frame_size_px: Size
    ) -> Stripe:
        """Measure `path`, or among several stripes the one that `band` selects, if any."""
        is_vertical = path.orientation == "vertical"
        measure_spacing = partial(
            find_second_stripe,
            gray,
            is_vertical,
            network_row_count=path.network_row_count,
            search_radius_px=band.height_px if band and self.supports_bands else None,
            # Only a model that is trained on a user's labels can know which line is the stripe.
            trusts_network=self._segmenter.config.upright,
        )
        spacing_px = measure_spacing(path.path)
        if spacing_px is None:
            return self._measure_stripe(gray, path, frame_size_px)
        if band:
            selected = self._find_tracked_path(gray, path, band, spacing_px)
        else:
            # If the path follows a faint ghost, the stripe beside it has no rival of its own.
            spacing_rows = spacing_px * path.network_row_count / gray.shape[int(is_vertical)]
            neighbors = select_neighboring_paths(path.path, spacing_rows)
            unrivaled = [neighbor for neighbor in neighbors if measure_spacing(neighbor) is None]
            selected = path._replace(path=unrivaled[0]) if len(unrivaled) == 1 else None
        if selected:
            stripe = self._measure_stripe(gray, selected, frame_size_px)
            if stripe.status != "lost":
                return stripe
        return Stripe.lost(frame_size_px, "multiple_stripes")

    def _find_tracked_path(
        self, gray: Image, path: _OrientedPath, band: SearchBand, spacing_px: float
    ) -> _OrientedPath | None:
        """Return the path at the center of `band`, among stripes that are `spacing_px` apart."""
        if self.supports_bands and spacing_px < band.height_px:
            # A network may reject a line beside its twin, so the twin is cropped from its input.
            path = self._find_path_in_band(band._replace(height_px=math.ceil(spacing_px)), gray)
        row_count, length_px = gray.shape[::-1] if band.is_vertical else gray.shape
        cell_height_px = row_count / path.network_row_count
        tracked = select_tracked_path(path.path, band, spacing_px, length_px, cell_height_px)
        return path._replace(path=tracked) if tracked else None

    def _record_orientation(self, stripe: Stripe) -> None:
        """Try the orientation of `stripe` first on the next frame."""
        if stripe.orientation == self._orientation_order[-1]:
            self._orientation_order = self._orientation_order[::-1]

    def _measure_stripe(
        self, gray: Image, oriented_path: _OrientedPath, frame_size_px: Size
    ) -> Stripe:
        """Refine a coarse path to a stripe, which is lost if it fails validation."""
        orientation, path, network_row_count = oriented_path
        if path.confidence < validation.MIN_CONFIDENCE:
            return Stripe.lost(frame_size_px)
        is_vertical = orientation == "vertical"
        centers = measure_centers(gray, is_vertical, path, network_row_count)
        columns = np.flatnonzero(np.isfinite(centers.rows_px))
        uncertainties = centers.uncertainties[columns].astype(float)
        coverage = len(columns) / len(centers.rows_px)
        # Other types do not state their range, so their contrast has no limit.
        contrast = centers.contrast if gray.dtype == np.uint8 else math.inf
        if not validation.is_valid_stripe(path, coverage, uncertainties, centers.speckle, contrast):
            return Stripe.lost(frame_size_px)

        rows_px = centers.rows_px[columns].astype(float)
        widths_px = centers.widths_px[columns].astype(float)
        skew, skew_sigma = estimate_skew(gray, is_vertical, columns, rows_px, widths_px)
        along_axis = int(is_vertical)
        points_px = np.empty((len(columns), 2))
        points_px[:, along_axis] = columns
        points_px[:, 1 - along_axis] = rows_px + skew * widths_px
        roi_origin_px = (0, 0)
        if self._roi:
            roi_origin_px = self._roi[:2]
            points_px += roi_origin_px
        return Stripe(
            points_px=points_px,
            uncertainty=uncertainties,
            width_px=widths_px,
            coverage=coverage,
            orientation=orientation,
            frame_size_px=frame_size_px,
            roi_origin_px=roi_origin_px,
            systematic_sigma_px=skew_sigma * float(widths_px.mean()) if skew_sigma else 0.0,
        )

    def _find_path_in_band(self, band: SearchBand, gray: Image) -> _OrientedPath:
        image, top_rows_px = extract_search_band(gray, band)
        evidence = self._segmenter.infer_band(image, band.is_vertical, band.is_short)
        height, width, _ = evidence.shape
        across_axis = int(band.is_vertical)  # Of the arrays.
        cell_height_px = image.shape[across_axis] / height
        cell_centers = np.arange(1, 2 * width, 2) * len(top_rows_px) // (2 * width)
        top_rows = top_rows_px[cell_centers] / cell_height_px
        path = find_stripe_path(evidence, self._segmenter.config.odds_exponent, top_rows)
        path = path._replace(window_px=band.get_window_px(gray.shape[1 - across_axis]))
        orientation: Orientation = "vertical" if band.is_vertical else "horizontal"
        return _OrientedPath(orientation, path, gray.shape[across_axis] / cell_height_px)

    def _find_best_path(self, orientations: list[Orientation], gray: Image) -> _OrientedPath:
        """Return the path of the given orientations that is confident for the greatest length.

        The network is trained to ignore a stripe of the wrong orientation, but one steep face of
        a corner is a stripe in both.
        """
        config, candidates = self._segmenter.config, []
        with self._segmenter_pool.acquire() as segmenter:
            for orientation in orientations:
                transposed = orientation == "vertical"
                evidence = segmenter(gray, transposed)
                path = find_stripe_path(evidence, config.odds_exponent)
                # A model that is trained on a user's labels knows better than the verifier.
                if not config.upright:
                    path = verify_path(gray, transposed, path, evidence, config.odds_exponent)
                candidate = _OrientedPath(orientation, path, config.height_px)
                row_count, column_count = gray.shape[::-1] if transposed else gray.shape
                cell_size_px = column_count / config.width_px, row_count / config.height_px
                if validation.is_decisive(path, cell_size_px):
                    return candidate
                candidates.append((path.compute_confident_length_px(cell_size_px), candidate))
        return max(candidates, key=itemgetter(0))[1]
