"""A recorder on a simulated clock, fed with frames that are identified by their heartbeat."""

import numpy as np
from cell_helpers import make_cell_settings, put_measurement

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.messages import CaptureMetadata, DefectMessage, RobotState, TrackerOutputs
from weldsight.cell.ipc.ring_buffer import MessageRing
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.pose_interpolation import convert_kuka_pose
from weldsight.cell.recording.reader import Recording
from weldsight.cell.recording.recorder import Recorder
from weldsight.simulation.sensor import Sensor

FRAMES_PER_S = 16  # A power of two, so that timestamps are exact in floating point.
FRAME_SHAPE = (64, 96)
RIG = Sensor(FRAME_SHAPE[::-1], mm_per_px=0.5).rig()
TRACKING = TrackerOutputs(
    status="tracking",
    joint="lap",
    point_px=(1 / 3, 2.5),
    point_mm=(0.1, 0.2, 150.3),
    sigma_mm=0.05,
    gap_mm=1e-7,
)
LOST = TrackerOutputs("lost")


def make_recorder_settings(directory, joint="auto", **overrides):
    """Return cell settings whose `recording` table writes to `directory`."""
    defaults = {"folder": directory, "reserve_gb": 0, "memory_mb": 1}
    return make_cell_settings(joint, recording=defaults | overrides)


def make_frame(heartbeat, shape=FRAME_SHAPE, dtype=np.uint8):
    """Return random pixels, seeded by `heartbeat`."""
    return np.random.default_rng(heartbeat).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def make_tracker_state(heartbeat):
    """Return bytes that identify `heartbeat` and are not valid UTF-8."""
    return b"\xff\0%d" % heartbeat


def make_defect(time_s, alarm=True, label="crack"):
    """Return a rejected defect with a length, a position and a dummy JPEG."""
    return DefectMessage(
        time_s=time_s,
        label=label,
        score=0.8,
        sizes_mm={"length": 4.5},
        verdict="reject",
        alarm=alarm,
        base_point_mm=(1, 2, 3),
        jpeg=b"\xff\xd8jpeg",
    )


def publish_frame(shared_state, time_s, outputs=TRACKING, **frame_format):
    """Publish one frame, one robot state and one measurement."""
    heartbeat = shared_state.measurements.count + 1
    frame_ref = shared_state.camera.frames.put(make_frame(heartbeat, **frame_format))
    actual = (800.0, heartbeat / 7, 400.0, 30.0, 20.0, 10.0)
    shared_state.robot_states.put(RobotState(time_s, actual, actual[:3], (0.0, 0.1, 0.2), None))
    put_measurement(
        shared_state,
        time_s,
        outputs,
        capture=CaptureMetadata(frame_ref, time_s, time_s, missed_count=0),
        publish_time_s=time_s + 0.002,
        base_from_tool=convert_kuka_pose(actual),
        tracker_state=make_tracker_state(heartbeat),
    )


class RecorderHarness:
    """Shared state and a recorder in one process."""

    def __init__(
        self, directory, buffered_frame_count=64, rig=RIG, slot_count=1024, jobs=None, **overrides
    ):
        width_px, height_px = rig.camera.size_px
        buffer_bytes = buffered_frame_count * width_px * height_px
        self.shared_state = SharedState(frame_buffer_bytes=buffer_bytes, job_numbers=jobs or ())
        self.shared_state.measurements = MessageRing(slot_count, 2048)
        settings = make_recorder_settings(directory, **overrides).model_copy(
            update={"jobs": jobs or {}}
        )
        self.context = CellContext(settings, rig, self.shared_state)
        self.directory = directory
        self.now_s = 100.0
        self.start_recorder()

    @property
    def metrics(self):
        return self.recorder.health.metrics

    def start_recorder(self):
        """Create a new recorder on the same shared state."""
        self.recorder = Recorder(self.context, self.context.settings.recording)

    def run_for(self, duration_s, outputs=TRACKING, poll_recorder=True, **frame_format):
        """Advance the clock, publishing a frame at each step unless `outputs` is None."""
        for _ in range(round(duration_s * FRAMES_PER_S)):
            if outputs:
                publish_frame(self.shared_state, self.now_s, outputs, **frame_format)
            if poll_recorder:
                self.recorder.poll(self.now_s)
            self.now_s += 1 / FRAMES_PER_S
        return self

    def lose_seam(self, after_s=4):
        """Track for `after_s`, then publish one frame with the status `lost`."""
        return self.run_for(after_s).run_for(1 / FRAMES_PER_S, LOST)

    def finish_recording(self):
        """Close the recorder, and open what it wrote."""
        self.recorder.close(self.now_s)
        return Recording.open(self.directory)


def read_log(recording, kind):
    """Return the records of `kind` from all log files of `recording`."""
    log_files = [file for file in recording.files if file.is_log]
    return [record for file in log_files for record in file.read_records(kind)]


def verify_frames(frames, **frame_format):
    """Assert that each frame is as it was published, and return the heartbeats."""
    heartbeats = []
    for frame in frames:
        assert np.array_equal(frame.pixels, make_frame(frame.heartbeat, **frame_format))
        assert frame.memory == make_tracker_state(frame.heartbeat)
        heartbeats.append(frame.heartbeat)
    return heartbeats
