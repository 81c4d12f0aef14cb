"""Fit the endpoint weights of `inspection/stereo/measurement/line_endpoints.py`, and print them."""

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from stereo_sizes import generate_welds, jitter_box

from weldsight.array_types import Floats
from weldsight.inspection.stereo.measurement.line_endpoints import ENDPOINT_WEIGHTS
from weldsight.inspection.stereo.measurement.line_tracing import TracedLine, trace_lines

SEED = 1  # stereo_sizes.py evaluates on another seed.
WELD_COUNT = 90
BOXES_PER_FLAW = 2
PARTIAL_BOX_FRACTION = 0.2  # This fraction of the boxes contains only half of the line.
PARTIAL_BOX_MARGIN_PX = 7
MAX_TRACE_ERROR_PX = 7  # A trace with a larger median distance follows another line.
OUTLIER_LIKELIHOOD = 5e-4  # Of an endpoint that no feature explains.

# The (rows, features) matrix of one half of a line, and the row of its true endpoint.
Example = tuple[Floats, int]


def extract_examples(line: TracedLine, true_px: Floats) -> list[Example]:
    """Return an example for each half of `line`, or none if it does not follow `true_px`."""
    first_half_px, second_half_px = line.candidates_px
    candidates_px = np.vstack([first_half_px[:0:-1], second_half_px])
    distances_px = np.linalg.norm(true_px[:, None] - candidates_px, axis=2)
    start, end = np.sort(distances_px[[0, -1]].argmin(1)) - (len(first_half_px) - 1)
    if np.median(distances_px.min(1)) > MAX_TRACE_ERROR_PX or not start <= 0 <= end:
        return []
    return list(zip(line.endpoint_features, (-start, end), strict=True))


def fit_weights(examples: list[Example], initial_weights: Floats) -> Floats:
    """Return the maximum a posteriori weights of a softmax over the rows of each example."""
    max_row_count = max(len(rows) for rows, _ in examples)
    features = np.zeros((len(examples), max_row_count, len(initial_weights)))
    padding_logits = np.full(features.shape[:2], -np.inf)
    for index, (rows, _) in enumerate(examples):
        features[index, : len(rows)] = rows
        padding_logits[index, : len(rows)] = 0
    true_rows = np.array([[true_row] for _, true_row in examples])
    soft_labels = np.exp(-0.5 * (np.arange(max_row_count) - true_rows) ** 2)  # Sigma is one row.

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits = features @ weights + padding_logits
        probabilities = np.exp(logits - logsumexp(logits, axis=1, keepdims=True))
        matches = (probabilities * soft_labels).sum(1, keepdims=True)
        likelihoods = matches + OUTLIER_LIKELIHOOD
        logit_gradients = probabilities * (matches - soft_labels) / likelihoods
        loss = weights @ weights / 2 - np.log(likelihoods).sum()
        return loss, weights + np.tensordot(logit_gradients, features)

    return minimize(compute_loss_and_gradient, initial_weights / 2, jac=True).x


def sample_box_px(rng: np.random.Generator, box_px: Floats, true_px: Floats) -> Floats:
    """Return a box as a detector might give it: jittered, or around only half of the line."""
    jittered_px = jitter_box(rng, box_px)
    if rng.random() >= PARTIAL_BOX_FRACTION:
        return jittered_px
    half_px = true_px[rng.integers(len(true_px) // 2) :][: len(true_px) // 2]
    return np.r_[half_px.min(0) - PARTIAL_BOX_MARGIN_PX, half_px.max(0) + PARTIAL_BOX_MARGIN_PX]


def main() -> None:
    examples_by_label: dict[str, list[Example]] = {label: [] for label in ENDPOINT_WEIGHTS}
    for rng, scene in generate_welds(SEED, WELD_COUNT, ["crack"] * 3 + ["lack_of_fusion"] * 2):
        gray, camera = cv2.cvtColor(scene.left, cv2.COLOR_RGB2GRAY), scene.rig.require_camera()
        visible_flaws = [flaw for flaw in scene.flaws if not flaw.occluded_fraction]
        for flaw in visible_flaws * BOXES_PER_FLAW:
            true_px = camera.project_points(flaw.path_mm)
            box_px = sample_box_px(rng, flaw.box_px, true_px)
            mm_per_px = flaw.point_mm[2] / camera.matrix[0][0]
            for line in trace_lines(gray, flaw.label, box_px, (), mm_per_px):
                examples_by_label[flaw.label] += extract_examples(line, true_px)
    for label, examples in examples_by_label.items():
        weights = fit_weights(examples, np.array(ENDPOINT_WEIGHTS[label]))
        print(f"{label}, from {len(examples)} endpoints:", weights.round(2).tolist())


if __name__ == "__main__":
    main()
