"""The Lightning module that trains both stages of EUFNet on the cascaded schedule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional
from torchmetrics.classification import BinaryConfusionMatrix

from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.networks.stripe.paper_stages import CONTEXT_CHANNELS
from weldsight.networks.stripe.stage_output import StageOneOutput
from weldsight.networks.stripe.teacher import TOKEN_STRIDE_PX, TransformerBranch
from weldsight.training.data_echoing import DataEchoer
from weldsight.training.optimizer import MuonAdamW
from weldsight.training.stripe import losses
from weldsight.training.stripe.metrics import compute_segmentation_metrics
from weldsight.training.stripe.recipes import StripeRecipe
from weldsight.training.time_budget import ScheduledModule

LOSS_NAMES = ("stage_one_loss", "stage_two_loss")
_BAND_LOSS_WEIGHT = 0.1  # Relative to whole frames, whose stripe fills fewer pixels. Empirical.
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, foreach=True),
    "muon": partial(MuonAdamW, foreach=True),
}


class StripeModule(ScheduledModule):
    """Supervised training of `network`, with a Transformer teacher if `recipe` weights one."""

    def __init__(
        self, network: EUFNet, recipe: StripeRecipe, max_steps: int, echoer: DataEchoer
    ) -> None:
        super().__init__(max_steps)
        self.network = network
        self.recipe = recipe
        self.echoer = echoer
        width_px, height_px = network.config.size_px
        grid_shape = (height_px // TOKEN_STRIDE_PX, width_px // TOKEN_STRIDE_PX)
        self.teacher = (
            TransformerBranch(CONTEXT_CHANNELS, grid_shape) if recipe.teacher_weight else None
        )
        self.confusion = BinaryConfusionMatrix(validate_args=False)
        self.train().to(memory_format=torch.channels_last)

    def training_step(self, batch: tuple[Tensor, ...]) -> Tensor:
        """Return the weighted sum of both stages' losses.

        `batch` is the images and targets of whole frames, optionally followed by those of bands.
        """
        stage_one_weight, stage_two_weight = self.recipe.compute_stage_weights(self.progress)
        self.network.train(not self.recipe.freeze_batch_norm)
        if not stage_one_weight:
            self.network.stage_one.eval()  # Also freeze the batch norm statistics of Stage I.
        stage_losses = self._compute_stage_losses(*self.echoer(*batch[:2]))
        # Displaying a loss synchronizes with the GPU.
        has_progress_bar = self.trainer.progress_bar_callback is not None
        self.log_dict(dict(zip(LOSS_NAMES, stage_losses, strict=True)), prog_bar=has_progress_bar)
        if len(batch) > 2:
            # Bands use the batch norm statistics of whole frames, as they do in inference.
            self.network.eval()
            band_losses = self._compute_stage_losses(batch[2].float(), batch[3].float())
            stage_losses = stage_losses + _BAND_LOSS_WEIGHT * band_losses
        return stage_one_weight * stage_losses[0] + stage_two_weight * stage_losses[1]

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        """Add the predicted masks of (images, targets) to the confusion matrix."""
        images, targets = batch
        evidence = self.network(images)
        self.confusion.update(evidence[..., 1] > evidence[..., 0], targets > 0.5)

    def on_validation_epoch_end(self) -> None:
        """Log the metrics that are defined, and reset the confusion matrix."""
        metrics = compute_segmentation_metrics(self.confusion.compute().cpu().numpy())
        self.confusion.reset()
        defined_metrics = {name: value for name, value in metrics.items() if value is not None}
        self.log_dict(defined_metrics, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Return the recipe's optimizer, with weight decay on kernels only, and its scheduler."""
        kernels = [parameter for parameter in self.parameters() if parameter.ndim > 1]
        vectors = [parameter for parameter in self.parameters() if parameter.ndim <= 1]
        groups: list[dict[str, Any]] = [{"params": kernels}, {"params": vectors, "weight_decay": 0}]
        optimizer = _OPTIMIZERS[self.recipe.optimizer](
            groups,
            self.recipe.learning_rate,
            betas=(0.9, 0.99),
            weight_decay=self.recipe.weight_decay,
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda _: self.recipe.compute_lr_factor(self.progress)
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def _compute_stage_losses(self, images: Tensor, targets: Tensor) -> Tensor:
        """Return the (2,) stage losses for (B, 1, H, W) `images` and (B, H, W) `targets`."""
        penalty_weight = self.recipe.evidence_penalty * self.recipe.compute_ramp(self.progress)
        with torch.set_grad_enabled(self.progress < self.recipe.stage_one_freeze_start):
            coarse = self.network.stage_one(images)
            stage_one_loss = self._compute_stage_one_loss(coarse, images, targets, penalty_weight)
        stage_two_loss = self._compute_stage_two_loss(coarse, targets, penalty_weight)
        return torch.stack([stage_one_loss, stage_two_loss])

    def _compute_stage_one_loss(
        self, coarse: StageOneOutput, images: Tensor, targets: Tensor, penalty_weight: float
    ) -> Tensor:
        coarse_targets = _max_pool_targets(targets, coarse.logits)
        opinion = losses.DirichletOpinion(self.network.compute_evidence(coarse.logits))
        loss = losses.compute_bce_loss(opinion, coarse_targets, self.recipe.stripe_weight)
        loss = loss + penalty_weight * self._compute_penalty(opinion, coarse.logits, coarse_targets)
        if self.teacher is not None:
            teacher_features, teacher_logits = self.teacher(images)
            teacher_loss = functional.binary_cross_entropy_with_logits(
                teacher_logits.float(), _max_pool_targets(targets, teacher_logits)
            )
            alignment_loss = losses.compute_alignment_loss(
                functional.avg_pool2d(coarse.context, 2), teacher_features
            )
            loss = loss + teacher_loss + self.recipe.teacher_weight * alignment_loss
        return loss

    def _compute_stage_two_loss(
        self, coarse: StageOneOutput, targets: Tensor, penalty_weight: float
    ) -> Tensor:
        guidance = self.network.compute_guidance(coarse)
        features, detail, guidance, targets = map(
            self._crop_columns, (coarse.features, coarse.detail, guidance, targets[:, None])
        )
        targets = targets[:, 0]
        pixel_weights = functional.interpolate(
            losses.compute_uncertainty_weights(guidance[:, 1:].float()), targets.shape[1:]
        )
        logits = self.network.stage_two(features, detail, guidance)
        opinion = losses.DirichletOpinion(self.network.compute_evidence(logits))
        return (
            losses.compute_focal_loss(
                opinion, targets, pixel_weights[:, 0], self.recipe.focal_gamma
            )
            + penalty_weight * self._compute_penalty(opinion, logits, targets)
            + self.recipe.dice_weight * losses.compute_dice_loss(opinion, targets)
        )

    def _compute_penalty(
        self, opinion: losses.DirichletOpinion, logits: Tensor, targets: Tensor
    ) -> Tensor:
        """Return the evidence regularizer: the KL penalty plus the weighted saturation penalty."""
        saturation_penalty = losses.compute_saturation_penalty(logits, targets)
        weighted_saturation_penalty = self.recipe.saturation_weight * saturation_penalty
        return losses.compute_kl_penalty(opinion, targets) + weighted_saturation_penalty

    def _crop_columns(self, maps: Tensor) -> Tensor:
        """Return this step's column window of (B, C, H, W) `maps`, with channels-last gradients."""
        width = maps.shape[3] // self.recipe.window_count
        start = self.global_step % self.recipe.window_count * width
        return maps.permute(0, 2, 3, 1).narrow(2, start, width).contiguous().permute(0, 3, 1, 2)


def _max_pool_targets(targets: Tensor, logits: Tensor) -> Tensor:
    """Downsample (B, H, W) `targets` to the grid of (B, h, w, ...) `logits` by max pooling."""
    height, width = logits.shape[1:3]
    return (
        targets.view(len(targets), height, -1, targets.shape[2])
        .amax(2)
        .view(len(targets), height, width, -1)
        .amax(3)
    )
