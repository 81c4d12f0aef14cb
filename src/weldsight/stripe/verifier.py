"""Correction of the network's probabilities by each candidate's appearance at full resolution.

At the network's resolution, a detached part of the stripe resembles a streak of spatter. In the
frame, it has the speckle and the width of the rest of the stripe.
"""

import json
from functools import cache

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.runtime.model_card import SHIPPED_MODELS_DIRECTORY
from weldsight.stripe.candidate_features import compute_candidate_features
from weldsight.stripe.candidates import collect_weak_candidates
from weldsight.stripe.validation import needs_verification
from weldsight.stripe.viterbi_path import StripePath, select_rescored_path

VERIFIER_PATH = SHIPPED_MODELS_DIRECTORY / "verifier.json"
# It cannot overrule a network that is certain. The shipped weights depend on this value.
MAX_LOGIT_CORRECTION = 5.0


def verify_path(
    gray: Image, is_vertical: bool, path: StripePath, evidence: Floats, odds_exponent: float
) -> StripePath:
    """Return the best path by the corrected probabilities. `path` is that through `evidence`."""
    if not needs_verification(path):
        return path._replace(is_verified=True)
    candidates = collect_weak_candidates(evidence, odds_exponent, path.candidates)
    cells, features = compute_candidate_features(gray, is_vertical, candidates, len(evidence))
    weights = _load_weights()
    hidden = np.tanh(features @ weights["hidden_weights"].T + weights["hidden_biases"])
    corrections = np.tanh(hidden @ weights["output_weights"] + weights["output_bias"])
    probabilities = 1 / (1 + np.exp(-features[:, 0] - MAX_LOGIT_CORRECTION * corrections))
    verified = select_rescored_path(candidates, cells, probabilities)
    # A saturated stripe has no speckle, so the verifier alone does not reject a frame.
    return verified._replace(confidence=max(verified.confidence, path.confidence), is_verified=True)


@cache
def _load_weights() -> dict[str, Floats]:
    content = json.loads(VERIFIER_PATH.read_bytes())
    del content["training"]
    return {name: np.array(values, np.float32) for name, values in content.items()}
