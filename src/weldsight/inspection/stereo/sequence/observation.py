"""Observations of a defect in the weld frame: their association, and the merging of lines."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from weldsight.array_types import Floats
from weldsight.defects.class_names import is_crack_like
from weldsight.geometry.boxes import compute_box_sizes
from weldsight.geometry.transforms import transform_points
from weldsight.inspection.findings import Finding, Measurement
from weldsight.inspection.stereo.pair_result import StereoPairResult
from weldsight.inspection.stereo.visualization import ThumbnailCrop
from weldsight.numerics.polyline import compute_arc_lengths

# Tuned values are empirical.
_MIN_POINT_GATE_MM = 0.5  # The registration error.
_POINT_GATE_TO_SIZE_RATIO = 0.45
_LINE_GATE_MM = 0.8
_DEPTH_WEIGHT = 0.25  # In distances. Depth is less accurate than lateral position.
_MIN_LINE_OVERLAP_MM = 1.0  # Beyond the gates at both ends; or half of the shorter line.
_MERGE_SIGMA_MM = 0.2  # The length uncertainty that one merge adds.
_OPEN_END_RADIUS_MM = 1.5  # A line that ends this close to an invisible region may continue.
_AXIS_OFFSETS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


@dataclass(frozen=True, eq=False)
class DefectObservation:
    """One pair's finding, located in the weld frame.

    Attributes:
        finding: With its sizes in the camera's frame.
        weld_from_camera: The camera's 4 x 4 pose in the weld frame.
        base_from_camera: Its pose in the robot's base frame, if known.
        points_mm: (K, 3) along a measured line, or (1, 3) for any other finding.
        gate_mm: Another observation within this distance is of the same defect.
        open_ends: Whether the line may continue beyond its first and its last point.
        crop: The pixels for its thumbnail.
    """

    finding: Finding
    weld_from_camera: Floats
    base_from_camera: Floats | None
    points_mm: Floats
    gate_mm: float
    open_ends: tuple[bool, bool]
    crop: ThumbnailCrop | None = None

    @classmethod
    def from_finding(
        cls, finding: Finding, pair: StereoPairResult, weld_from_camera: Floats
    ) -> DefectObservation:
        """Locate a finding of `pair`, which must have a surface."""
        sizes, box_px = finding.sizes, finding.box_px
        assert box_px is not None
        assert pair.mm_per_px
        open_ends = (False, False)
        if is_crack_like(finding.label) and sizes.length and sizes.path_mm is not None:
            points_mm, gate_mm = sizes.path_mm, _LINE_GATE_MM
            if sizes.partial:
                first, last = (_is_open_end(pair, points_mm[end]) for end in (0, -1))
                open_ends = (first, last) if first or last else (True, True)
        else:
            if sizes.point_mm is None:
                points_mm = pair.sample_surface_mm(box_px.reshape(2, 2).mean(0)[None] - 0.5)
            else:
                points_mm = np.array([sizes.point_mm])
            size = sizes.diameter or sizes.length
            size_mm = size.mm if size else float(compute_box_sizes(box_px).max()) * pair.mm_per_px
            gate_mm = max(_POINT_GATE_TO_SIZE_RATIO * size_mm, _MIN_POINT_GATE_MM)
        return cls(
            finding=finding,
            weld_from_camera=weld_from_camera,
            base_from_camera=pair.base_from_camera,
            points_mm=transform_points(weld_from_camera, points_mm),
            gate_mm=gate_mm,
            open_ends=open_ends,
            crop=ThumbnailCrop.from_finding(finding, pair),
        )

    @property
    def size(self) -> Measurement:
        """The diameter or the length; 0 with an infinite sigma if neither was measured."""
        return self.finding.sizes.diameter or self.finding.sizes.length or Measurement(0, math.inf)

    @property
    def is_measured(self) -> bool:
        """Whether it has a diameter or a length."""
        return self.size.mm > 0

    @property
    def is_complete(self) -> bool:
        """Whether all of the defect was visible."""
        return not self.finding.sizes.partial

    @property
    def is_line(self) -> bool:
        """Whether `points_mm` is a traced path."""
        return len(self.points_mm) > 1

    @property
    def bounds_mm(self) -> Floats:
        """The (2, 3) corners of a box that contains its gate."""
        margin_mm = self.gate_mm / _DEPTH_WEIGHT
        return np.array([self.points_mm.min(0) - margin_mm, self.points_mm.max(0) + margin_mm])


def compute_match_cost(reference: DefectObservation, observation: DefectObservation) -> float:
    """Return the distance between two observations, in gates. Below 1, they are of one defect."""
    labels = reference.finding.label, observation.finding.label
    if labels[0] != labels[1] and not all(map(is_crack_like, labels)):
        return math.inf
    gate_mm = max(reference.gate_mm, observation.gate_mm)
    costs = _compute_distances_mm(observation, reference.points_mm) / gate_mm
    if reference.is_line and observation.is_line:  # Lines that only cross are distinct.
        length_mm = _compute_length_mm(observation.points_mm)
        shorter_mm = min(_compute_length_mm(reference.points_mm), length_mm)
        overlap_mm = length_mm * np.mean(costs < 1)
        if overlap_mm < min(_MIN_LINE_OVERLAP_MM + 2 * _LINE_GATE_MM, shorter_mm / 2):
            return math.inf
    return float(costs.min())


def merge_lines(first: DefectObservation, second: DefectObservation) -> DefectObservation:
    """Return the longer line, extended by the parts of the shorter one beyond its ends."""
    shorter, longer = sorted((first, second), key=lambda observation: observation.size)
    points_mm, open_ends, added_lengths_mm = longer.points_mm, list(longer.open_ends), []
    overlapping = np.flatnonzero(_compute_distances_mm(shorter, longer.points_mm) < _LINE_GATE_MM)
    for end, shorter_end in product((0, -1), repeat=2):
        distances_mm = _compute_distances_mm(shorter, longer.points_mm[[end]])
        nearest = int(distances_mm.argmin())
        if shorter_end:
            extension_mm, retraced = shorter.points_mm[nearest:], overlapping[overlapping > nearest]
        else:
            extension_mm = shorter.points_mm[nearest::-1]
            retraced = overlapping[overlapping < nearest]
        passes_end = distances_mm[nearest] <= _LINE_GATE_MM
        runs_backward = (distances_mm[retraced] > _LINE_GATE_MM).any()
        if not passes_end or runs_backward:
            continue
        added_mm = _compute_length_mm(extension_mm)
        if added_mm > _LINE_GATE_MM:
            # Translate it onto the endpoint, so that registration error adds no length.
            extension_mm = extension_mm[1:] - extension_mm[0] + longer.points_mm[end]
            parts = [points_mm, extension_mm] if end else [extension_mm[::-1], points_mm]
            points_mm = np.vstack(parts)
            open_ends[end] = shorter.open_ends[shorter_end]
            added_lengths_mm.append(added_mm)
    if not added_lengths_mm:
        return longer

    sigma_mm = math.hypot(longer.size.sigma_mm, shorter.size.sigma_mm, _MERGE_SIGMA_MM)
    path_mm = transform_points(np.linalg.inv(longer.weld_from_camera), points_mm)
    arc_lengths_mm = compute_arc_lengths(path_mm)
    sizes = replace(
        longer.finding.sizes,
        point_mm=path_mm[arc_lengths_mm.searchsorted(arc_lengths_mm[-1] / 2)],
        point_sigma_mm=sigma_mm,
        length=Measurement(longer.size.mm + sum(added_lengths_mm), sigma_mm),
        partial=any(open_ends),
        path_mm=path_mm,
    )
    return replace(
        longer,
        finding=replace(longer.finding, sizes=sizes, carried=True),
        points_mm=points_mm,
        open_ends=(open_ends[0], open_ends[1]),
    )


def _compute_distances_mm(observation: DefectObservation, others_mm: Floats) -> Floats:
    """Return each point's depth-weighted distance to the nearest of (M, 3) weld-frame points."""
    offsets_mm = (observation.points_mm[:, None] - others_mm) @ observation.weld_from_camera[:3, :3]
    return np.asarray(np.linalg.norm(offsets_mm * (1, 1, _DEPTH_WEIGHT), axis=2).min(1))


def _compute_length_mm(points_mm: Floats) -> float:
    return float(compute_arc_lengths(points_mm)[-1])


def _is_open_end(pair: StereoPairResult, endpoint_mm: Floats) -> bool:
    """Return whether the endpoint is near the frame's edge, an occlusion or an unmatched region."""
    assert pair.mm_per_px
    radius_px = _OPEN_END_RADIUS_MM / pair.mm_per_px
    neighbors_px = pair.camera.project_points(endpoint_mm[None]) + radius_px * _AXIS_OFFSETS
    (left, top), (right, bottom) = np.array([neighbors_px.min(0), neighbors_px.max(0)], int)
    height, width = pair.occluded.shape
    if min(left, top) < 0 or right >= width or bottom >= height:
        return True
    is_unmatched = np.isnan(pair.stereo.sample_points_mm(neighbors_px)).any()
    return bool(is_unmatched or pair.occluded[top:bottom, left:right].any())
