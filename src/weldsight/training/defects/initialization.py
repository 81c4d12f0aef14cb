"""Initialization of the detector for a run: from scratch, or from a base model with new heads."""

from collections.abc import Sequence

from weldsight.annotations import stack_boxes
from weldsight.defects.class_names import is_crack_like
from weldsight.errors import WeldsightError
from weldsight.networks.defects.factory import Detector, build_detector, load_detector
from weldsight.networks.defects.fast import FastDetector
from weldsight.runtime.model_card import (
    DetectorCard,
    DetectorConfig,
    ModelDirectory,
    Preset,
    open_model,
)
from weldsight.training.defects.box_statistics import compute_shape_priors
from weldsight.training.defects.config import DEFAULT_SIDE_PX, RECIPES, DefectTrainingConfig
from weldsight.training.defects.pruning import prune_backbone
from weldsight.training.defects.splits import DetectionSplit, rescale_annotations


def initialize_detector(
    config: DefectTrainingConfig, split: DetectionSplit
) -> tuple[Detector, ModelDirectory[DetectorCard] | None]:
    """Return a network for the classes of `split`, and its base model, or None if it is new."""
    preset, base_model = _resolve_base_model(config)
    base_config = base_model.card.network if base_model else None
    detector_config = _build_detector_config(config, split, preset, base_config)
    try:
        network = build_detector(detector_config, pretrained=config.pretrained and not base_model)
    except OSError as error:
        raise WeldsightError(
            "cannot download the backbone's ImageNet weights from huggingface.co. "
            "Run once with network access, fine-tune an existing model, or pass --no-pretrained."
        ) from error
    if base_model:
        _transfer_weights(network, base_model, split.classes)
        if not isinstance(network, FastDetector):
            network.backbone.freeze_batch_norm = True
    if config.pruned_share:
        if not isinstance(network, FastDetector):
            raise WeldsightError(
                f"--prune requires the `fast` preset, got `{preset}`. Remove --prune."
            )
        prune_backbone(network, config.pruned_share)
    return network, base_model


def _resolve_base_model(
    config: DefectTrainingConfig,
) -> tuple[Preset, ModelDirectory[DetectorCard] | None]:
    """Return the preset of `config.model`, and the model itself unless training starts anew."""
    preset = next((name for name in RECIPES if name == config.model), None)
    if preset == "paper" or (preset and config.from_scratch):  # `paper` has no shipped weights.
        return preset, None
    model_directory = open_model(config.model, DetectorCard)
    return model_directory.card.network.preset, None if config.from_scratch else model_directory


def _build_detector_config(
    config: DefectTrainingConfig,
    split: DetectionSplit,
    preset: Preset,
    base_config: DetectorConfig | None,
) -> DetectorConfig:
    """Combine the options of the run, the statistics of the data and the base model's config."""
    side_px = config.side_px or (base_config.side_px if base_config else DEFAULT_SIDE_PX)
    denoise, weld_region = config.denoise, config.weld_region
    if denoise is None:
        denoise = base_config is not None and base_config.denoise
    if weld_region is None:
        weld_region = base_config is not None and base_config.weld_region
    return DetectorConfig(
        preset=preset,
        class_count=len(split.classes),
        side_px=side_px,
        shapes_px=compute_shape_priors(stack_boxes(rescale_annotations(split.train, side_px))),
        chained_classes=tuple(
            index for index, label in enumerate(split.classes) if is_crack_like(label)
        ),
        fusion=base_config.fusion if base_config else config.fusion,
        block_widths=base_config.block_widths if base_config else None,
        denoise=denoise,
        weld_region=weld_region,
    )


def _transfer_weights(
    network: Detector, base_model: ModelDirectory[DetectorCard], classes: Sequence[str]
) -> None:
    """Copy the base model's weights. The head rows of new classes keep their initial values."""
    base_classes = base_model.card.classes
    shared_classes = [label for label in classes if label in base_classes]
    state = network.state_dict()
    for name, base_tensor in load_detector(base_model).state_dict().items():
        if name.startswith(network.class_head_names):
            class_offset = len(base_tensor) - len(base_classes)  # The class rows come last.
            rows, base_rows = (
                [
                    *range(class_offset),
                    *(class_offset + labels.index(label) for label in shared_classes),
                ]
                for labels in (classes, base_classes)
            )
            state[name][rows] = base_tensor[base_rows]
        else:
            state[name].copy_(base_tensor)
