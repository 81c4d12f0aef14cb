"""Comparison of replayed tracker outputs with the recorded ones."""

import math
from collections import Counter
from dataclasses import dataclass, field

from weldsight.cell.ipc.messages import TrackerOutputs
from weldsight.seam.result import Cause


@dataclass
class ReplayComparison:
    """Statistics of the differences over all replayed frames."""

    frame_count: int = 0
    identical_count: int = 0
    status_mismatch_count: int = 0
    max_difference_mm: float | None = None  # None until a point or size can be compared.
    causes: list[str] = field(default_factory=list)  # Known causes of the differences.
    status_counts: Counter[str] = field(default_factory=Counter)  # Of the replayed outputs.
    seam_cause_counts: Counter[Cause | None] = field(default_factory=Counter)  # Likewise.

    def add_frame(self, recorded: TrackerOutputs, replayed: TrackerOutputs) -> None:
        """Update the statistics with one frame's outputs."""
        self.frame_count += 1
        self.identical_count += is_same_output(recorded, replayed)
        self.status_mismatch_count += recorded.status != replayed.status
        self.status_counts[replayed.status] += 1
        self.seam_cause_counts[replayed.cause] += 1
        if (difference_mm := compute_max_difference_mm(recorded, replayed)) is not None:
            self.max_difference_mm = max(self.max_difference_mm or 0.0, difference_mm)

    def add_cause(self, cause: str) -> None:
        """Append `cause` unless it is already listed."""
        if cause not in self.causes:
            self.causes.append(cause)


def is_same_output(recorded: TrackerOutputs, replayed: TrackerOutputs) -> bool:
    """Return whether the outputs are identical. Recordings from before `cause` existed lack it."""
    return recorded == (replayed if recorded.cause else replayed._replace(cause=None))


def compute_max_difference_mm(first: TrackerOutputs, second: TrackerOutputs) -> float | None:
    """Return the maximum difference of the points and sizes that both have, or None if none."""
    point_pairs = ((first.point_mm, second.point_mm), (first.base_point_mm, second.base_point_mm))
    size_pairs = (
        (first.sigma_mm, second.sigma_mm),
        (first.gap_mm, second.gap_mm),
        (first.mismatch_mm, second.mismatch_mm),
    )
    differences_mm = [math.dist(a, b) for a, b in point_pairs if a and b]
    differences_mm += [abs(a - b) for a, b in size_pairs if a is not None and b is not None]
    return max(differences_mm, default=None)
