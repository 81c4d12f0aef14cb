"""Evaluation of a laser scan: intervals with an imperfection, and each dimension's worst value."""

import math
from dataclasses import dataclass, replace

import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.finding_evaluation import (
    GUARD_BAND_SIGMAS,
    EvaluatedFinding,
    evaluate_finding,
)
from weldsight.inspection.acceptance.scan_coverage import LABELS_BY_JOINT, get_weld_span_mm
from weldsight.inspection.acceptance.scan_series import (
    ScanSeries,
    Span,
    build_series,
    exceeds_max_spacing,
    interpolate_widths_mm,
)
from weldsight.inspection.acceptance.short_imperfections import apply_short_rule
from weldsight.inspection.findings import Finding, Measurement, Sizes
from weldsight.inspection.laser.result import BeadScan, Dimension
from weldsight.numerics.runs import find_runs

_CONTINUOUS_DIMENSIONS = ("height", "convexity")  # Present all along, so they have no intervals.
_MAX_DETECTION_LIMIT_MM = 0.2  # Above it, a scan cannot rule out an imperfection; empirical.


def compute_profile_limits_mm(criteria: Criteria, scan: BeadScan, label: str) -> Floats:
    """Return the (N,) limits of `label`: infinite without a rule, and maximal if unknown."""
    rule = criteria.find_rule(label)
    if rule is None:
        return np.full(len(scan.frame_names), math.inf)
    if rule.of == "b":
        references_mm = np.nan_to_num(interpolate_widths_mm(scan)[:, 0], nan=math.inf)
    else:
        reference_mm = criteria.get_dimension_mm(rule.of) or math.inf
        references_mm = np.full(len(scan.frame_names), reference_mm)
    return rule.compute_limit_mm(references_mm)


def evaluate_scan(criteria: Criteria, scan: BeadScan) -> list[EvaluatedFinding]:
    """Return a finding for each interval, and one for each dimension that has no interval."""
    labels = LABELS_BY_JOINT[scan.joint] if scan.joint else {}
    widths_mm = interpolate_widths_mm(scan)
    findings: list[EvaluatedFinding] = []
    for label in dict.fromkeys(labels.values()):
        limits_mm = compute_profile_limits_mm(criteria, scan, label)
        evaluators = [
            _SeriesEvaluator(
                criteria=criteria,
                scan=scan,
                label=label,
                dimension=dimension,
                series=series,
                limits_mm=limits_mm[series.rows],
                widths_mm=widths_mm,
            )
            for dimension in labels
            if labels[dimension] == label and (series := build_series(scan, dimension))
        ]
        intervals, maxima = [], []
        for evaluator in evaluators:
            if new_intervals := evaluator.evaluate_intervals():
                intervals += new_intervals
            else:
                maxima.append(evaluator.evaluate_maximum())
        rule = criteria.find_rule(label)
        if intervals and rule and rule.short:
            spans_mm = np.concatenate([item.find_detected_spans_mm() for item in evaluators])
            weld_span_mm = get_weld_span_mm(scan)
            intervals = apply_short_rule(intervals, spans_mm, weld_span_mm, criteria.limits.short)
        findings += intervals + maxima
    return findings


