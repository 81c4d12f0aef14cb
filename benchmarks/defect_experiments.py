"""Ablation studies of the defect detectors. See docs/experiments.md."""

from functools import partial

from papers.defect_variants import (
    CROP_CACHE,
    DetectorVariant,
    QuantizedVariant,
    bypass_gate,
    compute_level_losses_with_repulsion,
    disable_extrapolation,
    disable_generator,
    freeze_anchor_shapes,
)
from papers.runner import ExperimentConfig, Study, parse_arguments

from weldsight.training.defects.pruning import prune_backbone

_TRAINING_PACKAGE = "weldsight.training.defects"
_PAPER_OPTIONS = {"model": "paper"}


def _skip_box_correction(detections: object, occluded: object, is_chained: object) -> object:
    return detections


def _get_square_priors(boxes_px: object) -> tuple[tuple[float, float], ...]:
    return (32, 32), (128, 128)


TABLES = {
    "shipped": {
        "as shipped": DetectorVariant(),
        "gate bypassed": DetectorVariant(modify=bypass_gate),
        "extrapolation off": DetectorVariant(modify=disable_extrapolation),
        "generator off": DetectorVariant(modify=disable_generator),
        "no allowance for cut boxes": DetectorVariant(
            patches={"weldsight.defects.inference.correct_occluded_boxes": _skip_box_correction}
        ),
        "pruned by 25%, not trained again": DetectorVariant(
            modify=partial(prune_backbone, fraction=0.25)
        ),
        "int8": QuantizedVariant(),
    },
    "fast": {
        "`fast`": DetectorVariant(training_options={}),
        "without fusion": DetectorVariant(training_options={"fusion": False}),
        "without the data's shapes": DetectorVariant(
            training_options={},
            patches={
                f"{_TRAINING_PACKAGE}.initialization.compute_shape_priors": _get_square_priors
            },
        ),
        "without the gate": DetectorVariant(training_options={}, modify=bypass_gate),
        "without extrapolation": DetectorVariant(training_options={}, modify=disable_extrapolation),
        "without the generator": DetectorVariant(training_options={}, modify=disable_generator),
        "with repulsion": DetectorVariant(
            training_options={},
            patches={
                f"{_TRAINING_PACKAGE}.fast_losses.compute_level_losses": (
                    compute_level_losses_with_repulsion
                )
            },
        ),
        "distilled from DINOv2": DetectorVariant(training_options={"teacher": "dinov2"}),
        "pruned by 50%": DetectorVariant(training_options={"pruned_share": 0.5}),
    },
    "paper": {
        "`paper`": DetectorVariant(_PAPER_OPTIONS),
        "`paper` without fusion": DetectorVariant(_PAPER_OPTIONS | {"fusion": False}),
        "`paper` without guided shapes": DetectorVariant(
            _PAPER_OPTIONS, modify=freeze_anchor_shapes
        ),
        "`paper` without the gate": DetectorVariant(_PAPER_OPTIONS, modify=bypass_gate),
        "`paper` without repulsion": DetectorVariant(
            _PAPER_OPTIONS, patches={f"{_TRAINING_PACKAGE}.paper_losses.REPULSION_WEIGHT": 0}
        ),
    },
}


def describe_training(config: ExperimentConfig) -> str:
    """Return the amount of training data and the initialization, as text."""
    initialization = "ImageNet" if config.pretrained else "random"
    return f"{config.sample_count} crops of {config.side_px} px, from {initialization} weights"


if __name__ == "__main__":
    study = Study(TABLES, CROP_CACHE.write_batches, describe_training, "the held-out real images")
    study.run_table(*parse_arguments(__doc__, TABLES, "weld-defects", default_sample_count=2048))
