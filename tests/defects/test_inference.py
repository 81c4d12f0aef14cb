"""Tests of crack linking, merging, tiling and scale selection with a mock network."""

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from weldsight.defects.inference import run_inference
from weldsight.defects.scales import select_scales
from weldsight.defects.tiling import run_tiled
from weldsight.geometry.boxes import compute_iou
from weldsight.runtime.model_card import DetectorConfig

CRACK_ID, PORE_ID = 0, 1
CRACK_COLOR, PORE_COLOR, TORCH_COLOR = (255, 0, 0), (0, 255, 0), (0, 0, 255)
CONFIG = DetectorConfig(
    preset="fast",
    class_count=2,
    side_px=512,
    shapes_px=((8, 8), (90, 90)),
    chained_classes=(CRACK_ID,),
)


def average_cells(rgb, stride):
    return cv2.resize(rgb, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)


def run_mock_network(rgb):
    """Predict a crack in red cells, a pore in green cells and a torch in blue cells."""
    fine_cells, coarse_cells = average_cells(rgb, 4), average_cells(rgb, 16)
    fine = np.full((6, *fine_cells.shape[:2]), -9, np.float32)
    coarse = np.full((6, *coarse_cells.shape[:2]), -9, np.float32)
    fine[:4], coarse[:4] = np.arcsinh(2), np.arcsinh(0.7)
    fine[4 + PORE_ID] = fine_cells[..., 1] / 25 - 7.0
    coarse[4 + CRACK_ID] = np.where(coarse_cells[..., 0] > 20, 1, -9)
    outline_logits = np.where(fine_cells[..., 0] > 50, 4, -4).astype(np.float32)
    occlusion_logits = np.where(average_cells(rgb, 8)[..., 2] > 128, 4, -4).astype(np.float32)
    return fine, coarse, occlusion_logits[None], outline_logits[None]


def detect_defects(rgb):
    return run_inference(run_mock_network, CONFIG, rgb, min_scores=np.full(2, 0.3)).detections


def make_black_image(height=512, width=512):
    return np.zeros((height, width, 3), np.uint8)


@given(st.integers(0, 2**32 - 1))
@example(128803)
def test_long_crack_yields_one_enclosing_box(seed):
    rng = np.random.default_rng(seed)
    points = np.column_stack([np.linspace(40, 470, 6), rng.uniform(100, 400, 6)]).astype(np.int32)
    detections = detect_defects(cv2.polylines(make_black_image(), [points], False, CRACK_COLOR, 7))
    assert detections.class_ids.tolist() == [CRACK_ID]
    expected_box_px = np.r_[points.min(0) - 4, points.max(0) + 4]
    # A box side is at most 12 px inside the outline, and the outline can miss 8 px of a tip: the
    # mock network needs 20 red pixels in a cell, and a 7 px wide tip may straddle two cells.
    assert detections.boxes_px[0] == pytest.approx(expected_box_px, abs=12 + 8)


def test_box_covers_branch_of_long_crack():
    rgb = make_black_image()
    rgb[300:308, 20:490] = rgb[240:300, 260:268] = CRACK_COLOR
    (box_px,) = detect_defects(rgb).boxes_px
    assert box_px[1] == pytest.approx(240, abs=12)


@pytest.mark.parametrize(("crack_end_px", "expected_end_px"), [(450, 450), (250, 320)])
def test_crack_is_extended_behind_torch_and_joined_across_it(crack_end_px, expected_end_px):
    rgb = make_black_image()
    rgb[100:108, 50:crack_end_px] = CRACK_COLOR
    rgb[:300, 208:320] = TORCH_COLOR
    (box_px,) = detect_defects(rgb).boxes_px
    assert box_px[::2] == pytest.approx((50, expected_end_px), abs=16)


def test_separate_cracks_are_not_merged():
    rgb = make_black_image()
    rgb[100:108, 50:450] = rgb[300:308, 50:450] = CRACK_COLOR
    assert detect_defects(rgb).class_ids.tolist() == [CRACK_ID, CRACK_ID]


def test_large_image_keeps_small_pores_and_merges_crack_across_tiles():
    rgb = make_black_image(height=2400, width=3600)
    pore_centers = [(x, y) for x in (300, 1195, 2405, 3300) for y in (500, 1200)]
    for center in pore_centers:
        cv2.circle(rgb, center, 6, PORE_COLOR, cv2.FILLED)
    rgb[1800:1810, 200:3400] = CRACK_COLOR

    detections = detect_defects(rgb)

    assert sorted(detections.class_ids) == [CRACK_ID] + [PORE_ID] * len(pore_centers)
    expected_pores_px = np.array([[x - 7, y - 7, x + 8, y + 8] for x, y in pore_centers], float)
    actual_pores_px = detections.boxes_px[detections.class_ids == PORE_ID]
    assert compute_iou(expected_pores_px, actual_pores_px).max(1).min() > 0.5
    (crack_box_px,) = detections.boxes_px[detections.class_ids == CRACK_ID]
    assert crack_box_px[::2] == pytest.approx((200, 3400), abs=120)


@pytest.mark.parametrize("shape", [(1312, 1280), (64, 29984), (2400, 3200)])
def test_tiled_output_equals_single_pass(shape):
    rgb = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)

    def run_network(tile):
        y, x = np.nonzero((tile[..., :2] == 255).all(2))
        rows = np.column_stack([x - 3, y - 3, x + 4, y + 4, tile[y, x, 2]]).astype(float)
        return cv2.blur(average_cells(tile, 8), (9, 9)).transpose(2, 0, 1), rows

    actual_maps, actual_rows = run_tiled(run_network, rgb)
    expected_maps, expected_rows = run_network(rgb)
    assert np.array_equal(actual_maps, expected_maps)
    assert sorted(actual_rows.tolist()) == sorted(expected_rows.tolist())


@given(st.integers(16, 16_384), st.integers(16, 16_384))
def test_scales_range_from_whole_image_to_near_full_resolution(width, height):
    scales = np.array(select_scales((width, height), side_px=512))
    assert scales[0] * max(width, height) == pytest.approx(512)
    assert scales[-1] > 0.55
    assert (scales[1:] / scales[:-1] <= 3.001).all()