@dataclass(frozen=True, eq=False)
class _SeriesEvaluator:
    """Evaluates the series of one dimension against its limits."""

    criteria: Criteria
    scan: BeadScan
    label: str
    dimension: Dimension
    series: ScanSeries
    limits_mm: Floats  # (K,) for the profiles of `series`.
    widths_mm: Floats  # (N, 2) bead widths and sigmas, for the profiles of `scan`.

    def find_detected_spans_mm(self) -> Floats:
        """Return the (R, 2) spans above the detection limit."""
        series = self.series
        breaks = exceeds_max_spacing(np.diff(series.distances_mm))
        return series.compute_spans_mm(*find_runs(series.is_detected, breaks))

    def evaluate_intervals(self) -> list[EvaluatedFinding]:
        """Segment the series by hysteresis thresholding, and evaluate each interval.

        An interval must exceed the detection limit or come near the acceptance limit somewhere.
        It extends as far as the size exceeds half the detection limit.
        """
        if self.dimension in _CONTINUOUS_DIMENSIONS:
            return []
        series = self.series
        is_detected = series.is_detected
        is_weak = series.sizes_mm > series.detection_limits_mm / 2
        upper_mm = series.sizes_mm + GUARD_BAND_SIGMAS * series.sigmas_mm
        may_exceed = ((self.limits_mm > 0) & (upper_mm > self.limits_mm)) | series.is_lower_bound
        firsts, lasts = find_runs(is_weak | may_exceed, series.breaks)
        seed_counts = np.r_[0, np.cumsum(is_detected | may_exceed)]
        has_seed = seed_counts[lasts + 1] > seed_counts[firsts]
        firsts, lasts = firsts[has_seed], lasts[has_seed]
        spans_mm = series.compute_spans_mm(firsts, lasts).tolist()
        findings = []
        for start, stop, (start_mm, end_mm) in zip(firsts, lasts + 1, spans_mm, strict=True):
            length_mm = end_mm - start_mm
            # The length is uncertain by its undetected profiles, and by at least one step.
            uncertain_count = max(1, (~is_detected[start:stop]).sum())
            sigma_mm = length_mm / (stop - start) * uncertain_count / GUARD_BAND_SIGMAS
            length = Measurement(length_mm, sigma_mm)
            findings.append(self._evaluate_range(slice(start, stop), (start_mm, end_mm), length))
        return findings

    def evaluate_maximum(self) -> EvaluatedFinding:
        """Evaluate the worst profile of a series that has no intervals."""
        finding = self._evaluate_range(slice(0, len(self.limits_mm)), span_mm=None, length=None)
        if self.dimension in _CONTINUOUS_DIMENSIONS or finding.limit_mm != 0:
            return finding
        # The imperfection is not permitted and was not detected: the verdict depends on the noise.
        series = self.series
        upper_mm = series.sizes_mm + GUARD_BAND_SIGMAS * series.sigmas_mm
        bound_mm = np.minimum(series.detection_limits_mm, upper_mm).max()
        if bound_mm > _MAX_DETECTION_LIMIT_MM:
            reason = f"The scan is too noisy to rule it out: it could miss {bound_mm:.2f} mm."
            return replace(finding, verdict="review", reason=reason, doubtful=False)
        reason = f"None found above the detection limit. It is under {bound_mm:.2f} mm."
        return replace(finding, verdict="accept", reason=reason, doubtful=False)

    def _evaluate_range(
        self, profiles: slice, span_mm: Span | None, length: Measurement | None
    ) -> EvaluatedFinding:
        """Evaluate a range of the series at its worst profile."""
        series, scan, limits_mm = self.series, self.scan, self.limits_mm[profiles]
        margins_mm = GUARD_BAND_SIGMAS * series.sigmas_mm[profiles]
        excess_mm = series.sizes_mm[profiles] - (limits_mm if np.isfinite(limits_mm).any() else 0)
        # Take the most certain violation if there is one, or else the most likely.
        if (excess_mm > margins_mm).any():
            worst = profiles.start + int(np.argmax(excess_mm - margins_mm))
        else:
            worst = profiles.start + int(np.argmax(excess_mm + margins_mm))
        row = series.rows[worst]
        height = Measurement(float(series.sizes_mm[worst]), float(series.sigmas_mm[worst]))
        width = Measurement(*self.widths_mm[row].tolist())

        # A specular highlight or a spatter droplet can corrupt a single profile.
        thresholds_mm = np.maximum(limits_mm, series.detection_limits_mm[profiles])
        is_isolated = (series.raw_mm[profiles] > thresholds_mm).sum() == 1
        # With a limit of 0, the detection limit acts as the limit, with a guard band of one sigma.
        is_marginal = self.limits_mm[worst] == 0 and (
            height.mm < series.detection_limits_mm[worst] + height.sigma_mm
        )
        adjacent_breaks = series.breaks[max(profiles.start - 1, 0) : profiles.stop]
        is_truncated = span_mm is not None and adjacent_breaks.any()
        is_partial = bool(is_truncated or series.is_lower_bound[profiles].any())
        finding = Finding(
            label=self.label,
            source="laser",
            frame=scan.frame_names[row],
            sizes=Sizes(scan.points_mm[row], length=length, height=height, partial=is_partial),
            frame_count=len(limits_mm),
            doubtful=bool(is_isolated or is_marginal),
            base_point_mm=None if scan.base_points_mm is None else scan.base_points_mm[row],
            span_mm=span_mm,
        )
        return replace(
            evaluate_finding(finding, self.criteria, width if math.isfinite(sum(width)) else None),
            dimension=self.dimension,
            distance_mm=float(series.distances_mm[worst]),
        )
