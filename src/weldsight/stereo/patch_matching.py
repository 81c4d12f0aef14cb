"""Sparse coarse-to-fine matching of patches between two rectified views."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Mask
from weldsight.stereo.remap import Remapper

Keypoints = NDArray[np.intp]  # (N, 2) x and y in a downscaled view

# All sizes and thresholds are empirical.
DOWNSCALED_WIDTH_PX = 320  # The target width; the factor is the nearest power of two.
COARSE_PATCH_SIZE_PX = 13  # In the downscaled view.
FINE_PATCH_SIZE_PX = 36  # At full resolution.
FLOW_WINDOW_SIZE_PX = 21  # The part of a fine patch that is compared.
MAX_FLOW_PX = (FINE_PATCH_SIZE_PX - FLOW_WINDOW_SIZE_PX) / 2.5  # Keeps the window in its patch.
PEAK_RADIUS_PX = 3  # Scores this near the best one belong to the same peak.
MAX_SECOND_PEAK_RATIO = 0.9  # Of the best score; a higher second peak makes a match ambiguous.
MIN_CORRELATION = 0.7  # Of two matching fine patches.
_FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)


@dataclass(frozen=True, eq=False)
class PatchMatches:
    """The best match of each left patch."""

    left_px: Floats  # (N, 2) in the rectified view, at full resolution
    right_px: Floats
    is_similar: Mask  # (N,) the patches correlate
    is_unique: Mask  # (N,) they correlate, and no other position scores nearly as well


class DownscaledView:
    """One rectified view at low resolution.

    Attributes:
        gray: The raw frame, at full resolution.
        intensity: The downscaled rectified view, as float32.
        texture: `intensity` after a high-pass filter, which removes the illumination.
        is_patch_valid: Where a coarse patch has no occluded pixel and none outside the frame.
    """

    def __init__(self, remapper: Remapper, gray: Image, occlusion_mask: Mask | None) -> None:
        self.remapper = remapper
        self.gray = gray
        self.occlusion_mask = occlusion_mask
        self.downscale = 2 ** max(0, round(np.log2(remapper.size_px[0] / DOWNSCALED_WIDTH_PX)))
        self.intensity = remapper.rectify_image(gray, downscale=self.downscale).astype(np.float32)
        self.texture = self.intensity - cv2.blur(self.intensity, (5, 5))
        is_valid = remapper.compute_valid_mask(downscale=self.downscale)
        if occlusion_mask is not None and occlusion_mask.any():
            is_valid &= ~remapper.rectify_image(occlusion_mask, downscale=self.downscale)
        kernel = np.ones((COARSE_PATCH_SIZE_PX + 4,) * 2, np.uint8)
        self.is_patch_valid = cv2.erode(is_valid.view(np.uint8), kernel, borderValue=0).view(bool)

    def detect_keypoints(self, grid_size: int) -> tuple[Keypoints, Floats]:
        """Return the best Shi-Tomasi corner in each of `grid_size` x `grid_size` cells.

        The second result is each corner's RMS gradient in its weaker direction.
        """
        dx, dy = (
            cv2.Sobel(self.texture, -1, *order, ksize=1)[::2, ::2] for order in ((1, 0), (0, 1))
        )
        xx, yy, xy = (cv2.blur(product, (3, 3)) for product in (dx * dx, dy * dy, dx * dy))
        # Twice the smaller eigenvalue of the structure tensor.
        response = (xx + yy - cv2.magnitude(xx - yy, 2 * xy)) * self.is_patch_valid[::2, ::2]
        height, width = (max(1, side // grid_size) for side in response.shape)
        cells = sliding_window_view(response, (height, width))[::height, ::width]
        flat_cells = cells.reshape(-1, height * width)
        rows, columns = np.divmod(np.arange(len(flat_cells)), cells.shape[1])
        y, x = np.divmod(flat_cells.argmax(axis=1), width)
        keypoints = 2 * np.column_stack([columns * width + x, rows * height + y])
        peaks = flat_cells.max(axis=1)
        return keypoints[peaks > 0], np.sqrt(peaks[peaks > 0] / 8)

    def extract_fine_patches(self, keypoints: Keypoints) -> tuple[NDArray[np.intp], Image]:
        """Return the (N, 2) origins of full-resolution patches around `keypoints`, and the patches.

        The patches are contrast-normalized, and stacked vertically into one uint8 image.
        """
        size = FINE_PATCH_SIZE_PX
        origins_px = keypoints * self.downscale + (self.downscale - size) // 2
        origins_px = origins_px.clip(0, np.subtract(self.remapper.size_px, size))
        patches = self.remapper.rectify_patches(self.gray, origins_px, size).astype(np.float32)
        stack = patches.reshape(-1, size)
        band = cv2.GaussianBlur(stack, (3, 3), 0) - cv2.blur(stack, (11, 11))
        local_rms = np.sqrt(np.maximum(cv2.blur(band * band, (15, 15)), 0)) + 1e-9
        return origins_px, (band * 32 / local_rms + 128).clip(0, 255).astype(np.uint8)


def match_patches(
    left: DownscaledView, right: DownscaledView, keypoints: Keypoints, row_radius: int
) -> PatchMatches:
    """Find the left `keypoints` in the right view, with subpixel accuracy.

    The search covers the whole width, and `row_radius` downscaled rows above and below.
    """
    if not len(keypoints):
        no_points, no_flags = np.empty((0, 2)), np.empty(0, bool)
        return PatchMatches(no_points, no_points, no_flags, no_flags)
    right_keypoints, is_unambiguous = _match_coarse_patches(left, right, keypoints, row_radius)
    left_origins_px, left_stack = left.extract_fine_patches(keypoints)
    right_origins_px, right_stack = right.extract_fine_patches(right_keypoints)
    stack_offsets = np.arange(len(keypoints))[:, None] * (0, FINE_PATCH_SIZE_PX)
    start = (stack_offsets + FINE_PATCH_SIZE_PX // 2).astype(np.float32)
    window = (FLOW_WINDOW_SIZE_PX,) * 2
    end, *_ = cv2.calcOpticalFlowPyrLK(
        left_stack,
        right_stack,
        start,
        start.copy(),
        winSize=window,
        maxLevel=0,
        criteria=_FLOW_CRITERIA,
    )
    has_converged = np.abs(end - start).max(axis=1) < MAX_FLOW_PX
    end[~has_converged] = start[~has_converged]
    correlations = np.vecdot(
        _normalize_patches(_extract_windows(left_stack, start)),
        _normalize_patches(_extract_windows(right_stack, end)),
    )
    is_similar = has_converged & (correlations > MIN_CORRELATION)
    return PatchMatches(
        left_px=left_origins_px + start - stack_offsets,
        right_px=right_origins_px + end - stack_offsets,
        is_similar=is_similar,
        is_unique=is_similar & is_unambiguous,
    )


def _match_coarse_patches(
    left: DownscaledView, right: DownscaledView, keypoints: Keypoints, row_radius: int
) -> tuple[Keypoints, Mask]:
    """Return each keypoint's best normalized cross-correlation, and whether it is unambiguous."""
    size, radius = COARSE_PATCH_SIZE_PX, COARSE_PATCH_SIZE_PX // 2
    height, width = right.texture.shape
    templates = sliding_window_view(left.texture, (size, size))[*(keypoints - radius).T[::-1]]
    templates = _normalize_patches(templates).reshape(templates.shape)
    energy = cv2.sqrBoxFilter(right.texture, cv2.CV_32F, (size, size), normalize=False)
    strips = sliding_window_view(right.texture, size, axis=0).mT
    row_offsets = np.arange(-row_radius, row_radius + 1)
    rows = (keypoints[:, 1:] + row_offsets).clip(radius, height - radius - 1)
    scores = np.empty((*rows.shape, width - 2 * radius), np.float32)
    for index, row in enumerate(rows.T):  # One matrix product scores a row for all templates.
        products = templates.mT @ strips[row - radius]
        sums = np.einsum("nixi->nx", sliding_window_view(products, size, axis=2))
        scale = right.is_patch_valid[row] / np.sqrt(np.abs(energy[row]) + 1e-12)
        scores[:, index] = sums * scale[:, radius:-radius]
    best_rows, best_columns = np.divmod(
        scores.reshape(len(rows), -1).argmax(axis=1), scores.shape[2]
    )
    matched = np.column_stack([best_columns + radius, rows[np.arange(len(rows)), best_rows]])
    is_far_in_x = np.abs(np.arange(scores.shape[2]) - best_columns[:, None]) > PEAK_RADIUS_PX
    is_far_in_y = np.abs(rows - matched[:, 1:]) > PEAK_RADIUS_PX
    second_peaks = (scores * (is_far_in_x[:, None] | is_far_in_y[..., None])).max(axis=(1, 2))
    return matched, second_peaks < MAX_SECOND_PEAK_RATIO * scores.max(axis=(1, 2))


def _extract_windows(image: Image, centers_px: Image) -> Image:
    """Return the float32 flow windows around (N, 2) subpixel centers."""
    size = (FLOW_WINDOW_SIZE_PX,) * 2
    return np.array(
        [
            cv2.getRectSubPix(image, size, center, patchType=cv2.CV_32F)
            for center in centers_px.tolist()
        ]
    )


def _normalize_patches(patches: Image) -> Floats:
    """Flatten (N, H, W) patches to vectors of zero mean and unit length."""
    vectors = patches.reshape(len(patches), -1)
    vectors = vectors - vectors.mean(axis=1, keepdims=True)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12))
