"""The verifier, which corrects the network's probabilities from the pixels."""

import json

import cv2
import numpy as np
import pytest
from support import draw_gaussian_line

from weldsight.imaging.grayscale import convert_to_gray
from weldsight.simulation.laser import sample_speckle
from weldsight.stripe.candidate_features import FEATURE_COUNT, compute_candidate_features
from weldsight.stripe.candidates import collect_weak_candidates, find_candidates, link_candidates
from weldsight.stripe.verifier import VERIFIER_PATH, verify_path
from weldsight.stripe.viterbi_path import find_stripe_path

WIDTH, HEIGHT = 1024, 768
COLUMNS = np.arange(WIDTH)
IS_DETACHED = COLUMNS >= 700
MAIN_ROWS_PX = np.where(IS_DETACHED, np.nan, 300 + 0.05 * COLUMNS)
DETACHED_ROWS_PX = np.where(IS_DETACHED, 420 + 0.05 * COLUMNS, np.nan)
STREAK_ROWS_PX = np.where(IS_DETACHED, 150 + 0.1 * COLUMNS, np.nan)


def build_evidence(*lines):
    """Return a network's output that marks each (rows_px, probability) of `lines`."""
    odds = np.full((256, 512), 1e-4)
    for rows_px, probability in lines:
        columns = np.flatnonzero(np.isfinite(rows_px[::2]))
        rows = ((rows_px[::2][columns] + 0.5) * 256 / HEIGHT).astype(int)
        for offset in (-1, 0, 1):
            odds[rows + offset, columns] = probability / (1 - probability)
    return np.stack([np.full_like(odds, 1e4), 1e4 * odds], axis=2).astype(np.float32) - 1


@pytest.fixture(scope="module")
def frame():
    """A speckled stripe in two parts, and a smooth streak beside the second part."""
    rng = np.random.default_rng(0)
    laser = sum(
        draw_gaussian_line(rows, HEIGHT, 3, 150) for rows in (MAIN_ROWS_PX, DETACHED_ROWS_PX)
    )
    light = laser * sample_speckle(rng, (WIDTH, HEIGHT), 0.25) + rng.normal(20, 1, laser.shape)
    return cv2.convertScaleAbs(light + draw_gaussian_line(STREAK_ROWS_PX, HEIGHT, 3, 180))


@pytest.mark.parametrize("is_vertical", [False, True])
@pytest.mark.parametrize("stripe_probability", [0.08, 0.3])
def test_speckled_part_replaces_more_probable_streak(frame, stripe_probability, is_vertical):
    evidence = build_evidence(
        (MAIN_ROWS_PX, 0.99), (DETACHED_ROWS_PX, stripe_probability), (STREAK_ROWS_PX, 0.5)
    )
    unverified = find_stripe_path(evidence)
    gray = convert_to_gray(frame.T if is_vertical else frame)
    verified = verify_path(gray, is_vertical, unverified, evidence, 1.0)
    for path, expected_px in ((unverified, STREAK_ROWS_PX), (verified, DETACHED_ROWS_PX)):
        assert path.segment_ids[360:].all()
        assert np.abs((path.rows[360:] + 0.5) * HEIGHT / 256 - expected_px[720::2]).max() < 4


def test_features_are_independent_of_gain_and_black_level(frame):
    evidence = build_evidence((MAIN_ROWS_PX, 0.99), (STREAK_ROWS_PX, 0.05))
    candidates = collect_weak_candidates(evidence, 1.0, find_candidates(evidence, 1.0, 0.1))
    expected, actual = (
        compute_candidate_features(convert_to_gray(image), False, candidates, 256)[1]
        for image in (frame, frame.astype(np.uint16) * 16 + 100)
    )
    assert expected.shape == (512, FEATURE_COUNT)
    assert np.percentile(np.abs(actual - expected), 99) < 0.01


@pytest.mark.parametrize("seed", range(10))
def test_random_evidence_gives_disjoint_chains_and_finite_path(seed):
    rng = np.random.default_rng(seed)
    logits = cv2.resize(rng.normal(-7, 4, (rng.integers(8, 256), rng.integers(8, 128))), (512, 256))
    evidence = np.stack([np.exp(-logits), np.exp(logits)], axis=2).astype(np.float32)
    path = find_stripe_path(evidence)
    cells = link_candidates(path.candidates, 3)
    assert len(set(zip(cells.columns, cells.slots, strict=True))) == len(cells.columns)
    assert (np.diff(cells.columns)[np.diff(cells.chain_ids) == 0] == 1).all()
    pixels = rng.integers(0, (1, 2, 256)[seed % 3], rng.integers(16, 900, 2), np.uint8)
    verified = verify_path(convert_to_gray(pixels), False, path, evidence, 1.0)
    assert np.isfinite([verified.rows, verified.probabilities, verified.vacuities]).all()


def test_shipped_weights_match_features():
    assert np.shape(json.loads(VERIFIER_PATH.read_bytes())["hidden_weights"])[1] == FEATURE_COUNT
