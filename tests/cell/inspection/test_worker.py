"""The inspection loop, from rendered frames through the shipped detector to the shared state."""

from functools import cache
from itertools import islice

import cv2
import numpy as np
import pytest
from pydantic import ValidationError
from support import simulate_weld_image

from weldsight import Inspector, judge
from weldsight.cell.inspection.processor import build_frame_inspector
from weldsight.cell.inspection.settings import InspectionSettings
from weldsight.cell.inspection.worker import FAULT_HOLD_S, InspectionLoop
from weldsight.cell.ipc.messages import CaptureMetadata, RobotState
from weldsight.cell.ipc.shared_state import HealthReporter, SharedState
from weldsight.cell.simulator.rigs import build_inspection_rig
from weldsight.cell.simulator.stereo_camera import generate_sample_pairs

MONOCULAR = InspectionSettings(camera={"source": "usb", "device": "0"})
STEREO = InspectionSettings(camera={"source": "simulator"}, thickness_mm=8, level="C")
CRACK_INDEX = 6  # The sample weld's crack is centered in this pair, and its pore in pair 3.
get_frame_inspector = cache(build_frame_inspector)


@cache
def get_stereo_frames():
    return list(islice(generate_sample_pairs(), 9))


def get_left_frame(index):
    left = get_stereo_frames()[index][:, :896]
    return cv2.resize(left, (384, 220), interpolation=cv2.INTER_AREA)


class LoopHarness:
    """An `InspectionLoop` on a simulated clock."""

    def __init__(self, settings):
        self.shared_state = SharedState(inspection_buffer_bytes=16 << 20)
        self._reporter = HealthReporter()
        self._now_s = 0.0
        inspector = get_frame_inspector(settings)
        self._loop = InspectionLoop(self.shared_state, settings, inspector, self._reporter, 0.0)

    def put_frame(self, frame, missed_count=0):
        channel = self.shared_state.inspection_camera
        frame_ref = channel.frames.put(frame)
        channel.captures.put(CaptureMetadata(frame_ref, self._now_s, self._now_s, missed_count))

    def advance_clock(self, elapsed_s=0.5):
        """Step the loop after `elapsed_s`, and return its health."""
        self._now_s += elapsed_s
        self._loop.step(self._now_s)
        return self._reporter.health

    def inspect_frames(self, *frames):
        """Step the loop once for each frame, and return its health."""
        for frame in frames:
            self.put_frame(frame)
            self.advance_clock()
        return self._reporter.health

    def read_defects(self):
        return self.shared_state.defects.read_since(0)[0]


def test_each_sample_defect_is_published_once_with_offline_verdict(monkeypatch):
    inspectors, pairs, inspect_pair = [], [], Inspector.__call__

    def record_pair(inspector, *args):
        inspectors.append(inspector)
        pairs.append(inspect_pair(inspector, *args))
        return pairs[-1]

    monkeypatch.setattr(Inspector, "__call__", record_pair)
    harness = LoopHarness(STEREO)
    health = harness.inspect_frames(*get_stereo_frames()[2:])

    assert (health.state, health.metrics["inspected"], health.metrics["gaps"]) == ("ok", 7, 0)
    crack, pore = sorted(harness.read_defects(), key=lambda defect: defect.label)
    assert (crack.label, crack.verdict, crack.alarm) == ("crack", "reject", True)
    assert (pore.label, pore.verdict, pore.alarm) == ("pore", "accept", False)
    assert crack.sizes_mm["length"] == pytest.approx(9, abs=0.5)
    assert pore.sizes_mm["diameter"] == pytest.approx(1.1, abs=0.1)
    assert cv2.imdecode(np.frombuffer(crack.jpeg, np.uint8), cv2.IMREAD_COLOR).shape[1] > 100
    assert harness.shared_state.alarm_count == 1

    offline = judge(STEREO.build_criteria(), inspectors[0].survey(pairs), None).findings
    expected = sorted((finding.label, finding.verdict) for finding in offline)
    assert [(defect.label, defect.verdict) for defect in (crack, pore)] == expected


