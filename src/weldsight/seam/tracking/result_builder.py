"""Conversion of a track's state to the public `Seam` result."""

import math
from typing import Any, Literal

from weldsight.seam.job import Job, apply_offset
from weldsight.seam.joint_names import JointChoice
from weldsight.seam.joints.result import JointFit
from weldsight.seam.result import Cause, Seam
from weldsight.seam.tracking.coordinate_spaces import TrackingSpace
from weldsight.seam.tracking.track import SeamTrack
from weldsight.sensor.profile_plane import MetricProfilePlane, ProfilePlane
from weldsight.stripe.result import Stripe


def build_seam(
    stripe: Stripe,
    track: SeamTrack,
    plane: ProfilePlane,
    space: TrackingSpace,
    joint: JointChoice,
    job: Job | None,
    *,
    event: Literal["start"] | None = None,
    cause: Cause | None = None,
) -> Seam:
    """Return the result for `track`, with the job's offset. With a `cause`, it is coasting."""
    fit, position, sigma_px = track.fit, track.filter.position, track.filter.sigma_px
    joint_px = space.map_to_image(position)
    point_px = apply_offset(job, joint_px, fit.normal, plane)
    fields = {} if cause else _collect_dimensions(fit, plane.is_metric)
    if isinstance(plane, MetricProfilePlane):
        point_mm = plane.triangulate(point_px)
        sigma_mm = math.hypot(
            plane.propagate_sigma(point_px, fit.split_sigma(sigma_px)),
            plane.propagate_sigma(point_px, 1j * stripe.systematic_sigma_px),
            plane.compute_calibration_sigma_mm(point_mm),
        )
        normal = plane.rotate_to_camera(fit.normal)
        fields.update(point_mm=point_mm, sigma_mm=sigma_mm, normal=normal)
        if space.is_base_frame:
            base_sigma_mm = math.hypot(sigma_mm, plane.rig.compute_hand_eye_sigma_mm(point_mm))
            if point_px != joint_px:
                position = (
                    position + space.map_from_image(point_px) - space.map_from_image(joint_px)
                )
            fields.update(base_point_mm=position, base_sigma_mm=base_sigma_mm)
    return Seam(
        "coasting" if cause else "tracking",
        stripe,
        event,
        joint=fit.joint_names[0] if joint == "auto" else joint,
        point_px=plane.map_to_frame(point_px),
        sigma_px=math.hypot(sigma_px, stripe.systematic_sigma_px),
        cause=cause,
        **fields,
    )


def _collect_dimensions(fit: JointFit, is_metric: bool) -> dict[str, Any]:
    """Return the fields of `Seam` that only a measured frame has."""
    if not is_metric:
        return {
            "filled": fit.is_filled,
            "gap_px": fit.gap,
            "mismatch_px": fit.mismatch,
            "width_px": fit.width,
            "depth_px": fit.depth,
            "area_px2": fit.area,
        }
    return {
        "filled": fit.is_filled,
        "gap_mm": fit.gap,
        "mismatch_mm": fit.mismatch,
        "width_mm": fit.width,
        "depth_mm": fit.depth,
        "area_mm2": fit.area,
        "left_deg": fit.left_deg,
        "right_deg": fit.right_deg,
        "angle_deg": fit.angle_deg,
    }
