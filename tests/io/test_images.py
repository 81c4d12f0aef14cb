"""Decoding of image formats.

No HEVC encoder has a permissive license, so `heic/` contains PATTERN as pillow-heif 1.10 encoded
it: with EXIF orientation 6; its red channel in 10 bits; and followed by its mirror image.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from weldsight import WeldsightError
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.io.frames import read_frames, require_sources
from weldsight.io.images import read_image, write_image

HEIC_DIRECTORY = Path(__file__).parent / "heic"
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)
PATTERN = np.zeros((48, 64, 3), np.uint8)
PATTERN[:24, :32], PATTERN[24:, 32:] = (200, 40, 40), (40, 40, 200)


def read_pixels(path):
    return [frame.pixels for source in require_sources([path]) for frame in read_frames(source)]


def write_pattern_and_mirror(path):
    """Write a file with two images: PATTERN and its mirror image."""
    if path.suffix == ".heic":
        shutil.copy(HEIC_DIRECTORY / "two-images.heic", path)
    else:
        mirrored = Image.fromarray(PATTERN[:, ::-1])
        Image.fromarray(PATTERN).save(path, save_all=True, append_images=[mirrored])


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(float) - expected).mean() < 5  # The codecs are lossy.


def test_bit_depth_is_preserved(tmp_path):
    expected = NOISE * np.uint16(16)
    Image.fromarray(expected).save(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.tif"), expected)


def test_rgba_is_read_as_rgb(tmp_path):
    Image.new("RGBA", (4, 4), (200, 0, 9, 255)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == [200, 0, 9]


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(NOISE).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == (64, 48)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp"])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_truncated_image_is_rejected(tmp_path, suffix, fraction):
    path = tmp_path / f"truncated{suffix}"
    write_image(path, NOISE)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(WeldsightError, match=path.name):
        read_pixels(path)


@pytest.mark.parametrize("name", ["IMG_0001.HEIC", "a.heif", "misnamed.jpg"])
def test_heic_in_a_directory_is_read_upright(tmp_path, name):
    shutil.copy(HEIC_DIRECTORY / "rotated.heic", tmp_path / name)
    (pixels,) = read_pixels(tmp_path)
    assert_close(pixels, np.rot90(PATTERN, -1))


def test_gray_heic_keeps_its_depth():
    pixels = read_image(HEIC_DIRECTORY / "gray-10-bit.heic")
    assert pixels.dtype == np.uint16
    assert_close(pixels / 257, PATTERN[..., 0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_avif_in_a_directory_is_read_upright(tmp_path, orientation):
    image = Image.fromarray(PATTERN)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / "a.avif", exif=image.getexif().tobytes(), quality=90)
    (pixels,) = read_pixels(tmp_path)
    assert_close(pixels, np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".gif", ".png", ".webp"])
def test_every_image_of_an_animation_or_burst_is_read(tmp_path, suffix):
    write_pattern_and_mirror(tmp_path / f"a{suffix}")
    first, second = read_pixels(tmp_path)
    assert_close(first, PATTERN)
    assert_close(second, PATTERN[:, ::-1])


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".gif"])
def test_corrupt_file_gives_images_or_an_error_that_names_it(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_pattern_and_mirror(path)
    content, rng, messages = path.read_bytes(), np.random.default_rng(0), []
    for offset in rng.integers(len(content), size=40):
        for tail in (b"", rng.bytes(1) + content[offset + 1 :]):
            path.write_bytes(content[:offset] + tail)
            try:
                assert read_pixels(path)
            except WeldsightError as error:
                messages.append(str(error))
    assert len(messages) >= 20
    assert all(message.startswith(f"{path}: ") for message in messages)


def test_dataset_reads_heic_and_prefers_a_converted_copy(tmp_path):
    shapes = [{"label": "crack", "points": [[4, 4], [40, 60]], "shape_type": "rectangle"}]
    for stem in ("a", "b"):
        shutil.copy(HEIC_DIRECTORY / "rotated.heic", tmp_path / f"{stem}.HEIC")
        labelme = {"shapes": shapes, "imagePath": f"{stem}.png"}
        (tmp_path / f"{stem}.json").write_text(json.dumps(labelme))
    write_image(tmp_path / "b.png", np.rot90(PATTERN, -1))
    samples = read_detection_dataset(tmp_path).train
    assert [(sample.name, sample.size_px) for sample in samples] == [
        ("a.HEIC", (48, 64)),
        ("b.png", (48, 64)),
    ]
    assert_close(samples[0].read().pixels, samples[1].read().pixels)
