"""Missing-frame detection under common file naming schemes."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weldsight.inspection.continuity import count_missing_frames

JITTER_MS = np.random.default_rng(0).integers(-4, 5, 12).tolist()


def get_time(index):
    """Return a time at 30 frames per second, with jitter, that crosses midnight."""
    start = datetime(2026, 12, 31, 23, 59, 59, 850_000)
    return start + timedelta(milliseconds=33 * index + JITTER_MS[index])


NAMINGS = {
    "padded": lambda index: f"{index:05}.png",
    "every sixth": lambda index: f"cam2_weldseam_{1 + 6 * index}.jp2",
    "falling": lambda index: f"{50 - index}.png",
    "video": lambda index: f"part7.mp4:{index}",
    "directories": lambda index: f"{index}/image.png",
    "position": lambda index: f"y_{9 + index / 4}mm.png",
    "unix ms": lambda index: f"{get_time(index).timestamp() * 1000:.0f}.png",
    "unix s": lambda index: f"{get_time(index).timestamp():.6f}.png",
    "date": lambda index: f"Image_{get_time(index):%Y%m%d%H%M%S%f}"[:-3] + ".bmp",
    "iso date": lambda index: f"{get_time(index):%Y-%m-%dT%H-%M-%S.%f}.png",
    "date and counter": lambda index: f"acA1440__2345__{get_time(index):%Y%m%d_%H%M%S}_{index}.tif",
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_removed_frames_are_counted(naming):
    names = [NAMINGS[naming](index) for index in range(12)]
    assert count_missing_frames(names, is_periodic=True) == [0] * 12
    del names[7:9], names[2]
    assert count_missing_frames(names, is_periodic=True) == [0, 0, 1, 0, 0, 0, 2, 0, 0]


def test_each_directory_has_its_own_numbering():
    names = [f"{directory}/{number}.png" for directory in "ab" for number in (0, 1, 2, 3)]
    assert not any(count_missing_frames(names, is_periodic=True))
    del names[6]
    assert count_missing_frames([*names, "notes.png"], is_periodic=True) == [0] * 6 + [1, 0]


def test_uneven_timestamps_count_only_in_periodic_sequence():
    names = [f"IMG_20270109_1200{second:02}.jpg" for second in (1, 2, 3, 9)]
    assert any(count_missing_frames(names, is_periodic=True))
    assert not any(count_missing_frames(names, is_periodic=False))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.text("0129._:/a٣", max_size=20), max_size=6))
def test_any_names_give_one_count_each(names):
    counts = count_missing_frames(names, is_periodic=True)
    assert len(counts) == len(names)
    assert min(counts, default=0) >= 0
