"""Pairing of left and right frames. Each test frame's intensity encodes its index."""

import cv2
import numpy as np
import pytest

from weldsight import WeldsightError
from weldsight.io.images import write_image
from weldsight.io.stereo_pairs import find_stereo_pairs
from weldsight.io.video import open_video_writer

INTENSITY_PER_INDEX = 40


def make_frame(index, width=32):
    return np.full((24, width, 3), INTENSITY_PER_INDEX * index, np.uint8)


def write_frames(directory, stems, width=32):
    """Write a frame for each of the space-separated `stems`, and return the input list."""
    for index, stem in enumerate(stems.split()):
        write_image(directory / f"{stem}.png", make_frame(index, width))
    return [directory]


def write_video(path, frame_count):
    """Write a video, and return the input list."""
    with open_video_writer(path) as append_frame:
        for index in range(frame_count):
            append_frame(make_frame(index))
    return [path]


def read_index_pairs(pairs):
    return [
        tuple(round(frame.pixels.mean() / INTENSITY_PER_INDEX) for frame in pair) for pair in pairs
    ]


@pytest.mark.parametrize(
    ("left_stems", "right_stems"),
    [
        ("1 2 10", "01 02 10"),
        ("cam0_1 cam0_2 cam0_4", "cam1_1 cam1_2 cam1_4"),
        ("DSC0101 DSC0102 DSC0103", "DSC2301 DSC2302 DSC2303"),
        ("t1000 t1040 t1080", "t1000 t1043 t1078"),
        ("img1 img3 img5", "img2 img4 img6"),
        ("a b c", "x y z"),
    ],
)
def test_corresponding_names_are_paired_in_natural_order(tmp_path, left_stems, right_stems):
    left = write_frames(tmp_path / "left", left_stems)
    right = write_frames(tmp_path / "right", right_stems)
    assert read_index_pairs(find_stereo_pairs(left, right)) == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("left_stems", "right_stems", "message"),
    [
        ("1 2 4", "1 2 3", r"do not correspond.*4\.png.*3\.png"),
        ("1 2 3", "2 3 4", "do not correspond"),
        ("t1000 t1040 t1120", "t1002 t1041 t1083", "do not correspond"),
        ("1 2 3", "1 3", r"3 left files, but 2 right.*2\.png is unpaired"),
    ],
)
def test_missing_frame_is_rejected_before_decoding(tmp_path, left_stems, right_stems, message):
    left = write_frames(tmp_path / "left", left_stems)
    right = write_frames(tmp_path / "right", right_stems)
    with pytest.raises(WeldsightError, match=message):
        find_stereo_pairs(left, right)


def test_videos_and_stacks_are_paired_frame_by_frame(tmp_path):
    cv2.imwritemulti(str(tmp_path / "right.tif"), [make_frame(index) for index in range(3)])
    left = write_video(tmp_path / "left.mp4", 3)
    for right in ([tmp_path / "right.tif"], write_frames(tmp_path / "right", "1 2 3")):
        assert read_index_pairs(find_stereo_pairs(left, right)) == [(0, 0), (1, 1), (2, 2)]
    with pytest.raises(WeldsightError, match=r"3 left frames in .*left\.mp4, but 5 right"):
        list(find_stereo_pairs(left, write_video(tmp_path / "right.mp4", 5)))


def test_same_file_on_both_sides_is_rejected(tmp_path):
    left = write_frames(tmp_path / "left", "1 2")
    with pytest.raises(WeldsightError, match="both left and right"):
        find_stereo_pairs(left, [tmp_path / "left/../left"])


def test_unequal_frame_sizes_are_rejected(tmp_path):
    left = write_frames(tmp_path / "left", "1 2")
    right = write_frames(tmp_path / "right", "1 2", width=40)
    with pytest.raises(WeldsightError, match=r"unequal sizes.*32 x 24.*40 x 24"):
        list(find_stereo_pairs(left, right))


def test_side_by_side_frame_is_split_in_half(tmp_path):
    write_image(tmp_path / "both.png", np.hstack([make_frame(1), make_frame(3)]))
    assert read_index_pairs(find_stereo_pairs([tmp_path])) == [(1, 3)]


def test_side_by_side_frame_of_odd_width_is_rejected(tmp_path):
    with pytest.raises(WeldsightError, match="even width, got 65 px"):
        list(find_stereo_pairs(write_frames(tmp_path, "1", width=65)))
