"""Inference of the joint network, which labels a profile's bins and proposes its joints."""

from functools import cache, partial

from weldsight.array_types import Floats
from weldsight.concurrency import ObjectPool
from weldsight.runtime.model_card import GRAPH_FILE, SHIPPED_MODELS_DIRECTORY
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork
from weldsight.seam.profile.features import (
    IS_METRIC_FEATURE,
    ODD_FEATURE_COUNT,
    SIGNED_FEATURE_COUNT,
)


@cache
def load_joint_network() -> ObjectPool[OpenVinoGrayNetwork]:
    """Compile the shipped network, once for each process."""
    graph_path = SHIPPED_MODELS_DIRECTORY / "joints" / GRAPH_FILE
    # It is too small to gain from a second thread or from bf16.
    return ObjectPool(partial(OpenVinoGrayNetwork, graph_path, precision="f32", threads=1))


def run_joint_network(features: Floats, with_flip: bool = False) -> Floats:
    """Return the probabilities that `geometry.profile_labels` describes. It is thread-safe.

    `with_flip` averages them with those of the mirrored profile, which is also inverted if its
    upward direction is unknown.
    """
    with load_joint_network().acquire() as network:
        network.input[:] = features
        outputs = network.run().copy()
        if not with_flip:
            return outputs
        network.input[:] = features[:, ::-1]
        if features[IS_METRIC_FEATURE, 0]:
            network.input[:ODD_FEATURE_COUNT] *= -1
        else:
            network.input[ODD_FEATURE_COUNT:SIGNED_FEATURE_COUNT] *= -1
        return (outputs + network.run()[:, ::-1]) / 2
