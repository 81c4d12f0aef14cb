"""Shape statistics of labeled defects, and anchor priors (section 2.4 of the defect paper)."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from pydantic import JsonValue
from scipy.cluster.vq import kmeans, vq

from weldsight.annotations import Annotation, stack_boxes
from weldsight.array_types import Floats
from weldsight.defects.class_names import is_crack_like
from weldsight.geometry.boxes import compute_box_sizes, compute_iou

AnchorShapes = tuple[tuple[float, float], ...]  # (width, height) pairs

# The anchors of Faster R-CNN with a feature pyramid (Lin et al. 2017, arXiv:1612.03144).
FIXED_ANCHORS_PX: AnchorShapes = tuple(
    (size * math.sqrt(aspect_ratio), size / math.sqrt(aspect_ratio))
    for size in (32, 64, 128, 256, 512)
    for aspect_ratio in (0.5, 1, 2)
)
_ASPECT_CLUSTER_COUNT = 3
_AXIS_BIN_EDGES_DEG = np.linspace(0, 180, 13)


def compute_shape_priors(boxes_px: Floats, max_count: int = 6) -> AnchorShapes:
    """Cluster the log sizes of (N, 4) boxes into 2 to `max_count` shapes, sorted by area.

    Without boxes, return `FIXED_ANCHORS_PX`.
    """
    if not len(boxes_px):
        return FIXED_ANCHORS_PX
    centroids = _compute_centroids(np.log(_compute_clamped_sizes_px(boxes_px)), max_count)
    if len(centroids) == 1:
        centroids = centroids + np.log([[0.8], [1.25]])
    shapes_px = np.exp(centroids[np.argsort(centroids.sum(1))]).round(2)
    return tuple((width, height) for width, height in shapes_px.tolist())


def compute_mean_best_iou(boxes_px: Floats, shapes_px: AnchorShapes) -> float:
    """Return the mean IoU of each box with its best concentric shape, or NaN without boxes."""
    if not len(boxes_px):
        return math.nan
    centered_boxes_px, anchors_px = (
        np.hstack([-sizes_px / 2, sizes_px / 2])
        for sizes_px in (_compute_clamped_sizes_px(boxes_px), np.array(shapes_px))
    )
    return float(compute_iou(centered_boxes_px, anchors_px).max(1).mean())


def compute_principal_axis_deg(outline_px: Floats) -> float:
    """Return the angle of an (N, 2) outline's principal axis in [0, 180): 0 is +x, 90 is +y."""
    # Use the moments of the contour: a thin outline may self-intersect or have no area.
    edges_px = np.roll(outline_px, -1, axis=0) - outline_px
    lengths_px = np.linalg.norm(edges_px, axis=1) + 1e-9
    # Two-point Gauss quadrature is exact for the second moments of an edge.
    points_px = [outline_px + (0.5 + sign / math.sqrt(12)) * edges_px for sign in (-1, 1)]
    (xx, xy), (_, yy) = np.cov(np.vstack(points_px).T, aweights=np.tile(lengths_px, 2))
    return math.degrees(math.atan2(2 * xy, xx - yy) / 2) % 180


def summarize_boxes(annotations: Sequence[Annotation]) -> dict[str, JsonValue]:
    """Return per-class statistics of box size, sqrt(area), and aspect ratio, width / height.

    A crack-like class also gets aspect ratio clusters and, if it has outlines, its mean axis.
    """
    summary: dict[str, JsonValue] = {}
    for label, group in _group_by_class(annotations).items():
        sizes_px, aspect_ratios = _compute_sizes_and_aspect_ratios(group)
        class_summary: dict[str, JsonValue] = {
            "count": len(group),
            "size_px": _summarize_values(sizes_px),
            "aspect": _summarize_values(aspect_ratios),
        }
        if is_crack_like(label):
            class_summary["aspect_clusters"] = _cluster_aspect_ratios(aspect_ratios)
            axes_deg = _compute_crack_axes_deg(group)
            if len(axes_deg):
                class_summary["axis"] = _summarize_axes(axes_deg)
        summary[label] = class_summary
    return summary


