"""`measure_profile` on single cross-sections with known dimensions."""

import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.errors import WeldsightError
from weldsight.inspection.laser import joint_location
from weldsight.inspection.laser.measurement import measure_profile
from weldsight.simulation.joints import sample_joint
from weldsight.simulation.stereo.bead_profiles import ParametricWeld, ProfileFlaw, SpatterDrop
from weldsight.simulation.stereo.scans import simulate_scan

X_MM = np.arange(-30, 30, 0.06)
UNDERCUT = ProfileFlaw("undercut_left", -10, 10, 0.3, 1.2)


def sample_profile(weld, noise_mm=0.01):
    """Return the weld's first cross-section at `X_MM` as noisy (N, 2) points."""
    points_mm = weld.compute_section(0).points_mm
    z_mm = np.interp(X_MM, points_mm.real, points_mm.imag)
    return np.c_[X_MM, z_mm + np.random.default_rng(0).normal(0, noise_mm, len(X_MM))]


def test_analytic_profile_is_measured():
    """A 10 x 2 mm cap between plates 0.8 mm apart, with a 0.4 mm undercut in the higher one."""
    z_mm = np.interp(X_MM, (-5, 5, 5.9, 6.8), (0, 0.8, 0.4, 0.8))
    z_mm += 2 * np.maximum(1 - (X_MM / 5) ** 2, 0)
    sizes = measure_profile(np.c_[X_MM, z_mm]).sizes
    actual_mm = {dimension: size.mm for dimension, size in sizes.items()}
    expected_mm = {
        "height": 2,
        "undercut_left": 0,
        "undercut_right": 0.4,
        "underfill": 0,
        "misalignment": 0.8,
    }
    assert actual_mm.pop("width") == pytest.approx(10, abs=0.1)
    assert actual_mm == pytest.approx(expected_mm, abs=0.03)


@pytest.mark.parametrize(
    "weld",
    [
        ParametricWeld(flaws=(UNDERCUT,), misalignment_mm=-1, distortion_deg=5),
        ParametricWeld(flaws=(UNDERCUT,), misalignment_mm=0.5, pipe_radius_mm=45),
        ParametricWeld(flaws=(ProfileFlaw("underfill", -10, 10, 0.6),), misalignment_mm=0.5),
        ParametricWeld(
            flaws=(UNDERCUT._replace(depth_mm=0.8),), crown_mm=0.4, width_mm=14, misalignment_mm=-1
        ),
        ParametricWeld(spatter=(SpatterDrop(0.5, 0, 0.5), SpatterDrop(-12, 0, 0.8))),
        ParametricWeld("fillet", flaws=(UNDERCUT,), misalignment_mm=1.5),
        ParametricWeld("fillet", crown_mm=-0.7),
    ],
)
def test_dimensions_are_accurate_to_50_micrometers(weld):
    actual = measure_profile(sample_profile(weld))
    true_sizes_mm = weld.compute_section(0).sizes_mm
    dimensions = {name for name, size_mm in true_sizes_mm.items() if not math.isnan(size_mm)}
    assert (actual.state, actual.joint) == ("bead", weld.joint)
    assert set(actual.sizes) <= dimensions
    for name in dimensions - {"width"}:
        assert actual.sizes[name].mm == pytest.approx(true_sizes_mm[name], abs=0.05), name


@given(st.floats(-15, 15), st.floats(-200, 200), st.sampled_from(["butt", "fillet"]))
def test_dimensions_are_invariant_to_sensor_pose(roll_deg, shift_mm, joint):
    points_mm = sample_profile(ParametricWeld(joint, flaws=(UNDERCUT._replace(depth_mm=0.15),)))
    moved_mm = (points_mm @ (1, 1j)) * cmath.rect(1, math.radians(roll_deg)) + shift_mm * (1 + 1j)
    expected = measure_profile(points_mm).sizes
    actual = measure_profile(np.c_[moved_mm.real, moved_mm.imag]).sizes
    assert actual.keys() == expected.keys()
    for dimension, size in expected.items():
        assert actual[dimension].mm == pytest.approx(size.mm, abs=0.005)


