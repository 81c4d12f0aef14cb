"""Frames with several laser lines, and lines that must not count as a second stripe."""

import json
import shutil

import numpy as np
import pytest
from support import draw_gaussian_line, simulate_stripe_scene

from weldsight import StripeFinder
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.labeling.pseudo_labels import build_stripe_labeler
from weldsight.runtime.model_card import CARD_FILE, SHIPPED_MODELS_DIRECTORY
from weldsight.simulation.laser import sample_speckle
from weldsight.stripe.search_band import update_search_band
from weldsight.stripe.second_stripe import find_second_stripe
from weldsight.stripe.segmenter import StripeSegmenter
from weldsight.stripe.viterbi_path import find_stripe_path

WIDTH, HEIGHT = 768, 512
COLUMNS = np.arange(WIDTH)
ROWS_PX = 240.3 + np.maximum(0, 50 - np.abs(COLUMNS - 380))
SPECKLE = sample_speckle(np.random.default_rng(0), (WIDTH, HEIGHT), 0.12)


def draw_lines(*lines):
    """Draw a speckled frame. Each line is (rows_px, sigma_px, peak)."""
    intensity = sum(draw_gaussian_line(rows, HEIGHT, *look).astype(float) for rows, *look in lines)
    return (intensity * SPECKLE + 6).clip(0, 255).astype(np.uint8)


def draw_twins(offset_px, shift_px=0):
    return draw_lines((ROWS_PX + shift_px, 1.6, 180), (ROWS_PX + shift_px + offset_px, 1.6, 180))


