"""Selection of uncertain and diverse samples. Each candidate's item is its scene's ID."""

import weakref

import numpy as np

from weldsight.labeling.sample_selection import (
    MAX_SELECTED_COUNT,
    SelectionCandidate,
    select_samples,
)


def make_candidates(rng, scene_id, *, count=1, uncertainty, **flags):
    """Return `count` near-duplicate frames of one scene."""
    descriptor = np.random.default_rng(scene_id).normal(size=32)
    return [
        SelectionCandidate(scene_id, descriptor + rng.normal(0, 0.03, 32), uncertainty, **flags)
        for _ in range(count)
    ]


def select_scene_ids(candidates, count):
    return [candidate.item for candidate in select_samples(candidates, count)]


def test_scenes_are_selected_once_each_in_order_of_uncertainty():
    rng = np.random.default_rng(0)
    candidates = []
    for scene_id, uncertainty in enumerate([0.1, 0.9, 0.0, 0.5, 0.3]):
        candidates += make_candidates(rng, scene_id, count=50, uncertainty=uncertainty)
    assert select_scene_ids(candidates, 4) == [1, 3, 4, 0]


def test_empty_frames_do_not_dominate_the_selection():
    rng = np.random.default_rng(0)
    empty, nonempty = [], []
    for scene_id in range(50):
        empty += make_candidates(rng, scene_id, uncertainty=1.0, is_empty=True)
    for scene_id in range(50, 100):
        nonempty += make_candidates(rng, scene_id, uncertainty=0.2)
    empty_count = sum(candidate.is_empty for candidate in select_samples(empty + nonempty, 20))
    assert 2 <= empty_count <= 7
    assert len(select_scene_ids(empty, 20)) == 20


def test_duplicates_are_selected_once():
    duplicates = make_candidates(np.random.default_rng(0), 1, uncertainty=0.5) * 9
    assert select_scene_ids(duplicates, 5) == [1]


def test_frames_similar_to_a_labeled_one_have_low_priority():
    rng = np.random.default_rng(0)
    labeled = make_candidates(rng, 1, uncertainty=0.9, is_labeled=True)
    similar = make_candidates(rng, 1, count=9, uncertainty=0.9)
    dissimilar = make_candidates(rng, 2, count=9, uncertainty=0.2)
    assert select_scene_ids(similar + labeled + dissimilar, 1) == [2]


def test_long_stream_uses_bounded_memory_and_keeps_early_candidates():
    rng, live_candidates = np.random.default_rng(0), weakref.WeakSet()

    def generate_candidates():
        for index in range(4000):
            (candidate,) = make_candidates(
                rng, index // 100, uncertainty=0.9 if index == 3 else 0.2
            )
            live_candidates.add(candidate)
            assert len(live_candidates) <= 2 * MAX_SELECTED_COUNT + 1
            yield candidate

    scene_ids = select_scene_ids(generate_candidates(), 20)
    assert scene_ids[0] == 0
    assert len(set(scene_ids)) == 20
