"""Evaluate the defect detector on real images: unoccluded, behind a torch, and in sequences."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from weldsight import DefectDetector, Defects
from weldsight.annotations import AnnotatedImage
from weldsight.defects.result import is_detected
from weldsight.geometry.boxes import compute_mask_coverage
from weldsight.io.datasets.detection.dataset import DetectionDataset, read_detection_dataset
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.simulation.defects.sequences import pass_over
from weldsight.simulation.defects.welding_torch.occlusion import occlude_box, paint_random_torch
from weldsight.training.defects.evaluate import collect_predictions
from weldsight.training.defects.metrics import PredictionRecord, compute_detection_metrics
from weldsight.training.defects.thresholds import compute_flag_rates, select_thresholds

DEFAULT_DATA_DIRECTORY = Path(__file__).parents[2] / "shared/data/weld-defects"
FOLD_COUNT = 5
MAX_DEFECTS_PER_CLASS = 3  # Per image, so that a plate with 160 defects does not dominate.
NOZZLE_COLORS = ((190, 115, 70), (185, 155, 75), (95, 95, 100), (40, 40, 42))


def evaluate_unoccluded(detector: DefectDetector, dataset: DetectionDataset) -> None:
    """Print the average precision and the image-level rates on the validation split."""
    card = detector.card
    records = collect_predictions(detector.network, card.network, card.classes, dataset.validation)
    metrics = compute_detection_metrics(records, dataset.classes)
    print(f"mAP50 {metrics.map50:.3f}, mAP50-95 {metrics.map50_95:.3f}", metrics.ap50)
    print(metrics.map50_by_size)
    print_cross_validated_rates(records, list(dataset.classes))


def print_cross_validated_rates(records: list[PredictionRecord], labels: list[str]) -> None:
    """Print how many images are flagged, at thresholds that were selected on the other folds."""
    counts: dict[str, Counter] = defaultdict(Counter)
    for fold in range(FOLD_COUNT):
        training = [record for index, record in enumerate(records) if index % FOLD_COUNT != fold]
        thresholds = select_thresholds(training, labels)
        for label, rates in compute_flag_rates(records[fold::FOLD_COUNT], thresholds).items():
            counts[label].update(
                true_positives=(rates.flagged_share or 0) * rates.photos_with,
                positives=rates.photos_with,
                false_positives=(rates.false_share or 0) * rates.photos_without,
                negatives=rates.photos_without,
            )
    for label, count in counts.items():
        print(
            f"{label}: flagged {count['true_positives']:.0f} of {count['positives']} positive "
            f"and {count['false_positives']:.0f} of {count['negatives']} negative images"
        )


def occlude_with_unseen_torch(
    rng: np.random.Generator, image: AnnotatedImage, box_px: np.ndarray, fraction: float
) -> None:
    """Occlude `fraction` of a box with a ribbed, tapered tube, which training never renders."""
    height, width = image.pixels.shape[:2]
    corners_px = box_px.reshape(2, 2)
    angle_rad = rng.uniform(0, 2 * np.pi)
    radius_px = max(40, 0.4 * np.ptp(corners_px, axis=0).max())
    x, y = np.meshgrid(np.arange(width), np.arange(height)) - corners_px.mean(0)[:, None, None]
    along_px = x * np.cos(angle_rad) + y * np.sin(angle_rad)
    across_px = y * np.cos(angle_rad) - x * np.sin(angle_rad)

    low_px, high_px = -500.0, 500.0
    for _ in range(11):  # Bisect on the tip's position.
        tip_px = (low_px + high_px) / 2
        half_width_px = radius_px + np.clip(0.15 * (along_px - tip_px), 0, 25)
        mask = (along_px > tip_px) & (np.abs(across_px) < half_width_px)
        if compute_mask_coverage(box_px[None], mask)[0] > fraction:
            low_px = tip_px
        else:
            high_px = tip_px

    normal_z = np.sqrt(np.clip(1 - (across_px / half_width_px) ** 2, 0, 1))
    shading = 0.3 + 0.7 * normal_z + 0.05 * np.sin(along_px / 3) + rng.normal(0, 0.02, mask.shape)
    color = NOZZLE_COLORS[rng.integers(len(NOZZLE_COLORS))]
    image.pixels[mask] = (shading[mask, None] * color).clip(0, 255)
    image.hidden |= mask


def evaluate_behind_torch(detector: DefectDetector, samples: list[DetectionSample]) -> None:
    """Occlude 30 to 70% of each detected defect, and print how many are still detected."""
    occluders = {"simulated torch": occlude_box, "unseen torch": occlude_with_unseen_torch}
    counts: dict[str, Counter] = defaultdict(Counter)
    mask_ious, false_occlusions, false_positives = defaultdict(list), [], Counter()
    for index, sample in enumerate(samples):
        image: AnnotatedImage = sample.read()
        rng = np.random.default_rng([index, 22])
        unoccluded_defects = detector(image.pixels)
        false_occlusions.append(unoccluded_defects.occluded_share)

        present_labels = {annotation.label for annotation in image.marks}
        torch_image = AnnotatedImage.from_pixels(image.pixels.copy())
        paint_random_torch(np.random.default_rng(index), torch_image)
        false_positives.update(set(detector(torch_image.pixels).labels) - present_labels)

        used_counts = Counter()
        for annotation in image.marks:
            if used_counts[annotation.label] >= MAX_DEFECTS_PER_CLASS:
                continue
            if not is_detected(annotation, unoccluded_defects):
                continue
            used_counts[annotation.label] += 1
            for name, occlude_defect in occluders.items():
                torch_image = AnnotatedImage.from_pixels(image.pixels.copy())
                occlude_defect(rng, torch_image, annotation.box_px, rng.uniform(0.3, 0.7))
                defects = detector(torch_image.pixels)
                expected, actual = torch_image.hidden, defects.occluded
                mask_ious[name].append((expected & actual).sum() / (expected | actual).sum())
                for key in (name, f"{name}, {annotation.label}"):
                    counts[key].update(
                        total=1,
                        detected=is_detected(annotation, defects),
                        overlapped=is_detected(annotation, defects, min_iou=0.1),
                    )

    print(
        f"area falsely marked as occluded: mean {np.mean(false_occlusions):.2%}, "
        f"maximum {max(false_occlusions):.1%}"
    )
    print("false positive images with a randomly placed torch:", dict(false_positives))
    for name, ious in mask_ious.items():
        print(f"{name}: mask IoU {np.mean(ious):.3f}")
    print_recall(counts)


def evaluate_sequences(detector: DefectDetector, samples: list[DetectionSample]) -> None:
    """Print the recall in frames that occlude over 30% of a defect, with and without filling.

    A defect counts only if it is detected in most of the frames that do not occlude it.
    """
    counts: dict[str, Counter] = defaultdict(Counter)
    for index, sample in enumerate(samples[::3]):
        image: AnnotatedImage = sample.read()
        frames = list(pass_over(np.random.default_rng([index, 23]), image, 12))
        defect_count = len(image.marks)
        if not defect_count or any(len(frame.marks) != defect_count for frame in frames):
            continue
        fractions = np.array([compute_occluded_fractions(frame) for frame in frames])
        hits_by_mode = {
            "single frame": match_detections(frames, (detector(frame.pixels) for frame in frames)),
            "sequence": match_detections(
                frames, detector.sequence(frame.pixels for frame in frames)
            ),
        }
        is_visible = fractions < 0.02
        is_detectable = (hits_by_mode["single frame"] & is_visible).sum(0) > is_visible.sum(0) / 2
        for range_name, is_in_range in (
            ("30 to 70%", (fractions > 0.3) & (fractions <= 0.7)),
            ("over 70%", fractions > 0.7),
        ):
            is_counted = is_in_range & is_detectable
            for mode, hits in hits_by_mode.items():
                counts[f"{range_name} occluded, {mode}"].update(
                    total=int(is_counted.sum()), detected=int((hits & is_counted).sum())
                )
    print_recall(counts)


def compute_occluded_fractions(frame: AnnotatedImage) -> np.ndarray:
    """Return the true occluded fraction of each annotated box."""
    boxes_px = np.array([annotation.box_px for annotation in frame.marks])
    return compute_mask_coverage(boxes_px, frame.hidden)


def match_detections(frames: list[AnnotatedImage], results: Iterable[Defects]) -> np.ndarray:
    """Return a (frames, annotations) mask of the annotations that were detected."""
    return np.array(
        [
            [is_detected(annotation, defects) for annotation in frame.marks]
            for frame, defects in zip(frames, results, strict=True)
        ]
    )


def print_recall(counts: dict[str, Counter]) -> None:
    """Print one line per group, with the recall at IoU 0.1 too if it was counted."""
    for name, count in sorted(counts.items()):
        line = (
            f"{name}: {count['detected'] / max(count['total'], 1):.0%} of {count['total']} detected"
        )
        if count["overlapped"]:
            line += f", {count['overlapped'] / count['total']:.0%} at IoU 0.1"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("open", "torch", "sequence")
    parser.add_argument("parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_DIRECTORY)
    options = parser.parse_args()
    dataset, detector = read_detection_dataset(options.data), DefectDetector(model=options.model)
    if "open" in options.parts:
        evaluate_unoccluded(detector, dataset)
    if "torch" in options.parts:
        evaluate_behind_torch(detector, dataset.validation)
    if "sequence" in options.parts:
        evaluate_sequences(detector, dataset.validation)


if __name__ == "__main__":
    main()
