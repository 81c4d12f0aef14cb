"""The Lightning module that trains the `fast` and `paper` detectors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.networks.defects.factory import Detector
from weldsight.networks.defects.fast import FastDetector
from weldsight.runtime.torch_backend import TorchColorNetwork
from weldsight.training.defects.batch import DetectionBatch
from weldsight.training.defects.common_losses import (
    FeatureDistiller,
    PatchDiscriminator,
    compute_mask_losses,
)
from weldsight.training.defects.evaluate import collect_predictions
from weldsight.training.defects.fast_losses import compute_fast_losses
from weldsight.training.defects.metrics import compute_map50
from weldsight.training.defects.paper_losses import compute_paper_losses
from weldsight.training.defects.teachers import Teacher
from weldsight.training.optimizer import MuonAdamW
from weldsight.training.time_budget import ScheduledModule

LOSS_NAMES = ("detection_loss", "hidden_loss", "outline_loss")
METRIC_NAMES = ("map50",)
_WARMUP_FRACTION = 0.02  # Of the run. Empirical.
_WARMUP_START_FACTOR = 0.05  # Of the peak learning rate. Empirical.
_BACKBONE_LR_FACTOR = 0.4  # Relative to the heads, to preserve the ImageNet features. Empirical.
_WEIGHT_DECAY = 0.05  # Of kernels only. Empirical.
_DISTILLATION_WEIGHT = 3.0  # Empirical.


@dataclass(frozen=True)
class CosineSchedule:
    """The length and peak learning rate of a run, with linear warmup and cosine decay."""

    max_steps: int
    learning_rate: float
    freeze_stem: bool  # applies only to the `fast` backbone

    def compute_lr_factor(self, progress: float) -> float:
        """Return the learning rate multiplier at `progress`, a fraction of the run."""
        warmup = min(1.0, _WARMUP_START_FACTOR + progress / _WARMUP_FRACTION)
        return warmup * (0.5 + 0.5 * math.cos(math.pi * progress))


class DefectModule(ScheduledModule):
    """Training of `network`, with feature distillation unless `teacher` is None."""

    def __init__(
        self,
        network: Detector,
        classes: Sequence[str],
        schedule: CosineSchedule,
        validation_samples: Sequence[DetectionSample],
        teacher: Teacher | None,
    ) -> None:
        super().__init__(schedule.max_steps)
        self.network = network
        self._classes = classes
        self._schedule = schedule
        self._validation_samples = validation_samples
        # `critic` and `distiller` are tensor name prefixes in checkpoints.
        self.critic = PatchDiscriminator(network.feature_channels)
        # The list hides the teacher from module registration, and so from checkpoints.
        self._teachers = [teacher] if teacher else []
        if teacher:
            self.distiller = FeatureDistiller(network.feature_channels, teacher.feature_channels)
        self.train().to(memory_format=torch.channels_last)
        if schedule.freeze_stem and isinstance(network, FastDetector):
            network.backbone.stem.requires_grad_(False).eval()

    def training_step(self, batch: DetectionBatch) -> Tensor:
        """Return the sum of the detection, mask, inpainting and distillation losses."""
        batch = batch._replace(images=batch.images.float())
        if isinstance(self.network, FastDetector):
            detection_losses, auxiliary = compute_fast_losses(self.network, batch)
        else:
            detection_losses, auxiliary = compute_paper_losses(self.network, batch)
        mask_losses = compute_mask_losses(auxiliary, batch)
        detection_loss = torch.stack(list(detection_losses.values())).sum()
        logged_losses = [detection_loss, mask_losses["occlusion"], mask_losses["outline"]]
        other_losses = list(
            self.critic.compute_losses(self.network.gate, auxiliary, batch).values()
        )
        for teacher in self._teachers:
            with torch.no_grad():
                teacher_features = teacher.to(self.device).extract_features(batch.images)
            distillation_loss = self.distiller.compute_loss(auxiliary.features, teacher_features)
            other_losses.append(_DISTILLATION_WEIGHT * distillation_loss)
        # Displaying a loss synchronizes with the GPU.
        has_progress_bar = self.trainer.progress_bar_callback is not None
        self.log_dict(dict(zip(LOSS_NAMES, logged_losses, strict=True)), prog_bar=has_progress_bar)
        return torch.stack(logged_losses + other_losses).sum()

    def validation_step(self, _: object) -> None:
        """Log the mAP50 on all validation images, with the inference pipeline of `detect`."""
        records = collect_predictions(
            TorchColorNetwork(self.network),
            self.network.config,
            self._classes,
            self._validation_samples,
        )
        map50 = compute_map50(records, self._classes)
        if map50 is not None:
            self.log("map50", map50, batch_size=1)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Return the optimizer, with a lower learning rate for the backbone, and its scheduler."""
        parameters_by_options: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                lr_factor = _BACKBONE_LR_FACTOR if name.startswith("network.backbone") else 1.0
                weight_decay = _WEIGHT_DECAY if parameter.ndim > 1 else 0.0
                parameters_by_options.setdefault((lr_factor, weight_decay), []).append(parameter)
        groups: list[dict[str, Any]] = [
            {
                "params": parameters,
                "lr": lr_factor * self._schedule.learning_rate,
                "weight_decay": weight_decay,
            }
            for (lr_factor, weight_decay), parameters in parameters_by_options.items()
        ]
        optimizer = MuonAdamW(groups, betas=(0.9, 0.99), foreach=True)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda _: self._schedule.compute_lr_factor(self.progress)
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }
