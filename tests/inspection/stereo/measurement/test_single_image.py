"""Contour and line tracing in one image, on drawn shapes and on real data."""

import cv2
import numpy as np
import pytest
from support import SHARED, requires_real_data

from weldsight.inspection.stereo.measurement.contrast import (
    compute_blob_contrast,
    compute_line_contrasts,
)
from weldsight.inspection.stereo.measurement.line_tracing import trace_lines
from weldsight.inspection.stereo.measurement.pore_contour import find_contour
from weldsight.numerics.polyline import compute_arc_lengths, compute_diameter, smooth_polyline

WIDTH, HEIGHT = 400, 160
SUPERSAMPLING = 8
CRACK_CLASS_ID, PORE_CLASS_ID = 0, 1


def make_canvas():
    return np.full((SUPERSAMPLING * HEIGHT, SUPERSAMPLING * WIDTH), 150, np.uint8)


def convert_to_canvas_px(points_px):
    return np.rint((np.array(points_px) + 0.5) * SUPERSAMPLING - 0.5).astype(np.int32)


def render_canvas(canvas):
    """Return the canvas as a camera image: downsampled, blurred and noisy."""
    gray = cv2.resize(canvas, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    gray = cv2.GaussianBlur(gray, (5, 5), 0.7)
    return (gray + np.random.default_rng(0).normal(0, 3, gray.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("radii_px", [(5, 5), (14, 8), (30, 26)])
def test_contour_has_subpixel_accuracy_from_inaccurate_box(radii_px):
    center_px, canvas = np.array([200.25, 80.5]), make_canvas()
    axes = SUPERSAMPLING * np.array(radii_px)
    cv2.ellipse(canvas, convert_to_canvas_px(center_px), axes, 30, 0, 360, 40, -1)
    highlight_radius = SUPERSAMPLING * radii_px[1] // 4
    cv2.circle(canvas, convert_to_canvas_px(center_px + 1), highlight_radius, 230, -1)
    box_px = np.tile(center_px, 2) + radii_px[0] * np.array([-1.6, -0.9, 1.1, 1.4])

    contour_px = find_contour(render_canvas(canvas), box_px).points_px

    assert compute_diameter(contour_px) == pytest.approx(2 * radii_px[0], abs=0.6)
    assert (contour_px.min(0) + contour_px.max(0)) / 2 == pytest.approx(center_px, abs=0.3)


@pytest.mark.parametrize("intensity", [50, 250])
def test_line_is_traced_beyond_its_box(intensity):
    x_px, canvas = np.arange(50, 351), make_canvas()
    expected_px = np.column_stack([x_px, 80 + 12 * np.sin(x_px / 35)])
    cv2.polylines(canvas, [convert_to_canvas_px(expected_px)], False, intensity, 24)
    box_px = np.array([120.0, 60, 240, 100])

    *_, line = trace_lines(render_canvas(canvas), "crack", box_px, (), 0.06)

    assert line.path_px[[0, -1]] == pytest.approx(expected_px[[0, -1]], abs=4)
    actual_length_px = compute_arc_lengths(smooth_polyline(line.path_px, 2))[-1]
    assert actual_length_px == pytest.approx(compute_arc_lengths(expected_px)[-1], rel=0.02)


def iter_labeled_boxes(class_id):
    """Yield a gray image and a box for the first three labels of the class in each image."""
    for path in sorted((SHARED / "data/weld-defects/val/images").iterdir()):
        lines = (path.parents[1] / "labels" / f"{path.stem}.txt").read_text().splitlines()
        for fields in [line.split() for line in lines if line.startswith(f"{class_id} ")][:3]:
            points_px = 640 * np.array(fields[1:], float).reshape(-1, 2)
            if len(points_px) == 2:  # A center and a size, not a polygon.
                points_px = points_px[0] + np.outer((-0.5, 0.5), points_px[1])
            gray = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            yield gray, np.concatenate([points_px.min(0), points_px.max(0)])


def compute_span_ratio(gray, box_px):
    """Return the traced crack's span over its box's side, or 0 if there is no distinct line."""
    lines = list(trace_lines(gray, "crack", box_px, (), 0.08))
    if not lines:
        return 0
    path_px = lines[-1].path_px
    if not np.median(compute_line_contrasts(gray, path_px, 0.08, lines[-1].is_bright)) > 1:
        return 0
    return np.ptp(path_px.clip(0, 640), axis=0).max() / max(box_px[2:] - box_px[:2])


@requires_real_data
def test_real_crack_spans_match_labels():
    ratios = [compute_span_ratio(*sample) for sample in iter_labeled_boxes(CRACK_CLASS_ID)]
    assert np.mean(abs(np.array(ratios) - 1) < 0.2) > 0.55


@requires_real_data
def test_most_real_pores_have_sufficient_contrast():
    contrasts = [
        compute_blob_contrast(gray, find_contour(gray, box_px).points_px)
        for gray, box_px in iter_labeled_boxes(PORE_CLASS_ID)
    ]
    assert np.mean(np.array(contrasts) > 0.5) > 0.7
