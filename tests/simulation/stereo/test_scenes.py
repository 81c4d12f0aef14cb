"""Tests of the stereo ground truth, with computations that are independent of the renderer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import invoke_cli, read_csv_rows

from weldsight.geometry.transforms import transform_points
from weldsight.io.images import read_image
from weldsight.io.poses.reader import read_poses
from weldsight.sensor.rig import Rig
from weldsight.simulation.stereo.scenes import (
    Cover,
    Flaw,
    make_weld,
    pass_along,
    simulate_pair,
    stereo_rig,
    view,
)
from weldsight.simulation.stereo.surfaces import TEXEL_MM

RIG = stereo_rig((640, 360))
RIGHT_FROM_LEFT = np.array(RIG.right_from_left)
DEPTH_PER_DISPARITY_MM = 0.22
FLAWS = [
    Flaw("pore", diameter_mm=2.5, depth_mm=0.8, along_mm=-7, side=0.2),
    Flaw("pore", diameter_mm=1, depth_mm=1.5, along_mm=-2, side=-0.2),
    Flaw("crack", length_mm=9, along_mm=6, side=0, angle_deg=5),
    Flaw("lack_of_fusion", length_mm=10, along_mm=-4, side=1),
    Flaw("spatter", diameter_mm=1.2, along_mm=5, side=-1.6),
]
WIDE_PORE, DEEP_PORE, CRACK, LACK_OF_FUSION = range(4)  # Indices into FLAWS.
GEOMETRIES = {"plate": {}, "pipe": {"pipe_radius_mm": 30}, "fillet": {"fillet": True}}


@pytest.fixture(scope="module", params=GEOMETRIES)
def scene(request):
    rng = np.random.default_rng(3)
    weld = make_weld(rng, 24, "steel", flaws=FLAWS, bead_width_mm=9, **GEOMETRIES[request.param])
    return view(rng, weld, RIG, exposure_ratio=1, shine=0)


def sample_image(image, points_px):
    """Interpolate `image` bilinearly at (N, 2) points."""
    coordinates = points_px.astype(np.float32)[None]
    return cv2.remap(image.astype(np.float32), coordinates, None, cv2.INTER_LINEAR)[0]


def unproject_depth(scene, points_px):
    """Return the (N, 3) points of the depth map at (N, 2) left pixels."""
    return RIG.camera.unproject_points(points_px) * sample_image(scene.depth_mm, points_px)[:, None]


def project_to_right(points_mm):
    return RIG.right_camera.project_points(transform_points(RIGHT_FROM_LEFT, points_mm))


def compute_photometric_error(scene, depth_offset_mm=0.0):
    """Return the standard deviation of left minus right intensity, at the true depth + offset."""
    left_px = np.random.default_rng(0).uniform((150, 60), (490, 300), (8000, 2))
    depths_mm = sample_image(scene.depth_mm, left_px)[:, None] + depth_offset_mm
    right_px = project_to_right(RIG.camera.unproject_points(left_px) * depths_mm)
    left, right = scene.left[..., 1], scene.right[..., 1]
    return np.std(sample_image(left, left_px) - sample_image(right, right_px))


def estimate_depth_bias_mm(scene):
    """Return the depth offset that minimizes the photometric error."""
    offsets_mm = np.linspace(-0.15, 0.15, 7)
    costs = [compute_photometric_error(scene, offset_mm) ** 2 for offset_mm in offsets_mm]
    curvature, slope, _ = np.polyfit(offsets_mm, costs, 2)
    assert curvature > 0
    return -slope / 2 / curvature


def test_photometric_error_is_minimal_at_true_depth(scene):
    # Steep ripples bias a match toward the camera, so a smooth surface has a tighter bound.
    assert abs(estimate_depth_bias_mm(scene)) < 0.05
    surface = scene.weld.surface
    smooth_surface = replace(surface, height_mm=cv2.GaussianBlur(surface.height_mm, (0, 0), 15))
    smooth_weld = replace(scene.weld, surface=smooth_surface)
    smooth_scene = view(np.random.default_rng(0), smooth_weld, RIG, exposure_ratio=1, shine=0)
    assert abs(estimate_depth_bias_mm(smooth_scene)) < 0.005


def test_matched_crack_triangulates_to_true_point(scene):
    expected_mm = scene.flaws[CRACK].point_mm
    left_px = RIG.camera.project_points(expected_mm[None])
    template = cv2.getRectSubPix(scene.left, (31, 31), left_px[0])
    corner_px = cv2.minMaxLoc(cv2.matchTemplate(scene.right, template, cv2.TM_CCOEFF_NORMED))[3]
    left_ray = RIG.camera.unproject_points(left_px)
    right_ray = RIG.right_camera.unproject_points(np.array([corner_px]) + 15.0)
    homogeneous = cv2.triangulatePoints(
        np.eye(4)[:3], RIGHT_FROM_LEFT[:3], left_ray[:, :2].T, right_ray[:, :2].T
    )
    actual_mm = homogeneous[:3, 0] / homogeneous[3]
    assert actual_mm == pytest.approx(expected_mm, abs=DEPTH_PER_DISPARITY_MM)


def test_highlights_differ_between_cameras(scene):
    rng = np.random.default_rng(0)
    specular_scene = view(rng, scene.weld, RIG, scene.camera_from_weld, exposure_ratio=1)
    assert compute_photometric_error(specular_scene) > 1.3 * compute_photometric_error(scene)


def test_rays_stop_at_first_intersection(scene):
    surface = scene.weld.surface

    def compute_clearance_mm(points_mm):
        x, y, z = transform_points(np.linalg.inv(scene.camera_from_weld), points_mm).T
        if radius_mm := surface.pipe_radius_mm:
            x, z = radius_mm * np.arctan2(x, z + radius_mm), np.hypot(x, z + radius_mm) - radius_mm
        texels_px = np.column_stack([x, y]) / TEXEL_MM + surface.center_px
        return z - sample_image(surface.height_mm, texels_px)

    x0, y0, x1, y1 = scene.flaws[DEEP_PORE].box_px.astype(int)
    points_px = np.mgrid[x0 - 9 : x1 + 9, y0 - 9 : y1 + 9].reshape(2, -1).T.astype(float)
    hits_mm = unproject_depth(scene, points_px)
    assert np.quantile(abs(compute_clearance_mm(hits_mm)), 0.99) < 0.02
    clearances_before_hit_mm = [
        compute_clearance_mm(hits_mm * (1 - fraction)) for fraction in np.linspace(0, 0.015, 60)
    ]
    assert np.mean(np.min(clearances_before_hit_mm, axis=0) < -0.03) < 0.003


def test_pore_in_depth_map_has_true_dimensions(scene):
    pore = scene.flaws[WIDE_PORE]
    points_px = np.mgrid[-36:37, -36:37].reshape(2, -1).T + pore.box_px.reshape(2, 2).mean(0)
    rim_axes = np.linalg.svd(pore.path_mm - pore.path_mm.mean(0))[2]
    x, y, z = rim_axes @ (unproject_depth(scene, points_px) - pore.point_mm).T
    radii_mm = np.hypot(x, y)

    # Measure from a quadric that is fitted to a ring around the pore. The ring has ripples.
    design = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    is_in_ring = abs(radii_mm - 1.6) < 0.25
    quadric = np.linalg.lstsq(design[is_in_ring], z[is_in_ring])[0]
    depths_mm = (z - design @ quadric) * np.sign(rim_axes[2, 2])
    diameter_mm = 2 * radii_mm[(depths_mm > 0.15) & (radii_mm < 1.85)].max()

    assert depths_mm.max() == pytest.approx(0.8, abs=0.04)
    assert diameter_mm == pytest.approx(2.5, abs=0.25)
    assert np.linalg.norm(pore.path_mm - pore.point_mm, axis=1) == pytest.approx(1.25, abs=0.02)


def test_pore_edge_coincides_with_rim_in_both_images(scene):
    pore, scales = scene.flaws[WIDE_PORE], np.linspace(0.7, 1.3, 31)
    rings_mm = pore.point_mm + scales[:, None, None] * (pore.path_mm - pore.point_mm)
    for image, project_points in (
        (scene.left, RIG.camera.project_points),
        (scene.right, project_to_right),
    ):
        intensities = [
            sample_image(image[..., 1], project_points(ring_mm)).mean() for ring_mm in rings_mm
        ]
        assert 2.5 * scales[np.gradient(intensities).argmax()] == pytest.approx(2.5, abs=0.06)


@pytest.mark.parametrize("index", [CRACK, LACK_OF_FUSION])
def test_linear_flaw_lies_on_surface_and_has_specified_length(scene, index):
    flaw = scene.flaws[index]
    assert flaw.length_mm == pytest.approx(FLAWS[index].length_mm, abs=0.01)
    path_px = RIG.camera.project_points(flaw.path_mm)
    assert ((path_px > flaw.box_px[:2]) & (path_px < flaw.box_px[2:])).all()
    surface_mm = unproject_depth(scene, path_px)
    # The true path is smoothed, so it deviates by the height of the ripples.
    assert np.median(np.linalg.norm(surface_mm - flaw.path_mm, axis=1)) < 0.08
    vertices_mm = surface_mm[np.linspace(0, len(surface_mm) - 1, 12).astype(int)]
    actual_length_mm = np.linalg.norm(np.diff(vertices_mm, axis=0), axis=1).sum()
    assert actual_length_mm == pytest.approx(flaw.length_mm, rel=0.04)


def test_crack_is_visible_at_both_tips(scene):
    path_px = RIG.camera.project_points(scene.flaws[CRACK].path_mm)
    green = scene.left[..., 1]
    local_minima = cv2.erode(green, np.ones((3, 3)))
    for tip_px in (path_px[1:5], path_px[-5:-1]):
        background_px = np.vstack([tip_px + np.array([0, dy]) for dy in (-14, -10, 10, 14)])
        background_intensity = sample_image(green, background_px).mean()
        assert sample_image(local_minima, tip_px).mean() < 0.7 * background_intensity


def test_torch_occludes_requested_fraction_and_is_above_weld():
    rng = np.random.default_rng(1)
    scene = simulate_pair(rng, RIG, flaws=FLAWS[:1], glare=False, torch=Cover(flaw=0, share=0.5))
    (pore,) = scene.flaws
    x0, y0, x1, y1 = pore.box_px.round().astype(int)
    assert scene.left_hidden[y0:y1, x0:x1].mean() == pytest.approx(0.5, abs=0.06)
    assert 0 < pore.occluded_fraction < 1

    # Find the torch's depth by sweeping a plane until both occlusion masks agree.
    points_px = np.argwhere(scene.right_hidden | scene.left_hidden)[::9, ::-1].astype(float)
    rays = RIG.camera.unproject_points(points_px)
    left_values = sample_image(scene.left_hidden, RIG.camera.project_points(rays))

    def compute_agreement(depth_mm):
        right_px = project_to_right(rays * depth_mm)
        is_in_image = ((right_px > 0) & (right_px < (639, 359))).all(1)
        differences = abs(left_values - sample_image(scene.right_hidden, right_px))
        return np.mean(differences[is_in_image] < 0.5)

    torch_depth_mm = max(np.arange(105, 165, 0.5), key=compute_agreement)
    assert compute_agreement(torch_depth_mm) > 0.97
    assert torch_depth_mm < np.nanmin(scene.depth_mm) - 10


def test_head_orbits_pipe_with_torch_fixed_in_image():
    rng, rig = np.random.default_rng(2), stereo_rig((160, 96))
    weld = make_weld(rng, 60, pipe_radius_mm=25, flaws=[Flaw("pore", along_mm=0)])
    first, middle, last = scenes = list(pass_along(rng, weld, rig, 3, torch=Cover(flaw=0, share=1)))
    camera_poses = [scene.base_from_tool @ rig.require_tool_from_camera() for scene in scenes]
    pore_positions_mm = [
        transform_points(base_from_camera, scene.flaws[0].point_mm)
        for base_from_camera, scene in zip(camera_poses, scenes, strict=True)
    ]
    assert np.ptp(pore_positions_mm, axis=0).max() < 1e-6
    rotation_vector, _ = cv2.Rodrigues(camera_poses[0][:3, :3].T @ camera_poses[2][:3, :3])
    assert np.linalg.norm(rotation_vector) == pytest.approx(60 / 25)
    assert middle.left_hidden.any()
    assert (first.left_hidden == last.left_hidden).all()


def test_weld_is_lengthened_to_keep_flaws_apart():
    weld = make_weld(np.random.default_rng(0), 5, flaws=[Flaw("pore", diameter_mm=4)] * 3)
    assert np.diff(sorted(flaw.point_mm[0] for flaw in weld.flaws)).min() > 4


@pytest.mark.parametrize(
    ("call_with_rng", "expected_message"),
    [
        (lambda rng: Flaw("undercut"), "label"),
        (lambda rng: Flaw("pore", diameter_mm=np.nan), "diameter_mm"),
        (lambda rng: make_weld(rng, 200, pipe_radius_mm=25), "length_mm"),
        (
            lambda rng: make_weld(rng, 20, pipe_radius_mm=10, flaws=[Flaw("crack", length_mm=90)]),
            "do not fit",
        ),
        (lambda rng: stereo_rig((640, 360), baseline_mm=40, parallel=True), "baseline_mm"),
    ],
)
def test_invalid_parameters_are_rejected(call_with_rng, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        call_with_rng(np.random.default_rng(0))


def test_command_writes_readable_and_consistent_sequence(tmp_path):
    options = ("--frames", 2, "--size", "320x200", "--pipe", 60, "--glare")
    assert invoke_cli("simulate", "stereo", "-o", tmp_path, *options).returncode == 0
    rig, poses = Rig.load(tmp_path / "rig.json"), read_poses(tmp_path / "poses.csv", "kuka")
    assert rig.right_camera is not None
    rows = read_csv_rows(tmp_path / "truth.csv")
    assert {row["frame"] for row in rows} == set(poses.frame_names) == {"0000.png", "0001.png"}
    for row in rows:
        assert read_image(tmp_path / "right" / row["frame"]).shape == (200, 320, 3)
        base_from_tool = poses.base_from_tool[poses.frame_names.index(row["frame"])]
        camera_point_mm = np.array([float(row[f"{axis}_mm"]) for axis in "xyz"])
        expected_mm = [float(row[f"base_{axis}_mm"]) for axis in "xyz"]
        actual_mm = transform_points(base_from_tool @ rig.tool_from_camera, camera_point_mm)
        assert actual_mm == pytest.approx(expected_mm, abs=0.005)
