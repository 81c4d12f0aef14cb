"""The step and outputs of `weldsight stripe`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from weldsight.array_types import Image
from weldsight.io.csv_writer import FrameCsvWriter
from weldsight.pipelines.writer import (
    BatchSummary,
    FrameResults,
    MaskOutput,
    Output,
    OverlayOutput,
    TableOutput,
    write_results,
)
from weldsight.stripe.finder import StripeFinder
from weldsight.stripe.result import Stripe, StripeCause, StripeStatus
from weldsight.stripe.uncertainty_maps import UncertaintyMapper, UncertaintyMaps
from weldsight.stripe.visualization import draw_stripe

CENTERLINE_TABLE_NAME = "centerline.csv"
FRAME_TABLE_NAME = "frames.csv"
TABLE_NAMES = (CENTERLINE_TABLE_NAME, FRAME_TABLE_NAME)
_FRAME_COLUMNS = ("status", "coverage", "orientation", "cause", "systematic_sigma_px")
_MAP_RENDERERS = {
    "stage1-masks": UncertaintyMaps.render_stage_one_mask,
    "vacuity-maps": UncertaintyMaps.render_vacuity,
    "stage2-masks": UncertaintyMaps.render_stage_two_mask,
}


class StripeResult(NamedTuple):
    """One frame's stripe, and its maps if they were requested."""

    stripe: Stripe
    maps: UncertaintyMaps | None

    @property
    def status(self) -> StripeStatus:
        """The stripe's status."""
        return self.stripe.status


@dataclass(frozen=True)
class StripeSummary(BatchSummary):
    """A batch summary with the total number of points, and of lost frames by cause."""

    point_count: int
    cause_counts: dict[StripeCause, int]


def start_stripe_search(
    finder: StripeFinder, mapper: UncertaintyMapper | None, image: Image
) -> Callable[[], StripeResult]:
    """Start the search in `image`. With `finder` and `mapper` bound, this is a `TwoPhaseStep`."""
    finish_detection = finder.begin(image)

    def finish() -> StripeResult:
        detection = finish_detection()
        return StripeResult(detection.stripe, mapper(detection) if mapper else None)

    return finish


def write_stripes(
    results: FrameResults[StripeResult],
    output_directory: Path,
    *,
    overlay_side_px: float | None,
    masks: bool,
    uncertainty_maps: bool,
) -> StripeSummary:
    """Write the tables, the optional images, and overlays unless `overlay_side_px` is None."""
    point_count, cause_counts = 0, dict.fromkeys(get_args(StripeCause), 0)

    def write_points(table: FrameCsvWriter, frame_name: str, result: StripeResult) -> None:
        nonlocal point_count
        stripe = result.stripe
        point_count += len(stripe.points_px)
        if stripe.cause:
            cause_counts[stripe.cause] += 1
        rows = np.column_stack([stripe.points_px, stripe.uncertainty])
        table.write_numeric_rows(frame_name, rows)

    outputs: list[Output[StripeResult]] = [
        TableOutput(CENTERLINE_TABLE_NAME, ("x_px", "y_px", "uncertainty"), write_points),
        TableOutput(FRAME_TABLE_NAME, _FRAME_COLUMNS, _write_frame_row),
    ]
    if overlay_side_px:
        outputs.append(
            OverlayOutput(lambda image, result: draw_stripe(image, result.stripe, overlay_side_px))
        )
    if masks:
        outputs.append(MaskOutput("masks", lambda result: result.stripe.mask()))
    if uncertainty_maps:
        for name, render in _MAP_RENDERERS.items():
            outputs.append(MaskOutput(name, partial(_render_map, render)))
    summary = write_results(results, outputs, output_directory)
    return StripeSummary(summary.paths, summary.status_counts, point_count, cause_counts)


def _write_frame_row(table: FrameCsvWriter, frame_name: str, result: StripeResult) -> None:
    stripe = result.stripe
    sigma_px = None if stripe.status == "lost" else f"{stripe.systematic_sigma_px:.2f}"
    coverage = f"{stripe.coverage:.3f}"
    table.write_row(frame_name, stripe.status, coverage, stripe.orientation, stripe.cause, sigma_px)


def _render_map(render: Callable[[UncertaintyMaps], Image], result: StripeResult) -> Image:
    assert result.maps, "uncertainty_maps requires results from a step with a mapper"
    return render(result.maps)
