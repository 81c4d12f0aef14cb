"""Checks that the stereo height maps show a complete bead of the specified joint type."""

from collections.abc import Sequence

import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.scan_coverage import WELD_LENGTH_HINT
from weldsight.inspection.laser.result import WeldType
from weldsight.inspection.stereo.bead_detection import MIN_BEAD_HEIGHT_MM, MIN_BEAD_LENGTH_MM
from weldsight.inspection.stereo.bead_tracing import MIN_FILLET_FOLD_DEG, BeadTrace
from weldsight.inspection.stereo.sequence_result import SurfaceMap
from weldsight.io.text import format_truncated_list
from weldsight.numerics.runs import find_runs

LENGTH_TOLERANCE_MM = 3  # The matcher rounds off each end of a bead; empirical.
MAX_OUTSIDE_CORNER_FOLD_DEG = -55  # An outside corner may be a butt or a fillet weld.
MIN_LAP_STEP_TO_THICKNESS_RATIO = 0.6  # Over the 0.5 t of misalignment that any level allows.


def has_bead(surface: SurfaceMap) -> bool:
    """Return whether the map has a bead that is high and long enough to prove a weld."""
    return surface.bead is not None and not surface.bead.is_faint


def find_contradicting_joint(maps: Sequence[SurfaceMap], criteria: Criteria) -> WeldType | None:
    """Return the joint type that any of `maps` shows if it contradicts `criteria`, or else None."""
    for bead in (surface.bead for surface in maps if surface.bead and has_bead(surface)):
        joint: WeldType = "fillet" if bead.fold_deg > MIN_FILLET_FOLD_DEG else "butt"
        # A lap joint's fillet weld lies between parallel plates.
        is_lap = bead.step_mm > MIN_LAP_STEP_TO_THICKNESS_RATIO * criteria.thickness_mm
        is_ambiguous = joint == "butt" and (is_lap or bead.fold_deg < MAX_OUTSIDE_CORNER_FOLD_DEG)
        if joint != criteria.joint and not is_ambiguous:
            return joint
    return None


def describe_missing_bead(maps: Sequence[SurfaceMap], weld_length_mm: float | None) -> list[str]:
    """Return a sentence for each reason why `maps` alone do not show that the joint is welded."""
    if not any(map(has_bead, maps)):
        return [
            f"The stereo pairs show no bead that is {MIN_BEAD_HEIGHT_MM} mm high for "
            f"{MIN_BEAD_LENGTH_MM} mm, so the joint may not be welded. A laser scan can verify it."
        ]
    gaps, beads = [], [surface.bead for surface in maps if surface.bead]
    if len(beads) < len(maps):
        gaps.append(
            f"{len(maps) - len(beads)} of {len(maps)} surface maps show no bead, so the joint "
            "may be unwelded there. A laser scan can verify it."
        )
    # Maps overlap, so their lengths do not add up.
    bead_mm = max(_compute_steps_mm(bead)[_get_welded_span(bead)].sum() for bead in beads)
    if weld_length_mm is not None and bead_mm + LENGTH_TOLERANCE_MM < weld_length_mm:
        gaps.append(
            f"The stereo pairs show {bead_mm:.0f} mm of weld on one map, but {weld_length_mm:g} mm "
            "are required. A laser scan can measure a longer weld."
        )
    return gaps


def describe_unwelded(maps: Sequence[SurfaceMap], weld_length_mm: float | None) -> list[str]:
    """Return a sentence on the lengths of bare joint, if there are any.

    With a required `weld_length_mm`, which is checked elsewhere, the ends do not count.
    """
    if not any(map(has_bead, maps)):
        return []
    lengths, hint = [], ""
    for bead in (surface.bead for surface in maps if surface.bead):
        steps_mm, span = _compute_steps_mm(bead), _get_welded_span(bead)
        for first, last in zip(*find_runs(bead.is_unwelded), strict=True):
            length_mm = steps_mm[first : last + 1].sum()
            if span.start < first < span.stop:
                lengths.append(f"{length_mm:.0f} mm within the bead")
            elif weld_length_mm is None:
                lengths.append(f"{length_mm:.0f} mm beyond its end")
                hint = f" {WELD_LENGTH_HINT}"
    if not lengths:
        return []
    return [
        f"The stereo pairs show unwelded or ground joint: {format_truncated_list(lengths)}.{hint}"
    ]


def _compute_steps_mm(bead: BeadTrace) -> Floats:
    """Return the length of centerline that each point represents."""
    return np.asarray(np.linalg.norm(np.gradient(bead.points_mm, axis=0), axis=1))


def _get_welded_span(bead: BeadTrace) -> slice:
    """Return the slice of points from the first welded one to the last."""
    indices = np.flatnonzero(bead.is_welded)
    return slice(indices[0], indices[-1] + 1) if len(indices) else slice(0, 0)
