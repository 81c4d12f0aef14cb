"""Reading of multi-page TIFF files."""

import gc
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from weldsight import WeldsightError
from weldsight.io.frames import SourceFile, read_frames
from weldsight.io.tiff import is_tiff, iter_tiff_pages

SHAPE = (48, 64)


def read_stack(path):
    return list(read_frames(SourceFile(path, path.name)))


@pytest.mark.parametrize("page_count", [2, 17, 20])
def test_every_page_is_a_frame(tmp_path, page_count):
    path = tmp_path / "stack.tif"
    cv2.imwritemulti(str(path), [np.full(SHAPE, index, np.uint8) for index in range(page_count)])
    actual = [(frame.name, frame.pixels[0, 0]) for frame in read_stack(path)]
    assert actual == [(f"stack.tif:{index}", index) for index in range(page_count)]


@pytest.mark.parametrize(("dtype", "big_tiff"), [("<u2", False), (">u2", False), ("<u2", True)])
def test_stack_is_read_completely_or_rejected_as_truncated(tmp_path, dtype, big_tiff):
    path = tmp_path / "stack.tif"
    first, *rest = (Image.fromarray(np.full(SHAPE, value, dtype)) for value in range(300, 305))
    first.save(path, save_all=True, append_images=rest, big_tiff=big_tiff)
    assert [frame.pixels[0, 0] for frame in read_stack(path)] == list(range(300, 305))
    content = path.read_bytes()
    for fraction in (0.3, 0.6, 0.95):
        path.write_bytes(content[: int(fraction * len(content))])
        with pytest.raises(WeldsightError, match=r"stack\.tif: .*corrupt"):
            read_stack(path)


def test_undecodable_later_page_is_an_error(tmp_path):
    path = tmp_path / "stack.tif"
    second_page = Image.new("RGB", SHAPE[::-1])
    Image.new("L", SHAPE[::-1]).save(path, save_all=True, append_images=[second_page])
    samples_per_pixel_tag = struct.pack("<HHI", 277, 3, 1)  # Tag ID, type SHORT, one value.
    path.write_bytes(
        path.read_bytes().replace(samples_per_pixel_tag + b"\3", samples_per_pixel_tag + b"\7")
    )
    with pytest.raises(WeldsightError, match="not a readable image"):
        read_stack(path)


def test_cyclic_page_chain_is_an_error(tmp_path):
    path = tmp_path / "cycle.tif"
    Image.new("L", SHAPE[::-1]).save(path)
    content = bytearray(path.read_bytes())
    page_offset = 8
    tag_count = content[page_offset]
    struct.pack_into("<I", content, page_offset + 2 + 12 * tag_count, page_offset)
    path.write_bytes(content)
    with pytest.raises(WeldsightError, match="corrupt at page 1"):
        read_stack(path)


def test_16_bit_color_pages_keep_their_depth(tmp_path):
    path = tmp_path / "stack.tif"
    bgr_pages = np.random.default_rng(0).integers(0, 2**16, (2, *SHAPE, 3), np.uint16)
    cv2.imwritemulti(str(path), list(bgr_pages))
    assert np.array_equal([frame.pixels for frame in read_stack(path)], bgr_pages[..., ::-1])


@pytest.mark.filterwarnings("error")
def test_truncated_image_file_directory_is_an_error_without_a_warning(tmp_path):
    path = tmp_path / "stack.tif"
    Image.new("L", SHAPE[::-1]).save(path)
    path.write_bytes(path.read_bytes()[:30])  # The IFD starts at byte 8.
    with pytest.raises(WeldsightError, match="truncated or corrupt at page 1"):
        read_stack(path)


@pytest.mark.filterwarnings("error")
def test_unfinished_reader_in_a_reference_cycle_is_collected_without_a_warning(tmp_path):
    path = tmp_path / "stack.tif"
    cv2.imwritemulti(str(path), [np.zeros(SHAPE, np.uint8)] * 3)
    pages = iter_tiff_pages(path.read_bytes(), path)
    cycle = [pages, next(pages)]
    assert is_tiff(bytes(cycle[1]))
    cycle.append(cycle)
    del pages, cycle
    gc.collect(generation=1)
