"""Detection metrics by the COCO protocol (Lin et al. 2014, arXiv:1405.0312), with pycocotools."""

import io
from collections.abc import Callable, Collection, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from weldsight.annotations import Annotation
from weldsight.array_types import Floats, Mask
from weldsight.defects.occlusion.levels import OCCLUSION_LEVELS, classify_occlusion
from weldsight.geometry.boxes import compute_box_areas, compute_box_sizes, compute_mask_coverage

MAX_DETECTIONS = 300  # Per class and image. COCO's 100 is too few for spatter.
AREA_RANGES_PX2 = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO
_FULL_RANGE = (0, np.inf)
_IOU_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10))


@dataclass(frozen=True, eq=False)
class ScoredBoxes:
    """The ground-truth boxes or the detections of one image."""

    boxes_px: Floats  # (N, 4)
    scores: Floats  # (N,)
    labels: tuple[str, ...]
    occluded_fractions: Floats  # (N,) of each box's area

    @classmethod
    def from_arrays(
        cls, boxes_px: Floats, scores: Floats, labels: Sequence[str], occlusion_mask: Mask | None
    ) -> ScoredBoxes:
        """Copy the arrays, and measure each box's occlusion. A mask of None occludes nothing."""
        boxes_px = np.array(boxes_px, np.float64).reshape(-1, 4)
        if not len(boxes_px) == len(scores) == len(labels):
            raise ValueError(
                "boxes_px, scores and labels must have the same length, "
                f"got {len(boxes_px)}, {len(scores)} and {len(labels)}"
            )
        occluded_fractions: Floats = np.zeros(len(labels))
        if occlusion_mask is not None:
            occluded_fractions = compute_mask_coverage(boxes_px, occlusion_mask)
        return cls(
            boxes_px, np.array(scores, np.float64), tuple(map(str, labels)), occluded_fractions
        )

    def replace_classes(self, classes: Sequence[str], other: ScoredBoxes) -> ScoredBoxes:
        """Return a copy whose boxes of `classes` are replaced with those of `other`."""
        is_kept = np.r_[~np.isin(self.labels, classes), np.isin(other.labels, classes)]
        return ScoredBoxes(
            np.r_[self.boxes_px, other.boxes_px][is_kept],
            np.r_[self.scores, other.scores][is_kept],
            tuple(compress(self.labels + other.labels, is_kept)),
            np.r_[self.occluded_fractions, other.occluded_fractions][is_kept],
        )


@dataclass(frozen=True, eq=False)
class PredictionRecord:
    """The ground truth and the detections of one image, without its pixels or masks."""

    ground_truth: ScoredBoxes
    predictions: ScoredBoxes

    @classmethod
    def from_detections(
        cls,
        annotations: Sequence[Annotation],
        occlusion_mask: Mask | None,
        boxes_px: Floats,
        scores: Floats,
        labels: Sequence[str],
    ) -> PredictionRecord:
        """Pair `annotations` with the detections given by `boxes_px`, `scores` and `labels`."""
        ground_truth = ScoredBoxes.from_arrays(
            np.array([annotation.box_px for annotation in annotations]),
            np.ones(len(annotations)),
            [annotation.label for annotation in annotations],
            occlusion_mask,
        )
        return cls(ground_truth, ScoredBoxes.from_arrays(boxes_px, scores, labels, occlusion_mask))


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """One class's precision and recall at IoU 0.5, with each detection's score as the threshold."""

    scores: Floats  # (N,) descending; N is 0 if the class has no detections
    precision: Floats  # (N,)
    recall: Floats  # (N,)


@dataclass(frozen=True, eq=False)
class DetectionMetrics:
    """Average precisions, each None without ground truth. The field names are JSON keys."""

    map50: float | None
    map50_95: float | None
    ap50: dict[str, float | None]  # by class
    map50_by_size: dict[str, float | None]
    map50_by_grade: dict[str, float | None]  # by occlusion level
    curves: dict[str, PrecisionRecallCurve]  # of the classes with ground truth


def compute_detection_metrics(
    records: Sequence[PredictionRecord], classes: Sequence[str]
) -> DetectionMetrics:
    """Compute all metrics over `classes`. Boxes of other classes are ignored."""
    evaluation = _run_coco_evaluation(records, classes, iou_thresholds=_IOU_THRESHOLDS)
    ap = _get_average_precision(evaluation)[..., 0]  # (IoU threshold, class)
    size_evaluation = _run_coco_evaluation(records, classes, area_ranges=AREA_RANGES_PX2.values())
    # The occlusion level replaces COCO's area, so a false positive counts only at its own level.
    occlusion_evaluation = _run_coco_evaluation(
        records,
        classes,
        area_ranges=[(index, index) for index in range(len(OCCLUSION_LEVELS))],
        compute_areas=_compute_occlusion_level_indices,
    )
    return DetectionMetrics(
        map50=_compute_mean_ap(ap[0]),
        map50_95=_compute_mean_ap(ap),
        ap50=dict(zip(classes, map(_compute_mean_ap, ap[:1].T), strict=True)),
        map50_by_size=_compute_map50_by_range(size_evaluation, AREA_RANGES_PX2),
        map50_by_grade=_compute_map50_by_range(occlusion_evaluation, OCCLUSION_LEVELS),
        curves=_extract_curves(evaluation, classes),
    )


