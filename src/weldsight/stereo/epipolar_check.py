"""A check that a stereo pair still fits its calibration.

After rectification, corresponding points must lie in the same row. Their vertical offset is the
epipolar error.
"""

from dataclasses import dataclass

import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import convert_to_gray8
from weldsight.stereo.patch_matching import DownscaledView, PatchMatches, match_patches
from weldsight.stereo.rectification import StereoCamera

# All thresholds are empirical.
MAX_EPIPOLAR_ERROR_PX = 0.8  # The median; it scales with the width above REFERENCE_WIDTH_PX.
REFERENCE_WIDTH_PX = 2000
FAST_PATH_ERROR_RATIO = 0.6  # Of that limit. A narrow search is biased toward small errors.
SPARSE_GRID_SIZE = 4  # Cells per side, with one patch each.
DENSE_GRID_SIZE = 12
MIN_MATCH_COUNT = 8
MIN_SIDE_PX = 64  # A smaller rectified view is not checked.
MIN_PARALLAX_PX = 1.0  # A match with less is at or beyond infinity.
MIN_IN_FRONT_FRACTION = 0.5  # Of the matches.
MAX_SEARCH_HEIGHT_FRACTION = 1 / 6  # The largest vertical misalignment that is searched for.
MIN_SIMILAR_FRACTION = 0.25  # Of the patches. Below it, the frames show different scenes.
MIN_TEXTURED_FRACTION = 0.25  # Of the cells, for that diagnosis.
MIN_TEXTURE_TO_NOISE_RATIO = 1.5  # Of a textured cell's gradient to the downscaled noise.
MIN_RELATIVE_TEXTURE = 0.004  # Added to that limit, as a fraction of the maximum intensity.
MAX_MODEL_RESIDUAL_PX = 0.5  # Of a match that the misalignment model explains.
RELATIVE_MODEL_TOLERANCE = 0.1  # Added to that limit, as a fraction of the median error.
IRLS_ITERATION_COUNT = 30
MAX_DUPLICATE_DIFFERENCE_RATIO = 0.4  # Of two copies' difference to that of nearby pixels.


@dataclass(frozen=True)
class _EpipolarStatistics:
    """The epipolar errors of the unique matches."""

    match_count: int = 0
    median_px: float = np.inf
    upper_quartile_px: float = np.inf  # detects roll, which leaves the center aligned
    in_front_fraction: float = 0  # of the matches that triangulate in front of the cameras

    def is_aligned(self, max_error_px: float) -> bool:
        return (
            self.match_count >= MIN_MATCH_COUNT
            and self.median_px <= max_error_px
            and self.in_front_fraction > MIN_IN_FRONT_FRACTION
        )


def check_epipolar_alignment(
    camera: StereoCamera, left: Image, right: Image, left_occlusion_mask: Mask | None = None
) -> float | None:
    """Return the median epipolar error of two raw frames in pixels.

    Returns None if they have too little texture to measure it. Raises WeldsightError, with the
    likely cause, if they do not fit the calibration.
    """
    left_gray, right_gray = convert_to_gray8(left), convert_to_gray8(right)
    camera.check_frame_sizes(left_gray, right_gray)
    if _are_duplicates(left_gray, right_gray):
        raise WeldsightError("the same image is on both sides. Give each camera's own frames.")
    if min(camera.size_px) < MIN_SIDE_PX:
        return None
    left_view = DownscaledView(camera.remappers["left"], left_gray, left_occlusion_mask)
    right_view = DownscaledView(camera.remappers["right"], right_gray, None)
    max_error_px = MAX_EPIPOLAR_ERROR_PX * max(1, left.shape[1] / REFERENCE_WIDTH_PX)
    # The fast path can only accept a pair.
    for grid_size, row_radius in ((SPARSE_GRID_SIZE, 0), (DENSE_GRID_SIZE, 1)):
        errors = _summarize_errors(
            camera, _match_grid(left_view, right_view, grid_size, row_radius)
        )
        if (
            errors.is_aligned(FAST_PATH_ERROR_RATIO * max_error_px)
            and errors.upper_quartile_px <= max_error_px
        ):
            return errors.median_px
    return _diagnose_pair(camera, left_view, right_view, max_error_px, errors.match_count)


