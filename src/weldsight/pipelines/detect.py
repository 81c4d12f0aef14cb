"""The processing and outputs of `weldsight detect`."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee
from pathlib import Path

from weldsight.array_types import Image
from weldsight.concurrency import get_worker_count
from weldsight.defects.detector import DefectDetector
from weldsight.defects.result import Defects
from weldsight.defects.visualization import draw_overlay
from weldsight.io.csv_writer import FrameCsvWriter, escape_formula
from weldsight.io.frames import Frame
from weldsight.pipelines.runner import group_by_video
from weldsight.pipelines.writer import (
    BatchSummary,
    FrameResults,
    MaskOutput,
    Output,
    OverlayOutput,
    TableOutput,
    write_results,
)
from weldsight.runtime.model_card import DetectorCard

DETECTION_TABLE_NAME = "detections.csv"
FRAME_TABLE_NAME = "frames.csv"
OUTLINE_TABLE_NAME = "outlines.csv"
_BOX_COLUMNS = ("x0_px", "y0_px", "x1_px", "y1_px")
_DETECTION_COLUMNS = ("label", "score", *_BOX_COLUMNS, "occlusion", "learned_from")
_FRAME_COLUMNS = ("status", "detections", "occluded_share")
_OUTLINE_COLUMNS = ("detection", "piece", "x_px", "y_px")


@dataclass(frozen=True)
class DetectionSummary(BatchSummary):
    """A batch summary with the number of detections by class, and of partly occluded frames."""

    label_counts: Counter[str]
    occluded_frame_count: int


def start_conversion(detector: DefectDetector, image: Image) -> Callable[[], Image]:
    """Defer `detector.prepare_frame`. With `detector` bound, this is a `TwoPhaseStep`."""
    return partial(detector.prepare_frame, image)


def detect_frames(
    prepared_frames: FrameResults[Image], detector: DefectDetector, images_as_sequence: bool
) -> Iterator[tuple[Frame, Defects]]:
    """Detect defects on all cores, and yield each frame as the 8-bit RGB that was inspected.

    `prepared_frames` pairs each frame with its `detector.prepare_frame`. A video is processed as a
    sequence, and so is a run of still images if `images_as_sequence`.
    """

    def detect_image(pair: tuple[Frame, Image]) -> tuple[Frame, Defects]:
        frame, rgb = pair
        return replace(frame, pixels=rgb), detector(rgb)

    worker_count = get_worker_count()
    with ThreadPoolExecutor(worker_count) as executor:  # Shared by both passes over a sequence.
        map_function = partial(executor.map, buffersize=2 * worker_count)
        for video, group in group_by_video(prepared_frames):
            if video is None and not images_as_sequence:
                yield from map_function(detect_image, group)
                continue
            output_frames, input_frames = tee(frame for frame, _ in group)
            images = (frame.pixels for frame in input_frames)
            results = detector.detect_recording(images, map_function)
            for frame, (rgb, defects) in zip(output_frames, results, strict=True):
                yield replace(frame, pixels=rgb), defects


def write_detections(
    results: FrameResults[Defects],
    card: DetectorCard,
    output_directory: Path,
    *,
    overlays: bool,
    masks: bool,
) -> DetectionSummary:
    """Write the tables and optional `overlays`. `masks` adds outlines and occlusion masks."""
    label_counts: Counter[str] = Counter()
    occluded_frame_count = 0

    def write_frame_row(table: FrameCsvWriter, frame_name: str, defects: Defects) -> None:
        nonlocal occluded_frame_count
        occluded_frame_count += bool(defects.occluded.any())
        label_counts.update(defects.labels)
        occluded_fraction = f"{defects.occluded_share:.4f}"
        table.write_row(frame_name, defects.status, len(defects.labels), occluded_fraction)

    outputs: list[Output[Defects]] = [
        TableOutput(DETECTION_TABLE_NAME, _DETECTION_COLUMNS, partial(_write_boxes, card=card)),
        TableOutput(FRAME_TABLE_NAME, _FRAME_COLUMNS, write_frame_row),
    ]
    if masks:
        outputs.append(TableOutput(OUTLINE_TABLE_NAME, _OUTLINE_COLUMNS, _write_outlines))
        outputs.append(MaskOutput("hidden", lambda defects: defects.occluded))
    if overlays:
        outputs.append(OverlayOutput(partial(draw_overlay, card=card)))
    summary = write_results(results, outputs, output_directory)
    return DetectionSummary(
        summary.paths, summary.status_counts, label_counts, occluded_frame_count
    )


def _write_boxes(
    table: FrameCsvWriter, frame_name: str, defects: Defects, card: DetectorCard
) -> None:
    boxes_px = defects.boxes_px.tolist()
    rows = zip(defects.labels, defects.scores, boxes_px, defects.occlusion, strict=True)
    for label, score, box_px, occlusion in rows:
        learned_from = "simulation" if label in card.simulated_classes else "labels"
        edges = (f"{edge_px:.1f}" for edge_px in box_px)
        table.write_row(
            frame_name, escape_formula(label), f"{score:.4f}", *edges, occlusion, learned_from
        )


def _write_outlines(table: FrameCsvWriter, frame_name: str, defects: Defects) -> None:
    for detection_index in range(len(defects.labels)):
        for contour_index, points_px in enumerate(defects.outline_px(detection_index)):
            for x_px, y_px in points_px.astype(int).tolist():
                table.write_row(frame_name, detection_index, contour_index, x_px, y_px)