def test_two_sigma_interval_is_calibrated():
    is_covered = []
    for seed in range(25):
        scan = simulate_scan(np.random.default_rng(seed), step_mm=7)
        truth_mm = scan.compute_truth_mm()
        for index, points_mm in enumerate(scan.sample_profiles()):
            for dimension, size in measure_profile(points_mm).sizes.items():
                if expected_mm := truth_mm[dimension][index]:
                    is_covered.append(abs(size.mm - expected_mm) <= 2 * size.sigma_mm)
    assert len(is_covered) > 600
    assert 0.9 < np.mean(is_covered) < 0.995


def test_occluded_dimensions_are_omitted():
    points_mm = sample_profile(ParametricWeld(variation=0))
    gap_at_toe = points_mm[np.abs(X_MM + 5.4) > 0.3]
    spatter_at_toe = sample_profile(
        ParametricWeld(variation=0, spatter=(SpatterDrop(-5.5, 0, 0.7),))
    )
    for occluded_mm in (gap_at_toe, spatter_at_toe):
        sizes = measure_profile(occluded_mm).sizes
        assert "undercut_left" not in sizes
        assert sizes["undercut_right"].mm < 0.02
    gap_at_crown = points_mm[np.abs(X_MM) > 1]
    assert not {"height", "underfill"} & set(measure_profile(gap_at_crown).sizes)


def test_undercut_in_shadow_has_only_lower_bound():
    weld = ParametricWeld("fillet", flaws=(ProfileFlaw("undercut_right", -10, 10, 1.0, 0.8),))
    points_mm = next(simulate_scan(np.random.default_rng(0), weld).sample_profiles())
    measurement = measure_profile(points_mm)
    assert "undercut_right" not in measurement.sizes
    assert 0.3 < measurement.lower_bounds_mm["undercut_right"] < 1.0


@pytest.mark.parametrize("joint", ["butt", "fillet"])
@pytest.mark.parametrize("max_x_mm", [-1, 3, 7])
def test_bead_partly_out_of_view_is_unseen(joint, max_x_mm):
    points_mm = sample_profile(ParametricWeld(joint))
    assert measure_profile(points_mm[max_x_mm > X_MM]).state == "unseen"


def test_table_beside_plates_is_ignored():
    points_mm = sample_profile(ParametricWeld(variation=0, ripple_mm=0))
    points_mm[np.abs(X_MM) > 20, 1] -= 8
    assert measure_profile(points_mm).sizes["height"].mm == pytest.approx(1.5, abs=0.03)


def test_unwelded_joint_is_never_measured_as_sound_bead():
    rng, states = np.random.default_rng(1), set()
    for _ in range(200):
        z_mm = replace(sample_joint(rng), weld="none").compute_height_mm(X_MM)
        measurement = measure_profile(np.c_[X_MM, z_mm + rng.normal(0, 0.015, len(X_MM))])
        states.add(measurement.state)
        assert measurement.state != "bead" or measurement.sizes["underfill"].mm > 0.15
    assert states >= {"bare", "open"}


def test_spatter_drop_on_plate_is_bare():
    z_mm = np.sqrt(np.maximum(0.8**2 - X_MM**2, 0))
    assert measure_profile(np.c_[X_MM, z_mm]).state == "bare"


@given(st.integers(0, 10**6))
def test_corrupted_profile_gives_finite_dimensions_or_none(seed):
    rng = np.random.default_rng(seed)
    weld = ParametricWeld(rng.choice(["butt", "fillet"]), width_mm=rng.uniform(1, 12))
    points_mm = sample_profile(weld)
    for _ in range(rng.integers(5)):
        corrupted_mm = points_mm[rng.integers(380, 620) :][: rng.integers(1, 90)]
        scale_mm = rng.choice([np.nan, 1e9, 0.3, -1])
        corrupted_mm += scale_mm * rng.normal(size=(rng.choice([1, len(corrupted_mm)]), 2))
    for size in measure_profile(points_mm[:: rng.choice([1, -1, 3, 7])]).sizes.values():
        assert 0 <= size.mm < 100
        assert 0 < size.sigma_mm < math.inf


@pytest.mark.parametrize(
    "weld",
    [
        ParametricWeld(),
        ParametricWeld(width_mm=4, crown_mm=0.4),
        ParametricWeld(width_mm=16, crown_mm=0.5, misalignment_mm=1),
        ParametricWeld(flaws=(ProfileFlaw("underfill", -10, 10, 0.6),)),
        ParametricWeld(pipe_radius_mm=45),
        ParametricWeld("fillet", width_mm=4, crown_mm=-0.2),
    ],
)
@pytest.mark.parametrize("has_proposal", [False, True])
def test_weld_missed_by_network_is_neither_complete_nor_unwelded(monkeypatch, weld, has_proposal):
    propose_joints = joint_location.propose_joints

    def propose_unfilled_joints(profile, joint):
        proposals = propose_joints(profile, joint) if has_proposal else []
        return [proposal._replace(is_filled=False) for proposal in proposals]

    monkeypatch.setattr(joint_location, "propose_joints", propose_unfilled_joints)
    measurement = measure_profile(sample_profile(weld))
    assert measurement.state in ("unseen", "bead")
    assert "width" not in measurement.sizes


