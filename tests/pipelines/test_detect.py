"""Tests of batch defect detection."""

from functools import partial

import cv2
import numpy as np
import pytest
from support import simulate_weld_image

from weldsight.io.frames import find_sources
from weldsight.io.images import write_image
from weldsight.pipelines.detect import detect_frames, start_conversion
from weldsight.pipelines.runner import process_frames


def detect_path(path, detector, sequence=False):
    images = process_frames(
        partial(start_conversion, detector), find_sources([path])[0], pytest.fail
    )
    return list(detect_frames(images, detector, sequence))


def test_dark_frame_of_twelve_bit_sequence_stays_dark(tmp_path, detector):
    bright = np.tile(np.arange(0, 4096, 32, dtype=np.uint16), (32, 1))
    writer_options = [cv2.VIDEOWRITER_PROP_IS_COLOR, 0, cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U]
    video, codec = tmp_path / "deep.mkv", cv2.VideoWriter.fourcc(*"FFV1")
    writer = cv2.VideoWriter(str(video), cv2.CAP_FFMPEG, codec, 25, (128, 32), writer_options)
    for index, frame in enumerate([bright, bright // 32]):
        writer.write(frame)
        write_image(tmp_path / f"stills/{index}.png", frame)
    writer.release()

    for path, sequence in ((video, False), (tmp_path / "stills", True)):
        results = detect_path(path, detector, sequence)
        assert [frame.pixels.max() for frame, _ in results] == [253, 8]
        assert results[1][1].occluded.all()  # too dark to inspect
    unrelated = detect_path(tmp_path / "stills", detector)
    assert [frame.pixels.max() for frame, _ in unrelated] == [253, 127]


def test_parallel_detection_matches_single_images(tmp_path, detector):
    pixels = simulate_weld_image("crack").pixels
    images = [pixels, pixels[::-1], pixels[:, ::-1], pixels[::-1, ::-1]]
    for index, image in enumerate(images):
        write_image(tmp_path / f"{index}.png", image)
    for (_, defects), image in zip(detect_path(tmp_path, detector), images, strict=True):
        assert defects.labels
        assert defects.boxes_px == pytest.approx(detector(image).boxes_px, abs=1)
