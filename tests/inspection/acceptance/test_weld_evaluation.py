"""Verdicts on findings and laser scans with exactly known sizes."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from inspection_factories import make_finding, make_piecewise, make_scan, make_survey

from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.weld_evaluation import judge

# Limits in mm: pore 1.2, undercut 0.5, underfill 0.6 if short, height 1 + 0.15 b.
BUTT = Criteria(6, "C")
FILLET = Criteria(6, "C", joint="fillet")
THIN = Criteria(2, "B")  # Permits no pore, undercut or underfill.


def get_laser_findings(inspection, label):
    return [
        finding
        for finding in inspection.findings
        if (finding.label, finding.source) == (label, "laser")
    ]


@pytest.mark.parametrize(
    ("criteria", "finding", "expected"),
    [
        (BUTT, make_finding("pore", 1.09), "accept"),
        (BUTT, make_finding("pore", 1.11), "review"),
        (BUTT, make_finding("pore", 1.29), "review"),
        (BUTT, make_finding("pore", 1.31), "reject"),
        (BUTT, make_finding("pore"), "not assessed"),
        (BUTT, make_finding("pore", np.nan), "not assessed"),
        (BUTT, make_finding("pore", 0.5, partial=True), "not assessed"),
        (BUTT, make_finding("pore", 1.5, partial=True), "reject"),
        (BUTT, make_finding("pore", 0.5, doubtful=True), "accept"),
        (BUTT, make_finding("pore", 1.5, doubtful=True), "review"),
        (BUTT, make_finding("crack"), "reject"),
        (BUTT, make_finding("crack", doubtful=True), "review"),
        (BUTT, make_finding("dent", 0.1), "not assessed"),
        (BUTT, make_finding("excess_metal"), "not assessed"),
        (THIN, make_finding("pore"), "reject"),
        (Criteria(6, "C", weld_thickness_mm=4), make_finding("pore", 1), "reject"),
        (FILLET, make_finding("pore", 0.1), "not assessed"),
        (FILLET, make_finding("pore", 2.05), "not assessed"),
        (FILLET, make_finding("pore", 2.2), "reject"),
        (Criteria(6, "C", joint="fillet", throat_mm=4), make_finding("pore", 0.6), "accept"),
    ],
)
def test_single_finding_determines_verdict(criteria, finding, expected):
    inspection = judge(criteria, make_survey(finding), None)
    assert (inspection.findings[0].verdict, inspection.verdict) == (expected, expected)


def test_result_states_limit_scope_and_assumptions():
    inspection = judge(BUTT, make_survey(make_finding("pore", 1)), None)
    assert inspection.findings[0].limit == "No. 2017: d ≤ 0.2 s, max 2 mm, with s = 6 mm"
    assert inspection.findings[0].limit_mm == pytest.approx(1.2)
    assert "undercut" in inspection.out_of_scope[0]
    assert "Full penetration" in inspection.assumptions[0]
    assert "cracks" in judge(BUTT, None, make_scan()).out_of_scope[0]
    fusion = make_finding("lack_of_fusion", learned_from_simulation=True)
    assert "simulation alone" in judge(BUTT, make_survey(fusion), None).reasons[0]


def test_worst_verdict_wins_and_spatter_is_not_counted():
    findings = [
        make_finding("spatter", doubtful=True),
        make_finding("dent"),
        make_finding("pore", 1.2),
        make_finding("crack"),
    ]
    verdicts = [judge(BUTT, make_survey(*findings[:count]), None).verdict for count in range(5)]
    assert verdicts == ["accept", "accept", "not assessed", "review", "reject"]
    assert judge(BUTT, make_survey(gaps=["Occluded."]), make_scan()).verdict == "not assessed"
    assert judge(BUTT, None, None).verdict == "not assessed"


@pytest.mark.parametrize("criteria", [BUTT, FILLET])
def test_laser_scan_decides_stereo_excess_metal(criteria):
    survey = make_survey(make_finding("excess_metal"))
    assert judge(criteria, survey, make_scan(criteria.joint)).verdict == "accept"
    tall = judge(criteria, survey, make_scan(criteria.joint, height=3, convexity=3))
    assert (tall.verdict, tall.findings[0].verdict) == ("reject", "not assessed")


@pytest.mark.parametrize("step_mm", [0.1, 0.5, 2])
def test_noise_is_not_reported_as_undercut(step_mm):
    scans = [make_scan(length_mm=500 * step_mm, step_mm=step_mm, seed=seed) for seed in range(30)]
    verdicts = Counter(judge(THIN, None, scan).verdict for scan in scans)
    assert verdicts["accept"] >= 28
    assert verdicts["reject"] == 0
    assert len(judge(THIN, None, scans[0]).findings) == 5  # One for finding dimension.


def test_forbidden_imperfection_needs_low_noise_scan():
    undercut = make_piecewise((50, 60), size_mm=0.12)
    assert judge(THIN, None, make_scan(undercut_left=undercut)).verdict == "reject"
    noisy = judge(THIN, None, make_scan(undercut_left=undercut, sigma_mm=0.1))
    assert {finding.verdict for finding in get_laser_findings(noisy, "undercut")} == {"review"}


@pytest.mark.parametrize("length_mm", [0.5, 1.5, 10, 150])
def test_undercut_near_limit_never_gets_opposite_verdict(length_mm):
    def get_verdicts(depth_mm):
        undercut = make_piecewise((20, 20 + length_mm), size_mm=depth_mm)
        return {
            judge(BUTT, None, make_scan(undercut_right=undercut, seed=seed)).verdict
            for seed in range(12)
        }

    assert "accept" not in get_verdicts(0.53)
    assert "reject" not in get_verdicts(0.49)
    assert get_verdicts(0.36) == {"accept"}
    # A single profile may be a specular highlight.
    assert get_verdicts(0.65) == {"review" if length_mm < 1 else "reject"}


def test_interval_has_span_length_and_height():
    scan = make_scan(undercut_left=make_piecewise((30, 42), (120, 125), size_mm=0.3))
    first, second, other_toe = get_laser_findings(judge(BUTT, None, scan), "undercut")
    assert [*first.span_mm, *second.span_mm] == pytest.approx([30, 42, 120, 125], abs=0.8)
    assert first.sizes.length.mm == pytest.approx(12, abs=1)
    assert first.sizes.height.mm == pytest.approx(0.3, abs=0.04)
    assert (other_toe.span_mm, other_toe.dimension) == (None, "undercut_right")


@pytest.mark.parametrize(
    ("weld_mm", "spans_mm", "expected"),
    [
        (300, [(20, 42)], "accept"),
        (300, [(20, 48)], "reject"),
        (300, [(20, 35), (100, 115)], "reject"),
        (300, [(20, 35), (115, 130), (210, 225)], "accept"),
        (300, [(272, 301)], "reject"),
        (60, [(20, 33)], "accept"),
        (60, [(20, 37)], "reject"),
    ],
)
def test_short_rule_limits_total_length_per_window(weld_mm, spans_mm, expected):
    scan = make_scan(length_mm=weld_mm, underfill=make_piecewise(*spans_mm, size_mm=0.3))
    assert judge(BUTT, None, scan).verdict == expected


def test_short_rule_sums_both_toes_and_reviews_faint_lengths():
    undercut, criteria = make_piecewise((20, 35), size_mm=0.15), Criteria(3, "C")
    assert judge(criteria, None, make_scan(undercut_left=undercut)).verdict == "accept"
    assert (
        judge(criteria, None, make_scan(undercut_left=undercut, undercut_right=undercut)).verdict
        == "reject"
    )
    faint = make_scan(undercut_left=make_piecewise((20, 60), size_mm=0.06))
    assert judge(criteria, None, faint).verdict == "review"


def test_height_limit_uses_local_bead_width():
    narrow = make_piecewise((80, 100), size_mm=6, default_mm=14)
    (worst,) = get_laser_findings(
        judge(BUTT, None, make_scan(width=narrow, height=2.2)), "excess_metal"
    )
    assert (worst.verdict, 80 <= worst.distance_mm < 100) == ("reject", True)
    assert worst.limit_mm == pytest.approx(1.9, abs=0.05)
    scan = make_scan(height=2.3)
    assert judge(BUTT, None, scan).verdict == "accept"
    scan.sigmas_mm["width"][:] = 1
    assert judge(BUTT, None, scan).verdict == "review"


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"width": make_piecewise((50, 56), size_mm=np.nan, default_mm=10)}, "49.5 to 56.0 mm"),
        ({"width": make_piecewise((0, 5), size_mm=np.nan, default_mm=10)}, "0.0 to 5.0 mm"),
        ({"misalignment": np.nan}, "over 200 mm"),
        ({"step_mm": 5}, "5.0 mm apart"),
        ({"length_mm": 0}, "one cross-section"),
        ({"joint": "fillet"}, "shows a fillet weld"),
    ],
)
def test_incomplete_scan_is_not_accepted(options, expected_text):
    inspection = judge(BUTT, None, make_scan(**options))
    assert inspection.verdict == "not assessed"
    assert expected_text in inspection.reasons[-1]


def test_height_limit_uses_neighboring_width_if_missing():
    scan = make_scan(height=make_piecewise((50, 51.5), size_mm=3, default_mm=1.2))
    scan.sizes_mm["width"][100:103] = np.nan
    assert judge(BUTT, None, scan).verdict == "reject"


def test_sparse_scan_or_wrong_joint_can_still_reject():
    assert judge(BUTT, None, make_scan(step_mm=5, undercut_left=0.9)).verdict == "reject"
    mismatched = judge(
        BUTT, make_survey(make_finding("pore", 1.5)), make_scan("fillet", undercut_left=0.9)
    )
    assert (mismatched.verdict, mismatched.findings[0].verdict) == ("reject", "not assessed")


@pytest.mark.parametrize(
    ("spans_mm", "weld_length_mm", "expected_text"),
    [
        ([(0, 20), (180, 201)], None, "(0.0 to 20.0 mm, 179.5 to 200.0 mm)"),
        ([(200, 201)], None, "0.5 of the 200.0 mm scanned are unwelded"),
        ([(90, 91)], None, "(89.5 to 91.0 mm)"),
        ([(0, 20), (90, 91)], 180, "(89.5 to 91.0 mm)"),
        ([(0, 20), (180, 201)], 165, "159.5 mm of weld, but 165 mm are required"),
        ([], 210, "200.0 mm of weld, but 210 mm are required"),
        ([(0, 20), (180, 201)], 160, None),
    ],
)
def test_unwelded_length_blocks_acceptance(spans_mm, weld_length_mm, expected_text):
    scan = make_scan(
        width=make_piecewise(*spans_mm, size_mm=np.nan, default_mm=10) if spans_mm else 10
    )
    scan = replace(scan, states=[state.replace("unseen", "bare") for state in scan.states])
    inspection = judge(Criteria(6, "C", weld_length_mm=weld_length_mm), None, scan)
    assert inspection.verdict == ("not assessed" if expected_text else "accept")
    assert (expected_text or "within the limits") in inspection.reasons[0]


@pytest.mark.parametrize(
    ("pipe", "is_circumferential", "expected_number", "expected_verdict"),
    [
        (None, False, "5071", "reject"),
        (None, True, "5072", "accept"),
        (True, False, "5072", "accept"),
        (False, True, "5071", "reject"),
    ],
)
def test_pipe_selects_misalignment_limit(
    pipe, is_circumferential, expected_number, expected_verdict
):
    scan = replace(make_scan(misalignment=2), is_circumferential=is_circumferential)
    inspection = judge(Criteria(6, "C", pipe=pipe), None, scan)
    assert inspection.verdict == expected_verdict
    assert get_laser_findings(inspection, "misalignment")[0].limit.startswith(
        f"No. {expected_number}:"
    )


def test_scan_of_butt_weld_contradicts_fillet_criteria():
    inspection = judge(FILLET, None, make_scan("butt"))
    assert inspection.verdict == "not assessed"
    assert "shows a butt weld" in inspection.reasons[-1]


def test_scope_lists_imperfections_that_are_never_checked():
    scope = judge(BUTT, make_survey(), make_scan()).out_of_scope[-1]
    assert all(name in scope for name in ("overlap", "stray arc", "crater pipe"))


@pytest.mark.parametrize(
    ("lower_bound_mm", "expected"), [(0, "not assessed"), (0.2, "not assessed"), (0.7, "reject")]
)
def test_undercut_lower_bound_can_only_reject(lower_bound_mm, expected):
    scan = make_scan(undercut_left=make_piecewise((50, 51), size_mm=np.nan))
    scan.lower_bounds_mm["undercut_left"] = make_piecewise(
        (50, 51), size_mm=lower_bound_mm, default_mm=np.nan
    )(scan.distances_mm)
    assert judge(BUTT, None, scan).verdict == expected
