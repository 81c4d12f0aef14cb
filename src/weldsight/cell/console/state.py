"""The JSON state that the console serves. docs/console.md specifies its keys."""

import json
import math
from collections import deque
from typing import Any

from weldsight.cell.console.profile_view import ProfileProjector
from weldsight.cell.console.time_series import BIN_WIDTH_S, PeakTimeSeries
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.messages import DefectMessage, WorkerHealth
from weldsight.cell.ipc.shared_state import OutputSnapshot
from weldsight.cell.metrics import WindowedMetrics

FORMAT_VERSION = 1
MAX_FINDINGS = 24
_MAX_ROBOT_STATE_AGE_S = 0.1  # Beyond it, the robot link counts as inactive; empirical.
_TREND_KEYS = ("error_mm", "correction_mm", "across_mm", "height_mm")


class StateMonitor:
    """Aggregates the shared state for display.

    Call `read_messages` about once per second, even without viewers, so that no message is lost.
    """

    def __init__(self, context: CellContext) -> None:
        self.projector = ProfileProjector(context.rig, context.settings.tracking.laser_tilt_deg)
        self._shared_state = context.shared_state
        self._settings = context.settings
        self._metrics = WindowedMetrics()
        self._trends = {key: PeakTimeSeries() for key in _TREND_KEYS}
        self._findings = deque[tuple[int, DefectMessage]](maxlen=MAX_FINDINGS)  # Newest first.
        self._measurement_count = 0
        self._robot_state_count = 0
        self._defect_count = 0

    def read_messages(self) -> None:
        """Update the metrics, trends and findings with the messages since the last call."""
        self._read_measurements()
        self._read_robot_states()
        self._read_defects()

    def get_close_up(self, number: int) -> bytes | None:
        """Return the JPEG of the finding with this number, or None if it is not retained."""
        return next((defect.jpeg for index, defect in self._findings if index == number), None)

    def build_state(self, now_s: float, snapshot: OutputSnapshot) -> dict[str, Any]:
        """Return the state at `now_s`, with the status and the seam from `snapshot`."""
        shared_state, settings = self._shared_state, self._settings
        commands = shared_state.controls.commands
        self.read_messages()
        metrics = self._metrics.compute_metrics(now_s)
        trends = {key: series.get_values(now_s) for key, series in self._trends.items()}
        return {
            "format_version": FORMAT_VERSION,
            "source": settings.camera.source,
            "simulated": settings.camera.source == "simulator",
            "inspection_source": settings.inspection and settings.inspection.camera.source,
            "needs_token": bool(settings.console and settings.console.token),
            "status": "stopped" if snapshot.cause == "stopped" else snapshot.outputs.status,
            "cause": snapshot.cause,
            "seam_cause": snapshot.outputs.cause,
            "running": commands.is_running,
            "joint": commands.joint,
            "job": commands.job_number,
            "jobs": [
                {"number": number, "name": job.name, "joint": job.joint}
                for number, job in sorted(settings.jobs.items())
            ],
            "seam": self._serialize_seam(snapshot),
            "robot": self._serialize_robot_state(now_s),
            "figures": metrics._asdict() | {"window_s": self._metrics.window_s},
            "trend": {"step_s": BIN_WIDTH_S} | trends,
            "parts": [
                _serialize_worker(name, health)
                for name, health in shared_state.worker_health.items()
            ],
            "alarm": shared_state.is_alarm_active,
            "findings_total": self._defect_count,
            "findings": [
                _serialize_finding(number, defect, now_s) for number, defect in self._findings
            ],
        }

    def _read_measurements(self) -> None:
        ring = self._shared_state.measurements
        measurements, self._measurement_count = ring.read_since(self._measurement_count)
        self._metrics.add_measurements(measurements)
        for measurement in measurements:
            outputs, time_s = measurement.outputs, measurement.capture.timestamp_s
            if outputs.status == "tracking" and outputs.point_mm:
                across_mm, height_mm = self.projector.project_point(outputs.point_mm)
                self._trends["across_mm"].add_sample(time_s, across_mm)
                self._trends["height_mm"].add_sample(time_s, height_mm)

    def _read_robot_states(self) -> None:
        ring = self._shared_state.robot_states
        states, self._robot_state_count = ring.read_since(self._robot_state_count)
        for state in states:
            self._trends["correction_mm"].add_sample(state.time_s, math.hypot(*state.correction_mm))
            if state.error_mm is not None:
                self._trends["error_mm"].add_sample(state.time_s, math.hypot(*state.error_mm))

    def _read_defects(self) -> None:
        ring = self._shared_state.defects
        start, end = self._defect_count, ring.count
        self._defect_count = end
        for number in range(max(start, end - MAX_FINDINGS), end):
            if defect := ring.get(number):
                self._findings.appendleft((number, defect))

    def _serialize_seam(self, snapshot: OutputSnapshot) -> dict[str, Any]:
        outputs, age_s = snapshot.outputs, snapshot.age_s
        return {
            "joint": outputs.joint,
            "point_mm": outputs.point_mm,
            "sigma_mm": outputs.sigma_mm,
            "base_point_mm": outputs.base_point_mm,
            "base_sigma_mm": outputs.base_sigma_mm,
            "gap_mm": outputs.gap_mm,
            "mismatch_mm": outputs.mismatch_mm,
            "section_mm": outputs.point_mm and self.projector.project_point(outputs.point_mm),
            "age_ms": 1000 * age_s if outputs.point_mm and age_s is not None else None,
        }

    def _serialize_robot_state(self, now_s: float) -> dict[str, Any] | None:
        state = self._shared_state.robot_states.get_latest()
        if state is None or now_s - state.time_s > _MAX_ROBOT_STATE_AGE_S:
            return None
        return {"error_mm": state.error_mm, "correction_mm": state.correction_mm}


def encode_state(state: dict[str, Any]) -> bytes:
    """Return `state` as compact JSON, with floats rounded and non-finite ones as null."""
    return json.dumps(_round_floats(state), separators=(",", ":")).encode()


def _serialize_worker(name: str, health: WorkerHealth) -> dict[str, Any]:
    return {"name": name, "state": health.state, "message": health.message, "facts": health.metrics}


def _serialize_finding(number: int, defect: DefectMessage, now_s: float) -> dict[str, Any]:
    return {
        "number": number,
        "age_s": max(now_s - defect.time_s, 0.0),
        "close_up": f"/api/findings/{number}.jpg" if defect.jpeg else None,
        "label": defect.label,
        "score": defect.score,
        "sizes_mm": defect.sizes_mm,
        "verdict": defect.verdict,
        "alarm": defect.alarm,
        "base_point_mm": defect.base_point_mm,
        "learned_from_simulation": defect.learned_from_simulation,
    }


def _round_floats(value: Any) -> Any:
    """Round all floats to three decimals (a micrometer), and replace non-finite ones with None."""
    if isinstance(value, float):
        return round(value, 3) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_round_floats, value))
    return value
