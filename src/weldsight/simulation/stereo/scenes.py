"""Ray-traced stereo pairs of a weld, with exact ground truth.

This module is also the documented import path of `Cover`, `Flaw`, `make_weld` and `stereo_rig`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage, Annotation
from weldsight.array_types import Floats, Image, Mask
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import rotvec_to_transform, transform_points
from weldsight.sensor.rig import Rig
from weldsight.simulation.defects.lighting import paint_glare
from weldsight.simulation.sampling import sample_bernoulli, sample_log_uniform
from weldsight.simulation.stereo.flaws import Flaw, FlawTruth, ProjectedFlaw, sample_flaws
from weldsight.simulation.stereo.rig import (
    compute_field_width_mm,
    compute_pixel_rays,
    get_cameras,
    get_working_distance_mm,
    sample_head_pose,
    stereo_rig,
)
from weldsight.simulation.stereo.shading import CameraResponse
from weldsight.simulation.stereo.torch_occlusion import Cover, MountedTorch
from weldsight.simulation.stereo.welds import MIN_LENGTH_MM, TexturedWeld, make_weld

__all__ = [
    "Cover",
    "Flaw",
    "StereoScene",
    "TexturedWeld",
    "make_weld",
    "make_weld_for_rig",
    "pass_along",
    "sample_head_pose",
    "simulate_pair",
    "stereo_rig",
    "view",
]

_DEFAULT_SPECULAR_WEIGHT = 0.6
_BACKGROUND_RADIANCE = 0.03  # Where a ray misses a pipe.
_EXPOSURE_RATIO_RANGE = (0.7, 1.4)
_SHARED_FIELD_FRACTION = 0.55  # Of the left field width: the part that both cameras see well.


@dataclass(frozen=True, eq=False)
class StereoScene:
    """A rendered stereo pair and its ground truth."""

    left: Image  # (H, W, 3) 8-bit RGB
    right: Image
    left_hidden: Mask  # (H, W) occluded by the torch, or saturated by glare
    right_hidden: Mask
    depth_mm: Floats  # (H, W) z of the metal in the left camera, ignoring the torch; NaN if missed
    flaws: list[ProjectedFlaw]  # In the order of `weld.flaws`, including those out of view.
    camera_from_weld: Floats  # (4, 4) for the left camera
    weld: TexturedWeld
    rig: Rig
    base_from_tool: Floats | None = None  # (4, 4), set by `pass_along`


def view(
    rng: Generator,
    weld: TexturedWeld,
    rig: Rig,
    camera_from_weld: Floats | None = None,
    *,
    glare: bool = False,
    torch: bool | Cover | MountedTorch = False,
    exposure_ratio: float | None = None,
    shine: float = _DEFAULT_SPECULAR_WEIGHT,
    optics: CameraResponse | None = None,
) -> StereoScene:
    """Render `weld` through both cameras of `rig`. An argument that is None is chosen at random.

    Args:
        rng: Source of randomness.
        weld: A weld from `make_weld`.
        rig: A stereo rig, such as one from `stereo_rig`.
        camera_from_weld: (4, 4) pose of the left camera.
        glare: Whether to add arc glare.
        torch: True for a torch at a random position, or a `Cover` for one over a given flaw.
        exposure_ratio: Exposure of the right camera over that of the left.
        shine: Weight of the view-dependent specular reflection, from 0 to 1.
        optics: Blur, noise and contrast of both cameras.
    """
    if camera_from_weld is None:
        camera_from_weld = sample_head_pose(rng, weld.surface, rig)
    optics = optics or CameraResponse.sample(rng)
    exposures = (1, exposure_ratio or sample_log_uniform(rng, *_EXPOSURE_RATIO_RANGE))
    left_camera = rig.require_camera()
    if isinstance(torch, Cover):
        box_px = _project_outline(weld.flaws[torch.flaw], left_camera, camera_from_weld).box_px
        torch = MountedTorch.sample(rng, rig, box_px, torch.share)
    elif torch is True:
        torch = MountedTorch.sample(rng, rig)
    arc_ray = left_camera.unproject_points(rng.uniform(-0.1, 1.1, (1, 2)) * left_camera.size_px)
    arc_mm = arc_ray * get_working_distance_mm(rig) * rng.uniform(0.85, 1)
    glare_seed = rng.integers(2**32)  # The same pattern in both cameras, with different offsets.

    images, depth_maps_mm = [], []
    for (camera, camera_from_left), exposure in zip(get_cameras(rig), exposures, strict=True):
        weld_from_camera = np.linalg.inv(camera_from_left @ camera_from_weld)
        hits = weld.surface.trace_rays(compute_pixel_rays(camera), weld_from_camera)
        radiance = weld.texture.compute_radiance(hits.texels_px, hits.view_directions, shine)
        radiance[np.isnan(hits.depth_mm)] = _BACKGROUND_RADIANCE
        image = AnnotatedImage.from_pixels(optics.expose_image(rng, radiance, exposure))
        if torch:
            torch.paint(image, camera, camera_from_left)
        if glare:
            arc_px = camera.project_points(transform_points(camera_from_left, arc_mm))[0]
            arc_px += rng.normal(0, 0.04 * camera.width_px, 2)
            paint_glare(np.random.default_rng(glare_seed), image, arc_px, rng.uniform(0.6, 1.2))
        image.pixels = optics.add_noise(rng, image.pixels)
        images.append(image)
        depth_maps_mm.append(hits.depth_mm)

    left, right = images
    return StereoScene(
        left=left.pixels,
        right=right.pixels,
        left_hidden=left.hidden,
        right_hidden=right.hidden,
        depth_mm=depth_maps_mm[0],
        flaws=[
            _project_flaw(flaw, left_camera, camera_from_weld, left.hidden) for flaw in weld.flaws
        ],
        camera_from_weld=camera_from_weld,
        weld=weld,
        rig=rig,
    )


def make_weld_for_rig(
    rng: Generator,
    rig: Rig,
    flaws: Sequence[Flaw],
    *,
    metal: str | None = None,
    pipe_radius_mm: float | None = None,
    fillet: bool = False,
    travel_mm: float = 0,
) -> TexturedWeld:
    """Call `make_weld` with the length that both cameras see, or `travel_mm` if that is longer."""
    field_mm = _SHARED_FIELD_FRACTION * compute_field_width_mm(rig)
    visible_length_mm = min(field_mm, pipe_radius_mm or math.inf)
    length_mm = max(visible_length_mm, travel_mm, MIN_LENGTH_MM)
    return make_weld(rng, length_mm, metal, pipe_radius_mm, fillet, flaws)


def simulate_pair(
    rng: Generator,
    rig: Rig | None = None,
    *,
    flaws: Sequence[Flaw] | None = None,
    metal: str | None = None,
    pipe_radius_mm: float | None = None,
    fillet: bool = False,
    glare: bool | None = None,
    torch: bool | Cover = False,
) -> StereoScene:
    """Generate a weld and render one stereo pair of it; see `make_weld` and `view`.

    `rig` defaults to `stereo_rig()`. `flaws`, `metal` and `glare` are chosen at random if None.
    """
    rig = rig or stereo_rig()
    if flaws is None:
        flaws = sample_flaws(rng, int(rng.integers(1, 4)))
    weld = make_weld_for_rig(
        rng, rig, flaws, metal=metal, pipe_radius_mm=pipe_radius_mm, fillet=fillet
    )
    if glare is None:
        glare = sample_bernoulli(rng, 0.5)
    return view(rng, weld, rig, glare=glare, torch=torch)


def pass_along(
    rng: Generator,
    weld: TexturedWeld,
    rig: Rig,
    frames: int,
    *,
    torch: bool | Cover = False,
    glare: bool = False,
    shine: float = _DEFAULT_SPECULAR_WEIGHT,
) -> Iterator[StereoScene]:
    """Yield `frames` scenes with `base_from_tool`, at even steps from one weld end to the other.

    A single frame views the weld's center. The torch is fixed to the head, and a `Cover` applies
    to the frame that is nearest to its flaw.
    """
    surface = weld.surface
    camera_from_local = sample_head_pose(rng, surface, rig)
    travel_mm = weld.length_mm if frames > 1 else 0.0
    positions_mm = np.linspace(-0.5, 0.5, frames) * travel_mm
    weld_from_locals = np.array(
        [surface.compute_weld_from_local(along_mm) for along_mm in positions_mm]
    )
    camera_poses = camera_from_local @ np.linalg.inv(weld_from_locals)
    base_from_weld = rotvec_to_transform(
        rng.normal(0, 0.4, 3), rng.uniform((400, -400, 0), (900, 400, 500))
    )
    camera_from_tool = np.linalg.inv(rig.require_tool_from_camera())

    mounted_torch: bool | MountedTorch = False
    if isinstance(torch, Cover):
        flaw = weld.flaws[torch.flaw]
        nearest = np.linalg.norm(weld_from_locals[:, :3, 3] - flaw.point_mm, axis=1).argmin()
        box_px = _project_outline(flaw, rig.require_camera(), camera_poses[nearest]).box_px
        mounted_torch = MountedTorch.sample(rng, rig, box_px, torch.share)
    elif torch:
        mounted_torch = MountedTorch.sample(rng, rig)
    optics = CameraResponse.sample(rng)
    exposure_ratio = sample_log_uniform(rng, *_EXPOSURE_RATIO_RANGE)

    for camera_from_weld in camera_poses:
        scene = view(
            rng,
            weld,
            rig,
            camera_from_weld,
            glare=glare,
            torch=mounted_torch,
            exposure_ratio=exposure_ratio,
            shine=shine,
            optics=optics,
        )
        base_from_tool = base_from_weld @ np.linalg.inv(camera_from_weld) @ camera_from_tool
        yield replace(scene, base_from_tool=base_from_tool)


def _project_outline(flaw: FlawTruth, camera: Camera, camera_from_weld: Floats) -> Annotation:
    outline_px = camera.project_points(transform_points(camera_from_weld, flaw.outline_mm)) + 0.5
    return Annotation.from_outline(flaw.label, outline_px)


def _project_flaw(
    flaw: FlawTruth, camera: Camera, camera_from_weld: Floats, occluded: Mask
) -> ProjectedFlaw:
    annotation = _project_outline(flaw, camera, camera_from_weld)
    assert annotation.outline_px is not None
    path_mm = transform_points(camera_from_weld, flaw.path_mm)
    path_px = camera.project_points(path_mm).round()
    is_in_image = ((path_px >= 0) & (path_px < camera.size_px)).all(1)
    columns, rows = path_px[is_in_image].astype(int).T
    visible_count = int(np.count_nonzero(~occluded[rows, columns]))
    return ProjectedFlaw(
        label=flaw.label,
        point_mm=transform_points(camera_from_weld, flaw.point_mm),
        path_mm=path_mm,
        outline_mm=transform_points(camera_from_weld, flaw.outline_mm),
        length_mm=flaw.length_mm,
        diameter_mm=flaw.diameter_mm,
        depth_mm=flaw.depth_mm,
        outline_px=annotation.outline_px,
        box_px=annotation.box_px,
        occluded_fraction=1 - visible_count / len(path_px),
    )
