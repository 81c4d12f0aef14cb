"""Reading of videos: containers, bit depth, timestamps and corruption."""

import struct

import cv2
import numpy as np
import pytest

from weldsight import WeldsightError
from weldsight.io.frames import read_frames, require_sources
from weldsight.io.images import encode_image
from weldsight.io.video import read_timed_video

SIZE_PX = (64, 48)
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)


def read_all_frames(path):
    return [frame for source in require_sources([path]) for frame in read_frames(source)]


def make_uniform_frames(intensities):
    return [np.full((48, 64, 3), intensity, np.uint8) for intensity in intensities]


def write_video(path, codec, frames, *parameters):
    parameters = [cv2.VIDEOWRITER_PROP_IS_COLOR, int(frames[0].ndim == 3), *parameters]
    fourcc = cv2.VideoWriter.fourcc(*codec)
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, fourcc, 25, SIZE_PX, parameters)
    for frame in frames:
        writer.write(frame)
    writer.release()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.MTS", "mp4v"), ("a.flv", "FLV1"), ("a.mjpeg", "MJPG")]
)
def test_every_frame_of_a_video_in_a_directory_is_read(tmp_path, name, codec):
    expected_frames = make_uniform_frames(range(0, 160, 20))
    write_video(tmp_path / name, codec, expected_frames)
    for frame, expected in zip(read_all_frames(tmp_path), expected_frames, strict=True):
        assert frame.pixels.shape == expected.shape
        assert np.abs(frame.pixels.astype(float) - expected).mean() < 5  # The codecs are lossy.


def test_variable_frame_rate_video_gives_each_frame_once_with_its_timestamp(tmp_path):
    path = tmp_path / "phone.mp4"
    write_video(path, "mp4v", make_uniform_frames(range(0, 200, 10)))
    # Split the one entry of MP4's duration table (stts) into 15 short and 5 long frames.
    content = bytearray(path.read_bytes())
    table_offset = content.rindex(b"stts")
    (duration_ticks,) = struct.unpack_from(">I", content, table_offset + 16)
    entries = struct.pack(">5I", 2, 15, duration_ticks // 4, 5, duration_ticks * 13 // 4)
    content[table_offset + 8 : table_offset + 20] = entries
    for box_type in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"):
        size_offset = content.rindex(box_type) - 4
        (box_size,) = struct.unpack_from(">I", content, size_offset)
        struct.pack_into(">I", content, size_offset, box_size + 8)
    path.write_bytes(content)

    assert [round(frame.pixels.mean() / 10) for frame in read_all_frames(path)] == list(range(20))
    intervals_s = np.diff([time_s for time_s, _ in read_timed_video(path)])
    assert intervals_s == pytest.approx([0.01] * 15 + [0.13] * 4)


def test_16_bit_video_keeps_its_depth(tmp_path):
    image = NOISE * np.uint16(16)
    write_video(
        tmp_path / "16-bit.mkv", "FFV1", [image, image + 1], cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U
    )
    frames = read_all_frames(tmp_path)
    assert [frame.name for frame in frames] == ["16-bit.mkv:0", "16-bit.mkv:1"]
    assert np.array_equal(frames[1].pixels, image + 1)


def test_truncated_video_is_an_error(tmp_path):
    path = tmp_path / "a.avi"
    write_video(path, "MJPG", [np.dstack([NOISE] * 3)] * 60)
    assert len(read_all_frames(path)) == 60
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(WeldsightError, match=r"a\.avi: truncated"):
        read_all_frames(path)


def test_corrupt_frame_is_not_treated_as_the_end_of_a_stream(tmp_path):
    jpeg = encode_image(np.dstack([NOISE] * 3), ".jpg")
    huffman_table_header = b"\xff\xc4\x00\x1f\x00"
    corrupt_jpeg = jpeg.replace(huffman_table_header + b"\x00", huffman_table_header + b"\xff")
    (tmp_path / "a.mjpeg").write_bytes(jpeg * 3 + corrupt_jpeg + jpeg * 30)
    with pytest.raises(WeldsightError, match="frame 3 is corrupt"):
        read_all_frames(tmp_path)
