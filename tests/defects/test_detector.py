"""Tests of `DefectDetector` with the shipped model."""

import cv2
import numpy as np
import pytest
from support import SHARED, requires_real_data, simulate_weld_image

from weldsight import DefectDetector, WeldsightError
from weldsight.defects.result import is_detected
from weldsight.runtime.model_card import SHIPPED_MODELS_DIRECTORY
from weldsight.simulation.defects.sequences import pass_over
from weldsight.simulation.defects.welding_torch.occlusion import occlude_box
from weldsight.training.defects.evaluate import evaluate_defect_model


@pytest.fixture(scope="module")
def cracked_image():
    return simulate_weld_image("crack")


def compute_mask_iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize(
    ("label", "min_recall"),
    [("crack", 0.55), ("pore", 0.4), ("spatter", 0.45), ("lack_of_fusion", 0.85)],
)
def test_recall_on_simulated_defects(detector, label, min_recall):
    hits = []
    for seed in range(16):
        image = simulate_weld_image(label, seed=seed)
        defects = detector(image.pixels)
        hits += [is_detected(annotation, defects) for annotation in image.marks]
    assert np.mean(hits) > min_recall


def test_unoccluded_defect_free_welds_are_clear(detector):
    statuses = [detector(simulate_weld_image(seed=seed).pixels).status for seed in range(6)]
    assert statuses.count("clear") >= 5


def test_crack_yields_one_detection_with_matching_outline(detector, cracked_image):
    defects = detector(cracked_image.pixels)
    assert defects.labels == ["crack"]
    expected, actual = np.zeros((2, *cracked_image.pixels.shape[:2]), np.uint8)
    cv2.fillPoly(expected, [cracked_image.marks[0].outline_px.astype(np.int32)], 1)
    cv2.fillPoly(actual, [polygon.astype(np.int32) for polygon in defects.outline_px(0)], 1)
    assert compute_mask_iou(expected, actual) > 0.5


def test_boxes_are_independent_of_pixel_format(detector, cracked_image):
    gray = cv2.cvtColor(cracked_image.pixels, cv2.COLOR_RGB2GRAY)
    gray.flags.writeable = False
    expected = detector(gray)
    assert expected.labels
    frames = [
        gray * np.uint16(16),  # 12-bit
        gray * np.uint16(257),  # 16-bit
        gray / 255,
        np.dstack([gray] * 4),
        np.asfortranarray(gray),
    ]
    for frame in frames:
        assert detector(frame).boxes_px[0] == pytest.approx(expected.boxes_px[0], abs=4)


def test_pores_are_detected_in_large_image(detector):
    image = simulate_weld_image("pore", seed=5)
    large_frame = cv2.copyMakeBorder(image.pixels, 0, 1200, 0, 1600, cv2.BORDER_REPLICATE)
    defects = detector(large_frame)
    assert np.mean([is_detected(annotation, defects) for annotation in image.marks]) > 0.5


def test_torch_is_masked_and_box_extends_behind_it(detector):
    hits, mask_ious = [], []
    for seed in (1, 3, 4, 6, 7, 8, 9, 10):  # These cracks are detected without a torch.
        image = simulate_weld_image("crack", seed=seed)
        crack = image.marks[0]
        occlude_box(np.random.default_rng(seed), image, crack.box_px, fraction=0.4)
        defects = detector(image.pixels)
        hits.append(is_detected(crack, defects) and "medium" in defects.occlusion)
        mask_ious.append(compute_mask_iou(defects.occluded, image.hidden))
    assert sum(hits) >= 3
    assert np.mean(mask_ious) > 0.75


def test_sequence_recovers_occluded_regions(detector, cracked_image):
    frames = list(pass_over(np.random.default_rng(2), cracked_image, 7))
    single_results = [detector(frame.pixels) for frame in frames]
    sequence_results = list(detector.sequence(frame.pixels for frame in frames))
    single_occlusion = sum(defects.occluded_share for defects in single_results)
    sequence_occlusion = sum(defects.occluded_share for defects in sequence_results)
    assert sequence_occlusion < 0.2 * single_occlusion
    for frame, defects in zip(frames, sequence_results, strict=True):
        assert is_detected(frame.marks[0], defects)
    assert sequence_results[3].recovered.sum() > 0.7 * frames[3].hidden.sum()


@pytest.mark.parametrize("intensity", [0, 128, 255])
def test_blank_frame_is_not_inspected(detector, intensity):
    defects = detector(np.full((200, 300), intensity, np.uint8))
    assert defects.status == "not inspected"
    assert defects.occluded_share == 1
    assert defects.boxes_px.shape == (0, 4)


def test_torch_mask_is_merged_into_occlusion():
    pixels = simulate_weld_image().pixels
    torch_mask = np.zeros((384, 512), bool)
    torch_mask[:100, :100] = True
    detector = DefectDetector(min_score=0.9, torch_mask=torch_mask)
    defects = detector(pixels)
    assert defects.status == "not inspected"
    assert defects.occluded[torch_mask].all()
    with pytest.raises(WeldsightError, match="torch mask"):
        detector(pixels[:200])


def test_invalid_arguments_are_rejected(detector):
    with pytest.raises(WeldsightError, match="min_score must be from 0 to 1, got 25"):
        DefectDetector(min_score=25)
    with pytest.raises(WeldsightError, match="a stripe model"):
        DefectDetector(model=SHIPPED_MODELS_DIRECTORY / "stripe-fast")
    with pytest.raises(WeldsightError, match=r"(?i)numpy array"):
        detector("weld.jpg")
    with pytest.raises(WeldsightError, match="NaN"):
        detector(np.full((64, 64), np.nan))


def test_shipped_model_is_small_and_declares_simulated_classes(detector):
    model_files = (SHIPPED_MODELS_DIRECTORY / "defects-fast").iterdir()
    assert sum(path.stat().st_size for path in model_files) < 5e6
    assert detector.card.simulated_classes == ("lack_of_fusion",)


@requires_real_data
def test_accuracy_on_real_images():
    evaluation = evaluate_defect_model(SHARED / "data/weld-defects", "fast", "cpu")
    assert evaluation.image_count == 113
    assert evaluation.scores.map50 > 0.3
    assert evaluation.flag_rates["crack"].flagged_share > 0.85
