"""Fusion of the observations of one defect into one estimate."""

from dataclasses import replace
from weakref import WeakSet

import numpy as np

from weldsight.geometry.transforms import transform_points
from weldsight.inspection.findings import Measurement
from weldsight.inspection.stereo.sequence.observation import DefectObservation, merge_lines
from weldsight.inspection.stereo.sequence.registration import RegisteredPair
from weldsight.numerics.statistics import MAD_TO_SIGMA

# Tuned values are empirical. The public ones also apply to the image tracker.
MAX_OBSERVATION_COUNT = 9  # A track keeps only its best observations.
MAX_OCCLUDED_FRACTION = 0.5  # Of a defect, for a frame to count as a view of it.
MAX_TRACK_COUNT = 256  # Of live tracks.
MAX_MISS_COUNT = 30  # A live track ends after this many frames without an observation.
MAX_UNREGISTERED_COUNT = 1  # Live tracks survive this many frames of arc flash or smoke in a row.
_MAX_DEPTH_RATIO = 1.1  # Of the visible surface's depth. A deeper point is on a pipe's far side.
_MIN_COMPLETE_LENGTH_RATIO = 0.6  # Of the merged line. A shorter observation is a fragment.
# An unconfirmed defect must be observed in more than these fractions of its views.
_MIN_MEASURED_OBSERVATION_RATIO = 0.125
_MIN_UNMEASURED_OBSERVATION_RATIO = 0.5


class DefectTrack:
    """The observations of one defect in the weld frame.

    Attributes:
        frame_count: The number of pairs with an observation.
        confirmed_count: The number of pairs with an observation that is not doubtful.
        view_count: The number of pairs with a view of it, from its first observation on.
        miss_count: The number of pairs since its last observation.
        is_in_view: Whether it has stayed in the camera's view since that observation.
    """

    def __init__(self, observation: DefectObservation, source: RegisteredPair) -> None:
        self.frame_count = self.confirmed_count = self.view_count = self.miss_count = 0
        self.is_in_view = True
        self._latest = observation  # The latest measured one, if any is measured.
        self._top_scoring = observation.finding
        self._best: list[DefectObservation] = []  # In ascending rank.
        self._merged_line: DefectObservation | None = None
        # Weak, so that memory stays bounded: a pair that was released cannot be counted again.
        self._sources = WeakSet[RegisteredPair]()
        self._confirming_sources = WeakSet[RegisteredPair]()
        self.add_observation(observation, source)

    @property
    def reference(self) -> DefectObservation:
        """The observation against which new ones are matched."""
        return self._merged_line or self._latest

    @property
    def is_confirmed(self) -> bool:
        """Whether any observation was not doubtful."""
        return self.confirmed_count > 0

    def add_observation(self, observation: DefectObservation, source: RegisteredPair) -> None:
        """Add an observation from the pair `source`. Each pair is counted once."""
        finding = observation.finding
        if source not in self._sources:
            self._sources.add(source)
            self.frame_count += 1
        if not finding.doubtful and source not in self._confirming_sources:
            self._confirming_sources.add(source)
            self.confirmed_count += 1
        if (finding.score or 0) > (self._top_scoring.score or 0):
            self._top_scoring = finding
        if observation.is_measured or not self._latest.is_measured:
            self._latest = observation
        self._best = sorted([*self._best, observation], key=_get_rank)[-MAX_OBSERVATION_COUNT:]
        if observation.is_line:
            line = self._merged_line
            self._merged_line = merge_lines(line, observation) if line else observation

    def record_hit(self) -> None:
        """Record that the latest pair observed the defect."""
        self.is_in_view, self.miss_count = True, 0
        self.view_count += 1

    def record_miss(self, current: RegisteredPair) -> None:
        """Record that `current` did not observe the defect, and whether it could have."""
        pair, reference = current.pair, self.reference
        assert pair.mm_per_px
        self.miss_count += 1
        points_mm = transform_points(np.linalg.inv(current.weld_from_camera), reference.points_mm)
        points_px = pair.camera.project_points(points_mm)
        outside_px = np.maximum(-points_px, points_px + 1 - pair.camera.size_px).max(1)
        is_near = (points_mm[:, 2] > 0) & (outside_px < reference.gate_mm / pair.mm_per_px)
        if is_near.any():
            surface_depths_mm = pair.sample_depths_mm(points_px[is_near])
            is_near[is_near] = points_mm[is_near, 2] < _MAX_DEPTH_RATIO * surface_depths_mm
        self.is_in_view = bool(is_near.any())
        x, y = points_px[is_near & (outside_px <= 0)].astype(int).T
        if len(x) and pair.occluded[y, x].mean() < MAX_OCCLUDED_FRACTION:
            self.view_count += 1

    def fuse_observations(self) -> DefectObservation:
        """Return the best estimate, with the class and score of the top-scoring detection.

        A line takes its most precise complete observation, or else the merged line. Any other
        defect takes the median of its complete measurements, or else its top-ranked observation.
        """
        top = self._best[-1]
        peers = [other for other in self._best if _get_rank(other)[:2] == _get_rank(top)[:2]]
        if self._merged_line:
            # A box that holds only a fragment of a line gives an apparently complete observation.
            min_length_mm = _MIN_COMPLETE_LENGTH_RATIO * self._merged_line.size.mm
            complete = [
                peer for peer in peers if peer.is_complete and peer.size.mm >= min_length_mm
            ]
            fused = min(complete, key=lambda peer: peer.size.sigma_mm, default=self._merged_line)
        elif top.is_measured and top.is_complete:
            fused = _select_median(peers)
        else:
            fused = top
        finding = replace(
            fused.finding,
            label=self._top_scoring.label,
            score=self._top_scoring.score,
            learned_from_simulation=self._top_scoring.learned_from_simulation,
        )
        return replace(fused, finding=finding)


def is_transient(observation_count: int, view_count: int, is_measured: bool) -> bool:
    """Return whether an unconfirmed defect is too rare in its views, like a highlight or spark."""
    ratio = _MIN_MEASURED_OBSERVATION_RATIO if is_measured else _MIN_UNMEASURED_OBSERVATION_RATIO
    return observation_count <= ratio * view_count


def _get_rank(observation: DefectObservation) -> tuple[bool, bool, float]:
    """Return a sort key: measured, then complete, then the line's length or else the score."""
    length_mm = observation.size.mm if observation.is_line else 0
    tie_breaker = length_mm or observation.finding.score or 0
    return observation.is_measured, observation.is_complete, tie_breaker


def _select_median(observations: list[DefectObservation]) -> DefectObservation:
    """Return the observation of median size. A diameter's sigma is at least the sizes' spread."""
    median = sorted(observations, key=lambda observation: observation.size)[len(observations) // 2]
    diameter = median.finding.sizes.diameter
    if diameter is None:
        return median
    deviations_mm = [abs(observation.size.mm - diameter.mm) for observation in observations]
    sigma_mm = max(diameter.sigma_mm, MAD_TO_SIGMA * float(np.median(deviations_mm)))
    sizes = replace(median.finding.sizes, diameter=Measurement(diameter.mm, sigma_mm))
    return replace(median, finding=replace(median.finding, sizes=sizes))
