"""The losses that both detectors share: segmentation, feature inpainting and distillation."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from weldsight.networks.defects.occlusion_gate import OcclusionGate
from weldsight.networks.defects.outputs import AuxiliaryOutputs
from weldsight.training.defects.batch import DetectionBatch

# All of these loss weights are empirical.
_MASK_BCE_WEIGHT = 3
_MASK_DICE_WEIGHT = 0.5
_RECONSTRUCTION_WEIGHT = 0.2
_ADVERSARIAL_WEIGHT = 0.02
_DISCRIMINATOR_WEIGHT = 0.1


def compute_mask_losses(auxiliary: AuxiliaryOutputs, batch: DetectionBatch) -> dict[str, Tensor]:
    """Return the weighted losses of the occlusion mask and the outline mask."""
    outline_targets = (batch.instance_map >= 0).float()[:, None]
    # Outlines are unknown under occlusion, and in any image that has a box without an outline.
    lacks_outline = ((batch.class_ids >= 0) & ~batch.has_outline).any(1).view(-1, 1, 1, 1)
    outline_weights = ~lacks_outline * (1 - functional.interpolate(batch.occlusion, scale_factor=2))
    return {
        "occlusion": _compute_mask_loss(
            auxiliary.occlusion_logits, batch.occlusion, torch.ones_like(batch.occlusion)
        ),
        "outline": _compute_mask_loss(auxiliary.outline_logits, outline_targets, outline_weights),
    }


def _compute_mask_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return the binary cross-entropy plus the batch Dice loss, with per-pixel `weights`."""
    logits = logits.float()
    predictions, targets = logits.sigmoid() * weights, targets * weights
    dice_loss = 1 - (2 * (predictions * targets).sum() + 1) / (
        predictions.sum() + targets.sum() + 1
    )
    bce_loss = functional.binary_cross_entropy_with_logits(logits, targets, weights)
    return _MASK_BCE_WEIGHT * bce_loss + _MASK_DICE_WEIGHT * dice_loss


class PatchDiscriminator(nn.Sequential):
    """Discriminator of real and inpainted feature patches (least-squares GAN, Mao et al. 2017)."""

    def __init__(self, channels: int) -> None:
        super().__init__(
            nn.Conv2d(channels, 16, 3, stride=2, padding=1), nn.LeakyReLU(0.2), nn.Conv2d(16, 1, 1)
        )

    def compute_losses(
        self, gate: OcclusionGate, auxiliary: AuxiliaryOutputs, batch: DetectionBatch
    ) -> dict[str, Tensor]:
        """Return the weighted generator loss of `gate`, and the discriminator loss.

        Visible features are masked with the occlusion of another image in the batch, so the
        inpainting has a ground truth. Each loss has gradients only for its own network.
        """
        occlusion = functional.avg_pool2d(batch.occlusion, 2)
        real = auxiliary.features.detach()
        mask = occlusion.roll(1, 0) * (1 - occlusion)
        inpainted = gate(real, mask)
        patch_mask = functional.max_pool2d(mask, 2)

        def compute_masked_mse(errors: Tensor) -> Tensor:
            return (errors.float().square() * patch_mask).sum() / patch_mask.sum().clamp(min=1)

        frozen = {name: parameter.detach() for name, parameter in self.named_parameters()}
        adversarial = compute_masked_mse(torch.func.functional_call(self, frozen, inpainted) - 1)
        reconstruction = (inpainted - real).abs().mean(1).sum() / mask.sum().clamp(min=1)
        generator_loss = _RECONSTRUCTION_WEIGHT * reconstruction + _ADVERSARIAL_WEIGHT * adversarial
        real_loss = compute_masked_mse(self(real) - 1)
        fake_loss = compute_masked_mse(self(inpainted.detach()))
        return {
            "generator": generator_loss,
            "discriminator": _DISCRIMINATOR_WEIGHT * (real_loss + fake_loss),
        }


class FeatureDistiller(nn.Conv2d):
    """Projection of a student's stride-16 features onto a teacher's (Romero et al. 2015)."""

    def __init__(self, student_channels: int, teacher_channels: int) -> None:
        super().__init__(student_channels, teacher_channels, 1)

    def compute_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        """Return the mean cosine distance of projected `student` and mean-centered `teacher`."""
        teacher = teacher - teacher.mean((0, 2, 3), keepdim=True)
        return 1 - functional.cosine_similarity(self(student).float(), teacher.float()).mean()
