"""Messages of the live stream. Each is encoded on demand, once for all viewers."""

import json

from weldsight.cell.console.frame_encoding import Overlay, build_profile_overlay, encode_live_frame
from weldsight.cell.console.state import StateMonitor, encode_state
from weldsight.cell.ipc.shared_state import OutputSnapshot, SharedState

MESSAGE_INTERVAL_S = 0.125
# The panels update with every fourth message, because faster numbers are unreadable.
_PANEL_INTERVAL_S = 3.5 * MESSAGE_INTERVAL_S
_DEBOUNCE_S = 0.1  # Coasting is displayed as tracking for this long; empirical.


class LiveStream:
    """Encodes messages that consist of two lines of JSON, then a JPEG if there is a frame.

    The first line holds the panels, as `[state, profile]`. It is repeated until the panel interval
    has elapsed or the status changes. The second line is the frame's overlay.
    """

    def __init__(self, shared_state: SharedState, monitor: StateMonitor) -> None:
        self._shared_state = shared_state
        self._monitor = monitor
        self._message = b""
        self._message_time_s = -MESSAGE_INTERVAL_S
        self._panels = b""
        self._panels_time_s = 0.0
        self._status_key: object = None

    def get_message(self, now_s: float) -> bytes:
        """Return the message for `now_s`. It is cached for half of the message interval."""
        if now_s - self._message_time_s >= MESSAGE_INTERVAL_S / 2:
            jpeg, overlay = encode_live_frame(self._shared_state, now_s)
            self._message = b"\n".join((self._get_panels(now_s), _encode_overlay(overlay), jpeg))
            self._message_time_s = now_s
        return self._message

    def _get_panels(self, now_s: float) -> bytes:
        shared_state, monitor = self._shared_state, self._monitor
        snapshot = _read_debounced_snapshot(shared_state, now_s)
        status_key = (
            snapshot.outputs.status,
            snapshot.cause,
            shared_state.controls.commands,
            shared_state.is_alarm_active,
        )
        if status_key != self._status_key or now_s - self._panels_time_s >= _PANEL_INTERVAL_S:
            state = encode_state(monitor.build_state(now_s, snapshot))
            profile = _encode_overlay(build_profile_overlay(shared_state, monitor.projector, now_s))
            self._panels = b"[%b,%b]" % (state, profile)
            self._panels_time_s = now_s
            self._status_key = status_key
        return self._panels


def _read_debounced_snapshot(shared_state: SharedState, now_s: float) -> OutputSnapshot:
    """Return the snapshot, or while coasting a recent tracked measurement with its true age.

    Spatter can corrupt every third frame, which would make the displayed status flicker.
    """
    snapshot, ring = shared_state.read_snapshot(now_s), shared_state.measurements
    index = ring.count - 1
    while snapshot.outputs.status == "coasting" and (measurement := ring.get(index)):
        age_s = now_s - measurement.capture.timestamp_s
        if age_s > _DEBOUNCE_S:
            break
        if measurement.outputs.status == "tracking":
            return snapshot._replace(outputs=measurement.outputs, cause="none", age_s=age_s)
        index -= 1
    return snapshot


def _encode_overlay(overlay: Overlay | None) -> bytes:
    return json.dumps(overlay, separators=(",", ":")).encode()
