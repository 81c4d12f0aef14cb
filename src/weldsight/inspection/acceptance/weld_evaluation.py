"""`judge`: the verdict on a whole weld, from its findings and its coverage."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from weldsight.inspection.acceptance.bead_presence import (
    describe_missing_bead,
    describe_unwelded,
    find_contradicting_joint,
)
from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.finding_evaluation import (
    SIMULATION_ONLY_TEXT,
    EvaluatedFinding,
    Verdict,
    evaluate_finding,
    get_worst_verdict,
)
from weldsight.inspection.acceptance.scan_coverage import (
    LABELS_BY_JOINT,
    describe_scan_gaps,
    get_weld_span_mm,
)
from weldsight.inspection.acceptance.scan_evaluation import evaluate_scan
from weldsight.inspection.findings import Finding
from weldsight.inspection.laser.result import BeadScan
from weldsight.inspection.stereo.sequence_result import SequenceResult
from weldsight.io.toml_config import normalize_key

_REASON_PREFIXES: dict[Verdict, str] = {
    "reject": "Rejected",
    "review": "To review",
    "not assessed": "Not assessed",
}


@dataclass(frozen=True, eq=False)
class InspectionResult:
    """The verdict on a weld, with its evidence and its inputs.

    Attributes:
        verdict: The worst verdict of any finding, and at best "not assessed" if coverage has gaps.
        reasons: Sentences that explain the verdict, worst first.
        findings: The stereo findings in their original order, then the laser findings.
        out_of_scope: Sentences on what was not inspected at all.
        assumptions: Sentences on the defaults that were applied.
        criteria: The criteria, with `pipe` resolved.
        survey: The stereo result, if any.
        scan: The laser scan, if any.
    """

    verdict: Verdict
    reasons: list[str]
    findings: list[EvaluatedFinding]
    out_of_scope: list[str]
    assumptions: list[str]
    criteria: Criteria
    survey: SequenceResult | None
    scan: BeadScan | None


def judge(
    criteria: Criteria, survey: SequenceResult | None, scan: BeadScan | None
) -> InspectionResult:
    """Evaluate a weld from `Inspector.survey`, `BeadGauge.result` or both; pass None for either."""
    assumptions = _describe_assumptions(criteria, scan)
    criteria = criteria.resolve_pipe(scan is not None and scan.is_circumferential)
    gaps = _describe_coverage_gaps(criteria, survey, scan)
    applicable_criteria = criteria
    for subject, joint in (
        (
            "The stereo pairs show",
            find_contradicting_joint(survey.maps if survey else [], criteria),
        ),
        ("The laser scan shows", scan.joint if scan else None),
    ):
        if joint not in (None, criteria.joint):
            applicable_criteria = criteria.restrict_to_joint(joint)
            gaps.append(
                f"{subject} a {joint} weld, but the criteria are for a {criteria.joint} weld, so "
                "no limit that depends on the joint was applied. Correct the joint (--joint) and "
                "inspect again."
            )

    findings = _evaluate_findings(applicable_criteria, survey, scan)
    counted = [finding for finding in findings if finding.is_counted]
    coverage_verdict: Verdict = "not assessed" if gaps else "accept"
    verdict = get_worst_verdict([*(finding.verdict for finding in counted), coverage_verdict])
    missing_inputs = _describe_missing_inputs(criteria, survey, scan)
    if verdict == "accept":
        reasons = ["Everything that was inspected is within the limits.", *missing_inputs]
    else:
        reasons = _summarize_findings(counted) + gaps
    if uncounted := Counter(finding.name.lower() for finding in findings if not finding.is_counted):
        counts = ", ".join(f"{name} ({count})" for name, count in uncounted.items())
        reasons.append(f"Application-dependent, and not part of the verdict: {counts}.")
    return InspectionResult(
        verdict=verdict,
        reasons=reasons,
        findings=findings,
        out_of_scope=[*missing_inputs, _describe_unsupported_checks(criteria)],
        assumptions=assumptions,
        criteria=criteria,
        survey=survey,
        scan=scan,
    )


def _evaluate_findings(
    criteria: Criteria, survey: SequenceResult | None, scan: BeadScan | None
) -> list[EvaluatedFinding]:
    """Return the evaluated stereo findings, followed by the laser scan's."""
    laser_findings = evaluate_scan(criteria, scan) if scan else []
    laser_verdicts: dict[str, Verdict] = {}
    for finding in laser_findings:
        previous = laser_verdicts.get(finding.label, "accept")
        laser_verdicts[finding.label] = get_worst_verdict([finding.verdict, previous])
    stereo_findings = [
        _evaluate_stereo_finding(finding, criteria, laser_verdicts)
        for finding in (survey.findings if survey else [])
    ]
    return stereo_findings + laser_findings


