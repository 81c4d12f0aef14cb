"""The `weldsight prelabel` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from weldsight.cli import options
from weldsight.cli.output import (
    find_valid_sources,
    format_count,
    process_with_progress,
    report_result,
)

if TYPE_CHECKING:
    from weldsight.labeling.prelabel import PrelabelSummary


def prelabel_frames(
    inputs: options.Inputs,
    output: options.OutputDirectory,
    count: Annotated[
        int, typer.Option(min=1, max=500, help="The number of frames to select.")
    ] = 20,
    task: Annotated[
        Literal["stripe", "defects"] | None,
        typer.Option(help="What to label: by default the model's task, or the stripe."),
    ] = None,
    orientation: options.Orientation = "auto",
    roi: options.Roi = None,
    model: options.Model = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Select the frames with the most model uncertainty, and draft LabelMe files to correct."""
    roi_px = options.parse_roi_option(roi)
    from weldsight.labeling.prelabel import Prelabeler
    from weldsight.labeling.pseudo_labels import build_defect_labeler, build_stripe_labeler
    from weldsight.runtime.model_card import read_model_task

    with report_result(as_json) as result:
        sources = find_valid_sources(result, inputs)
        if not sources:
            return
        task = task or read_model_task(Path(model)) or "stripe"
        if task == "defects":
            prelabeler = Prelabeler(build_defect_labeler(model, device), roi_px)
        else:
            prelabeler = Prelabeler(build_stripe_labeler(orientation, model, device), roi_px)
        assessments = process_with_progress(result, sources, prelabeler.start_assessment)
        summary = prelabeler.write_labels(assessments, output, count)
        result.files = [output] if summary.written else []
        result.data = {"task": task, **asdict(summary)}
        result.summary = _format_summary(summary, task)


def _format_summary(summary: PrelabelSummary, task: str) -> str:
    text = f"Selected {summary.written} of {format_count(summary.frames, 'frame')}"
    if summary.already_labelled:
        text += f"; {summary.already_labelled} had labels, which are unchanged"
    if summary.empty:
        text += f". In {summary.empty} the model found nothing: draw what it missed"
    if not summary.written:
        return f"{text}."
    return (
        f"{text}.\n"
        f"Correct every one in LabelMe, then run `weldsight train {task}` on the directory."
    )
