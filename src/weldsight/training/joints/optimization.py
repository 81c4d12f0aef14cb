"""The joint network's loss, augmentation and optimization loop."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from weldsight.geometry.profile_labels import FIRST_JOINT_ROW, SurfaceLabel
from weldsight.networks.joints import JointNetwork
from weldsight.seam.profile.features import (
    IS_METRIC_FEATURE,
    ODD_FEATURE_COUNT,
    SIGNED_FEATURE_COUNT,
)
from weldsight.training.joints.samples import FEATURE_SCALE, LABEL_ROW, PROBABILITY_SCALE
from weldsight.training.optimizer import MuonAdamW

# All values are empirical.
_PEAK_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 0.02
_WARMUP_FRACTION = 0.02
_JOINT_LOSS_WEIGHT = 10.0  # Of the sum over the joint types, relative to the other losses.


def augment_batch(samples: Tensor) -> Tensor:
    """Mirror half of the (B, rows, bins) `samples`, and invert those whose up is unknown."""
    is_mirrored, is_inverted = torch.rand(2, len(samples), 1, 1, device=samples.device) < 0.5
    is_inverted = is_inverted & (samples[:, IS_METRIC_FEATURE, None, :1] == 0)
    samples = torch.where(is_mirrored, samples.flip(2), samples).float()
    samples[:, :ODD_FEATURE_COUNT] *= 1 - 2 * is_mirrored
    samples[:, :SIGNED_FEATURE_COUNT] *= 1 - 2 * is_inverted
    return samples


def compute_loss(network: JointNetwork, samples: Tensor) -> Tensor:
    """Return the mean cross-entropy of all outputs, for float (B, rows, bins) `samples`."""
    logits = network.compute_logits(samples[:, None, :LABEL_ROW] / FEATURE_SCALE)
    labels = torch.arange(len(SurfaceLabel), device=samples.device)[:, None]
    is_label = (samples[:, LABEL_ROW, None] == labels).float()
    targets = torch.cat([is_label, samples[:, LABEL_ROW + 1 :] / PROBABILITY_SCALE], 1)
    row_losses = functional.binary_cross_entropy_with_logits(
        logits, targets.clamp(min=0), (targets >= 0).float(), reduction="none"
    ).mean((0, 2))
    joint_loss = row_losses[FIRST_JOINT_ROW:].sum()
    return row_losses[:FIRST_JOINT_ROW].sum() + _JOINT_LOSS_WEIGHT * joint_loss


def optimize_network(
    network: JointNetwork, batches: Iterator[Tensor], get_progress: Callable[[int], float]
) -> Iterator[Tensor]:
    """Train `network` in place, and yield the loss of each step.

    `get_progress` maps the step count to the completed fraction of the run, which ends at 1.
    """
    optimizer = MuonAdamW(network.parameters(), weight_decay=_WEIGHT_DECAY)
    network.train()
    for step, samples in enumerate(batches):
        progress = get_progress(step)
        if progress >= 1:
            return
        warmup = min(0.05 + progress / _WARMUP_FRACTION, 1)
        for group in optimizer.param_groups:
            group["lr"] = _PEAK_LEARNING_RATE * warmup * math.cos(math.pi * progress / 2) ** 2
        loss = compute_loss(network, augment_batch(samples))
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        yield loss.detach()
