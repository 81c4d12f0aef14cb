"""The `weldsight detect` command."""

import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import (
    CommandResult,
    find_valid_sources,
    format_count,
    process_with_progress,
    report_result,
)

if TYPE_CHECKING:
    from weldsight.pipelines.detect import DetectionSummary
    from weldsight.runtime.model_card import DetectorCard


def detect_defects(
    inputs: options.Inputs,
    output: options.OutputDirectory,
    min_score: options.MinScore = None,
    sequence: Annotated[
        bool,
        typer.Option(
            "--sequence", help="The images are consecutive frames: recover what the torch occludes."
        ),
    ] = False,
    torch_mask: options.TorchMask = None,
    masks: Annotated[
        bool, typer.Option("--masks", help="Also write outlines, and what was not inspected.")
    ] = False,
    overlays: Annotated[bool, typer.Option(help="Draw the defects on each frame.")] = True,
    model: options.DetectorModel = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Detect cracks, pores and other defects in images of welds."""
    from weldsight.defects.detector import DefectDetector
    from weldsight.io.images import read_occlusion_mask
    from weldsight.io.output.staging import stage_run
    from weldsight.pipelines import detect
    from weldsight.pipelines.runner import get_frame_count

    table_names = [detect.DETECTION_TABLE_NAME, detect.FRAME_TABLE_NAME]
    if masks:
        table_names.append(detect.OUTLINE_TABLE_NAME)
    with (
        report_result(as_json) as result,
        stage_run(output, "detect", table_names, [*inputs, torch_mask]) as staging,
    ):
        sources = find_valid_sources(result, inputs)
        if not sources:
            return
        occlusion_mask = read_occlusion_mask(torch_mask) if torch_mask else None
        # A single image gets all cores. Several are faster in parallel, with one thread each.
        threads = 0 if get_frame_count(sources) == 1 else 1
        detector = DefectDetector(min_score, model, device, occlusion_mask, threads=threads)
        frames = process_with_progress(result, sources, partial(detect.start_conversion, detector))
        start_s = time.perf_counter()
        detections = detect.detect_frames(frames, detector, images_as_sequence=sequence)
        summary = detect.write_detections(
            detections, detector.card, staging.path, overlays=overlays, masks=masks
        )
        _summarize_detections(result, summary, detector.card, time.perf_counter() - start_s)
        result.files = staging.get_final_paths(summary.paths)


def _summarize_detections(
    result: CommandResult, summary: DetectionSummary, card: DetectorCard, elapsed_s: float
) -> None:
    from weldsight.defects.visualization import format_class_count

    frame_count = summary.status_counts.total()
    result.data = {
        "frames": frame_count,
        "statuses": summary.status_counts,
        "detections": summary.label_counts,
        "partly_hidden_frames": summary.occluded_frame_count,
        "learned_from_simulation": card.simulated_classes,
        "elapsed_s": elapsed_s,
    }
    class_counts = ", ".join(
        format_class_count(count, label, card)
        for label, count in summary.label_counts.most_common()
    )
    result.summary = (
        f"{format_count(frame_count, 'frame')} in {elapsed_s:.1f} s: "
        f"{class_counts or 'no defect found'}"
    )
    if summary.occluded_frame_count:
        result.summary += (
            f"; parts of {summary.occluded_frame_count} were occluded and not inspected"
        )
    if result.errors:
        result.summary += f"; {format_count(len(result.errors), 'input')} failed"