def test_underfill_missed_by_network_is_measured(monkeypatch):
    monkeypatch.setattr(joint_location, "propose_joints", lambda profile, joint: [])
    weld = ParametricWeld(flaws=(ProfileFlaw("underfill", -10, 10, 0.6),))
    sizes = measure_profile(sample_profile(weld)).sizes
    assert sizes["underfill"].mm == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(
    "joint_mm",
    [1.0 * (X_MM > 14), -np.maximum(3 - np.abs(X_MM - 16), 0)],
    ids=["step", "groove"],
)
def test_bead_beside_unwelded_joint_is_not_measured(joint_mm):
    points_mm = sample_profile(ParametricWeld())
    points_mm[:, 1] += joint_mm
    assert measure_profile(points_mm).state == "unseen"


@pytest.mark.parametrize("shift_mm", [-1.5, 1.5])
def test_undercut_is_measured_despite_misplaced_knots(monkeypatch, shift_mm):
    propose_joints = joint_location.propose_joints

    def propose_shifted_joints(profile, joint):
        proposal = propose_joints(profile, joint)[0]
        knots = tuple(knot._replace(px=knot.px + shift_mm / 0.06) for knot in proposal.inner)
        return [proposal._replace(inner=knots, rims=knots)]

    monkeypatch.setattr(joint_location, "propose_joints", propose_shifted_joints)
    sizes = measure_profile(sample_profile(ParametricWeld(flaws=(UNDERCUT,)))).sizes
    assert sizes["undercut_left"].mm == pytest.approx(0.3, abs=0.03)


def test_two_beads_are_unseen():
    z_mm = 1.5 * np.maximum(1 - ((np.abs(X_MM) - 12) / 4) ** 2, 0)
    noise_mm = np.random.default_rng(0).normal(0, 0.01, len(X_MM))
    assert measure_profile(np.c_[X_MM, z_mm + noise_mm]).state == "unseen"


@pytest.mark.parametrize("point_count", [150, 20_000])
def test_sparse_or_dense_profile_is_measured(point_count):
    x_mm = np.linspace(-20, 20, point_count)
    z_mm = 2 * np.maximum(1 - (x_mm / 5) ** 2, 0)
    z_mm += np.random.default_rng(0).normal(0, 0.01, point_count)
    assert measure_profile(np.c_[x_mm, z_mm]).sizes["height"].mm == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    "points_mm",
    [
        np.c_[0 * X_MM, X_MM],
        np.c_[np.abs(X_MM), X_MM],
        np.c_[X_MM, 0 * X_MM].repeat(3, axis=0),
        np.c_[np.r_[X_MM[:-1] / 50, 9e4], 0 * X_MM],
        np.c_[X_MM, 9e4 * (np.arange(len(X_MM)) % 50 == 0)],
        np.c_[5 * np.cos(X_MM / 10), 5 * np.sin(X_MM / 10)],
        np.c_[X_MM[:60], np.zeros(60)],
    ],
    ids=["vertical", "overhang", "duplicates", "far-point", "spikes", "circle", "short"],
)
def test_degenerate_geometry_is_unseen(points_mm):
    assert measure_profile(points_mm).state == "unseen"


def test_wrong_weld_type_or_degenerate_profile_is_unseen():
    assert measure_profile(sample_profile(ParametricWeld("butt")), "fillet").state == "unseen"
    assert measure_profile(np.empty((0, 2))).state == "unseen"
    assert measure_profile(np.zeros((500, 2))).state == "unseen"


def test_invalid_argument_raises_descriptive_error():
    with pytest.raises(WeldsightError, match=r"\(N, 2\)"):
        measure_profile(np.zeros((500, 3)))
    with pytest.raises(WeldsightError, match="joint must be one of auto, butt, fillet, got 'lap'"):
        measure_profile(sample_profile(ParametricWeld()), "lap")
