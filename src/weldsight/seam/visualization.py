"""Overlay of the stripe and the tracking point on a frame."""

import math

import cv2

from weldsight.array_types import Image
from weldsight.seam.result import Seam
from weldsight.stripe.visualization import (
    MIN_TEXT_SCALE,
    REFERENCE_SIDE_PX,
    draw_stripe,
    map_to_overlay,
)

STATUS_COLORS = {"tracking": (60, 230, 120), "coasting": (255, 170, 0), "lost": (255, 90, 90)}


def draw_seam(frame: Image, seam: Seam, max_side_px: float = math.inf) -> Image:
    """Return the overlay of `draw_stripe` with a marker and a caption for `seam`."""
    overlay = draw_stripe(frame, seam.stripe, max_side_px)
    color = STATUS_COLORS[seam.status]
    scale = max(max(overlay.shape[:2]) / REFERENCE_SIDE_PX, MIN_TEXT_SCALE)
    if seam.point_px is not None:
        point_px = map_to_overlay(seam.point_px, frame, overlay).clip(-1e5, 1e5)
        x, y = point_px.round().astype(int).tolist()
        cv2.circle(overlay, (x, y), round(22 * scale), color, round(3 * scale), cv2.LINE_AA)
        cv2.drawMarker(overlay, (x, y), color, cv2.MARKER_CROSS, round(70 * scale), 1)

    caption = _format_caption(seam)
    left, baseline = round(10 * scale), len(overlay) - round(56 * scale)
    thickness = max(1, round(2 * scale))
    for text_color, offset in (((0, 0, 0), thickness), (color, 0)):  # A shadow, then the text.
        font = (cv2.FONT_HERSHEY_SIMPLEX, 1.1 * scale, text_color, thickness)
        cv2.putText(overlay, caption, (left + offset, baseline + offset), *font, cv2.LINE_AA)
    return overlay


def _format_caption(seam: Seam) -> str:
    parts: list[str] = [seam.status]
    if seam.cause:
        parts[0] += f": {seam.cause}"
    if seam.joint:
        parts.append(seam.joint)
    if seam.sigma_mm is not None:
        parts.append(f"sigma {seam.sigma_mm:.2f} mm")
    if seam.gap_mm is not None:
        parts.append(f"gap {seam.gap_mm:.2f} mm")
    return "   ".join(parts)
