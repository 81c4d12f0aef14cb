"""The exact calibrations of the simulated sensors."""

import numpy as np

from weldsight.geometry.transforms import build_transform
from weldsight.sensor.rig import Rig
from weldsight.simulation.sightings import TRACKING_SENSOR
from weldsight.simulation.stereo.rig import stereo_rig

LOOK_AHEAD_MM = 30.0  # From the torch tip to the laser plane.


def build_tracking_rig() -> Rig:
    """Return the laser sensor's rig. Its laser plane leads the torch tip along the tool's y."""
    rig = TRACKING_SENSOR.rig()
    tool_from_plane = build_transform(np.eye(3), np.array([0, LOOK_AHEAD_MM, 0]))
    plane_from_camera = rig.require_tool_from_camera()
    return rig.with_parts(tool_from_camera=(tool_from_plane @ plane_from_camera).tolist())


def build_inspection_rig() -> Rig:
    """Return the stereo camera's rig. It has no hand-eye transform, as it is not on the robot."""
    return stereo_rig((896, 512)).with_parts(tool_from_camera=None)
