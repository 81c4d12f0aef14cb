"""`Inspector`: measured findings from stereo pairs."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from weldsight.array_types import Floats, Image, Mask
from weldsight.defects.detector import DefectDetector
from weldsight.defects.scales import select_scales
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import BitDepthConverter, validate_frame
from weldsight.inspection.stereo.frame_quality import describe_frame_issues, find_saturated_regions
from weldsight.inspection.stereo.pair_result import StereoPairResult
from weldsight.inspection.stereo.sequence.aggregation import aggregate_pairs
from weldsight.inspection.stereo.sequence.sequence_tracker import SequenceTracker
from weldsight.inspection.stereo.sequence_result import SequenceResult
from weldsight.inspection.stereo.verification import DetectionVerifier, find_pore_candidates
from weldsight.runtime.devices import Device
from weldsight.runtime.openvino_backend import Precision
from weldsight.sensor.rig import Rig, check_rig_type
from weldsight.stereo.epipolar_check import check_epipolar_alignment
from weldsight.stereo.rectification import StereoCamera
from weldsight.stereo.stereo_pair import StereoPair

_MIN_MATCHED_FRACTION = 0.05  # Of the frame, for the pair to have a surface; empirical.
_FALLBACK_MM_PER_PX = 1e-6  # So small that the detector runs once, on the whole frame.


class Inspector:
    """Detects and measures defects with a stereo rig. Use one inspector per thread.

    All arguments but `rig` are passed to `DefectDetector`.
    """

    def __init__(
        self,
        rig: Rig,
        min_score: float | None = None,
        model: str | Path = "fast",
        device: Device = "cpu",
        torch_mask: Mask | None = None,
        precision: Precision = "auto",
        threads: int = 0,
    ) -> None:
        check_rig_type(rig)
        self.rig = rig
        self._camera = StereoCamera(rig)
        detector = DefectDetector(min_score, model, device, torch_mask, precision, threads)
        self._verifier = DetectionVerifier(detector)
        self._converter = BitDepthConverter()
        self._last_mm_per_px: float | None = None

    def __call__(
        self, left: Image, right: Image, base_from_tool: Floats | None = None, name: str = "pair"
    ) -> StereoPairResult:
        """Inspect one pair of unrectified frames.

        With the 4 x 4 pose `base_from_tool`, findings also have positions in the robot's base
        frame. `name` identifies the pair in findings and messages.
        """
        base_from_camera = None
        if base_from_tool is not None:
            base_from_camera = self.rig.compute_base_from_camera(base_from_tool)
        validate_frame(right)
        rgb = self._converter.convert_frame(left)
        if right.dtype != "uint8":
            right = self._converter.convert_frame(right)

        # The detector runs in parallel with the stereo matching, at the previous pair's scale.
        predicted_mm_per_px, future, epipolar_error_px = self._last_mm_per_px, None, None
        with ThreadPoolExecutor(1) as executor:
            if predicted_mm_per_px:
                future = executor.submit(self._verifier.detect_defects, rgb, predicted_mm_per_px)
            stereo = StereoPair(self._camera, rgb, right)
            grays = stereo.gray["left"], stereo.gray["right"]
            with suppress(WeldsightError):  # Retried below, once the torch's mask is known.
                epipolar_error_px = check_epipolar_alignment(self._camera, *grays)
            candidates = find_pore_candidates(stereo)
        mm_per_px = self._last_mm_per_px = _get_mm_per_px(stereo)
        if future and self._select_scales(predicted_mm_per_px) == self._select_scales(mm_per_px):
            detections = future.result()
        else:
            detections = self._verifier.detect_defects(rgb, mm_per_px or _FALLBACK_MM_PER_PX)

        if detections.occluded.any():
            stereo = StereoPair(self._camera, *grays, detections.occluded)
            candidates = find_pore_candidates(stereo)
            mm_per_px = _get_mm_per_px(stereo)
        warnings = describe_frame_issues(stereo.gray["left"], mm_per_px)
        if epipolar_error_px is None:
            torch_mask = stereo.left_occlusion_mask
            if check_epipolar_alignment(self._camera, *grays, torch_mask) is None:
                warnings.append(
                    "too little detail to check the calibration (focus, light or smoke)"
                )
        result = StereoPairResult(
            name=name,
            findings=[],
            occluded=detections.occluded | find_saturated_regions(grays[0], mm_per_px),
            warnings=warnings,
            mm_per_px=mm_per_px,
            base_from_camera=base_from_camera,
            rgb=rgb.copy(),
            stereo=stereo,
        )
        result.findings.extend(self._verifier.iter_findings(result, detections, candidates))
        return result

    def survey(self, looks: Iterable[StereoPairResult]) -> SequenceResult:
        """Merge the results of one weld's pairs, given in recording order.

        `looks` may be a generator: only the latest few pairs are kept in memory.
        """
        return aggregate_pairs(looks, self.create_tracker())

    def create_tracker(self) -> SequenceTracker:
        """Return a new tracker for this inspector's results, as `survey` uses it."""
        return SequenceTracker(self._verifier)

    def _select_scales(self, mm_per_px: float | None) -> list[float]:
        size_px, side_px = self.rig.require_camera().size_px, self._verifier.card.network.side_px
        return select_scales(size_px, side_px, mm_per_px or _FALLBACK_MM_PER_PX)


def _get_mm_per_px(stereo: StereoPair) -> float | None:
    return stereo.median_mm_per_px if stereo.matched_fraction >= _MIN_MATCHED_FRACTION else None
