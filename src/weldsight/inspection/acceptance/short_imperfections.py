"""The rule for imperfections that are permitted only if their total length is short."""

from dataclasses import replace

import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.acceptance.finding_evaluation import EvaluatedFinding
from weldsight.inspection.acceptance.limits import ShortImperfectionRule
from weldsight.inspection.acceptance.scan_series import Span

_MIN_PRINTED_RANGE_MM = 0.05  # Half the printed resolution. A narrower range is one number.


def apply_short_rule(
    findings: list[EvaluatedFinding],
    detected_spans_mm: Floats,
    weld_span_mm: Span,
    rule: ShortImperfectionRule,
) -> list[EvaluatedFinding]:
    """Evaluate each finding by the total length in the worst window that overlaps it.

    Args:
        findings: All intervals of one imperfection type. Their spans bound the length from above.
        detected_spans_mm: The (R, 2) parts above the detection limit. They bound it from below.
        weld_span_mm: The weld's start and end.
        rule: The window and the allowed length. Both are scaled down for a shorter weld.
    """
    weld_start_mm, weld_end_mm = weld_span_mm
    window_mm = min(rule.within_mm, weld_end_mm - weld_start_mm)
    allowed_mm = rule.length_mm * window_mm / rule.within_mm
    spans_mm = np.array([finding.span_mm for finding in findings], float)
    # The worst window starts or ends at the edge of a span.
    edges_mm = np.r_[spans_mm.ravel(), detected_spans_mm.ravel()]
    candidates_mm = np.r_[edges_mm, edges_mm - window_mm]
    starts_mm = np.unique(candidates_mm.clip(weld_start_mm, weld_end_mm - window_mm))
    upper_totals_mm, lower_totals_mm = (
        _accumulate_lengths_mm(spans, starts_mm + window_mm)
        - _accumulate_lengths_mm(spans, starts_mm)
        for spans in (spans_mm, detected_spans_mm)
    )
    results = []
    for finding, (start_mm, end_mm) in zip(findings, spans_mm, strict=True):
        first = np.searchsorted(starts_mm, start_mm - window_mm, "right")
        windows = slice(first, np.searchsorted(starts_mm, end_mm))
        lower_mm = lower_totals_mm[windows].max(initial=0)
        upper_mm = upper_totals_mm[windows].max(initial=0)
        total = f"{upper_mm:.1f}"
        if upper_mm - lower_mm >= _MIN_PRINTED_RANGE_MM:
            total = f"{lower_mm:.1f} to {total}"
        details = (
            f"{total} mm in {window_mm:.0f} mm of weld, where {allowed_mm:.1f} mm are allowed."
        )
        if lower_mm > allowed_mm:
            results.append(finding.downgrade_verdict("reject", f"Not short: {details}"))
        elif upper_mm > allowed_mm:
            results.append(finding.downgrade_verdict("review", f"It may not be short: {details}"))
        else:
            results.append(replace(finding, reason=f"{finding.reason} Short: {details}"))
    return results


def _accumulate_lengths_mm(spans_mm: Floats, positions_mm: Floats) -> Floats:
    """Return the total length of (R, 2) spans before each position. Overlaps count repeatedly."""
    distance_sums_mm = []
    for edges_mm in np.sort(spans_mm, axis=0).T:  # The starts, then the ends.
        counts = np.searchsorted(edges_mm, positions_mm)
        distance_sums_mm.append(counts * positions_mm - np.r_[0, np.cumsum(edges_mm)][counts])
    return np.asarray(distance_sums_mm[0] - distance_sums_mm[1])
