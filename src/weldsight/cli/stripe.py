"""The `weldsight stripe` command."""

import time
from functools import partial
from typing import Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import (
    find_valid_sources,
    format_count,
    format_status_counts,
    process_with_progress,
    report_result,
)


def find_stripes(
    inputs: options.Inputs,
    output: options.OutputDirectory,
    orientation: options.Orientation = "auto",
    roi: options.Roi = None,
    masks: Annotated[
        bool, typer.Option("--masks", help="Also write a mask for each frame.")
    ] = False,
    uncertainty_maps: Annotated[
        bool,
        typer.Option(
            "--uncertainty-maps",
            help="Also write each frame's Stage I mask, vacuity map and Stage II mask.",
        ),
    ] = False,
    overlays: Annotated[bool, typer.Option(help="Draw the center line on each frame.")] = True,
    full_size: options.FullSize = False,
    model: options.Model = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Find the laser stripe's center line in each frame."""
    roi_px = options.parse_roi_option(roi)
    from weldsight.io.output.staging import stage_run
    from weldsight.pipelines.runner import choose_overlay_side_px
    from weldsight.pipelines.stripe import TABLE_NAMES, start_stripe_search, write_stripes
    from weldsight.stripe.finder import StripeFinder
    from weldsight.stripe.uncertainty_maps import UncertaintyMapper

    with (
        report_result(as_json) as result,
        stage_run(output, "stripe", TABLE_NAMES, inputs) as staging,
    ):
        sources = find_valid_sources(result, inputs)
        if not sources:
            return
        # Frames run in parallel, so each inference gets one thread.
        finder = StripeFinder(orientation, roi_px, model, device, threads=1)
        mapper = UncertaintyMapper(orientation, roi_px, model) if uncertainty_maps else None
        step = partial(start_stripe_search, finder, mapper)
        stripes = process_with_progress(result, sources, step)
        overlay_side_px = choose_overlay_side_px(sources, full_size) if overlays else None
        start_s = time.perf_counter()
        summary = write_stripes(
            stripes,
            staging.path,
            overlay_side_px=overlay_side_px,
            masks=masks,
            uncertainty_maps=uncertainty_maps,
        )
        elapsed_s = time.perf_counter() - start_s

        frame_count = summary.status_counts.total()
        counts = {status: summary.status_counts[status] for status in ("ok", "partial", "lost")}
        result.files = staging.get_final_paths(summary.paths)
        result.data = {
            "frames": frame_count,
            **counts,
            "causes": summary.cause_counts,
            "points": summary.point_count,
            "elapsed_s": elapsed_s,
        }
        result.summary = (
            f"{format_count(frame_count, 'frame')} in {elapsed_s:.1f} s: "
            f"{format_status_counts(counts)}"
        )
        if multiple_count := summary.cause_counts["multiple_stripes"]:
            result.summary += f" ({multiple_count} with multiple stripes: select one with --roi)"
        if result.errors:
            result.summary += f"; {format_count(len(result.errors), 'input')} failed"
