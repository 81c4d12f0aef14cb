"""Correction of the scores and boxes of partially occluded detections."""

import numpy as np

from weldsight.array_types import Mask
from weldsight.defects.candidates import Candidates
from weldsight.geometry.boxes import compute_box_sizes, compute_mask_coverage

# These values were tuned on the validation images; see docs/methods.md.
ODDS_GAIN = 2.0  # Factor on the odds of a partially occluded detection.
_MIN_FULL_GAIN_FRACTION = 0.15  # Occluded fraction of a box up to which the gain ramps in.
_MAX_FULL_GAIN_FRACTION = 0.8  # Occluded fraction from which it ramps out.
_MAX_SIZE_RATIO = 0.1  # Longer side of a corrected box over the image's longer side.
_MAX_GROWTH_FRACTION = 0.5  # A box with a larger occluded fraction is not extended.
_GROWTH_RATIO = 0.4  # Maximum extension of a box side, over the box's longer side.
_PROBE_WIDTH_RATIO = 0.25  # Width of the strip probed outside a box side, over the box size.

_OUTWARD_SIGNS = np.array([-1, -1, 1, 1])  # For x0, y0, x1, y1.


def correct_occluded_boxes(detections: Candidates, occluded: Mask, is_chained: Mask) -> Candidates:
    """Raise the scores of small, partially occluded boxes and extend them into the occluder.

    Next to a torch, the network scores a small defect too low and truncates its box. Large boxes
    and those marked in the (N,) mask `is_chained` stay as they are, because the edge of the torch
    would often be detected as such a defect.
    """
    boxes_px = detections.boxes_px.copy()
    is_small = compute_box_sizes(boxes_px).max(1) < _MAX_SIZE_RATIO * max(occluded.shape)
    fractions = compute_mask_coverage(boxes_px, occluded) * (is_small & ~is_chained)
    gains = np.interp(
        fractions,
        (0, _MIN_FULL_GAIN_FRACTION, _MAX_FULL_GAIN_FRACTION, 1),
        (1, ODDS_GAIN, ODDS_GAIN, 1),
    )

    is_truncated = (fractions > 0) & (fractions < _MAX_GROWTH_FRACTION)
    truncated_px = boxes_px[is_truncated]
    sizes_px = compute_box_sizes(truncated_px)
    probes_px = np.repeat(truncated_px[None], 4, axis=0)  # (side, N, 4)
    for side, sign in enumerate(_OUTWARD_SIGNS):
        probes_px[side, :, side] += sign * _PROBE_WIDTH_RATIO * sizes_px[:, side % 2]
        probes_px[side, :, (side + 2) % 4] = truncated_px[:, side]
    probe_coverage = compute_mask_coverage(probes_px.reshape(-1, 4), occluded).reshape(4, -1).T
    max_growth_px = _OUTWARD_SIGNS * _GROWTH_RATIO * sizes_px.max(1, keepdims=True)
    boxes_px[is_truncated] += max_growth_px * probe_coverage**2

    height, width = occluded.shape
    return detections._replace(
        boxes_px=boxes_px.clip(0, (width, height, width, height)),
        scores=gains * detections.scores / (1 + (gains - 1) * detections.scores),
    )
