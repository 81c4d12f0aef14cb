"""The outputs that both detectors provide to the shared losses."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class AuxiliaryOutputs:
    """The feature map and the two segmentation outputs that accompany a detector's boxes."""

    features: Tensor  # (B, C, H / 16, W / 16), the input of the occlusion gate
    occlusion_logits: Tensor  # (B, 1, H / 8, W / 8): occluded by the torch or by flying spatter
    outline_logits: Tensor  # (B, 1, H / 4, W / 4): inside the outline of a defect
