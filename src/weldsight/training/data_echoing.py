"""Data echoing (Choi et al. 2019, arXiv:1907.05550), for when a GPU outpaces the data loader."""

import math
from collections import deque

import torch
from torch import Tensor

GPU_ECHO_FACTOR = 8  # Batches in which each frame is used on a GPU. Empirical.
_ECHO_INTERVAL_STEPS = 16  # Steps between two uses of one frame. Empirical.
_LOG_GAMMA_STD = 0.12  # Gamma augmentation of a repeated frame. Empirical.
_FLIP_AXES = ((), (-1, -2), (-1,), (-2,))


class DataEchoer:
    """Batch builder that uses each frame in `echo_factor` batches, with new flips and gammas."""

    def __init__(self, echo_factor: int, batch_size: int) -> None:
        self._echo_factor = echo_factor
        self._batch_size = batch_size
        self._buffer: deque[tuple[Tensor, Tensor]] = deque(
            maxlen=(echo_factor - 1) * _ECHO_INTERVAL_STEPS + 1
        )

    @property
    def input_batch_size(self) -> int:
        """The number of new frames that each step consumes."""
        return math.ceil(self._batch_size / self._echo_factor)

    def __call__(self, new_images: Tensor, new_targets: Tensor) -> tuple[Tensor, Tensor]:
        """Extend (N, 1, H, W) images and (N, H, W) targets to a full float32 batch."""
        self._buffer.appendleft((new_images, new_targets))
        image_parts, target_parts = [], []
        for echo_index in range(self._echo_factor):
            age_steps = min(echo_index * _ECHO_INTERVAL_STEPS, len(self._buffer) - 1)
            buffered_images, buffered_targets = self._buffer[age_steps]
            flip_axes = _FLIP_AXES[echo_index % len(_FLIP_AXES)]
            image_parts.append(buffered_images.flip(flip_axes))
            target_parts.append(buffered_targets.flip(flip_axes))
        images = torch.cat(image_parts)[: self._batch_size].float()
        targets = torch.cat(target_parts)[: self._batch_size].float()
        echoed = images[len(new_images) :]
        echoed.pow_((_LOG_GAMMA_STD * torch.randn_like(echoed[:, :, :1, :1])).exp())
        return images, targets
