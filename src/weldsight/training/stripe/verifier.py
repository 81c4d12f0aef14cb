"""Training of the candidate verifier, on a stripe model's output for simulated frames."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import nn
from torch.nn import functional

from weldsight.array_types import Floats
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.io.atomic_write import write_atomically
from weldsight.simulation.extended.recording import apply_jpeg_compression
from weldsight.simulation.ridges import Ridge
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform
from weldsight.simulation.scenes import Scene, sample_laser_light, simulate
from weldsight.simulation.sightings import sample_tracking_look
from weldsight.stripe.candidate_features import FEATURE_COUNT, compute_candidate_features
from weldsight.stripe.candidates import (
    MIN_PIXEL_PROBABILITY,
    collect_weak_candidates,
    find_candidates,
)
from weldsight.stripe.segmenter import StripeSegmenter
from weldsight.stripe.verifier import MAX_LOGIT_CORRECTION

# All values are empirical.
_HIDDEN_UNIT_COUNT = 24
_BATCH_SIZE = 2048
_PEAK_LEARNING_RATE = 1e-2
_WEIGHT_DECAY = 0.1
_FEATURE_NOISE = 0.15  # In standard deviations. Real cameras differ from the simulated one.
_MATCH_RADIUS_CELLS = 1.0  # Beyond the stripe's half width.


def simulate_training_scene(rng: Generator) -> Scene:
    """Render a frame of a random size, most often with the arc on."""
    width = round(sample_log_uniform(rng, 600, 1600))
    size = width, round(width * rng.uniform(0.5, 1.1))
    if sample_bernoulli(rng, 0.15):  # The finder also tries the transposed frame.
        scene = simulate(rng, size[::-1], laser=False)
        truth = Ridge.make_empty(size[0])
        return Scene(scene.frame.T.copy(), truth, truth.rows_px)
    if sample_bernoulli(rng, 0.25):
        laser = sample_laser_light(rng, size, sample_tracking_look(rng, size[1]))
        scene = simulate(rng, size, laser=laser, arc=True, workshop=False)
    else:
        scene = simulate(rng, size)
    if sample_bernoulli(rng, 0.25):
        return replace(scene, frame=apply_jpeg_compression(scene.frame, int(rng.integers(60, 96))))
    return scene


def collect_samples(scene: Scene, segmenter: StripeSegmenter) -> tuple[Floats, Floats]:
    """Return the (N, FEATURE_COUNT) features of a scene's candidates, and their (N,) labels."""
    gray, config = convert_to_gray(scene.frame), segmenter.config
    evidence = segmenter(gray)
    probable = find_candidates(evidence, config.odds_exponent, MIN_PIXEL_PROBABILITY)
    candidates = collect_weak_candidates(evidence, config.odds_exponent, probable)
    cells, features = compute_candidate_features(gray, False, candidates, config.height_px)
    cell_height_px = len(gray) / config.height_px
    columns = ((cells.columns + 0.5) * gray.shape[1] / config.width_px).astype(int)
    rows_px = (cells.rows + 0.5) * cell_height_px - 0.5
    labels = np.zeros(len(columns), np.float32)
    for line in (replace(scene.truth, rows_px=scene.line_px), *scene.other_lines):
        radii_px = line.compute_half_width_px()[columns] + _MATCH_RADIUS_CELLS * cell_height_px
        labels[np.abs(rows_px - line.rows_px[columns]) < radii_px] = 1
    return features, labels


def train_verifier(
    scenes: Iterable[Scene], model: str | Path, output_path: Path, step_count: int = 4000
) -> tuple[float, float]:
    """Write the verifier for `model`, and return the cross-entropy without it and with it."""
    segmenter = StripeSegmenter(model, "cpu", "f32", threads=1)
    samples = [collect_samples(scene, segmenter) for scene in scenes]
    features, labels = (
        torch.from_numpy(np.concatenate(part)) for part in zip(*samples, strict=True)
    )
    mean, deviation = features.mean(0), features.std(0) + 1e-6
    inputs, network_logits = (features - mean) / deviation, features[:, 0]
    torch.manual_seed(0)
    hidden, output = nn.Linear(FEATURE_COUNT, _HIDDEN_UNIT_COUNT), nn.Linear(_HIDDEN_UNIT_COUNT, 1)
    layers = nn.Sequential(hidden, nn.Tanh(), output, nn.Tanh())

    def compute_loss(indices: torch.Tensor, noise: float) -> torch.Tensor:
        corrections = layers(inputs[indices] + noise * torch.randn(len(indices), FEATURE_COUNT))
        logits = network_logits[indices] + MAX_LOGIT_CORRECTION * corrections[:, 0]
        return functional.binary_cross_entropy_with_logits(logits, labels[indices])

    optimizer = torch.optim.AdamW(layers.parameters(), weight_decay=_WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, _PEAK_LEARNING_RATE, step_count)
    for _ in range(step_count):
        optimizer.zero_grad()
        loss = compute_loss(torch.randint(len(labels), (_BATCH_SIZE,)), _FEATURE_NOISE)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        scheduler.step()

    with torch.no_grad():
        scaled_weights = hidden.weight / deviation
        parameters = {
            "hidden_weights": scaled_weights,
            "hidden_biases": hidden.bias - scaled_weights @ mean,
            "output_weights": output.weight[0],
            "output_bias": output.bias[0],
        }
        final_loss = compute_loss(torch.arange(len(labels)), noise=0).item()
    content = {
        name: values.double().round(decimals=5).tolist() for name, values in parameters.items()
    }
    training = {"data": "simulated", "frames": len(samples), "steps": step_count}
    write_atomically(output_path, json.dumps({"training": training} | content).encode() + b"\n")
    return functional.binary_cross_entropy_with_logits(network_logits, labels).item(), final_loss
