"""Loading of detection datasets, and their split into training and validation images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weldsight.annotations import Annotation
from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.runtime.model_card import DetectorCard
from weldsight.simulation.defects.scenes import DEFECT_CLASSES
from weldsight.training.significance import VALIDATION_FRACTION


@dataclass(frozen=True)
class DetectionSplit:
    """The classes and samples of a training run."""

    classes: tuple[str, ...]
    train: list[DetectionSample]
    validation: list[DetectionSample]
    notes: list[str]  # messages about the data, for the summary

    def find_dropped_classes(self, base_card: DetectorCard | None) -> list[str]:
        """Return the classes of the base model, if any, that this data lacks."""
        if base_card is None:
            return []
        return [label for label in base_card.classes if label not in self.classes]

    def find_simulated_classes(self, base_card: DetectorCard | None) -> tuple[str, ...]:
        """Return the simulator's classes that have no real labels, here or in the base model."""
        labeled_classes = {
            annotation.label for sample in self.train for annotation in sample.annotations
        }
        if base_card:
            labeled_classes |= set(base_card.classes) - set(base_card.simulated_classes)
        return tuple(
            label
            for label in self.classes
            if label in DEFECT_CLASSES and label not in labeled_classes
        )


def load_detection_split(paths: Sequence[Path], added_classes: Sequence[str]) -> DetectionSplit:
    """Load the datasets at `paths`, and append `added_classes` to their classes.

    The validation images come from the first dataset, which is split if it defines none. The other
    datasets contribute only training images.
    """
    for label in added_classes:
        if label not in DEFECT_CLASSES:
            raise WeldsightError(
                f"--add-class must be a class of the simulator, got {label!r}. "
                f"Use one of: {', '.join(DEFECT_CLASSES)}."
            )
    datasets = [read_detection_dataset(path) for path in paths]
    train, validation = datasets[0].train, datasets[0].validation
    notes = [note for dataset in datasets for note in dataset.notes]
    if not validation:
        held_out = _select_validation_samples(train)
        validation = [sample for sample in train if sample in held_out]
        train = [sample for sample in train if sample not in held_out]
        notes.append(f"The data has no validation split: {len(validation)} images are held out.")
    train = train + [sample for dataset in datasets[1:] for sample in dataset.train]
    validation_paths = {sample.path.resolve() for sample in validation}
    for sample in train:
        if sample.path.resolve() in validation_paths:
            raise WeldsightError(
                f"{sample.path}: the image is in both the training and the validation split. "
                "Pass each dataset once."
            )
    if not validation:
        raise WeldsightError(
            f"{paths[0]}: too few images to hold out a validation split. Label more images."
        )
    if not any(sample.annotations for sample in train):
        raise WeldsightError(
            f"{paths[0]}: the training split has no labeled defects. Label more images."
        )
    dataset_classes = [label for dataset in datasets for label in dataset.classes]
    classes = tuple(dict.fromkeys([*dataset_classes, *added_classes]))
    return DetectionSplit(classes, train, validation, notes)


def rescale_annotations(samples: Sequence[DetectionSample], side_px: int) -> list[Annotation]:
    """Return all annotations, scaled as if the longer side of each image were `side_px`."""
    rescaled = []
    for sample in samples:
        scale = np.float32(side_px / max(sample.size_px))
        for annotation in sample.annotations:
            outline_px = None if annotation.outline_px is None else annotation.outline_px * scale
            rescaled.append(Annotation(annotation.label, annotation.box_px * scale, outline_px))
    return rescaled


def _select_validation_samples(samples: Sequence[DetectionSample]) -> set[DetectionSample]:
    """Return the last samples of each stratum, stratified by the class of the first annotation.

    Consecutive files often show the same weld, so a random split would leak. Stratification keeps
    every class in both splits when the files are sorted by class.
    """
    strata: dict[str | None, list[DetectionSample]] = {}
    for sample in samples:
        label = sample.annotations[0].label if sample.annotations else None
        strata.setdefault(label, []).append(sample)
    return {
        sample
        for stratum in strata.values()
        for sample in stratum[max(1, int(len(stratum) * (1 - VALIDATION_FRACTION))) :]
    }
