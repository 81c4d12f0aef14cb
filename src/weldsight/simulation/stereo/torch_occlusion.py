"""A torch that is fixed to the stereo head and occludes part of the weld."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.annotations import AnnotatedImage
from weldsight.array_types import Floats, Image
from weldsight.geometry.camera import Camera
from weldsight.sensor.rig import Rig
from weldsight.simulation.defects.welding_torch.occlusion import (
    TorchPlacement,
    composite_occluder,
    remap_sprite,
    sample_placement,
    sample_placement_over_box,
)
from weldsight.simulation.stereo.rig import compute_pixel_rays, get_working_distance_mm


class Cover(NamedTuple):
    """A request for a torch that occludes part of a flaw in the left image."""

    flaw: int  # Index into `TexturedWeld.flaws`.
    share: float  # Fraction of the flaw's box to occlude.


@dataclass(frozen=True, eq=False)
class MountedTorch:
    """A torch sprite on a plane that is fronto-parallel to the left camera."""

    placement: TorchPlacement  # In the undistorted left image.
    depth_mm: float
    left_camera: Camera

    @classmethod
    def sample(
        cls, rng: Generator, rig: Rig, box_px: Floats | None = None, fraction: float = 1
    ) -> Self:
        """Return a random torch that occludes `fraction` of `box_px` in the left image.

        If `box_px` is None, the torch has a random position.
        """
        camera = rig.require_camera()
        shape = (camera.height_px, camera.width_px, 3)
        empty_image = AnnotatedImage.from_pixels(np.empty(shape, np.uint8))
        if box_px is None:
            placement = sample_placement(rng, empty_image)
        else:
            placement = sample_placement_over_box(rng, empty_image, box_px, fraction)
            center_px = box_px.reshape(2, 2).mean(0, keepdims=True)
            undistortion_px = (camera.undistort_points(center_px) - center_px)[0]
            placement = placement._replace(tip_px=placement.tip_px + undistortion_px)
        depth_mm = get_working_distance_mm(rig) * rng.uniform(0.72, 0.8)
        return cls(placement, depth_mm, camera)

    def paint(self, image: AnnotatedImage, camera: Camera, camera_from_left: Floats) -> None:
        """Composite the torch onto `image` as `camera` sees it."""
        homography = camera_from_left[:3, :3].copy()  # Induced by the plane z = depth_mm.
        homography[:, 2] += camera_from_left[:3, 3] / self.depth_mm
        left_from_rays = np.array(self.left_camera.matrix) @ np.linalg.inv(homography)
        left_points_px: Image = cv2.perspectiveTransform(compute_pixel_rays(camera), left_from_rays)
        composite_occluder(image, remap_sprite(self.placement, left_points_px))
