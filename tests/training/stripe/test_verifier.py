"""Training of the candidate verifier."""

import json

import numpy as np

from weldsight.stripe.verifier import VERIFIER_PATH
from weldsight.training.stripe.verifier import simulate_training_scene, train_verifier


def test_training_reduces_loss_and_writes_shipped_format(tmp_path):
    rng, output_path = np.random.default_rng(0), tmp_path / "verifier.json"
    scenes = (simulate_training_scene(rng) for _ in range(12))
    initial_loss, final_loss = train_verifier(scenes, "fast", output_path, step_count=60)
    assert final_loss < 0.8 * initial_loss
    actual, expected = (json.loads(path.read_bytes()) for path in (output_path, VERIFIER_PATH))
    assert {name: np.shape(values) for name, values in actual.items()} == {
        name: np.shape(values) for name, values in expected.items()
    }
