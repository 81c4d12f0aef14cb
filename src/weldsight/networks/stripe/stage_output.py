"""The interface between the two stages of EUFNet."""

from typing import NamedTuple

from torch import Tensor


class StageOneOutput(NamedTuple):
    """The coarse prediction of Stage I and the feature maps that later steps consume."""

    logits: Tensor  # (B, H / 8, W / 8, 2), before the evidence activation
    features: Tensor  # (B, C, H / 8, W / 8), the input of the coarse head
    detail: Tensor  # (B, C, H / 4, W / 4), the output of the stem
    context: Tensor  # (B, C, H / 16, W / 16), aligned with the Transformer branch in training
