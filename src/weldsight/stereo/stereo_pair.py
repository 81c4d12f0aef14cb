"""One stereo pair with a coarse disparity map of its whole field of view."""

from functools import cached_property, lru_cache

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.imaging.conversion import convert_to_gray8
from weldsight.imaging.interpolation import sample_bilinear
from weldsight.stereo.matching.matcher import match_stereo
from weldsight.stereo.rectification import SIDES, Side, StereoCamera

# All thresholds are empirical.
COARSE_WIDTH_CELLS = 160  # The target width; the cell size is the nearest power of two.
SEARCH_RADIUS_CELLS = 12  # Of the first search, around the dominant disparity.
MIN_OVERLAP_FRACTION = 0.25  # Of the two views; it bounds the full disparity range.
MIN_MATCHED_FRACTION = 0.5  # Of the overlap. Below it, the full range is searched.
MASK_MARGIN_FRACTION = 0.007  # Of the longer side, as an occlusion mask's edge is inexact.
INPAINTING_SIZE = (64, 64)


class StereoPair:
    """Two raw frames, matched at a resolution of `cell_size_px`.

    Attributes:
        gray: Each side's 8-bit raw frame. Occluded left pixels are inpainted.
        left_occlusion_mask: The dilated (H, W) mask, or None if nothing is occluded.
    """

    def __init__(
        self,
        camera: StereoCamera,
        left: Image,
        right: Image,
        left_occlusion_mask: Mask | None = None,
    ) -> None:
        self.camera = camera
        # Copies, as a pair may outlive the content of a camera's buffer.
        self.gray: dict[Side, Image] = {
            "left": convert_to_gray8(left).copy(),
            "right": convert_to_gray8(right).copy(),
        }
        camera.check_frame_sizes(left, right)
        self.left_occlusion_mask: Mask | None = None
        if left_occlusion_mask is not None and left_occlusion_mask.any():
            self.gray["left"], self.left_occlusion_mask = _inpaint_occlusion(
                self.gray["left"], left_occlusion_mask
            )
        self.cell_size_px = 2 ** max(round(np.log2(left.shape[1] / COARSE_WIDTH_CELLS)), 0)
        self._disparity_px = _fill_holes(self._match_cells() * self.cell_size_px, window=3)

    @cached_property
    def coarse_points_mm(self) -> Floats:
        """The (h, w, 3) points at the centers of the raw left frame's cells; NaN where unknown."""
        grid_px = _rectify_cell_centers(self.camera, self.cell_size_px, self.gray["left"].shape)
        disparity_px = self._sample_cells(self._disparity_px, grid_px)
        return self.camera.compute_points_mm(grid_px, disparity_px)

    @property
    def matched_fraction(self) -> float:
        """The fraction of cells that have a disparity."""
        return float(np.isfinite(self._disparity_px).mean())

    @property
    def median_mm_per_px(self) -> float:
        """The width of a pixel at the median disparity; NaN if nothing was matched."""
        sample_px = self._disparity_px[::4, ::4]
        sorted_px = np.sort(sample_px[np.isfinite(sample_px)])
        if not len(sorted_px):
            return np.nan
        return self.compute_mm_per_px(float(sorted_px[len(sorted_px) // 2]))

    def sample_points_mm(self, raw_left_px: Floats) -> Floats:
        """Return the coarse surface's (N, 3) points at (N, 2) raw pixels; NaN where unknown."""
        if not len(raw_left_px):
            return np.empty((0, 3))
        rectified_px = self.camera.rectify_points("left", np.asarray(raw_left_px, float))
        disparity_px = self._sample_cells(self._disparity_px, rectified_px)
        return self.camera.compute_points_mm(rectified_px, disparity_px)

    def estimate_disparity_px(self, rectified_px: Floats) -> Floats:
        """Return initial disparities at (..., N, 2) points, interpolated across holes."""
        return self._sample_cells(self._filled_disparity_px, rectified_px)

    def compute_mm_per_px(self, disparity_px: float) -> float:
        """Return the width of a pixel on a surface at `disparity_px`."""
        return self.camera.baseline_mm / (disparity_px + self.camera.disparity_offset_px)

    @cached_property
    def _filled_disparity_px(self) -> Floats:
        return _fill_holes(_fill_holes(self._disparity_px, window=7), window=31)

    def _sample_cells(self, cells: Floats, rectified_px: Floats) -> Floats:
        """Interpolate an (h, w) map at (..., N, 2) rectified pixels; NaN outside it."""
        points = (rectified_px + 0.5) / self.cell_size_px - 0.5
        points = points.reshape(-1, rectified_px.shape[-2], 2)
        is_inside = ((points >= -1) & (points <= cells.shape[::-1])).all(-1)
        values = np.where(is_inside, sample_bilinear(cells, points[..., 0], points[..., 1]), np.nan)
        return values.reshape(rectified_px.shape[:-1])

    def _match_cells(self) -> Floats:
        """Return the disparity of the downscaled rectified views, in cells."""
        remappers, downscale = self.camera.remappers, self.cell_size_px
        views = [remappers[side].rectify_image(self.gray[side], None, downscale) for side in SIDES]
        invalid = [~remappers[side].compute_valid_mask(None, downscale) for side in SIDES]
        if self.left_occlusion_mask is not None:
            invalid[0] |= remappers["left"].rectify_image(self.left_occlusion_mask, None, downscale)
        upper = int((1 - MIN_OVERLAP_FRACTION) * views[0].shape[1])
        at_infinity = int(-self.camera.disparity_offset_px / downscale)
        lower = min(max(-upper, at_infinity), upper - 1)
        dominant = _find_dominant_disparity(views, invalid, lower, upper)
        overlap = (~invalid[0] & ~np.roll(invalid[1], dominant, 1))[:, max(dominant, 0) :]
        narrow_range = (dominant - SEARCH_RADIUS_CELLS, dominant + SEARCH_RADIUS_CELLS - 1)
        for min_disparity, max_disparity in (narrow_range, (lower, upper)):
            disparity = match_stereo(
                views[0],
                views[1],
                max_disparity,
                min_disparity=min_disparity,
                left_hidden=invalid[0],
                right_hidden=invalid[1],
            )
            if np.isfinite(disparity).sum() >= MIN_MATCHED_FRACTION * overlap.sum():
                break
        return disparity


def _inpaint_occlusion(gray: Image, occlusion_mask: Mask) -> tuple[Image, Mask]:
    """Return `gray` with the dilated mask smoothly inpainted, and that mask.

    The edge of a torch would otherwise be a darker line than any crack.
    """
    kernel_size = 2 * round(MASK_MARGIN_FRACTION * max(gray.shape)) + 1
    kernel = np.ones((kernel_size, kernel_size), np.uint8)
    dilated = cv2.dilate(np.ascontiguousarray(occlusion_mask).view(np.uint8), kernel)
    small_gray, small_mask = (
        cv2.resize(image, INPAINTING_SIZE, interpolation=cv2.INTER_AREA)
        for image in (gray, dilated * 255)
    )
    background = cv2.inpaint(small_gray, small_mask, 2, cv2.INPAINT_NS)
    background = cv2.resize(background, gray.shape[::-1])
    return cv2.copyTo(background, dilated, gray.copy()), dilated.view(bool)


def _find_dominant_disparity(
    views: list[Image], invalid: list[Mask], min_disparity: int, max_disparity: int
) -> int:
    """Return the peak of the rows' summed cross-correlation. It replaces a working distance."""
    length = cv2.getOptimalDFTSize(2 * views[0].shape[1])
    spectra = []
    for view, mask in zip(views, invalid, strict=True):
        signs = np.sign(view.astype(np.float32) - cv2.boxFilter(view, cv2.CV_32F, (7, 1))) * ~mask
        padded = cv2.copyMakeBorder(signs, 0, 0, 0, length - view.shape[1], cv2.BORDER_CONSTANT)
        spectra.append(cv2.dft(padded, flags=cv2.DFT_ROWS))
    cross_spectrum = cv2.mulSpectrums(spectra[0], spectra[1], cv2.DFT_ROWS, conjB=True)
    correlation = cv2.idft(cross_spectrum.sum(0, keepdims=True))[0]
    disparities = np.arange(min_disparity, max_disparity + 1)
    return int(disparities[(correlation[disparities] + correlation[disparities - 1]).argmax()])


def _fill_holes(cells: Floats, window: int) -> Floats:
    """Replace each NaN with the mean of its window, if that has over 1.5 * `window` valid cells."""
    is_valid = np.isfinite(cells)
    valid_fraction = cv2.blur(is_valid.astype(np.float32), (window, window))
    blurred = cv2.blur(np.where(is_valid, cells, 0), (window, window))
    means = blurred / np.where(valid_fraction * window > 1.5, valid_fraction, np.nan)
    return np.where(is_valid, cells, means)


@lru_cache(4)
def _rectify_cell_centers(
    camera: StereoCamera, cell_size_px: int, shape: tuple[int, int]
) -> Floats:
    """Return the (h, w, 2) rectified coordinates of the raw left frame's cell centers."""
    rows, columns = (np.indices(np.array(shape) // cell_size_px) + 0.5) * cell_size_px - 0.5
    raw_px = np.column_stack([columns.ravel(), rows.ravel()])
    return camera.rectify_points("left", raw_px).reshape(*rows.shape, 2)
