"""The tracker's update as a pure function."""

import numpy as np
from support import render_joint

from weldsight.seam.tracking.coordinate_spaces import ImageSpace
from weldsight.seam.tracking.serialization import serialize_state
from weldsight.seam.tracking.track import CoastingLimits
from weldsight.seam.tracking.update import TrackerConfig, update_tracker
from weldsight.simulation.workpiece import DEFAULT_JOINTS


def test_update_is_repeatable_and_leaves_previous_state_unchanged(finder):
    config = TrackerConfig(
        joint="v-groove",
        metric_plane=None,
        coasting_limits=CoastingLimits(frame_count=30, travel_mm=25),
        max_sigma_mm=None,
        gates_dimensions=True,
    )
    frame = render_joint(DEFAULT_JOINTS["v-groove"]).frame
    state = update_tracker(config, None, finder.detect(frame), ImageSpace()).state
    serialized = serialize_state(state)

    detection = finder.detect(np.roll(frame, 2, axis=0))
    first, second = (update_tracker(config, state, detection, ImageSpace()) for _ in range(2))
    assert first.seam.status == "tracking"
    assert serialize_state(first.state) == serialize_state(second.state) != serialized
    assert serialize_state(state) == serialized
