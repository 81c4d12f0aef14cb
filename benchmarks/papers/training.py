"""Training on a fixed set of batches that is cached on disk and shared by all variants."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import lightning
import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from papers.runner import ExperimentConfig, run_jobs
from weldsight.io.atomic_write import replace_atomically

BATCH_SIZE = 8
_BATCHES_PER_SHARD = 256


def count_steps(config: ExperimentConfig) -> int:
    """Return the number of batches that contain `config.sample_count` samples."""
    return math.ceil(config.sample_count / BATCH_SIZE)


class _Shard(NamedTuple):
    path: Path
    seed: int
    batch_count: int


@dataclass(frozen=True)
class BatchCache:
    """Batches of tensors, stored in safetensors shards in the output directory."""

    # Returns an infinite iterator of batches, given a seed.
    generate_batches: Callable[[ExperimentConfig, int], Iterator[Sequence[Tensor]]]

    def write_batches(self, config: ExperimentConfig) -> None:
        """Generate and write the shards that do not exist yet."""
        missing_shards = [shard for shard in _list_shards(config) if not shard.path.exists()]
        run_jobs(partial(self._write_shard, config), missing_shards, config.job_count)

    def read_batches(self, config: ExperimentConfig, seed: int) -> Iterator[list[Tensor]]:
        """Yield each cached batch once, in an order that `seed` determines."""
        files = [safe_open(shard.path, "pt") for shard in _list_shards(config)]
        for index in np.random.default_rng(seed).permutation(count_steps(config)):
            shard_index, batch_index = divmod(index, _BATCHES_PER_SHARD)
            file = files[shard_index]
            field_count = int(file.metadata()["fields"])
            yield [file.get_tensor(f"{batch_index}.{field}") for field in range(field_count)]

    def _write_shard(self, config: ExperimentConfig, shard: _Shard) -> None:
        batches = islice(self.generate_batches(config, shard.seed), shard.batch_count)
        tensors = {
            f"{batch_index}.{field}": tensor.contiguous()
            for batch_index, batch in enumerate(batches)
            for field, tensor in enumerate(batch)
        }
        with replace_atomically(shard.path) as temporary_path:
            save_file(tensors, temporary_path, {"fields": str(len(tensors) // shard.batch_count)})


def train_module(
    module: lightning.LightningModule, batches: Iterator[object], config: ExperimentConfig
) -> None:
    """Train `module` as `weldsight train` does, but without checkpoints or validation."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    torch.set_flush_denormal(True)  # A confident network's tiny gradients would slow a CPU.
    with warnings.catch_warnings(action="ignore"):
        lightning.Trainer(
            accelerator=config.device,
            devices=1,
            precision="bf16-mixed" if config.device == "cuda" else "32-true",
            max_steps=count_steps(config),
            gradient_clip_val=1.0,
            barebones=True,
        ).fit(module, batches)
    torch.set_flush_denormal(False)
    module.to(config.device).eval()


def _list_shards(config: ExperimentConfig) -> list[_Shard]:
    step_count = count_steps(config)
    shards = []
    for seed, first_step in enumerate(range(0, step_count, _BATCHES_PER_SHARD)):
        batch_count = min(_BATCHES_PER_SHARD, step_count - first_step)
        name = f"{config.side_px}-{seed}-{batch_count}.safetensors"
        shards.append(_Shard(config.output_directory / "batches" / name, seed, batch_count))
    return shards