def compute_map50(records: Sequence[PredictionRecord], classes: Sequence[str]) -> float | None:
    """Compute only the mAP50 of `compute_detection_metrics`, which is faster."""
    return _compute_mean_ap(_get_average_precision(_run_coco_evaluation(records, classes)))


def compute_precision_recall(
    records: Sequence[PredictionRecord], classes: Sequence[str]
) -> dict[str, PrecisionRecallCurve]:
    """Compute the precision-recall curve of each of `classes` that has ground truth."""
    return _extract_curves(_run_coco_evaluation(records, classes), classes)


def plot_precision_recall(metrics: DetectionMetrics) -> Figure:
    """Plot each class's interpolated precision-recall curve, whose area is its AP50."""
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    for name, curve in metrics.curves.items():
        envelope = np.maximum.accumulate(curve.precision[::-1])[::-1]
        recall = np.r_[0, curve.recall, curve.recall[-1:]]
        precision = np.r_[envelope[:1], envelope, 0]
        label = f"{name}: AP50 {metrics.ap50[name]:.3f}".replace("$", r"\$")
        axes.step(recall, precision, where="pre", label=label)
    axes.set(title="IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    if metrics.curves:
        axes.legend(loc="lower left")
    return figure


def _compute_areas_px2(boxes: ScoredBoxes) -> Floats:
    return compute_box_areas(boxes.boxes_px)


def _compute_occlusion_level_indices(boxes: ScoredBoxes) -> Floats:
    levels = classify_occlusion(boxes.occluded_fractions)
    return np.array([OCCLUSION_LEVELS.index(level) for level in levels], float)


def _run_coco_evaluation(
    records: Sequence[PredictionRecord],
    classes: Sequence[str],
    iou_thresholds: Sequence[float] = _IOU_THRESHOLDS[:1],
    area_ranges: Collection[tuple[float, float]] = (_FULL_RANGE,),
    compute_areas: Callable[[ScoredBoxes], Floats] = _compute_areas_px2,
) -> COCOeval:
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
        truth = _build_coco([record.ground_truth for record in records], classes, compute_areas)
        predicted = _build_coco([record.predictions for record in records], classes, compute_areas)
        evaluation = COCOeval(truth, predicted, "bbox")
        evaluation.params.iouThrs = np.array(iou_thresholds)
        evaluation.params.maxDets = [MAX_DETECTIONS]
        evaluation.params.areaRng = [list(area_range) for area_range in area_ranges]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def _build_coco(
    boxes_by_image: list[ScoredBoxes],
    classes: Sequence[str],
    compute_areas: Callable[[ScoredBoxes], Floats],
) -> COCO:
    category_ids = {name: index for index, name in enumerate(classes)}
    annotations: list[dict[str, Any]] = []
    for image_id, boxes in enumerate(boxes_by_image):
        boxes_xywh = np.c_[boxes.boxes_px[:, :2], compute_box_sizes(boxes.boxes_px)].tolist()
        columns = (boxes.labels, boxes_xywh, compute_areas(boxes).tolist(), boxes.scores.tolist())
        for label, box_xywh, area, score in zip(*columns, strict=True):
            if label in category_ids:
                annotations.append(
                    {
                        "id": len(annotations) + 1,  # pycocotools uses 0 for "unmatched".
                        "image_id": image_id,
                        "category_id": category_ids[label],
                        "bbox": box_xywh,
                        "area": area,
                        "score": score,
                        "iscrowd": 0,
                    }
                )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(boxes_by_image))],
        "categories": [{"id": category_id} for category_id in category_ids.values()],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def _get_average_precision(evaluation: COCOeval) -> Floats:
    """Return AP by (IoU threshold, class, area range). It is negative without ground truth."""
    return np.asarray(evaluation.eval["precision"][..., 0].mean(axis=1))


def _compute_mean_ap(average_precisions: Floats) -> float | None:
    defined = average_precisions[average_precisions >= 0]
    return float(defined.mean()) if defined.size else None


def _compute_map50_by_range(
    evaluation: COCOeval, range_names: Collection[str]
) -> dict[str, float | None]:
    ap_by_range = _get_average_precision(evaluation)[0].T
    return dict(zip(range_names, map(_compute_mean_ap, ap_by_range), strict=True))


def _extract_curves(
    evaluation: COCOeval, classes: Sequence[str]
) -> dict[str, PrecisionRecallCurve]:
    curves = {}
    for category_id, name in enumerate(classes):
        results = [
            result
            for result in evaluation.evalImgs
            if result and result["category_id"] == category_id
        ]
        ground_truth_count = sum(len(result["gtIds"]) for result in results)
        if not ground_truth_count:
            continue
        scores = np.concatenate([result["dtScores"] for result in results])
        is_match = np.concatenate([result["dtMatches"][0] > 0 for result in results])
        order = np.argsort(-scores, kind="stable")
        true_positives = is_match[order].cumsum()
        curves[name] = PrecisionRecallCurve(
            scores=scores[order],
            precision=true_positives / np.arange(1, len(true_positives) + 1),
            recall=true_positives / ground_truth_count,
        )
    return curves
