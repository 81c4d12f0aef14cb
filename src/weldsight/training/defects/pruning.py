"""Structured channel pruning of the `fast` backbone."""

from typing import Any

import torch
from torch import Tensor, nn

from weldsight.networks.defects.fast import FastDetector
from weldsight.networks.defects.mobilenet import select_channels

_CHANNEL_MULTIPLE = 16  # Channels that a CPU processes in one SIMD operation.


def prune_backbone(network: FastDetector, fraction: float) -> None:
    """Remove about `fraction` of each block's expansion channels, by importance, in place."""
    widths = []
    for block in network.backbone.get_prunable_blocks():
        importance = _compute_channel_importance(block)
        group_count = max(1, round(len(importance) * (1 - fraction) / _CHANNEL_MULTIPLE))
        width = group_count * _CHANNEL_MULTIPLE
        select_channels(block, importance.topk(width).indices.sort().values)
        widths.append(width)
    network.config = network.config.model_copy(update={"block_widths": tuple(widths)})


@torch.no_grad()
def _compute_channel_importance(block: Any) -> Tensor:
    """Estimate each expansion channel's contribution to the output of `block`.

    It is the product of the channel's standard deviation, the probability that its ReLU is active,
    and the norm of its projection weights.
    """
    norm = (block.pw_exp if isinstance(block.dw_mid, nn.Identity) else block.dw_mid).bn
    std = norm.weight.abs()
    active_probability: Tensor = torch.special.ndtr(norm.bias / std.clamp(min=1e-6))
    projection = block.pw_proj
    gains = projection.bn.weight / (projection.bn.running_var + projection.bn.eps).sqrt()
    projection_norms = (projection.conv.weight.flatten(1) * gains[:, None]).norm(dim=0)
    importance: Tensor = std * active_probability * projection_norms
    return importance
