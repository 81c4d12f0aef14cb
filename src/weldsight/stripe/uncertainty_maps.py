"""The output of both network stages as images, as in Figure 9 of the EUFNet paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Size
from weldsight.imaging.conversion import Roi, parse_roi
from weldsight.imaging.resize import resize_area
from weldsight.runtime.model_card import GRAPH_FILE, StripeCard, open_model
from weldsight.runtime.openvino_backend import OpenVinoTwoStageNetwork, Precision
from weldsight.stripe.detection import StripeDetection
from weldsight.stripe.finder import OrientationChoice
from weldsight.stripe.normalization import normalize_intensity

MIN_VACUITY_RANGE = 1e-3  # As in the network. A map with a smaller range is not stretched further.


@dataclass(frozen=True, eq=False)
class UncertaintyMaps:
    """One frame's evidence, oriented like the frame and at the network's resolution.

    Each `render_*` method returns an 8-bit image of the frame's size, which is 0 outside `roi`.
    """

    stage_one_evidence: Floats  # (h, w, 2) for background and stripe.
    stage_two_evidence: Floats
    frame_size_px: Size
    roi: Roi

    def render_stage_one_mask(self) -> Image:
        """Return 255 where Stage I gives the stripe a probability above 0.5."""
        return self._render_mask(self.stage_one_evidence)

    def render_stage_two_mask(self) -> Image:
        """Return 255 where Stage II gives the stripe a probability above 0.5."""
        return self._render_mask(self.stage_two_evidence)

    def render_vacuity(self) -> Image:
        """Return the vacuity of Stage I, scaled from its minimum to its maximum as in the paper."""
        vacuity = 2 / (self.stage_one_evidence.sum(axis=2) + 2)
        normalized = (vacuity - vacuity.min()) / max(float(np.ptp(vacuity)), MIN_VACUITY_RANGE)
        return self._pad_to_frame(cv2.convertScaleAbs(self._resize_to_roi(normalized), alpha=255))

    def _render_mask(self, evidence: Floats) -> Image:
        probability = self._resize_to_roi(_compute_probability(evidence))
        return self._pad_to_frame((probability > 0.5) * np.uint8(255))

    def _resize_to_roi(self, values: Floats) -> Floats:
        left, top, right, bottom = self.roi
        return np.asarray(cv2.resize(values, (right - left, bottom - top)), np.float32)

    def _pad_to_frame(self, region: Image) -> Image:
        left, top, right, bottom = self.roi
        image = np.zeros(self.frame_size_px[::-1], np.uint8)
        image[top:bottom, left:right] = region
        return image


class UncertaintyMapper:
    """Computes `UncertaintyMaps` with one more network pass, on the CPU. Not thread-safe.

    The arguments must be those of the `StripeFinder` whose detections it receives.
    """

    def __init__(
        self,
        orientation: OrientationChoice = "auto",
        roi: Sequence[int] | None = None,
        model: str | Path = "fast",
        precision: Precision = "auto",
    ) -> None:
        directory = open_model(model, StripeCard)
        self._config = directory.card.network
        self._network = OpenVinoTwoStageNetwork(directory.path / GRAPH_FILE, precision, threads=1)
        self._orientation = orientation
        self._roi = None if roi is None else parse_roi(roi)

    def __call__(self, detection: StripeDetection) -> UncertaintyMaps:
        """Return the maps for the stripe's orientation.

        If the stripe is lost, "auto" takes the orientation in which Stage II marks more pixels.
        """
        stripe, gray = detection
        orientation = stripe.orientation or self._orientation
        transpositions = (False, True) if orientation == "auto" else (orientation == "vertical",)
        stage_one, stage_two = max(
            (self._infer(gray, transposed) for transposed in transpositions),
            key=lambda stages: np.count_nonzero(stages[1][..., 1] > stages[1][..., 0]),
        )
        roi = self._roi or (0, 0, *stripe.frame_size_px)
        return UncertaintyMaps(stage_one, stage_two, stripe.frame_size_px, roi)

    def _infer(self, gray: Image, transposed: bool) -> tuple[Floats, Floats]:
        resized = resize_area(gray, self._config.size_px, transposed)
        stage_one, stage_two = self._network(normalize_intensity(resized, self._config.scaling))
        axes = (1, 0, 2) if transposed else (0, 1, 2)
        return stage_one.transpose(axes), stage_two.transpose(axes)


def _compute_probability(evidence: Floats) -> Floats:
    return (evidence[..., 1] + 1) / (evidence[..., 0] + evidence[..., 1] + 2)
