"""Video reading and writing with OpenCV's FFmpeg back end."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2

from weldsight.array_types import Image
from weldsight.errors import WeldsightError
from weldsight.io.atomic_write import replace_atomically
from weldsight.io.images import swap_red_and_blue

VIDEO_SUFFIXES = frozenset(
    {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"}
    | {".3g2", ".3gp", ".asf", ".dv", ".f4v", ".flv", ".m2t", ".m2ts", ".mts", ".mxf", ".nut"}
    | {".ogv", ".qt", ".ts", ".vob"}
    | {".264", ".265", ".h264", ".h265", ".hevc", ".ivf", ".m2v", ".mjpeg", ".mjpg", ".y4m"}
)
_GRAY_PIXEL_FORMATS = (b"Y800", b"Y1\x00\x10")  # FFmpeg's tags for 8 and 16 bits.
_OUTPUT_FPS = 25
# Grabs after a failed read, to distinguish corrupt frames from the end of the file: 2 s of video.
_MAX_UNDECODABLE_FRAMES = 50
# A video with fewer than fraction * declared count - tolerance frames is truncated. Empirical.
_MIN_FRAME_COUNT_FRACTION = 0.95
_FRAME_COUNT_TOLERANCE = 2


def read_video(path: Path) -> Iterator[Image]:
    """Yield the frames in order, as RGB or, for a gray video, as 8- or 16-bit gray."""
    return (pixels for _, pixels in read_timed_video(path))


def read_timed_video(path: Path) -> Iterator[tuple[float, Image]]:
    """Yield (timestamp in seconds, frame) pairs. The frame rate may be variable.

    A corrupt or truncated video raises WeldsightError after its last readable frame.
    """
    capture = cv2.VideoCapture(_format_ffmpeg_path(path), cv2.CAP_FFMPEG)
    try:
        pixel_format = int(capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) % 2**32
        if pixel_format.to_bytes(4, "little") in _GRAY_PIXEL_FORMATS:
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        declared_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        fps = capture.get(cv2.CAP_PROP_FPS)
        frame_count, time_s = 0, 0.0
        while True:
            is_decoded, pixels = capture.read()
            if not is_decoded:
                break
            frame_count += 1
            time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield time_s, swap_red_and_blue(pixels)
        # A stream such as MJPEG declares no length, so a corrupt frame resembles its end.
        if any(capture.grab() for _ in range(_MAX_UNDECODABLE_FRAMES)):
            raise WeldsightError(
                f"{path}: frame {frame_count} is corrupt, so it and all later frames were not "
                "read. Copy the video again, or re-encode it."
            )
    finally:
        capture.release()
    if frame_count == 0:
        raise WeldsightError(
            f"{path}: not a readable video; it is corrupt or its codec is unknown. "
            "Save it again as H.264, MJPEG or FFV1."
        )
    # At a variable frame rate the count is below the declared one, but timestamps reach the end.
    min_count = _MIN_FRAME_COUNT_FRACTION * declared_count - _FRAME_COUNT_TOLERANCE
    if max(frame_count, time_s * fps + 1) < min_count:
        raise WeldsightError(
            f"{path}: truncated after {frame_count} of about {declared_count:.0f} frames. "
            "Copy it again."
        )


@contextmanager
def open_video_writer(path: Path) -> Iterator[Callable[[Image], None]]:
    """Yield a function that appends an (H, W, 3) RGB frame to an MP4 file.

    The file replaces `path` if the block succeeds and has written at least one frame.
    """
    with ExitStack() as stack:
        writer = cv2.VideoWriter()

        def append_frame(rgb: Image) -> None:
            if not writer.isOpened():
                ffmpeg_path = _format_ffmpeg_path(stack.enter_context(replace_atomically(path)))
                stack.enter_context(_finalize_video(writer, ffmpeg_path))
                codec, size_px = cv2.VideoWriter.fourcc(*"mp4v"), rgb.shape[1::-1]
                if not writer.open(ffmpeg_path, cv2.CAP_FFMPEG, codec, _OUTPUT_FPS, size_px):
                    raise OSError(f"{path}: FFmpeg cannot write this video")
            writer.write(swap_red_and_blue(rgb))

        yield append_frame


@contextmanager
def _finalize_video(writer: cv2.VideoWriter, ffmpeg_path: str) -> Iterator[None]:
    """Release `writer` on exit and check its file, as OpenCV does not report failed writes."""
    try:
        yield
    finally:
        writer.release()
    if not cv2.VideoCapture(ffmpeg_path, cv2.CAP_FFMPEG).isOpened():  # MP4's index comes last.
        raise OSError(errno.EIO, "a video could not be written completely", ffmpeg_path)


def _format_ffmpeg_path(path: Path) -> str:
    """Return an absolute UTF-8 path. FFmpeg would open a relative `tcp:x.avi` as a URL."""
    return str(path.absolute()).encode(errors="replace").decode()
