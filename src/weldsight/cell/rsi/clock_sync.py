"""Conversion of the controller's IPOC timestamps to the host's `time.monotonic`."""

# All thresholds are empirical.
_MAX_DRIFT = 3e-4  # The relative rate difference of two quartz clocks.
_SMOOTHING_GAIN = 0.1  # The fraction of a small offset that is corrected in one cycle.
_MAX_JITTER_S = 0.02  # A larger offset is a backlog of datagrams, or a clock step.
_MAX_BACKLOG_S = 1.0  # An offset that lasts longer is a clock step.


class ControllerClock:
    """Estimates the host time of each controller cycle.

    The network can only delay a datagram, so the earliest arrivals determine the clock offset.

    Attributes:
        time_s: The host time of the latest cycle.
    """

    def __init__(self, arrival_time_s: float) -> None:
        self.time_s = arrival_time_s
        self._backlog_s = 0.0

    def advance(self, elapsed_s: float, arrival_time_s: float) -> None:
        """Advance `time_s` to a cycle whose IPOC is `elapsed_s` after the previous one."""
        delay_s = arrival_time_s - self.time_s - elapsed_s
        self._backlog_s = self._backlog_s + elapsed_s if delay_s > _MAX_JITTER_S else 0.0
        if self._backlog_s > _MAX_BACKLOG_S:
            adjustment_s = delay_s
            self._backlog_s = 0.0
        elif delay_s < -_MAX_JITTER_S:
            adjustment_s = delay_s
        else:
            adjustment_s = min(_SMOOTHING_GAIN * delay_s, _MAX_DRIFT * elapsed_s)
        self.time_s += elapsed_s + adjustment_s
