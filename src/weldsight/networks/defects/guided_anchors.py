"""Guided anchoring (Wang et al. 2019, arXiv:1901.03278): predicted anchor locations and sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from weldsight.networks.defects.fpn import LEVEL_STRIDES_PX, upsample_bilinear
from weldsight.networks.layers import ConvNormAct

CELL_SIZE_PX = LEVEL_STRIDES_PX[0]
_MAX_ANCHOR_SIDE_PX = 4096  # Bounds exp() of the predicted log size. Empirical.
_BRANCH_CHANNELS = 64
_INITIAL_CENTER_PROBABILITY = 0.01  # Nearly all cells are background. Empirical.
_NON_PEAK_PENALTY = 100.0  # In logits; larger than their range, so every peak ranks first.


def penalize_non_peaks(logits: Tensor, is_peak: Tensor) -> Tensor:
    """Return ranking scores that sort all peaks first, and each group by its logits."""
    return torch.where(is_peak, logits, logits - _NON_PEAK_PENALTY)


@dataclass(frozen=True)
class AnchorMap:
    """The anchors of one image, one per cell. Cell indices are in row-major order."""

    center_logits: Tensor  # (h, w)
    log_sizes_px: Tensor  # (2, h, w): width, height

    def compute_peak_mask(self) -> Tensor:
        """Return the (h * w,) mask of the cells that are the maximum of their 3 x 3 window."""
        logits = self.center_logits[None, None]
        return (logits >= functional.max_pool2d(logits, 3, stride=1, padding=1)).flatten()

    def select_top_cells(self, count: int) -> Tensor:
        """Return exactly `count` cell indices: the highest peaks, then the highest other cells."""
        scores = penalize_non_peaks(self.center_logits.detach().flatten(), self.compute_peak_mask())
        # If the image has fewer than `count` cells, the last cell is repeated.
        padded = functional.pad(scores, (0, count), value=-100 * _NON_PEAK_PENALTY)
        return padded.topk(count).indices.clamp(max=scores.shape[0] - 1)

    def locate_cells(self, points_px: Tensor) -> Tensor:
        """Return the (N,) indices of the cells that contain (N, 2) points (x, y)."""
        height, width = self.center_logits.shape
        cell_xy = (points_px / CELL_SIZE_PX).long()
        return cell_xy[:, 1].clamp(0, height - 1) * width + cell_xy[:, 0].clamp(0, width - 1)

    def compute_cell_centers_px(self) -> Tensor:
        """Return the (h * w, 2) cell centers (x, y)."""
        device = self.center_logits.device
        rows, columns = (torch.arange(size, device=device) for size in self.center_logits.shape)
        grid = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], -1)
        return (grid.flatten(0, 1) + 0.5) * CELL_SIZE_PX

    def decode_sizes_px(self, cell_indices: Tensor) -> Tensor:
        """Return the (N, 2) widths and heights of the cells' anchors, at least one cell each."""
        log_sizes_px = self.log_sizes_px.detach().flatten(1).T[cell_indices]
        return log_sizes_px.exp().clamp(CELL_SIZE_PX, _MAX_ANCHOR_SIDE_PX)

    def decode_anchors_px(self, cell_indices: Tensor) -> Tensor:
        """Return the cells' anchors as (N, 4) boxes (x0, y0, x1, y1)."""
        centers_px = self.compute_cell_centers_px()[cell_indices]
        half_sizes_px = self.decode_sizes_px(cell_indices) / 2
        return torch.cat([centers_px - half_sizes_px, centers_px + half_sizes_px], 1)


class GuidedAnchors(nn.Module):
    """Anchor generator that predicts a center heatmap, and sizes as a mixture of `priors_px`.

    The heatmap uses the finest pyramid level. The sizes use the finest and the coarsest.
    """

    log_priors_px: Tensor  # (2, P, 1, 1) log width and log height of the P priors

    def __init__(self, channels: int, priors_px: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        self.centre = nn.Sequential(
            ConvNormAct(channels, _BRANCH_CHANNELS),
            center_head := nn.Conv2d(_BRANCH_CHANNELS, 1, 1),
        )
        assert center_head.bias is not None
        initial_odds = _INITIAL_CENTER_PROBABILITY / (1 - _INITIAL_CENTER_PROBABILITY)
        nn.init.constant_(center_head.bias, math.log(initial_odds))
        self.fine = ConvNormAct(channels, _BRANCH_CHANNELS, 1, relu=False)
        self.deep = ConvNormAct(channels, _BRANCH_CHANNELS, relu=False)
        self.shape = nn.Conv2d(_BRANCH_CHANNELS, 2 + len(priors_px), 1)
        for parameter in self.shape.parameters():
            nn.init.zeros_(parameter)  # Anchors start at the geometric mean of the priors.
        log_priors_px = torch.tensor(priors_px).log().T[..., None, None]
        self.register_buffer("log_priors_px", log_priors_px.contiguous(), persistent=False)

    def forward(self, levels: Sequence[Tensor]) -> list[AnchorMap]:
        """Return one anchor map per image from the pyramid `levels`, finest first."""
        deep = upsample_bilinear(self.deep(levels[-1]), LEVEL_STRIDES_PX[-1] // CELL_SIZE_PX)
        size_outputs = self.shape(functional.relu(self.fine(levels[0]) + deep)).float()
        log_offsets = size_outputs[:, :2]  # (B, 2, h, w)
        prior_weights = size_outputs[:, 2:].softmax(1)  # (B, P, h, w)
        log_sizes_px = (prior_weights[:, None] * self.log_priors_px).sum(2) + log_offsets
        center_logits = self.centre(levels[0])[:, 0].float()
        return [AnchorMap(*maps) for maps in zip(center_logits, log_sizes_px, strict=True)]