def _diagnose_pair(
    camera: StereoCamera,
    left: DownscaledView,
    right: DownscaledView,
    max_error_px: float,
    match_count: int,
) -> float | None:
    """Complete the check of a pair that the fast path, with `match_count`, did not accept."""
    textured_count = min(_count_textured_cells(left), _count_textured_cells(right))
    if textured_count < MIN_MATCH_COUNT:
        return None
    swapped_matches = _match_grid(
        DownscaledView(left.remapper, right.gray, right.occlusion_mask),
        DownscaledView(right.remapper, left.gray, left.occlusion_mask),
        DENSE_GRID_SIZE,
        row_radius=1,
    )
    swapped_errors = _summarize_errors(camera, swapped_matches)
    if swapped_errors.is_aligned(max_error_px) and swapped_errors.match_count > match_count / 2:
        raise WeldsightError(
            "the cameras are swapped: this pair fits its calibration only with the right frame "
            "on the left. Exchange the left and right inputs."
        )
    # Narrow searches come first: in a wide one, a periodic pattern has no unique match.
    for row_radius in (2, 8, round(MAX_SEARCH_HEIGHT_FRACTION * len(left.texture))):
        matches = _match_grid(left, right, DENSE_GRID_SIZE, row_radius)
        errors = _summarize_errors(camera, matches)
        if errors.match_count >= MIN_MATCH_COUNT and _are_errors_systematic(matches):
            if errors.is_aligned(max_error_px):
                return errors.median_px
            raise _build_misalignment_error(camera, errors.median_px, max_error_px)
    is_textured = textured_count > MIN_TEXTURED_FRACTION * DENSE_GRID_SIZE**2
    if is_textured and matches.is_similar.mean() < MIN_SIMILAR_FRACTION:
        raise WeldsightError(
            "the left and right frames show different scenes: few patches of one are in the "
            "other. Check that they were taken simultaneously, that no camera has been rotated, "
            "and that reflections do not dominate the surface."
        )
    return None


def _build_misalignment_error(
    camera: StereoCamera, error_px: float, max_error_px: float
) -> WeldsightError:
    if error_px > max_error_px:
        symptom = f"its rows are offset by {error_px:.1f} px, and the limit is {max_error_px:.1f}"
    else:
        symptom = "its matches would lie beyond infinity"
    return WeldsightError(
        f"the pair no longer fits the calibration in {camera.rig.name}: {symptom}. A camera was "
        "moved or refocused, or the frames were not taken simultaneously. Check the mount, and run "
        "`weldsight calibrate stereo` again."
    )


def _match_grid(
    left: DownscaledView, right: DownscaledView, grid_size: int, row_radius: int
) -> PatchMatches:
    return match_patches(left, right, left.detect_keypoints(grid_size)[0], row_radius)


def _summarize_errors(camera: StereoCamera, matches: PatchMatches) -> _EpipolarStatistics:
    disparities_px, errors_px = (matches.left_px - matches.right_px)[matches.is_unique].T
    if not len(errors_px):
        return _EpipolarStatistics()
    is_in_front = disparities_px + camera.disparity_offset_px > MIN_PARALLAX_PX
    median_px, quartile_px = np.percentile(np.abs(errors_px), (50, 75)).tolist()
    return _EpipolarStatistics(len(errors_px), median_px, quartile_px, float(is_in_front.mean()))


def _are_errors_systematic(matches: PatchMatches) -> bool:
    """Return whether the errors vary smoothly, as for a moved camera but not for false matches."""
    x, y = matches.left_px[matches.is_unique].T
    right_x, right_y = matches.right_px[matches.is_unique].T
    design, errors_px = np.column_stack([np.ones(len(x)), x, y, x * y, right_x]), y - right_y
    residuals_px: Floats = errors_px - np.median(errors_px)
    for _ in range(IRLS_ITERATION_COUNT):  # Iteratively reweighted least squares for the L1 norm.
        weights = 1 / np.sqrt(np.abs(residuals_px) + 0.1)
        coefficients = np.linalg.lstsq(design * weights[:, None], errors_px * weights)[0]
        residuals_px = errors_px - design @ coefficients
    tolerance_px = MAX_MODEL_RESIDUAL_PX + RELATIVE_MODEL_TOLERANCE * np.median(np.abs(errors_px))
    inlier_count = np.sum(np.abs(residuals_px) < tolerance_px)
    return bool(inlier_count >= max(len(x) / 2, design.shape[1] + MIN_MATCH_COUNT))


def _count_textured_cells(view: DownscaledView) -> int:
    """Return how many cells of the dense grid contain more than noise and smooth shading."""
    rows = view.gray[::8].astype(np.float32)
    # For Gaussian noise, the 70th percentile of the absolute second difference is about 2.5 sigma.
    noise_sigma = np.percentile(np.abs(np.diff(rows, 2, axis=1)), 70) / 2.5
    min_gradient = (
        MIN_TEXTURE_TO_NOISE_RATIO * noise_sigma / view.downscale
        + MIN_RELATIVE_TEXTURE * view.intensity.max()
    )
    return int(np.sum(view.detect_keypoints(DENSE_GRID_SIZE)[1] > min_gradient))


def _are_duplicates(left: Image, right: Image) -> bool:
    """Return whether both are the same image, possibly recompressed."""
    if left.shape != right.shape:
        return False
    left_rows, right_rows, lower_rows = (
        rows.astype(np.float32) for rows in (left[:-3:32], right[:-3:32], left[3::32])
    )
    vertical_contrast = np.abs(left_rows - lower_rows).mean()
    horizontal_contrast = np.abs(left_rows[:, 3:] - left_rows[:, :-3]).mean()
    max_difference = MAX_DUPLICATE_DIFFERENCE_RATIO * min(vertical_contrast, horizontal_contrast)
    return bool(np.abs(left_rows - right_rows).mean() < max_difference)