def plot_box_statistics(annotations: Sequence[Annotation], priors_px: AnchorShapes) -> Figure:
    """Plot the distributions of shape, size, aspect ratio and crack axis.

    `annotations` and `priors_px` must refer to the same image scale.
    """
    figure = Figure(figsize=(11, 8), layout="constrained")
    shape_plot, size_plot, aspect_plot, axis_plot = figure.subplots(2, 2).flat
    size_bins_px, aspect_bins = map(_make_log_bins, _compute_sizes_and_aspect_ratios(annotations))
    for label, group in _group_by_class(annotations).items():
        sizes_px, aspect_ratios = _compute_sizes_and_aspect_ratios(group)
        widths_px, heights_px = _compute_clamped_sizes_px(stack_boxes(group)).T
        legend = f"{len(group)} x {label}".replace("$", r"\$")  # An unescaped $ starts mathtext.
        shape_plot.scatter(widths_px, heights_px, s=8, alpha=0.5, label=legend)
        size_plot.hist(sizes_px, size_bins_px, histtype="step", linewidth=1.5)
        aspect_plot.hist(aspect_ratios, aspect_bins, histtype="step", linewidth=1.5)
    shape_plot.scatter(*np.array(FIXED_ANCHORS_PX).T, marker="+", c="gray", label="fixed anchors")
    shape_plot.scatter(*np.array(priors_px).T, marker="X", s=70, c="black", label="priors")
    shape_plot.set(xscale="log", yscale="log", xlabel="width, px", ylabel="height, px")
    shape_plot.legend(fontsize="small")
    size_plot.set(xscale="log", xlabel="size (root of the box's area), px", ylabel="defects")
    aspect_plot.set(xscale="log", xlabel="aspect (width over height)", ylabel="defects")
    axis_plot.hist(_compute_crack_axes_deg(annotations), _AXIS_BIN_EDGES_DEG, color="gray")
    axis_plot.set(xlabel="crack axis, degrees from x", ylabel="outlined cracks", ylim=(0, None))
    boxes_px = stack_boxes(annotations)
    prior_iou = compute_mean_best_iou(boxes_px, priors_px)
    fixed_iou = compute_mean_best_iou(boxes_px, FIXED_ANCHORS_PX)
    figure.suptitle(
        f"Mean best IoU: {prior_iou:.2f} with these priors, {fixed_iou:.2f} with fixed anchors"
    )
    return figure


def _compute_clamped_sizes_px(boxes_px: Floats) -> Floats:
    """Return (N, 2) widths and heights, at least 1 px so that their logarithms are finite."""
    return np.maximum(compute_box_sizes(boxes_px).astype(np.float64), 1)


def _compute_sizes_and_aspect_ratios(annotations: Sequence[Annotation]) -> tuple[Floats, Floats]:
    widths_px, heights_px = _compute_clamped_sizes_px(stack_boxes(annotations)).T
    return np.sqrt(widths_px * heights_px), widths_px / heights_px


def _group_by_class(annotations: Sequence[Annotation]) -> dict[str, list[Annotation]]:
    return {
        label: [annotation for annotation in annotations if annotation.label == label]
        for label in sorted({annotation.label for annotation in annotations})
    }


def _compute_crack_axes_deg(annotations: Sequence[Annotation]) -> Floats:
    return np.array(
        [
            compute_principal_axis_deg(annotation.outline_px)
            for annotation in annotations
            if is_crack_like(annotation.label) and annotation.outline_px is not None
        ]
    )


def _compute_centroids(points: Floats, max_count: int) -> Floats:
    """Return up to `max_count` centroids of (N, D) `points`, by k-means with a fixed seed."""
    distinct_points = np.unique(points.round(6), axis=0)
    if len(distinct_points) <= max_count:
        return distinct_points
    return np.asarray(kmeans(points, max_count, rng=np.random.default_rng(0))[0])


def _cluster_aspect_ratios(aspect_ratios: Floats) -> list[JsonValue]:
    points = np.log(aspect_ratios)[:, None]
    centroids = np.sort(_compute_centroids(points, _ASPECT_CLUSTER_COUNT), axis=0)
    counts = np.bincount(vq(points, centroids)[0], minlength=len(centroids))
    return [
        {"aspect": round(math.exp(centroid), 3), "count": int(count)}
        for centroid, count in zip(centroids[:, 0], counts, strict=True)
    ]


def _summarize_values(values: Floats) -> dict[str, JsonValue]:
    statistics = {
        "mean": values.mean(),
        "spread": values.std(),
        "min": values.min(),
        "max": values.max(),
    }
    return {name: round(float(value), 3) for name, value in statistics.items()}


def _summarize_axes(axes_deg: Floats) -> dict[str, JsonValue]:
    """Return the circular mean and resultant length of axial data, whose period is 180 degrees."""
    resultant = np.exp(2j * np.radians(axes_deg)).mean()
    return {
        "mean_deg": round(math.degrees(np.angle(resultant)) / 2, 1) % 180,
        "alignment": round(float(abs(resultant)), 3),  # 1 if all are parallel, 0 if isotropic
    }


def _make_log_bins(values: Floats) -> Floats:
    minimum, maximum = (values.min(), values.max()) if len(values) else (1, 1)
    return np.geomspace(minimum / 1.2, maximum * 1.2, 25)