def test_hand_eye_rig_locates_defect_in_robot_base(tmp_path):
    rig_path = tmp_path / "rig.json"
    build_inspection_rig().with_parts(tool_from_camera=np.eye(4).tolist()).save(rig_path)
    harness = LoopHarness(MONOCULAR.model_copy(update={"rig": rig_path}))
    for time_s in (-0.002, 0.002):
        harness.shared_state.robot_states.put(
            RobotState(time_s, (700, 50, 0, 0, 0, 0), (), (), None)
        )
    harness.inspect_frames(get_stereo_frames()[CRACK_INDEX])
    (crack,) = harness.read_defects()
    assert (crack.verdict, crack.alarm) == (None, True)
    # The crack lies near the optical axis, at about the working distance.
    assert crack.base_point_mm == pytest.approx((700, 50, 150), abs=17)


def test_monocular_crack_is_published_once_across_arc_flash():
    harness = LoopHarness(MONOCULAR)
    before, after = get_left_frame(CRACK_INDEX), get_left_frame(CRACK_INDEX + 1)
    health = harness.inspect_frames(before, np.full_like(before, 255), after, after)
    alarms = [(defect.label, defect.sizes_mm) for defect in harness.read_defects() if defect.alarm]
    assert alarms == [("crack", {})]
    assert (health.state, health.metrics["degraded"]) == ("fault", 1)


def test_monocular_alarm_flags_class_learned_from_simulation():
    harness = LoopHarness(MONOCULAR)
    harness.inspect_frames(simulate_weld_image("lack_of_fusion", "crack", seed=2).pixels)
    alarms = [defect for defect in harness.read_defects() if defect.alarm]
    actual = {defect.label: defect.learned_from_simulation for defect in alarms}
    assert actual == {"lack_of_fusion": True, "crack": False}


def test_frames_without_overlap_cause_temporary_fault():
    harness = LoopHarness(MONOCULAR)
    health = harness.inspect_frames(get_left_frame(4), get_left_frame(8))
    assert (health.state, health.metrics["gaps"]) == ("fault", 1)
    assert "do not overlap" in health.message
    harness.advance_clock(FAULT_HOLD_S)
    assert harness.inspect_frames(get_left_frame(8)).state == "ok"


def test_superseded_and_dropped_frames_count_as_skipped():
    harness = LoopHarness(MONOCULAR)
    harness.inspect_frames(get_left_frame(0))
    for missed_count in (0, 0, 2):
        harness.put_frame(get_left_frame(0), missed_count)
        assert harness.advance_clock(0.05).metrics["inspected"] == 1  # Limited by max_per_s.
    metrics = harness.advance_clock().metrics
    assert (metrics["inspected"], metrics["skipped"]) == (2, 4)


def test_stop_suspends_inspection_and_start_resets_tracks():
    harness, frame = LoopHarness(MONOCULAR), get_left_frame(CRACK_INDEX)
    harness.inspect_frames(frame)
    harness.shared_state.controls.set_running(False)
    health = harness.inspect_frames(frame, get_left_frame(CRACK_INDEX + 1))
    assert health.state == "waiting"
    assert (health.metrics["inspected"], health.metrics["skipped"]) == (1, 0)
    harness.shared_state.controls.set_running(True)
    harness.inspect_frames(frame)
    assert harness.shared_state.alarm_count == 2


def test_frame_timeout_and_wrong_frame_size_are_faults():
    harness = LoopHarness(STEREO)
    assert harness.advance_clock().state == "waiting"
    assert harness.advance_clock(60).state == "fault"
    health = harness.inspect_frames(get_left_frame(0))
    assert health.state == "fault"
    assert (health.metrics["inspected"], health.metrics["skipped"]) == (0, 1)
    assert "896 x 512" in health.message
    assert "No frame received for 10 s" in harness.advance_clock(9.5).message


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"level": "C"}, "both thickness_mm and level"),
        ({"thickness_mm": 8, "level": "C"}, "require a stereo `rig`"),
        ({"thickness_mm": 8, "level": "A", "rig": "rig.json"}, "has no level 'A'"),
        ({"thickness_mm": 8, "level": "C", "rig": "rig.json", "limits": "none.toml"}, "none.toml"),
    ],
)
def test_invalid_criteria_raise(keys, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        InspectionSettings(camera=MONOCULAR.camera, **keys)
