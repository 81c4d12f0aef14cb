"""The parts of a weld that a laser scan cannot assess."""

import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.inspection.acceptance.scan_series import (
    MAX_PROFILE_SPACING_MM,
    Span,
    exceeds_max_spacing,
    find_measured_profiles,
)
from weldsight.inspection.laser.result import BeadScan, Dimension, WeldType
from weldsight.io.text import format_truncated_list
from weldsight.numerics.runs import find_runs

# For each joint, the dimensions that are evaluated, and their labels in the limits.
LABELS_BY_JOINT: dict[WeldType, dict[Dimension, str]] = {
    "butt": {
        "height": "excess_metal",
        "undercut_left": "undercut",
        "undercut_right": "undercut",
        "underfill": "underfill",
        "misalignment": "misalignment",
    },
    "fillet": {"convexity": "convexity", "undercut_left": "undercut", "undercut_right": "undercut"},
}
WELD_LENGTH_HINT = "If the weld is meant to end there, give its required length (--weld-length)."


def get_weld_span_mm(scan: BeadScan) -> Span:
    """Return the distances of the first and the last profile with a bead, or (0, 0)."""
    distances_mm = scan.distances_mm[np.isin(scan.states, "bead")]
    return (float(distances_mm[0]), float(distances_mm[-1])) if len(distances_mm) else (0, 0)


def find_unmeasured_spans_mm(scan: BeadScan, is_measured: Mask) -> Floats:
    """Return the (R, 2) spans, over the maximum spacing, without a measured or unwelded profile."""
    distances_mm = scan.distances_mm
    covered_mm = distances_mm[is_measured | _find_unwelded_profiles(scan)]
    edges_mm = np.r_[distances_mm[:1], covered_mm, distances_mm[-1:]]
    return np.column_stack([edges_mm[:-1], edges_mm[1:]])[exceeds_max_spacing(np.diff(edges_mm))]


def describe_scan_gaps(scan: BeadScan, weld_length_mm: float | None = None) -> list[str]:
    """Return a sentence for each reason why the scan does not cover the whole weld.

    With a required `weld_length_mm`, bare joint beyond the ends of a bead that long is no gap.
    """
    gaps = [*scan.frame_gaps, *_describe_unwelded(scan, weld_length_mm)]
    if scan.joint is None:
        return ["No frame of the laser scan showed a bead.", *gaps]
    start_mm, end_mm = get_weld_span_mm(scan)
    if end_mm - start_mm <= MAX_PROFILE_SPACING_MM:
        return [*gaps, "The laser scan shows one cross-section, not a length of weld."]

    skipped_mm = find_unmeasured_spans_mm(scan, np.ones(len(scan.frame_names), bool))
    if len(skipped_mm):
        gaps.append(
            f"Laser profiles are up to {np.diff(skipped_mm).max():.1f} mm apart "
            f"({_format_spans(skipped_mm)}), so a short imperfection could be missed. "
            f"Scan with at most {MAX_PROFILE_SPACING_MM:g} mm between profiles."
        )
    dimensions: list[Dimension] = ["width", *LABELS_BY_JOINT[scan.joint]]
    is_complete = np.all([find_measured_profiles(scan, name) for name in dimensions], axis=0)
    spans_mm = find_unmeasured_spans_mm(scan, np.asarray(is_complete))
    # Spans are compared as complex numbers, because `np.isin` cannot compare rows.
    spans_mm = spans_mm[~np.isin(spans_mm @ [1, 1j], skipped_mm @ [1, 1j])]
    if len(spans_mm):
        gaps.append(
            f"The laser did not measure the whole bead over {np.diff(spans_mm).sum():.0f} mm "
            f"of the weld ({_format_spans(spans_mm)})."
        )
    return gaps


def _find_unwelded_profiles(scan: BeadScan) -> Mask:
    """Return the profiles that show both plates without a bead."""
    return np.isin(scan.states, ["bare", "open"])


def _describe_unwelded(scan: BeadScan, weld_length_mm: float | None) -> list[str]:
    """Return sentences on the lengths without a bead, and on a bead that is too short."""
    distances_mm, gaps = scan.distances_mm, []
    # An end of the bead lies anywhere up to the neighboring profile, if that is near.
    steps_mm = np.r_[0, np.minimum(np.diff(distances_mm), MAX_PROFILE_SPACING_MM), 0]
    starts_mm, ends_mm = distances_mm - steps_mm[:-1], distances_mm + steps_mm[1:]
    is_unwelded = _find_unwelded_profiles(scan)
    bead_indices = np.flatnonzero(np.isin(scan.states, "bead"))
    if weld_length_mm is not None and len(bead_indices):
        first, last = bead_indices[[0, -1]]
        bead_mm = distances_mm[last] - distances_mm[first]
        if bead_mm + 2 * steps_mm.max() >= weld_length_mm:
            is_unwelded[:first] = is_unwelded[last:] = False
        else:
            gaps.append(
                f"The laser scan shows {bead_mm:.1f} mm of weld, but {weld_length_mm:g} mm "
                "are required."
            )
    if is_unwelded.any():
        firsts, lasts = find_runs(is_unwelded)
        spans_mm = np.column_stack([starts_mm[firsts], ends_mm[lasts]])
        gaps.append(
            f"{np.diff(spans_mm).sum():.1f} of the {np.ptp(distances_mm):.1f} mm scanned are "
            f"unwelded or ground flush ({_format_spans(spans_mm)})."
        )
        if weld_length_mm is None and len(bead_indices) and is_unwelded[[0, -1]].any():
            gaps[-1] += f" {WELD_LENGTH_HINT}"
    return gaps


def _format_spans(spans_mm: Floats) -> str:
    return format_truncated_list([f"{start:.1f} to {end:.1f} mm" for start, end in spans_mm])
