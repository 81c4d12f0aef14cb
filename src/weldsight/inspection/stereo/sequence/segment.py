"""A run of overlapping pairs, with the surface and the defects that they show."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from weldsight.defects.class_names import is_crack_like
from weldsight.geometry.transforms import transform_points
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.sequence.defect_track import (
    MAX_MISS_COUNT,
    MAX_TRACK_COUNT,
    DefectTrack,
    is_transient,
)
from weldsight.inspection.stereo.sequence.observation import DefectObservation, compute_match_cost
from weldsight.inspection.stereo.sequence.occlusion_recovery import (
    MAX_KEYFRAME_COUNT,
    recover_occluded_findings,
)
from weldsight.inspection.stereo.sequence.registration import RegisteredPair
from weldsight.inspection.stereo.sequence.surface_mosaic import SurfaceMosaic
from weldsight.inspection.stereo.sequence_result import SurfaceMap
from weldsight.inspection.stereo.verification import DetectionVerifier, attach_base_point

# Tuned values are empirical.
_MIN_KEYFRAME_SPACING_MM = 1.0
_MIN_CONFIRMED_RATIO = 0.25  # Of a defect's views. With fewer confirmations, it is doubtful.
# These bound the memory and the time per pair under `discard_history`.
_MAX_LINE_VERTEX_COUNT = 2000  # About 0.5 m at 0.06 mm per pixel. A longer line is split.
_MAX_MOSAIC_COUNT = 4


@dataclass(eq=False)
class _Coverage:
    """A segment's state that its defects read. A reference cycle would keep its keyframes alive."""

    mosaics: list[SurfaceMosaic] = field(default_factory=list)  # In the order of creation.
    pair_count: int = 0


