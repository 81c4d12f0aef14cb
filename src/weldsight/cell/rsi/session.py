"""The protocol state of the RSI link to one controller, without any socket I/O."""

import math

from weldsight.cell.ipc.messages import RobotState, WorkerState
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.rsi.clock_sync import ControllerClock
from weldsight.cell.rsi.correction_controller import CorrectionController
from weldsight.cell.rsi.correction_state import CorrectionState
from weldsight.cell.rsi.protocol import POSITION_DECIMALS, RsiRequest, format_reply, parse_request
from weldsight.cell.rsi.settings import RsiSettings
from weldsight.geometry.vector3 import ZERO

SocketAddress = tuple[str, int]

# The silence after which another source port is accepted. A new RSI_ON may use another port, and
# times out after 0.4 s.
_PORT_LOCK_S = 0.1
_SESSION_TIMEOUT_S = 1.0  # The silence after which the controller is disconnected. Empirical.
_IPOC_MODULUS = 2**32
_SLOW_CYCLE_MS = 12  # RSI's #IPO cycle.
_MIN_SLOW_INTERVAL_COUNT = 8  # In a row. Fewer may be a 4 ms cycle that loses 2 datagrams of 3.


class RsiSession:
    """Answers the datagrams of one controller.

    For each datagram, call `handle_datagram`. If it returns a reply, send that, and then call
    `prepare_next_reply`. The expensive work is thus done after the cycle's deadline is met.

    Attributes:
        cycle_count: The number of replies.
        rejected_count: The number of datagrams that were rejected.
        late_count: Cycles without an accepted reply since RSI_ON, in either mode of Delay.
    """

    def __init__(self, settings: RsiSettings, shared_state: SharedState) -> None:
        self._settings = settings
        self._shared_state = shared_state
        self._latency_s = settings.latency_ms / 1000
        self._controller_host = str(settings.controller)
        self._correction_controller = CorrectionController(settings, shared_state)
        # If this process was restarted, it continues from the state that it last published.
        self._restored_state = shared_state.robot_states.get_latest()
        initial_mm = self._restored_state.correction_mm if self._restored_state else ZERO
        self._correction = CorrectionState(settings, initial_mm)
        self._last_request: RsiRequest | None = None
        self._last_sender: SocketAddress | None = None
        self._last_arrival_s = -math.inf
        self._clock = ControllerClock(0.0)
        self._elapsed_s = settings.cycle_s
        self._measured_cycle_ms: int = settings.cycle_ms
        self._slow_interval_count = 0
        self._has_precise_positions = False
        self._is_observing = False
        self._rejection_reason = ""
        self.cycle_count = self.rejected_count = self.late_count = 0

    def handle_datagram(self, datagram: bytes, sender: SocketAddress, now_s: float) -> bytes | None:
        """Return the reply to `datagram`, or None if it must not be answered."""
        silence_s, previous = now_s - self._last_arrival_s, self._last_request
        is_port_locked = sender != self._last_sender and silence_s < _PORT_LOCK_S
        if sender[0] != self._controller_host or is_port_locked:
            self._record_rejection(f"it came from {sender[0]} port {sender[1]}")
            return None
        if (request := parse_request(datagram)) is None:
            self._record_rejection("its format does not match the files of `weldsight rsi-files`")
            return None
        interval_ms = (int(request.ipoc) - int(previous.ipoc)) % _IPOC_MODULUS if previous else 0
        if previous and 0 < interval_ms / 1000 < now_s - self._clock.time_s + _SESSION_TIMEOUT_S:
            self._continue_session(previous, request, interval_ms, now_s)
        elif silence_s < _SESSION_TIMEOUT_S:
            self._record_rejection(f"its IPOC {int(request.ipoc)} is out of order")
            return None
        else:
            self._start_session(request, now_s)
        self._last_request, self._last_sender, self._last_arrival_s = request, sender, now_s
        if self._is_observing:
            return None
        self.cycle_count += 1
        correction_mm = self._correction.commit_next_correction()
        channels = self._correction_controller.get_channels(now_s)
        return format_reply(correction_mm, channels, request.ipoc)

    def prepare_next_reply(self, now_s: float) -> None:
        """Compute the next correction, and publish the robot's state in the last request."""
        request, correction = self._last_request, self._correction
        controller = self._correction_controller
        assert request
        self._has_precise_positions |= request.is_precise
        correction.verify_correction(request, controller.direction)
        can_steer = correction.is_verified and not self._describe_fault()
        correction.next_mm = controller.compute_correction_mm(
            request, self._elapsed_s, correction.sent_mm, can_steer, now_s
        )
        time_s = self._clock.time_s - self._latency_s
        actual_pose, programmed_mm = request.actual_pose, request.programmed_mm
        self._shared_state.robot_states.put(
            RobotState(time_s, actual_pose, programmed_mm, correction.sent_mm, controller.error_mm)
        )

    def get_health(self, now_s: float) -> tuple[WorkerState, str]:
        """Return the link's state, and a message for the operator."""
        if now_s - self._last_arrival_s > _SESSION_TIMEOUT_S:
            message = f"Waiting for RSI_ON from {self._controller_host}."
            if self._rejection_reason:
                message += f" A datagram was rejected: {self._rejection_reason}."
            return "waiting", message
        if message := self._describe_fault():
            return "fault", message
        return "ok", ""

    def _record_rejection(self, reason: str) -> None:
        self.rejected_count += 1
        self._rejection_reason = reason

    def _describe_fault(self) -> str:
        """Return the fault that prevents steering, or an empty string if there is none."""
        settings = self._settings
        if self._measured_cycle_ms != settings.cycle_ms:
            return (
                f"The controller's cycle is {self._measured_cycle_ms} ms, but rsi.cycle_ms is "
                f"{settings.cycle_ms}, so the torch is not steered. Make cycle_ms match RSI_ON."
            )
        if not self._has_precise_positions:
            return (
                "The controller's positions have fewer than 3 decimals, so the torch is not "
                f"steered. Set the ETHERNET object's Precision to {POSITION_DECIMALS}."
            )
        if not self._correction_controller.is_following:
            return (
                "The robot does not follow its path and correction, so the correction is held. "
                f"Check that RSI_ON has #{settings.mode.upper()}, POSCORR's frame (BASE) and "
                f"limits, and that the robot's lag is below max_lag_ms ({settings.max_lag_ms:g})."
            )
        return ""

    def _continue_session(
        self, previous: RsiRequest, request: RsiRequest, interval_ms: int, now_s: float
    ) -> None:
        """Account for the last reply, and for any cycles between `previous` and `request`."""
        is_slow = interval_ms == _SLOW_CYCLE_MS
        self._slow_interval_count = self._slow_interval_count + 1 if is_slow else 0
        if (
            interval_ms < self._measured_cycle_ms
            or self._slow_interval_count >= _MIN_SLOW_INTERVAL_COUNT
        ):
            self._measured_cycle_ms = interval_ms
        missed_count = round(interval_ms / self._measured_cycle_ms) - 1
        # After an accepted reply, a cumulative Delay is previous.late_count + missed_count, and a
        # consecutive one is missed_count. After a late reply, both are that sum plus 1.
        is_accepted = request.late_count <= previous.late_count + missed_count
        self.late_count += missed_count if is_accepted else missed_count + 1
        self._elapsed_s = interval_ms / 1000
        self._clock.advance(self._elapsed_s, now_s)
        if self._is_observing:
            self._is_observing = False
            self._correction.adopt_measured_correction(request, previous.programmed_mm)
        elif request.late_count < missed_count:  # Delay did not count these cycles: RSI was off.
            self._correction.resume_motion(request, previous.programmed_mm, is_same_motion=False)
            self._reset_motion_state(request, now_s)
        else:
            self._correction.record_reply_result(is_accepted, has_missed_cycles=missed_count > 0)
            if self._elapsed_s > _SESSION_TIMEOUT_S:
                self._correction_controller.reset()

    def _start_session(self, request: RsiRequest, now_s: float) -> None:
        """Handle this process's first request, or the first after a step of the IPOC clock."""
        if restored := self._restored_state:
            missed_count = (now_s - self._latency_s - restored.time_s) / self._settings.cycle_s
            is_same_motion = request.late_count >= max(missed_count - 2, 1)
            self._correction.resume_motion(request, restored.programmed_mm, is_same_motion)
        elif self._last_request:
            self._correction.resume_motion(request, request.programmed_mm, is_same_motion=False)
        else:
            # Another process may have corrected this motion. Without a reply, the controller holds
            # that correction for one more cycle, which reveals the direction of travel.
            self._is_observing = request.late_count > 0
        self._restored_state = None
        self._reset_motion_state(request, now_s)

    def _reset_motion_state(self, request: RsiRequest, now_s: float) -> None:
        self.late_count = request.late_count
        self._clock = ControllerClock(now_s)
        self._elapsed_s = self._settings.cycle_s
        self._has_precise_positions = False
        self._rejection_reason = ""
        self._correction_controller.reset()
