"""The `prelabel` pipeline: select informative frames, and write them with draft LabelMe files."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import (
    convert_to_rgb8,
    parse_roi,
    validate_frame,
    validate_roi_bounds,
)
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.imaging.resize import resize_area
from weldsight.io.datasets.labelme_writer import write_labelme
from weldsight.io.frames import Frame, SourceFile, read_frames
from weldsight.labeling.pseudo_labels import PseudoLabel, PseudoLabeler
from weldsight.labeling.sample_selection import SelectionCandidate, select_samples
from weldsight.pipelines.runner import require_frames

_THUMBNAIL_SIZE_PX = (192, 144)
_DESCRIPTOR_SIZE_PX = (32, 24)
_MIN_INTENSITY_RANGE = 6  # Gray levels in the thumbnail; a frame with fewer is blank. Empirical.
# At up to 4 bytes per character, a file name with index and checksum stays under 255 bytes.
_MAX_SOURCE_NAME_LENGTH = 55
_CHECKSUM_LENGTH = 8  # Hexadecimal digits of a CRC-32.


@dataclass(frozen=True, eq=False)
class FrameAssessment:
    """The data that selection needs from one frame, without its pixels."""

    pseudo_label: PseudoLabel
    descriptor: Floats  # (D,), as in SelectionCandidate.
    is_blank: bool
    checksum: int  # CRC-32 of the image that would be written.


@dataclass(frozen=True, eq=False)
class SelectedFrame:
    """A reference to a frame, with the label to write for it."""

    source: SourceFile
    index: int | None  # As in Frame.
    label_path: Path
    pseudo_label: PseudoLabel


@dataclass
class PrelabelSummary:
    """Frame counts of one run. The field names are the command's JSON keys."""

    frames: int = 0
    already_labelled: int = 0
    written: int = 0
    empty: int = 0  # Written without a shape.


class Prelabeler:
    """Selects frames for labeling, in two passes.

    Call `start_assessment` for every frame, and pass the results to `write_labels`, which reads
    the selected frames again. `roi` is x0, y0, x1, y1 in pixels; None is the whole frame.
    """

    def __init__(self, labeler: PseudoLabeler, roi: Sequence[int] | None = None) -> None:
        self._labeler = labeler
        self._roi = None if roi is None else parse_roi(roi)

    def start_assessment(self, frame: Image) -> Callable[[], FrameAssessment]:
        """Start assessing `frame`, and return a function that finishes it.

        This method is thread-safe. The returned functions must be called in frame order.
        """
        image = self._extract_roi(frame)
        thumbnail = resize_area(convert_to_gray(image), _THUMBNAIL_SIZE_PX)
        is_blank = bool(np.ptp(thumbnail) < _MIN_INTENSITY_RANGE)
        downsampled = cv2.resize(thumbnail, _DESCRIPTOR_SIZE_PX, interpolation=cv2.INTER_AREA)
        # The square root keeps arc glare from dominating the shape of a thin stripe.
        descriptor = np.sqrt(downsampled).ravel()
        checksum = zlib.crc32(image.data)
        finish_label = self._labeler(image)
        return lambda: FrameAssessment(finish_label(), descriptor, is_blank, checksum)

    def write_labels(
        self,
        assessments: Iterable[tuple[Frame, FrameAssessment]],
        output_directory: Path,
        count: int,
    ) -> PrelabelSummary:
        """Select up to `count` frames, and write each as a PNG image and a LabelMe file.

        Frames that already have labels in `output_directory` are not selected again.
        """
        summary = PrelabelSummary()
        candidates = _iter_candidates(assessments, output_directory, summary)
        selected_by_source: dict[SourceFile, dict[int | None, SelectedFrame]] = defaultdict(dict)
        for candidate in select_samples(candidates, count):
            selected_by_source[candidate.item.source][candidate.item.index] = candidate.item
        require_frames(summary.frames)

        for source, selected_by_index in selected_by_source.items():
            for frame in read_frames(source):
                if selected := selected_by_index.pop(frame.index, None):
                    shapes = selected.pseudo_label.shapes
                    write_labelme(selected.label_path, self._extract_roi(frame.pixels), shapes)
                    summary.written += 1
                    if not shapes:
                        summary.empty += 1
                if not selected_by_index:
                    break
        return summary

    def _extract_roi(self, frame: Image) -> Image:
        """Return the region that the model processes, as contiguous 8-bit gray or RGB."""
        validate_frame(frame)
        height, width = frame.shape[:2]
        left, top, right, bottom = roi = self._roi or (0, 0, width, height)
        validate_roi_bounds(roi, (width, height))
        region = np.atleast_3d(frame)[top:bottom, left:right, :3]
        image = region if region.dtype == np.uint8 else convert_to_rgb8(region)
        return np.ascontiguousarray(image if region.shape[2] == 3 else image[..., 0])


def _iter_candidates(
    assessments: Iterable[tuple[Frame, FrameAssessment]],
    output_directory: Path,
    summary: PrelabelSummary,
) -> Iterator[SelectionCandidate[SelectedFrame]]:
    """Yield a candidate for each frame, and count the frames in `summary`."""
    labeled_checksums = {path.stem[-_CHECKSUM_LENGTH:] for path in output_directory.glob("*.json")}
    for frame, assessment in assessments:
        is_first_frame = frame.index in (None, 0)
        if is_first_frame and frame.source.path.parent.resolve() == output_directory.resolve():
            raise WeldsightError(
                f"{output_directory}: contains the input frames, which training would treat as "
                "labeled. Choose another output directory."
            )
        label_path = output_directory / _format_label_name(frame, assessment.checksum)
        is_labeled = label_path.stem[-_CHECKSUM_LENGTH:] in labeled_checksums
        summary.frames += 1
        if is_labeled:
            summary.already_labelled += 1
        pseudo_label = assessment.pseudo_label
        yield SelectionCandidate(
            SelectedFrame(frame.source, frame.index, label_path, pseudo_label),
            descriptor=assessment.descriptor,
            uncertainty=0.0 if assessment.is_blank else pseudo_label.uncertainty,
            is_empty=pseudo_label.is_empty,
            is_labeled=is_labeled,
        )


def _format_label_name(frame: Frame, checksum: int) -> str:
    """Return a file name that sorts in frame order. `checksum` identifies a renamed frame."""
    source_name = frame.source.name.replace("/", "_")[-_MAX_SOURCE_NAME_LENGTH:].lstrip(".")
    index_suffix = "" if frame.index is None else f"-{frame.index:06d}"
    return f"{source_name}{index_suffix}-{checksum:0{_CHECKSUM_LENGTH}x}.json"