def build_evidence(marked_rows_px):
    """Return the output of a network that marks exactly the given lines."""
    evidence = np.full((HEIGHT // 2, 512, 2), (200, 0), np.float32)
    cells = np.arange(512)
    for rows_px in marked_rows_px:
        rows = (rows_px[cells * WIDTH // 512] / 2).astype(int)
        for offset in (-1, 0, 1):
            evidence[rows + offset, cells] = (0, 200)
    return evidence


def mock_network(monkeypatch, marked_rows_px):
    evidence = build_evidence(marked_rows_px)
    monkeypatch.setattr(StripeSegmenter, "__call__", lambda *_: evidence)


def measure_spacing_px(frame, marked_rows_px, **options):
    path = find_stripe_path(build_evidence(marked_rows_px))
    return find_second_stripe(convert_to_gray(frame), False, path, HEIGHT // 2, **options)


def assert_follows(stripe, rows_px):
    x, y = stripe.points_px.T
    assert stripe.cause is None
    assert stripe.coverage > 0.9
    assert np.abs(y - rows_px[x.astype(int)]).max() < 1.5


@pytest.mark.parametrize("offset_px", [-150, -30, 14, 40])
def test_twin_lines_give_no_points(finder, offset_px):
    frame = draw_twins(offset_px)
    for oriented in (frame, frame.T):
        stripe = finder(oriented)
        assert (stripe.status, stripe.cause) == ("lost", "multiple_stripes")


def test_frame_without_laser_has_other_cause(finder):
    assert finder(np.zeros((HEIGHT, WIDTH), np.uint8)).cause == "no_stripe"


@pytest.mark.parametrize(
    ("marked_offsets_px", "is_found_with_trust"),
    [([0], False), ([0, 40], True), ([40 * (COLUMNS > 500)], True)],
    ids=["one", "both", "alternating"],
)
def test_twin_is_found_whichever_lines_network_marks(marked_offsets_px, is_found_with_trust):
    frame, marked = draw_twins(40), [ROWS_PX + offset for offset in marked_offsets_px]
    assert measure_spacing_px(frame, marked) == pytest.approx(40, abs=1)
    assert bool(measure_spacing_px(frame, marked, trusts_network=True)) == is_found_with_trust


def test_non_parallel_line_counts_only_if_network_marks_it():
    other_rows_px = 20 + COLUMNS / 4
    frame = draw_lines((ROWS_PX, 1.6, 180), (other_rows_px, 1.6, 180))
    assert measure_spacing_px(frame, [ROWS_PX]) is None
    assert measure_spacing_px(frame, [ROWS_PX, other_rows_px])


def test_path_on_faint_ghost_is_rejected():
    frame = draw_lines((ROWS_PX, 1.6, 200), (ROWS_PX + 30, 1.6, 50))
    assert measure_spacing_px(frame, [ROWS_PX + 30]) == pytest.approx(30, abs=1)


@pytest.mark.parametrize(
    "other_line",
    [
        (ROWS_PX + 25, 1.6, 70),
        (ROWS_PX + 120, 8, 250),
        (np.where(COLUMNS < 250, ROWS_PX - 60, np.nan), 1.6, 250),
    ],
    ids=["faint-ghost", "broad-reflection", "parallel-streak"],
)
def test_implausible_line_is_not_second_stripe(other_line):
    assert measure_spacing_px(draw_lines((ROWS_PX, 1.6, 180), other_line), [ROWS_PX]) is None


def test_speckle_of_broad_reflection_is_not_second_stripe():
    frame = draw_lines((ROWS_PX, 1, 25), (ROWS_PX + 120, 6, 200))
    grains = sample_speckle(np.random.default_rng(1), (WIDTH // 2, HEIGHT // 2), 0.4)
    frame = (frame * grains.repeat(2, 0).repeat(2, 1)).clip(0, 255).astype(np.uint8)
    assert measure_spacing_px(frame, [ROWS_PX]) is None


def test_spatter_and_reflections_are_not_second_stripe(finder):
    scenes = (
        simulate_stripe_scene(size=(640, 480), arc=True, seed=seed, reflections=2)
        for seed in range(12)
    )
    assert "multiple_stripes" not in [finder(scene.frame).cause for scene in scenes]


def test_roi_selects_one_twin():
    stripe = StripeFinder(roi=(0, 180, WIDTH, 340), threads=1)(draw_twins(150))
    assert_follows(stripe, ROWS_PX)


@pytest.fixture(scope="module")
def band(finder):
    return update_search_band(None, finder.detect(draw_lines((ROWS_PX, 1.6, 180))), has_seam=True)


@pytest.mark.parametrize("offset_px", [-18, 18, -100])
def test_track_selects_one_twin(finder, band, offset_px):
    frame = draw_twins(offset_px, shift_px=2)
    assert_follows(finder.detect(frame, band).stripe, ROWS_PX + 2)
    assert_follows(finder.detect(frame, hint=band).stripe, ROWS_PX + 2)
    assert_follows(finder.begin(frame)(hint=band).stripe, ROWS_PX + 2)


def test_track_between_twins_selects_neither(finder, band):
    frame = draw_twins(30, shift_px=-15)
    assert finder.detect(frame, band).stripe.status == "lost"
    assert finder.detect(frame, hint=band).stripe.cause == "multiple_stripes"


@pytest.mark.parametrize("offset_px", [-40, 40])
def test_track_selects_twin_for_model_without_bands(finder, band, monkeypatch, offset_px):
    monkeypatch.setattr(finder._segmenter, "supports_bands", False)
    mock_network(monkeypatch, [ROWS_PX, ROWS_PX + offset_px])
    assert_follows(finder.detect(draw_twins(offset_px), hint=band).stripe, ROWS_PX)


def test_model_trained_on_user_labels_keeps_its_choice(tmp_path, monkeypatch):
    directory = shutil.copytree(SHIPPED_MODELS_DIRECTORY / "stripe-fast", tmp_path / "model")
    card = json.loads((directory / CARD_FILE).read_text())
    card["network"]["upright"] = True
    (directory / CARD_FILE).write_text(json.dumps(card))
    finder = StripeFinder("horizontal", model=directory, threads=1)
    mock_network(monkeypatch, [ROWS_PX])
    assert_follows(finder(draw_twins(40)), ROWS_PX)


def test_prelabel_does_not_rank_twins_as_empty_frames():
    label_frame = build_stripe_labeler("horizontal", "fast", "cpu")
    twins, dark = label_frame(draw_twins(40))(), label_frame(0 * draw_twins(40))()
    assert (twins.shapes, twins.is_empty, dark.is_empty) == ([], False, True)
