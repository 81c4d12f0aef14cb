"""A downsampled time series of the last 30 s, for the console's charts."""

import math

WINDOW_S = 30.0
BIN_WIDTH_S = 0.25
_BIN_COUNT = round(WINDOW_S / BIN_WIDTH_S)


class PeakTimeSeries:
    """Keeps the sample of maximum magnitude in each time bin, so that spikes stay visible."""

    def __init__(self) -> None:
        self._peaks_by_bin: dict[int, float] = {}

    def add_sample(self, time_s: float, value: float) -> None:
        """Add a sample, and discard the oldest bin if the window is full."""
        index = math.floor(time_s / BIN_WIDTH_S)
        if abs(value) >= abs(self._peaks_by_bin.get(index, 0.0)):
            self._peaks_by_bin[index] = value
        if len(self._peaks_by_bin) > _BIN_COUNT + 1:
            del self._peaks_by_bin[min(self._peaks_by_bin)]

    def get_values(self, now_s: float) -> list[float | None]:
        """Return the peaks of the completed bins, oldest first, with None for an empty bin."""
        end = math.floor(now_s / BIN_WIDTH_S)
        return [self._peaks_by_bin.get(index) for index in range(end - _BIN_COUNT, end)]
