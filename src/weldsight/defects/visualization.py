"""Overlays that show the detections and the regions that were not inspected."""

import cv2
import numpy as np

from weldsight.array_types import Image, Mask
from weldsight.defects.result import Defects
from weldsight.imaging.conversion import convert_to_rgb8
from weldsight.runtime.model_card import DetectorCard

Color = tuple[int, int, int]

_CLASS_COLORS = (
    (255, 50, 50),
    (255, 200, 0),
    (70, 190, 255),
    (225, 120, 255),
    (0, 220, 150),
    (255, 140, 60),
)
_WHITE = (255, 255, 255)
_RECOVERED_COLOR = (150, 255, 120)
_CAPTION_BACKGROUND = (30, 30, 30)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MAX_DRAWN_BOXES = 300

# The sizes below apply to an image whose longer side has this length, and scale with it.
_REFERENCE_SIDE_PX = 900
_LINE_WIDTH_PX = 1.6
_FONT_SCALE = 0.65
_CAPTION_HEIGHT_PX = 26
_CAPTION_PADDING_PX = 7
_MIN_CAPTIONED_BOX_PX = 60  # Captions on smaller boxes would cover a cluster of pores.


def draw_overlay(frame: Image, defects: Defects, card: DetectorCard) -> Image:
    """Return an 8-bit RGB copy of `frame` with boxes, outlines, hatched occlusion and a legend."""
    canvas = convert_to_rgb8(frame).copy()
    scale = max(max(canvas.shape[:2]) / _REFERENCE_SIDE_PX, 0.5)
    line_width_px = round(_LINE_WIDTH_PX * scale)
    class_colors = {
        label: _CLASS_COLORS[index % len(_CLASS_COLORS)] for index, label in enumerate(card.classes)
    }

    legend: list[tuple[str, Color]] = []
    for label in card.classes:
        if count := defects.labels.count(label):
            legend.append((format_class_count(count, label, card), class_colors[label]))
    if defects.occluded.any():
        draw_hatching(canvas, defects.occluded, line_width_px)
        legend.append((f"not inspected: {defects.occluded_share:.1%}", _WHITE))
    if defects.recovered.any():
        _draw_contours(canvas, defects.recovered, _RECOVERED_COLOR, line_width_px)
        legend.append(("seen in nearby frames", _RECOVERED_COLOR))

    # Draw the highest scores last, so that they are on top.
    for index, level in reversed(list(enumerate(defects.occlusion[:_MAX_DRAWN_BOXES]))):
        x0, y0, x1, y1 = defects.boxes_px[index].round().astype(int).tolist()
        color = class_colors[defects.labels[index]]
        cv2.rectangle(canvas, (x0, y0), (x1, y1), color, line_width_px)
        if max(x1 - x0, y1 - y0) > _MIN_CAPTIONED_BOX_PX * scale:
            polygons = [polygon.astype(np.int32) for polygon in defects.outline_px(index)]
            cv2.polylines(canvas, polygons, True, color, max(1, line_width_px // 2), cv2.LINE_AA)
            caption = f"{defects.scores[index]:.2f}"
            if level != "none":
                caption += f", {level} occlusion"
            _draw_caption(canvas, caption, (x0, y0), color, scale)

    bottom_px = 0
    for text, color in legend or [("no defect found", _WHITE)]:
        corner_px = (0, bottom_px + round(_CAPTION_HEIGHT_PX * scale))
        bottom_px = _draw_caption(canvas, text, corner_px, color, scale)
    return canvas


def format_class_count(count: int, label: str, card: DetectorCard) -> str:
    """Return text such as "3 pore", with a note if the class had no real training labels."""
    if label in card.simulated_classes:
        return f"{count} {label} (learned from simulation)"
    return f"{count} {label}"


def draw_hatching(canvas: Image, mask: Mask, line_width_px: int) -> None:
    """Hatch and outline the region `mask` on the RGB `canvas`, in place."""
    rows, columns = np.nonzero(mask)
    is_on_line = (rows + columns) // line_width_px % 10 == 0
    canvas[rows[is_on_line], columns[is_on_line]] = _WHITE
    _draw_contours(canvas, mask, _WHITE, line_width_px)


def _draw_contours(canvas: Image, mask: Mask, color: Color, line_width_px: int) -> None:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.polylines(canvas, contours, True, color, line_width_px)


def _draw_caption(
    canvas: Image, text: str, corner_px: tuple[int, int], color: Color, scale: float
) -> int:
    """Draw `text` with its bottom left at `corner_px`, shifted to fit; return its bottom row."""
    (text_width_px, _), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE * scale, 1)
    height_px = round(_CAPTION_HEIGHT_PX * scale)
    padding_px = round(_CAPTION_PADDING_PX * scale)
    width_px = text_width_px + 2 * padding_px
    left = max(0, min(corner_px[0], canvas.shape[1] - width_px))
    bottom = max(corner_px[1], height_px)
    top_left, bottom_right = (left, bottom - height_px), (left + width_px, bottom)
    cv2.rectangle(canvas, top_left, bottom_right, _CAPTION_BACKGROUND, cv2.FILLED)
    origin = (left + padding_px, bottom - padding_px)
    cv2.putText(canvas, text, origin, _FONT, _FONT_SCALE * scale, color, 1, cv2.LINE_AA)
    return bottom
