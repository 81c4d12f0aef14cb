"""Evaluation of a defect detector with the deployed inference pipeline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weldsight.defects.detector import DefectDetector
from weldsight.defects.inference import run_inference
from weldsight.defects.tiling import NetworkFunction
from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.runtime.devices import Device
from weldsight.runtime.model_card import DetectorConfig
from weldsight.training.defects.metrics import (
    DetectionMetrics,
    PredictionRecord,
    compute_detection_metrics,
)
from weldsight.training.defects.thresholds import FlagRates, compute_flag_rates

_MIN_SCORE = 0.001  # The conventional score threshold for measuring mAP.


@dataclass(frozen=True)
class DetectorEvaluation:
    """The result of `evaluate_defect_model`."""

    image_count: int
    scores: DetectionMetrics
    flag_rates: dict[str, FlagRates]  # by class, at the model's thresholds
    notes: list[str]  # messages about the data, for the summary
    simulated_classes: tuple[str, ...]


def collect_predictions(
    network: NetworkFunction,
    config: DetectorConfig,
    classes: Sequence[str],
    samples: Iterable[DetectionSample],
) -> list[PredictionRecord]:
    """Run inference on `samples`, and pair each image's detections with its ground truth.

    Occlusion is measured with the sample's mask or, if it has none, with the predicted mask.
    """
    records = []
    for sample in samples:
        image = sample.read()
        result = run_inference(network, config, image.pixels, np.full(len(classes), _MIN_SCORE))
        detections = result.detections
        occlusion_mask = image.hidden if sample.has_occlusion_mask else result.occluded
        labels = [classes[index] for index in detections.class_ids]
        records.append(
            PredictionRecord.from_detections(
                image.marks, occlusion_mask, detections.boxes_px, detections.scores, labels
            )
        )
    return records


def evaluate_defect_model(data: Path, model: str | Path, device: Device) -> DetectorEvaluation:
    """Evaluate `model` on the validation split of `data`, or on all images if it has none."""
    dataset = read_detection_dataset(data)
    detector = DefectDetector(model=model, device=device)
    card = detector.card
    samples = dataset.validation or dataset.train
    # Class names match case-insensitively, and are reported in the dataset's spelling.
    dataset_spellings = {label.casefold(): label for label in dataset.classes}
    model_classes = [dataset_spellings.get(label.casefold(), label) for label in card.classes]
    if set(model_classes).isdisjoint(dataset.classes):
        raise WeldsightError(
            f"{data}: the dataset has none of the model's classes ({', '.join(card.classes)}). "
            "Train a model for it with `weldsight train defects`."
        )
    notes = [
        f"The model has no class {label}, so its AP is 0."
        for label in dataset.classes
        if label not in model_classes
    ]
    records = collect_predictions(detector.network, card.network, model_classes, samples)
    thresholds = {
        label: card.thresholds[card_label]
        for label, card_label in zip(model_classes, card.classes, strict=True)
        if label in dataset.classes
    }
    return DetectorEvaluation(
        image_count=len(samples),
        scores=compute_detection_metrics(records, dataset.classes),
        flag_rates=compute_flag_rates(records, thresholds),
        notes=[*dataset.notes, *notes],
        simulated_classes=card.simulated_classes,
    )
