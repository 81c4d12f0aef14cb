"""The stereo matcher's learned weights, and their JSON file."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from weldsight.errors import WeldsightError
from weldsight.io.atomic_write import write_atomically
from weldsight.stereo.matching.census import DESCRIPTOR_BIT_COUNT, TAP_COUNT
from weldsight.stereo.matching.confidence import CUE_COUNT, HIDDEN_UNIT_COUNT

DEFAULT_WEIGHTS_PATH = Path(__file__).parents[2] / "models" / "stereo" / "matcher.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class MatcherWeights:
    """The census filters and the confidence network. The field names are the file's keys."""

    filters: NDArray[np.int16]  # (bits, taps)
    hidden: NDArray[np.float32]  # (units, cues + 1); the last column is the bias
    output: NDArray[np.float32]  # (units + 1,)

    def __post_init__(self) -> None:
        actual = [layer.shape for layer in vars(self).values()]
        expected = [
            (DESCRIPTOR_BIT_COUNT, TAP_COUNT),
            (HIDDEN_UNIT_COUNT, CUE_COUNT + 1),
            (HIDDEN_UNIT_COUNT + 1,),
        ]
        if actual != expected:
            raise ValueError(f"expected layers of shapes {expected}, got {actual}")

    def save(self, path: Path, training: str) -> None:
        """Write the weights, rounded to six decimals. `training` describes their origin."""
        layers = {name: layer.astype(float).round(6).tolist() for name, layer in vars(self).items()}
        content = {"format_version": FORMAT_VERSION, "training": training} | layers
        write_atomically(path, json.dumps(content).encode() + b"\n")


@cache
def load_matcher_weights(path: Path = DEFAULT_WEIGHTS_PATH) -> MatcherWeights:
    """Read and cache a weights file. Raise WeldsightError if it is invalid."""
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] != FORMAT_VERSION:
            raise ValueError(f"format {content['format_version']}, not {FORMAT_VERSION}")
        return MatcherWeights(
            filters=np.array(content["filters"], np.int16),
            hidden=np.array(content["hidden"], np.float32),
            output=np.array(content["output"], np.float32),
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise WeldsightError(
            f"{path}: cannot read the stereo matcher's weights ({error}). Reinstall weldsight."
        ) from None
