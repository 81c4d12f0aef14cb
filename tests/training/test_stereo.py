"""Training of the stereo matcher's weights."""

import numpy as np
import torch

from weldsight.simulation.stereo.planar_scenes import simulate_slanted_plane
from weldsight.stereo.matching.census import compute_features, normalize_exposure
from weldsight.stereo.matching.padded_buffer import PaddedLayout
from weldsight.stereo.matching.weights import load_matcher_weights
from weldsight.training.stereo import compute_tap_responses, train_matcher


def test_training_descriptors_match_matcher_descriptors():
    pair = simulate_slanted_plane(np.random.default_rng(0), (48, 32), 0, 0)
    gray, invalid_mask = normalize_exposure(pair.left, None)
    layout, filters = PaddedLayout(32, 48), load_matcher_weights().filters
    descriptors = compute_features(layout, gray, invalid_mask, filters).descriptors
    packed_bits = layout.unpad_buffer(descriptors)[:, 5:-5, 5:-5]
    expected_bits = np.unpackbits(packed_bits.transpose(1, 2, 0), axis=-1)
    actual_bits = compute_tap_responses(torch.from_numpy(gray)[None])[0].numpy() @ filters.T < 0
    # The matcher rounds to 16 bits, which can change the sign of a response near zero.
    assert (actual_bits == expected_bits).mean() > 0.98


def test_training_is_deterministic_and_weights_round_trip(tmp_path):
    first, second = (train_matcher(pair_count=2, steps=2) for _ in range(2))
    first.save(tmp_path / "matcher.json", "a test")
    loaded = load_matcher_weights(tmp_path / "matcher.json")
    for name in ("filters", "hidden", "output"):
        np.testing.assert_allclose(getattr(loaded, name), getattr(second, name), atol=1e-6)
