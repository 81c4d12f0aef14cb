"""Tests of filling occluded pixels from nearby frames."""

import numpy as np

from weldsight.defects.occlusion.temporal_fill import iter_fill_tasks
from weldsight.simulation.defects.scenes import simulate_weld


def fill_frames(frames):
    """Return (filled image, filled mask, payload) for each frame."""
    return [(*run_fill(), payload) for run_fill, payload in iter_fill_tasks(frames)]


def render_plate(seed):
    return simulate_weld(np.random.default_rng(seed), (560, 240), "steel").pixels


def add_fixed_torch(rgb):
    """Return an input of `iter_fill_tasks`, with the unoccluded image as its payload."""
    occluded = np.zeros(rgb.shape[:2], bool)
    occluded[:140, 140:180] = True
    return np.where(occluded[..., None], np.uint8(30), rgb), occluded, rgb


def test_moving_plate_is_restored_behind_fixed_torch_under_changing_illumination():
    plate = render_plate(0)
    gains = np.random.default_rng(0).uniform(0.75, 1, 12)
    originals = [
        (plate[:, 20 * index : 20 * index + 320] * gain).astype(np.uint8)
        for index, gain in enumerate(gains)
    ]
    results = fill_frames(map(add_fixed_torch, originals))
    for (actual, filled, payload), expected in zip(results, originals, strict=True):
        assert payload is expected
        assert filled[5:135, 140:180].all()
        assert np.abs(actual[filled] - expected[filled].astype(int)).mean() < 4


def test_region_occluded_in_every_frame_is_not_filled():
    frames = [add_fixed_torch(render_plate(0)[:, :320])] * 4
    assert [filled.any() for _, filled, _ in fill_frames(frames)] == [False] * 4


def test_frames_of_other_plate_or_size_are_not_used_as_sources():
    unrelated = [render_plate(1)[:, :320], render_plate(2), np.zeros((240, 320, 3), np.uint8)]
    frames = [(rgb, np.zeros(rgb.shape[:2], bool), None) for rgb in unrelated]
    frames.insert(1, add_fixed_torch(render_plate(0)[:, :320]))
    assert [filled.any() for _, filled, _ in fill_frames(frames)] == [False] * 4
