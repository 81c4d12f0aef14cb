"""The interface that the image tracker and the stereo tracker present to the live cell."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from weldsight.inspection.findings import Finding


class TrackedDefect(Protocol):
    """One defect, whose estimate improves as frames arrive."""

    @property
    def is_in_view(self) -> bool:
        """Whether the next frames may still observe it."""

    @property
    def is_confirmed(self) -> bool:
        """Whether any observation of it was not doubtful."""

    def build_finding(self) -> Finding | None:
        """Return the current estimate, or None if it is a transient such as a highlight."""


class DefectTrackerUpdate(NamedTuple):
    """The effect of one frame on a tracker."""

    observed: Sequence[TrackedDefect]  # The defects that the frame shows.
    is_continuous: bool  # The frame overlaps a recent one, or is the first.
