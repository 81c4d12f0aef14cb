"""Fixtures for the tracker's tests."""

import pytest
from support import RIG

from weldsight import SeamTracker
from weldsight.geometry.profile_labels import BIN_COUNT, FEATURE_COUNT
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork


@pytest.fixture(scope="session")
def get_tracker():
    """A function that returns a reset tracker with `RIG`, cached because it loads slowly."""
    trackers = {}

    def get_reset_tracker(joint, live=False):
        if live not in trackers:
            trackers[live] = SeamTracker(rig=RIG, live=live)
        trackers[live].job = None
        trackers[live].joint = joint
        trackers[live].reset()
        return trackers[live]

    return get_reset_tracker


@pytest.fixture
def input_heights(monkeypatch):
    """A list that receives the input height of each inference of a stripe network."""
    heights, run = [], OpenVinoGrayNetwork.run

    def record_and_run(network):
        if network.input.shape != (FEATURE_COUNT, BIN_COUNT):  # That is the joint network.
            heights.append(len(network.input))
        return run(network)

    monkeypatch.setattr(OpenVinoGrayNetwork, "run", record_and_run)
    return heights
