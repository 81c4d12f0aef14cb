"""Operations on axis-aligned boxes.

Boxes are (N, 4) arrays of x0, y0, x1, y1. Coordinates refer to pixel edges, as in COCO.
"""

import cv2
import numpy as np

from weldsight.array_types import Floats, Mask


def compute_box_sizes(boxes: Floats) -> Floats:
    """Return the (..., 2) widths and heights of (..., 4) boxes."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_box_areas(boxes: Floats) -> Floats:
    """Return the (...,) areas of (..., 4) boxes."""
    return np.asarray(compute_box_sizes(boxes).prod(-1))


def compute_intersection_areas(first: Floats, second: Floats) -> Floats:
    """Return the (N, M) pairwise intersection areas of (N, 4) and (M, 4) boxes."""
    x0, y0, x1, y1 = first.T[..., None]
    width = np.minimum(x1, second[:, 2]) - np.maximum(x0, second[:, 0])
    height = np.minimum(y1, second[:, 3]) - np.maximum(y0, second[:, 1])
    return np.asarray(np.maximum(width, 0) * np.maximum(height, 0))


def compute_iou(first: Floats, second: Floats) -> Floats:
    """Return the (N, M) pairwise intersection over union of (N, 4) and (M, 4) boxes."""
    intersections = compute_intersection_areas(first, second)
    unions = compute_box_areas(first)[:, None] + compute_box_areas(second) - intersections
    return intersections / np.maximum(unions, 1e-9)


def compute_mask_coverage(boxes_px: Floats, mask: Mask) -> Floats:
    """Return the (N,) fraction of each box's pixels at which the (H, W) `mask` is True.

    Boxes are rounded and clipped to the mask, and cover at least one pixel.
    """
    integral = cv2.integral(np.ascontiguousarray(mask).view(np.uint8))
    size_px = np.array(mask.shape[::-1])
    starts = np.clip(boxes_px[:, :2].round(), 0, size_px - 1).astype(int)
    ends = np.clip(boxes_px[:, 2:].round(), starts + 1, size_px).astype(int)
    (x0, y0), (x1, y1) = starts.T, ends.T
    covered_counts = integral[y1, x1] - integral[y0, x1] - integral[y1, x0] + integral[y0, x0]
    return np.asarray(covered_counts / (ends - starts).prod(1))
