"""The joint network's training pipeline, from simulated profiles to a model directory."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

from weldsight.networks.joints import JointNetwork
from weldsight.stripe.finder import StripeFinder
from weldsight.training.joints.export import write_joint_model
from weldsight.training.joints.optimization import optimize_network
from weldsight.training.joints.rendered_samples import render_samples
from weldsight.training.joints.samples import draw_sample


@dataclass(frozen=True)
class JointTrainingConfig:
    """The size of a training run. The model card stores these fields."""

    drawn_profiles: int = 200_000
    rendered_frames: int = 20_000
    steps: int = 20_000
    batch_size: int = 128
    rendered_fraction: float = 0.35  # Of each batch.
    seed: int = 0


def train_joint_model(
    config: JointTrainingConfig, output_directory: Path, initial_weights_path: Path | None = None
) -> list[float]:
    """Train a model on the CPU, write it to `output_directory`, and return each step's loss."""
    rng, finder = np.random.default_rng(config.seed), StripeFinder("horizontal")
    torch.manual_seed(config.seed)
    drawn = [draw_sample(rng) for _ in range(config.drawn_profiles)]
    rendered = [
        sample for _ in range(config.rendered_frames) for sample in render_samples(rng, finder)
    ]
    network = JointNetwork()
    if initial_weights_path:
        network.load_state_dict(load_file(initial_weights_path))
    rendered_count = round(config.rendered_fraction * config.batch_size)

    def generate_batches() -> Iterator[torch.Tensor]:
        pools = (drawn, config.batch_size - rendered_count), (rendered, rendered_count)
        while True:
            batch = [pool[index] for pool, count in pools for index in rng.choice(len(pool), count)]
            yield torch.from_numpy(np.stack(batch))

    losses = list(optimize_network(network, generate_batches(), lambda step: step / config.steps))
    write_joint_model(network, output_directory, {"data": "simulated", **asdict(config)})
    return [loss.item() for loss in losses]
