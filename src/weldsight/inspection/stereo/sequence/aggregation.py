"""Aggregation of a whole sequence into findings, surface maps and coverage gaps."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Image
from weldsight.inspection.continuity import FrameLog
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.image_quality import QualityIssue
from weldsight.inspection.stereo.pair_result import StereoPairResult
from weldsight.inspection.stereo.sequence.segment import SequenceSegment
from weldsight.inspection.stereo.sequence.sequence_tracker import SequenceTracker
from weldsight.inspection.stereo.sequence.tracked_defect import TrackedDefect
from weldsight.inspection.stereo.sequence_result import SequenceResult, SurfaceMap
from weldsight.inspection.stereo.visualization import render_overview

# The two areas are empirical.
MIN_UNUSABLE_MM2 = 4.0  # Of the bead. A smaller area is the edge of a region beside it.
_MIN_OCCLUDED_MM2 = 1.0  # A smaller area is quantization error at the map's cells.
_MAX_OVERVIEW_COUNT = 8
_HASHED_ROW_STRIDE = 8  # Duplicate detection hashes only these rows of a frame.
_ISSUE_DESCRIPTIONS = {
    QualityIssue.BLUR: "blur (focus, motion or a dirty lens)",
    QualityIssue.SHADOW: "shadow",
    QualityIssue.LOW_CONTRAST: "low contrast (smoke, stray light or too little light)",
    QualityIssue.CLIPPING: "clipping (overexposure)",
}


class _SegmentRecord(NamedTuple):
    defects: list[TrackedDefect]  # Those that were first observed in the segment.
    warnings: list[tuple[str, str]]  # Each with the name of its pair.


def aggregate_pairs(pairs: Iterable[StereoPairResult], tracker: SequenceTracker) -> SequenceResult:
    """Feed `pairs` to a new `tracker` in order, and return the result for the whole weld."""
    log = FrameLog()
    records: dict[SequenceSegment, _SegmentRecord] = {}  # In starting order.
    known_defects: set[TrackedDefect] = set()
    overviews: list[tuple[str, Image]] = []
    overview_stride = 1
    for index, pair in enumerate(pairs):
        # Blank frames are identical, but they are reported as blank and not as duplicates.
        grays = pair.stereo.gray.values() if pair.mm_per_px else ()
        log.add(pair.name, [gray[::_HASHED_ROW_STRIDE] for gray in grays], pair.base_from_camera)
        observed = tracker.add_pair(pair).observed
        assert tracker.segment
        record = records.setdefault(tracker.segment, _SegmentRecord([], []))
        record.defects.extend(defect for defect in observed if defect not in known_defects)
        known_defects.update(observed)
        record.warnings.extend((warning, pair.name) for warning in pair.warnings)
        if index % overview_stride == 0:
            overviews.append((pair.name, render_overview(pair)))
        if len(overviews) > _MAX_OVERVIEW_COUNT:  # Keep them evenly spaced over the weld.
            overviews, overview_stride = overviews[::2], 2 * overview_stride

    findings: list[Finding] = []
    maps: list[SurfaceMap] = []
    main_segments = _remove_nested_segments(records)
    for segment, record in records.items():
        new_findings = [finding for defect in record.defects if (finding := defect.build_finding())]
        if segment in main_segments:
            maps += segment.build_maps(new_findings, len(findings))
        findings += new_findings
    gaps = [
        *_describe_occlusion(maps),
        *_describe_discontinuities(main_segments),
        *_describe_warnings(item for key in main_segments for item in records[key].warnings),
        *_describe_unusable(maps),
        *log.describe_gaps("stereo pairs"),
    ]
    return SequenceResult(findings, len(log.names), maps, dict(overviews), gaps)


def _remove_nested_segments(segments: Iterable[SequenceSegment]) -> list[SequenceSegment]:
    """Drop each segment that lies between two overlapping pairs, as it leaves no coverage gap."""
    remaining: list[SequenceSegment] = []
    for segment in segments:
        if not remaining or segment.last_index > remaining[-1].last_index:
            remaining.append(segment)
    return remaining


def _describe_occlusion(maps: Sequence[SurfaceMap]) -> list[str]:
    area_mm2 = sum(np.count_nonzero(surface.occluded) * surface.cell_mm**2 for surface in maps)
    if area_mm2 < _MIN_OCCLUDED_MM2:
        return []
    return [f"{area_mm2:.0f} mm² was occluded by the torch or glare in every pair."]


def _describe_discontinuities(segments: Sequence[SequenceSegment]) -> list[str]:
    names = [segment.name for segment in segments if segment.has_surface][1:]
    if not names:
        return []
    others = f", nor do {len(names) - 1} more" if len(names) > 1 else ""
    return [
        f"{names[0]} does not overlap the pairs before it{others}. The weld between them was not "
        "inspected, and a defect that is visible in both is listed twice."
    ]


def _describe_warnings(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """Return a sentence for each distinct warning, given (warning, pair name) items."""
    names_by_warning = defaultdict[str, list[str]](list)
    for warning, name in warnings:
        names_by_warning[warning].append(name)
    sentences = []
    for warning, names in names_by_warning.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        sentences.append(f"In {names[0]}{others}: {warning}.")
    return sentences


def _describe_unusable(maps: Sequence[SurfaceMap]) -> list[str]:
    """Return a sentence on the bead area without a usable image, with the main causes first."""
    areas_mm2 = {
        cause: sum(np.sum(surface.bead_issues == issue) * surface.cell_mm**2 for surface in maps)
        for issue, cause in _ISSUE_DESCRIPTIONS.items()
    }
    if (total_mm2 := sum(areas_mm2.values())) < MIN_UNUSABLE_MM2:
        return []
    causes = sorted(areas_mm2, key=areas_mm2.__getitem__, reverse=True)
    main_causes = [cause for cause in causes if areas_mm2[cause] >= total_mm2 / len(causes)]
    return [
        f"{total_mm2:.0f} mm² of the weld was not inspected, as no pair shows it well enough in "
        f"both cameras: {', '.join(main_causes)}. The report's map shows where."
    ]
