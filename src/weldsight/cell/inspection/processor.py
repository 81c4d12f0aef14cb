"""Detection and tracking of defects in the inspection camera's frames."""

from typing import NamedTuple, Protocol

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.cell.inspection.settings import InspectionSettings
from weldsight.cell.ipc.messages import Pose
from weldsight.defects.detector import DefectDetector
from weldsight.defects.optical_flow import FlowImage
from weldsight.geometry.boxes import compute_box_sizes
from weldsight.imaging.conversion import BitDepthConverter
from weldsight.inspection.findings import Finding, Sizes
from weldsight.inspection.stereo.inspector import Inspector
from weldsight.inspection.stereo.sequence.image_tracker import ImageTracker
from weldsight.inspection.stereo.sequence.tracked_defect import DefectTrackerUpdate
from weldsight.inspection.stereo.visualization import MAX_THUMBNAIL_SCALE, THUMBNAIL_SIDE_PX
from weldsight.io.images import read_occlusion_mask
from weldsight.sensor.rig import Rig

_MAX_OCCLUDED_FRACTION = 0.9  # Above it, a single camera's frame gets a warning; empirical.


class FrameInspection(NamedTuple):
    """The result of inspecting one frame."""

    update: DefectTrackerUpdate
    occluded: Mask  # (H, W) pixels that were not inspected.
    warnings: list[str]  # Reasons why a defect could be missed anywhere in the frame.


class FrameInspector(Protocol):
    """Detects defects in successive frames, and tracks them."""

    def inspect_frame(self, frame: Image, base_from_tool: Pose | None) -> FrameInspection:
        """Inspect the next frame. Raises `WeldsightError` if it does not fit the settings."""

    def reset_tracker(self) -> None:
        """Start a new weld, with no known defects."""


class StereoFrameInspector:
    """Inspects side-by-side stereo frames, with the same tracker as `Inspector.survey`."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._tracker = inspector.create_tracker()

    def inspect_frame(self, frame: Image, base_from_tool: Pose | None) -> FrameInspection:
        """Inspect the next frame. The pose is used only if the rig has a hand-eye calibration."""
        pose = None
        if base_from_tool and self._inspector.rig.tool_from_camera:
            pose = np.reshape(base_from_tool, (4, 4))
        left, right = (half.copy() for half in np.array_split(frame, 2, axis=1))
        pair = self._inspector(left, right, pose)
        update = self._tracker.add_pair(pair)
        self._tracker.discard_history()
        return FrameInspection(update, pair.occluded, pair.warnings)

    def reset_tracker(self) -> None:
        """Start a new weld, with no known defects."""
        self._tracker = self._inspector.create_tracker()


class MonocularFrameInspector:
    """Inspects a single camera's frames. Its findings have no sizes or positions."""

    def __init__(self, detector: DefectDetector) -> None:
        self._detector = detector
        self._converter = BitDepthConverter()
        self._tracker = ImageTracker()

    def inspect_frame(self, frame: Image, base_from_tool: Pose | None) -> FrameInspection:
        """Inspect the next frame. The pose is not used."""
        rgb = self._converter.convert_frame(frame)
        detections = self._detector(rgb)
        findings = [
            Finding(
                label=label,
                source="stereo",
                frame="frame",
                sizes=Sizes(),
                score=score,
                learned_from_simulation=label in self._detector.card.simulated_classes,
                box_px=box_px,
                thumbnail=_crop_thumbnail(rgb, box_px),
            )
            for label, score, box_px in zip(
                detections.labels, detections.scores.tolist(), detections.boxes_px, strict=True
            )
        ]
        occluded, warnings = detections.occluded, []
        if detections.occluded_share > _MAX_OCCLUDED_FRACTION:
            warnings.append("the image is blank or occluded")
        update = self._tracker.add_frame(findings, FlowImage.from_image(rgb, occluded), occluded)
        return FrameInspection(update, occluded, warnings)

    def reset_tracker(self) -> None:
        """Start a new weld, with no known defects."""
        self._tracker.end_tracks()


def build_frame_inspector(settings: InspectionSettings) -> FrameInspector:
    """Return a single-threaded inspector: stereo for a rig or the simulator, else monocular."""
    torch_mask = read_occlusion_mask(settings.torch_mask) if settings.torch_mask else None
    options = settings.min_score, settings.model, settings.device, torch_mask, settings.precision
    if settings.camera.source == "simulator":
        from weldsight.cell.simulator.rigs import build_inspection_rig

        return StereoFrameInspector(Inspector(build_inspection_rig(), *options, threads=1))
    if settings.rig:
        return StereoFrameInspector(Inspector(Rig.load(settings.rig), *options, threads=1))
    return MonocularFrameInspector(DefectDetector(*options, threads=1))


def _crop_thumbnail(rgb: Image, box_px: Floats) -> Image:
    side_px = 1.3 * float(compute_box_sizes(box_px).max()) + 48
    scale = min(THUMBNAIL_SIDE_PX / side_px, MAX_THUMBNAIL_SCALE)
    crop = cv2.getRectSubPix(rgb, (int(side_px),) * 2, box_px.reshape(2, 2).mean(0).tolist())
    return cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
