"""Overlay of a center line on its frame, colored by uncertainty."""

import math

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.stripe.result import Stripe

REFERENCE_SIDE_PX = 1440  # The overlay size at which marks and text have a scale of 1.
MIN_TEXT_SCALE = 0.45

# Blue, yellow and red are distinct with color vision deficiency, and visible on a white stripe.
_COLORMAP = np.stack(
    [
        np.interp(np.arange(256), (0, 128, 255), channel)
        for channel in zip((0, 130, 255), (255, 190, 0), (235, 30, 30), strict=True)
    ],
    axis=1,
).astype(np.uint8)


def draw_stripe(frame: Image, stripe: Stripe, max_side_px: float = math.inf) -> Image:
    """Return a new 8-bit RGB image of `stripe` on `frame`, downscaled to fit `max_side_px`.

    The frame is drawn in gray, so that color encodes only uncertainty.
    """
    gray = convert_to_gray(frame)
    factor = math.ceil(max(gray.shape) / max_side_px)  # An integer factor resizes fastest.
    if factor > 1:
        factor = min(factor, *gray.shape)
        gray = cv2.resize(gray, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    if gray.dtype != np.uint8:
        gray = cv2.convertScaleAbs(gray, alpha=255 / max(float(gray.max()), 1e-9))
    overlay = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    scale = max(overlay.shape[:2]) / REFERENCE_SIDE_PX
    points_px = map_to_overlay(stripe.points_px, frame, overlay)
    _draw_points(overlay, stripe, points_px, radius_px=round(1.3 * scale))
    _draw_legend(overlay, stripe, points_px, max(scale, MIN_TEXT_SCALE))
    return overlay


def map_to_overlay(points_px: Floats, frame: Image, overlay: Image) -> Floats:
    """Convert (..., 2) x and y from the pixels of `frame` to those of its resized `overlay`."""
    return np.asarray((points_px + 0.5) * np.divide(overlay.shape[1::-1], frame.shape[1::-1]) - 0.5)


def _draw_points(overlay: Image, stripe: Stripe, points_px: Floats, radius_px: int) -> None:
    """Draw the points without connecting them, so that gaps and steps remain visible."""
    x, y = np.rint(points_px).astype(int).T
    colors = _COLORMAP[np.rint(stripe.uncertainty * 255).astype(int)]
    height, width = overlay.shape[:2]
    for offset in range(-radius_px, radius_px + 1):
        dy, dx = (0, offset) if stripe.orientation == "vertical" else (offset, 0)
        overlay[(y + dy).clip(0, height - 1), (x + dx).clip(0, width - 1)] = colors


def _draw_legend(overlay: Image, stripe: Stripe, points_px: Floats, scale: float) -> None:
    """Draw the status and a color bar in a left corner, if the overlay is large enough."""
    detail = stripe.cause or f"{stripe.coverage:.0%}"
    caption = f"{stripe.status}  {detail}    uncertainty 0"
    font = (cv2.FONT_HERSHEY_SIMPLEX, 0.8 * scale)
    (text_width, _), _ = cv2.getTextSize(caption, *font, 1)
    margin, line_height, bar_width = round(10 * scale), round(22 * scale), round(140 * scale)
    bar_left = text_width + 2 * margin
    height, width = line_height + 2 * margin, bar_left + bar_width + 4 * margin
    legend = np.full((height, width, 3), 30, np.uint8)
    color_bar = _COLORMAP[np.linspace(0, 255, bar_width).astype(int)]
    legend[margin:-margin, bar_left : bar_left + bar_width] = color_bar
    for text, left in ((caption, margin), ("1", bar_left + bar_width + margin)):
        origin = (left, line_height + margin - 1)
        cv2.putText(legend, text, origin, *font, (255, 255, 255), 1, cv2.LINE_AA)
    if width <= overlay.shape[1] and 4 * height <= overlay.shape[0]:
        covers_stripe = (points_px < (width, height)).all(axis=1).any()
        top = len(overlay) - height if covers_stripe else 0
        overlay[top : top + height, :width] = legend
