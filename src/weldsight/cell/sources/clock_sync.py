"""Conversion of a camera's timestamps to the host's `time.monotonic`."""

import math

_MAX_DRIFT = 200e-6  # The relative rate difference of two quartz clocks. Empirical.


class CameraClock:
    """Estimates the offset between the two clocks from the frames with the minimum delay.

    A frame that was delayed in transit therefore gets its true age.
    """

    def __init__(self) -> None:
        self._camera_offset_s = math.inf  # Monotonic time minus camera time.
        self._wall_offset_s = math.inf  # Wall-clock time minus monotonic time.
        self._last_camera_time_s = math.inf

    def estimate_send_time_s(
        self, camera_time_s: float, system_time_s: float, wall_now_s: float, now_s: float
    ) -> float:
        """Return the monotonic time at which a frame's first packet would arrive without delay.

        Args:
            camera_time_s: The frame's timestamp on the camera's clock.
            system_time_s: The packet's actual arrival. Depending on its release, Aravis uses the
                wall clock or the monotonic clock, so the reading nearer to `now_s` is chosen.
            wall_now_s: The current `time.time`.
            now_s: The current `time.monotonic`.
        """
        # The wall clock may have been stepped since the packet arrived.
        converted_s = system_time_s - min(self._wall_offset_s, wall_now_s - now_s)
        is_monotonic = abs(now_s - system_time_s) < abs(now_s - converted_s)
        arrival_time_s = min(system_time_s if is_monotonic else converted_s, now_s)
        self._wall_offset_s = wall_now_s - now_s
        elapsed_s = camera_time_s - self._last_camera_time_s
        self._last_camera_time_s = camera_time_s
        # The previous offset is invalid if the camera's clock has wrapped, reset or stopped.
        max_offset_s = self._camera_offset_s + _MAX_DRIFT * elapsed_s if elapsed_s > 0 else math.inf
        self._camera_offset_s = min(arrival_time_s - camera_time_s, max_offset_s)
        return camera_time_s + self._camera_offset_s