def _evaluate_stereo_finding(
    finding: Finding, criteria: Criteria, laser_verdicts: dict[str, Verdict]
) -> EvaluatedFinding:
    """Evaluate a stereo finding. `laser_verdicts` has the scan's worst verdict for each label."""
    label = finding.label
    if normalize_key(label) == "excess_metal" and criteria.joint == "fillet":
        label = "convexity"
    result = replace(evaluate_finding(replace(finding, label=label), criteria), label=finding.label)
    rule, laser_verdict = criteria.find_rule(label), laser_verdicts.get(normalize_key(label))
    if laser_verdict and finding.sizes.height is None and rule and rule.permitted:
        if laser_verdict == "accept":
            reason = "An image gives no height. The laser scan finds it within the limit."
            result = replace(result, verdict="accept", reason=reason)
        else:
            reason = "An image gives no height. See the laser scan's finding."
            result = replace(result, verdict="not assessed", reason=reason)
    elif rule and rule.short:
        reason = "Only a laser scan shows whether it is short."
        result = result.downgrade_verdict("not assessed", reason)
    if finding.learned_from_simulation:
        result = replace(result, reason=f"{result.reason} This class was {SIMULATION_ONLY_TEXT}.")
    return result


def _summarize_findings(findings: list[EvaluatedFinding]) -> list[str]:
    """Return a sentence for each verdict other than "accept" and each imperfection, worst first."""
    reasons = []
    for verdict, prefix in _REASON_PREFIXES.items():
        findings_by_name = defaultdict[str, list[EvaluatedFinding]](list)
        for finding in findings:
            if finding.verdict == verdict:
                findings_by_name[finding.name].append(finding)
        for name, (first, *others) in findings_by_name.items():
            count = f", {len(others) + 1} findings. The first" if others else ""
            reasons.append(f"{prefix}: {name}{count} ({first.limit}). {first.reason}")
    return reasons


def _describe_coverage_gaps(
    criteria: Criteria, survey: SequenceResult | None, scan: BeadScan | None
) -> list[str]:
    gaps = list(survey.gaps) if survey else []
    if scan:
        gaps += describe_scan_gaps(scan, criteria.weld_length_mm)
    if survey is None:
        return gaps if scan else ["Nothing was inspected."]
    if not survey.frame_count:
        gaps.append("No stereo pair was inspected.")
    gaps += describe_unwelded(survey.maps, criteria.weld_length_mm)
    if survey.maps and not scan:
        gaps += describe_missing_bead(survey.maps, criteria.weld_length_mm)
    return gaps


def _describe_missing_inputs(
    criteria: Criteria, survey: SequenceResult | None, scan: BeadScan | None
) -> list[str]:
    sentences = []
    if not survey:
        sentences.append("No stereo pair: cracks, pores and lack of fusion were not inspected.")
    if not scan:
        labels = dict.fromkeys(LABELS_BY_JOINT[criteria.joint].values())
        names = ", ".join(labels).replace("_", " ")
        sentences.append(f"No laser scan: {names} and short breaks in the bead were not inspected.")
    return sentences


def _describe_unsupported_checks(criteria: Criteria) -> str:
    fillet_sizes = ", a fillet's throat and leg lengths" if criteria.joint == "fillet" else ""
    return (
        f"Never inspected: the interior and the root of the weld{fillet_sizes}, "
        "overlap, stray arc, crater pipe, the smoothness of transitions, "
        "and any weld outside these frames."
    )


def _describe_assumptions(criteria: Criteria, scan: BeadScan | None) -> list[str]:
    sentences = []
    if criteria.joint == "butt" and criteria.weld_thickness_mm is None:
        sentences.append("Full penetration is assumed: the weld thickness s equals the plate's.")
    if scan and scan.joint == "butt" and criteria.pipe is None:
        sentences.append(
            "The scan's poses run around a pipe, so misalignment has the limit for pipes."
            if scan.is_circumferential
            else "Misalignment has the limit for plates. For a weld around a pipe, give --pipe."
        )
    if scan and scan.joint:
        start_mm, end_mm = get_weld_span_mm(scan)
        sentences.append(
            f"The weld is assumed to run from {start_mm:.1f} to {end_mm:.1f} mm along the scan, "
            "from the first profile with a bead to the last."
        )
    return sentences
