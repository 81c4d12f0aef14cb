"""Publication of tracked defects, and the decision whether each raises an alarm."""

from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

import cv2

from weldsight.array_types import Image
from weldsight.cell.ipc.messages import DefectMessage
from weldsight.defects.class_names import is_crack_like
from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.finding_evaluation import VERDICTS, Verdict
from weldsight.inspection.acceptance.weld_evaluation import judge
from weldsight.inspection.findings import Finding
from weldsight.inspection.stereo.sequence.tracked_defect import TrackedDefect
from weldsight.inspection.stereo.sequence_result import SequenceResult

MAX_PUBLISH_DELAY_S = 3.0  # From an observation to its message; empirical.
MAX_JPEG_BYTES = 24 << 10  # So that a `DefectMessage` fits its slot in shared memory.
_JPEG_QUALITY = 80
_SIZE_NAMES = ("length", "diameter", "depth")


class AlarmPublisher:
    """Publishes each defect once, and again only if it becomes more severe.

    A rejected defect or a confirmed crack is published immediately. Any other is deferred until it
    leaves the view, or for `MAX_PUBLISH_DELAY_S`, because a pore that enters the view is truncated
    by the frame's edge and cannot be accepted yet. Without `criteria`, messages have no verdict.
    """

    def __init__(self, criteria: Criteria | None, publish: Callable[[DefectMessage], None]) -> None:
        self._criteria = criteria
        self._publish = publish
        self._pending_since_s: dict[TrackedDefect, float] = {}
        self._published_severities = WeakKeyDictionary[TrackedDefect, tuple[bool, int]]()

    def add_observed(self, defects: Iterable[TrackedDefect], timestamp_s: float) -> None:
        """Publish or defer the `defects` that a frame observed at `timestamp_s`."""
        for defect in defects:
            self._pending_since_s.setdefault(defect, timestamp_s)
            finding = defect.build_finding()
            if finding is None:
                continue
            verdict, _ = self._evaluate_finding(finding)
            if verdict == "reject" or (is_crack_like(finding.label) and defect.is_confirmed):
                self._publish_pending(defect, finding)
        self.publish_due(timestamp_s)

    def publish_due(self, now_s: float) -> None:
        """Publish the deferred defects that have left the view or reached the maximum delay."""
        for defect, since_s in list(self._pending_since_s.items()):
            if not defect.is_in_view or now_s - since_s >= MAX_PUBLISH_DELAY_S:
                self._publish_pending(defect, defect.build_finding())

    def _publish_pending(self, defect: TrackedDefect, finding: Finding | None) -> None:
        time_s = self._pending_since_s.pop(defect)
        if finding is None:
            return
        verdict, is_alarm = self._evaluate_finding(finding)
        severity = is_alarm, -VERDICTS.index(verdict or "accept")
        previous_severity = self._published_severities.get(defect)
        if previous_severity is None or severity > previous_severity:
            self._published_severities[defect] = severity
            self._publish(_build_message(finding, time_s, verdict, is_alarm))

    def _evaluate_finding(self, finding: Finding) -> tuple[Verdict | None, bool]:
        """Return the verdict, and whether the finding raises an alarm."""
        if self._criteria is None:
            return None, is_crack_like(finding.label)
        survey = SequenceResult([finding], frame_count=1, maps=[], overview_images={}, gaps=[])
        (evaluated,) = judge(self._criteria, survey, None).findings
        blocks_acceptance = evaluated.is_counted and evaluated.verdict != "accept"
        return evaluated.verdict, blocks_acceptance or is_crack_like(finding.label)


def encode_thumbnail(rgb: Image) -> bytes:
    """Return `rgb` as a JPEG of at most `MAX_JPEG_BYTES`, downscaled as necessary."""
    bgr, options = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)
    while len(jpeg := cv2.imencode(".jpg", bgr, options)[1]) > MAX_JPEG_BYTES:
        bgr = cv2.resize(bgr, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
    return jpeg.tobytes()


def _build_message(
    finding: Finding, time_s: float, verdict: Verdict | None, is_alarm: bool
) -> DefectMessage:
    sizes, point_mm = finding.sizes, finding.base_point_mm
    prefix = "least_" if sizes.partial else ""  # Marks a lower bound, as in `profile.csv`.
    return DefectMessage(
        time_s=time_s,
        label=finding.label,
        score=finding.score or 0.0,  # A pore from the blob detector has no score.
        sizes_mm={
            prefix + name: float(size.mm) for name in _SIZE_NAMES if (size := getattr(sizes, name))
        },
        verdict=verdict,
        alarm=is_alarm,
        base_point_mm=None if point_mm is None else tuple(point_mm.tolist()),
        jpeg=b"" if finding.thumbnail is None else encode_thumbnail(finding.thumbnail),
        learned_from_simulation=finding.learned_from_simulation,
    )