class SurfaceDefect(DefectTrack):
    """A track with the coverage of its segment. It implements `TrackedDefect`."""

    def __init__(
        self, observation: DefectObservation, source: RegisteredPair, coverage: _Coverage
    ) -> None:
        super().__init__(observation, source)
        self._coverage: _Coverage | None = coverage
        self._final_finding: Finding | None = None

    def build_finding(self) -> Finding | None:
        """Return the fused finding, or None if the defect is a transient."""
        if self._coverage is None:
            return self._final_finding
        mosaics = self._coverage.mosaics
        fused = self.fuse_observations()
        finding = fused.finding
        if finding.sizes.point_mm is None:
            point_mm = fused.points_mm[len(fused.points_mm) // 2]
        else:
            point_mm = transform_points(fused.weld_from_camera, finding.sizes.point_mm)
        view_count = sum(int(mosaic.count_views(point_mm[None])[0]) for mosaic in mosaics)
        # A faint crack may appear at one viewing angle only, so earlier views cannot refute it.
        is_line = is_crack_like(finding.label)
        refuting_count = min(view_count, self.view_count) if is_line else view_count
        is_rare = is_transient(self.frame_count, refuting_count, fused.is_measured)
        if is_rare and not self.is_confirmed:
            return None
        was_occluded = any(mosaic.find_occluded_points(fused.points_mm).any() for mosaic in mosaics)
        has_other_pairs = self._coverage.pair_count > 1
        return replace(
            attach_base_point(finding, fused.base_from_camera),
            frame_count=self.frame_count,
            doubtful=self.confirmed_count < max(1, _MIN_CONFIRMED_RATIO * view_count),
            carried=finding.carried or (was_occluded and fused.is_measured and has_other_pairs),
            weld_point_mm=point_mm,
            thumbnail=fused.crop.render_thumbnail() if fused.crop else None,
        )

    def finalize_finding(self) -> None:
        """Store the finding and detach from the segment, which may then discard its coverage."""
        self._final_finding = self.build_finding()
        self._coverage = None
        self.is_in_view = False


class SequenceSegment:
    """Pairs that are registered to one another. Its weld frame is that of its first left camera.

    Attributes:
        first_index: The index of its first pair in the sequence.
        last_index: The index of its latest pair.
        name: The name of its first pair.
    """

    def __init__(self, first_index: int, name: str) -> None:
        self.first_index = self.last_index = first_index
        self.name = name
        self._coverage = _Coverage()
        self._defects: list[SurfaceDefect] = []
        self._bounds_mm = np.empty((0, 2, 3))  # Of each defect's gate.
        self._keyframes = deque[RegisteredPair](maxlen=MAX_KEYFRAME_COUNT)  # Newest first.

    @property
    def has_surface(self) -> bool:
        """Whether it holds any mapped surface."""
        return bool(self._coverage.mosaics)

    def add_pair(self, current: RegisteredPair, verifier: DetectionVerifier) -> list[SurfaceDefect]:
        """Add a pair that has a surface, and return the defects that it shows."""
        pair, weld_from_camera = current.pair, current.weld_from_camera
        self.last_index = current.index
        self._coverage.pair_count += 1
        mosaics = self._coverage.mosaics
        if not (mosaics and mosaics[-1].accepts_pose(weld_from_camera)):
            mosaics.append(SurfaceMosaic(pair, weld_from_camera))
        mosaics[-1].add_pair(pair, weld_from_camera)

        findings = [(finding, current) for finding in pair.findings]
        findings += recover_occluded_findings(current, self._keyframes, verifier)
        observed = dict.fromkeys(self._associate_finding(*item) for item in findings)
        for defect in self._defects:
            if defect in observed:
                defect.record_hit()
            elif defect.is_in_view:
                defect.record_miss(current)

        distances_mm = (
            math.dist(weld_from_camera[:3, 3], keyframe.weld_from_camera[:3, 3])
            for keyframe in self._keyframes
        )
        if min(distances_mm, default=math.inf) > _MIN_KEYFRAME_SPACING_MM:
            self._keyframes.appendleft(current)
        return list(observed)

    def build_maps(self, findings: Sequence[Finding], first_index: int) -> Iterator[SurfaceMap]:
        """Yield the surface maps, with `findings` numbered from `first_index`."""
        points_mm = np.full((first_index + len(findings), 3), np.nan)
        for index, finding in enumerate(findings, first_index):
            if finding.weld_point_mm is not None:
                points_mm[index] = finding.weld_point_mm
        for mosaic in self._coverage.mosaics:
            others = [other for other in self._coverage.mosaics if other is not mosaic]
            yield mosaic.build_map(others, points_mm)

    def release_keyframes(self) -> None:
        """Free the stored frames. Call it when no more pairs can be registered to them."""
        self._keyframes.clear()

    def discard_history(self, latest: RegisteredPair) -> None:
        """Finalize the defects that `latest` no longer shows, and drop the surface out of view."""
        active = [
            defect
            for defect in self._defects
            if defect.is_in_view
            and defect.miss_count < MAX_MISS_COUNT
            and len(defect.reference.points_mm) <= _MAX_LINE_VERTEX_COUNT
        ]
        active.sort(key=lambda defect: defect.miss_count)
        self._retain_defects(set(active[:MAX_TRACK_COUNT]))

        # A long crack still needs the coverage of its part that has left the view.
        defect_points_mm = np.vstack(
            [np.empty((0, 3)), *(defect.reference.points_mm for defect in self._defects)]
        )
        view_mm = latest.pair.sample_surface_mm(latest.pair.camera.build_grid_px())
        points_mm = np.vstack(
            [transform_points(latest.weld_from_camera, view_mm), defect_points_mm]
        )
        *older, newest = self._coverage.mosaics[-_MAX_MOSAIC_COUNT:]
        newest.crop_to_latest_view(defect_points_mm)
        older = [mosaic for mosaic in older if mosaic.covers_any(points_mm)]
        self._coverage.mosaics = [*older, newest]

    def discard_all(self) -> None:
        """Finalize every defect, and drop the surface and the keyframes."""
        self._retain_defects(set())
        self._coverage.mosaics = []
        self.release_keyframes()

    def _retain_defects(self, retained: set[SurfaceDefect]) -> None:
        for defect in self._defects:
            if defect not in retained:
                defect.finalize_finding()
        indices = [index for index, defect in enumerate(self._defects) if defect in retained]
        self._defects = [self._defects[index] for index in indices]
        self._bounds_mm = self._bounds_mm[indices]

    def _associate_finding(self, finding: Finding, source: RegisteredPair) -> SurfaceDefect:
        """Add `finding` to the nearest defect within its gate, or to a new one, and return that."""
        observation = DefectObservation.from_finding(finding, source.pair, source.weld_from_camera)
        lower_mm, upper_mm = observation.bounds_mm
        is_near = ((self._bounds_mm[:, 0] < upper_mm) & (self._bounds_mm[:, 1] > lower_mm)).all(1)
        costs = [
            (compute_match_cost(self._defects[index].reference, observation), index)
            for index in np.flatnonzero(is_near).tolist()
        ]
        cost, index = min(costs, default=(math.inf, 0))
        if cost < 1:
            defect = self._defects[index]
            defect.add_observation(observation, source)
            self._bounds_mm[index] = defect.reference.bounds_mm
        else:
            defect = SurfaceDefect(observation, source, self._coverage)
            self._defects.append(defect)
            self._bounds_mm = np.vstack([self._bounds_mm, [observation.bounds_mm]])
        return defect
