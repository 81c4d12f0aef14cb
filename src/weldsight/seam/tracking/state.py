"""The immutable state that a tracker carries from one frame to the next."""

from enum import IntEnum
from typing import NamedTuple

from weldsight.array_types import Size
from weldsight.seam.tracking.track import SeamTrack
from weldsight.stripe.search_band import SearchBand

# Together, these keep whole-frame searches under 1% of the frames of a simulated weld.
MAX_CLEAN_FALLBACKS = 4
MAX_FALLBACK_CREDIT = 3.0
FALLBACK_CREDIT_PER_FRAME = 1 / 1000
HALF_BAND_RETRY_FRAMES = 8


class SearchLevel(IntEnum):
    """The part of a frame that a live tracker searches."""

    WHOLE_FRAME = 0
    BAND = 1
    HALF_BAND = 2


class LiveSearchState(NamedTuple):
    """A live tracker's search level, and its budget of fallbacks to the whole frame.

    A level is used once it has reproduced the result of the previous level. If the band gives no
    point, a fallback often helps when the stripe is clean, so a few are free after each measured
    point. Any other fallback costs a credit, unless it finds the point.
    """

    level: SearchLevel = SearchLevel.WHOLE_FRAME
    fallback_credit: float = MAX_FALLBACK_CREDIT
    clean_fallbacks_left: int = MAX_CLEAN_FALLBACKS
    retry_frames: int = 0  # Measured frames until the half band is checked again.

    def can_fall_back(self, is_clean: bool) -> bool:
        """Return whether the budget allows a search of the whole frame."""
        return self.fallback_credit >= 1 or (is_clean and self.clean_fallbacks_left > 0)

    def record_frame(self) -> LiveSearchState:
        """Return the state with the credit that one frame earns."""
        credit = min(self.fallback_credit + FALLBACK_CREDIT_PER_FRAME, MAX_FALLBACK_CREDIT)
        return self._replace(fallback_credit=credit)

    def record_point(self) -> LiveSearchState:
        """Return the state after a measured point, which restores the free fallbacks."""
        return self._replace(clean_fallbacks_left=MAX_CLEAN_FALLBACKS)

    def record_fallback(self, is_clean: bool, found_point: bool) -> LiveSearchState:
        """Return the state after a search of the whole frame."""
        if found_point and is_clean:  # The band itself was too small.
            return self._replace(level=SearchLevel.BAND, retry_frames=HALF_BAND_RETRY_FRAMES)
        if found_point:
            return self
        if is_clean and self.clean_fallbacks_left > 0:
            return self._replace(clean_fallbacks_left=self.clean_fallbacks_left - 1)
        return self._replace(fallback_credit=max(self.fallback_credit - 1, 0))

    def record_level_check(self, agrees: bool) -> LiveSearchState:
        """Return the state at the next level if that `agrees` with this one on the same frame."""
        if agrees:
            return self._replace(level=SearchLevel(self.level + 1))
        if self.level == SearchLevel.BAND:
            return self._replace(retry_frames=HALF_BAND_RETRY_FRAMES)
        return self


class TrackerState(NamedTuple):
    """Everything that earlier frames contribute to the next. Without a track, there is none."""

    frame_size_px: Size  # A frame of another size discards the state.
    is_vertical: bool
    track: SeamTrack
    band: SearchBand
    search: LiveSearchState
