"""Teacher networks for feature distillation."""

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from weldsight.networks.defects.factory import Detector, load_detector
from weldsight.optional_dependencies import require_extra
from weldsight.runtime.model_card import DetectorCard, open_model

_DINO_REPOSITORY = "facebook/dinov2-small"
_DINO_PATCH_SIZE_PX = 14
_FEATURE_STRIDE_PX = 16


class DinoTeacher(nn.Module):
    """DINOv2-small (Oquab et al. 2023, arXiv:2304.07193), pretrained on 142 million images."""

    feature_channels = 384

    def __init__(self) -> None:
        super().__init__()
        with require_extra("dino"):
            from transformers import Dinov2Model
        self.transformer = Dinov2Model.from_pretrained(_DINO_REPOSITORY, use_safetensors=True)

    def extract_features(self, images: Tensor) -> Tensor:
        """Return (B, 384, H / 16, W / 16) patch features of (B, 3, H, W) RGB in [0, 255]."""
        rows, columns = (size // _FEATURE_STRIDE_PX for size in images.shape[2:])
        images = functional.interpolate(
            images, (rows * _DINO_PATCH_SIZE_PX, columns * _DINO_PATCH_SIZE_PX), mode="bilinear"
        )
        mean, std = (
            255 * torch.tensor(values, device=images.device)[:, None, None]
            for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        )
        tokens: Tensor = self.transformer((images - mean) / std).last_hidden_state
        patch_tokens = tokens[:, 1:]  # Token 0 is the class token.
        return patch_tokens.transpose(1, 2).reshape(len(images), -1, rows, columns)


Teacher = Detector | DinoTeacher


def load_teacher(name: str) -> Teacher:
    """Load `dinov2`, which is downloaded on first use, or the defect model `name`."""
    teacher = DinoTeacher() if name == "dinov2" else load_detector(open_model(name, DetectorCard))
    return teacher.eval()
