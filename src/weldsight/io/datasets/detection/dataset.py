"""Reading and validation of a complete defect detection data set."""

import filecmp
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from weldsight.errors import WeldsightError
from weldsight.io.datasets.detection.path_resolution import normalize_path
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.io.datasets.detection.splits import read_splits
from weldsight.io.datasets.detection.validation import DatasetValidator
from weldsight.io.error_formatting import raise_collected_errors

_FINGERPRINT_BYTES = 4096
_DETECTION_FILE_PATTERNS = (
    "data*.y*ml",
    "labels/*.txt",
    "annotations/*.xml",
    "imagesets/main",
    "*coco*.json",
    "instances*.json",
)


@dataclass(frozen=True)
class DetectionDataset:
    """The class names, and the training and validation samples, of a data set."""

    classes: tuple[str, ...]
    train: list[DetectionSample]  # All samples, if the data set defines no splits.
    validation: list[DetectionSample]
    notes: list[str]  # User-facing: what was clipped, skipped or assumed.


def read_detection_dataset(path: Path) -> DetectionDataset:
    """Read a data set's directory, a `data.yaml`, a COCO file or one split's directory.

    All invalid files are reported in one WeldsightError.
    """
    validator = DatasetValidator()
    samples_by_split: dict[str, list[DetectionSample]] = {"train": [], "validation": []}
    with validator.collect_errors():
        path.stat()  # Raises OSError for a missing path.
        for split, samples in read_splits(normalize_path(path), validator):
            samples_by_split[split] += samples
    train = _deduplicate_samples(samples_by_split["train"], validator)
    validation = _deduplicate_samples(samples_by_split["validation"], validator)
    with validator.collect_errors():
        _check_split_leakage(train, validation, validator)
    raise_collected_errors(list(dict.fromkeys(validator.errors)))

    if not train and not validation:
        raise WeldsightError(
            f"{path}: no images to train or validate on. To evaluate a test split, give its path."
        )
    train_labels = {annotation.label for sample in train for annotation in sample.annotations}
    if train and validation and not train_labels:
        raise WeldsightError(
            f"{path}: no training image has a labeled defect. "
            "Put YOLO labels in a directory `labels` next to `images`."
        )
    notes = validator.notes
    missing_classes = [name for name in validator.classes if name not in train_labels]
    if validation and missing_classes:
        notes.append(f"Classes with no box in the training split: {', '.join(missing_classes)}")
    return DetectionDataset(validator.classes, train, validation, notes)


def is_detection_dataset(path: Path) -> bool:
    """Return whether `path` appears to be a YOLO, COCO or Pascal VOC data set.

    LabelMe files do not count, as they may also label stripes.
    """
    return path.is_file() or any(
        any(path.glob(f"{prefix}{pattern}", case_sensitive=False))
        for prefix in ("", "*/")
        for pattern in _DETECTION_FILE_PATTERNS
    )


def _deduplicate_samples(
    samples: list[DetectionSample], validator: DatasetValidator
) -> list[DetectionSample]:
    """Return the first sample for each path. A duplicate with other boxes is an error."""
    sample_by_path: dict[Path, DetectionSample] = {}
    for sample in samples:
        first = sample_by_path.setdefault(sample.path, sample)
        if first is not sample and _list_boxes(first) != _list_boxes(sample):
            validator.errors.append(
                f"{sample.path}: labeled twice, with different annotations. Remove the second "
                "entry or label file that names it."
            )
    return list(sample_by_path.values())


def _list_boxes(sample: DetectionSample) -> list[tuple[str, list[float]]]:
    return [(annotation.label, annotation.box_px.tolist()) for annotation in sample.annotations]


def _check_split_leakage(
    train: list[DetectionSample], validation: list[DetectionSample], validator: DatasetValidator
) -> None:
    """Record the validation images that are also training images, as they inflate the metrics.

    The same file, or a copy with the same name, is an error. Any other copy is a note.
    """
    if not validation:
        return
    train_paths_by_fingerprint = defaultdict(list)
    for sample in train:
        train_paths_by_fingerprint[_compute_fingerprint(sample.path)].append(sample.path)
    for sample in validation:
        candidates = train_paths_by_fingerprint[_compute_fingerprint(sample.path)]
        candidates.sort(key=lambda path: path.name != sample.name)
        duplicates = (path for path in candidates if filecmp.cmp(path, sample.path, shallow=False))
        if (duplicate := next(duplicates, None)) is None:
            continue
        if duplicate.name == sample.name or duplicate.samefile(sample.path):
            alias = "" if duplicate == sample.path else f" (as {duplicate})"
            validator.errors.append(
                f"{sample.path}: in both the training split{alias} and the validation split. "
                "Keep it in one, or define no validation split."
            )
        else:
            validator.add_note("Validation images with a copy in the training split", sample.path)


def _compute_fingerprint(path: Path) -> tuple[int, int]:
    """Return the file's size and a hash of its middle, which distinguish nearly all files."""
    size_bytes = path.stat().st_size
    with path.open("rb") as file:
        file.seek(size_bytes // 2)
        return size_bytes, hash(file.read(_FINGERPRINT_BYTES))
