"""Serialization of the joint network as a model directory."""

import json
from pathlib import Path

from pydantic import JsonValue

from weldsight.geometry.profile_labels import BIN_COUNT, FEATURE_COUNT, JOINT_ROW_NAMES
from weldsight.io.atomic_write import write_atomically
from weldsight.networks.joints import JointNetwork
from weldsight.runtime.model_card import CARD_FILE
from weldsight.training import onnx_export


def write_joint_model(
    network: JointNetwork, output_directory: Path, training_metadata: dict[str, JsonValue]
) -> None:
    """Write the graph, the weights and the card of `network`, which is put in evaluation mode."""
    input_shape = (1, FEATURE_COUNT, BIN_COUNT)
    onnx_model = onnx_export.convert_to_onnx(network.cpu().eval(), input_shape, ["labels"], False)
    onnx_export.write_network(network, onnx_model, output_directory)
    card = {"classes": JOINT_ROW_NAMES, "training": training_metadata}
    write_atomically(output_directory / CARD_FILE, json.dumps(card, indent=2).encode() + b"\n")
